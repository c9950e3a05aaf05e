/* The log on which the job's packet filter reports what it has refused. */
#pragma once

/* Subscribes a NETLINK_NETFILTER socket to the log. That needs CAP_NET_ADMIN, but receiving from it
 * afterwards does not. It refuses to run as root. */
int filter_log_subscribe(int fd);
