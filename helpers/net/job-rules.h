/* The firewall table in a job's network namespace. */
#pragma once

#include "network-plan.h"
#include "slot.h"

/* How many connections a job may open each second, once it has used up its first burst. */
#define NEW_CONNECTIONS 100

/* How long the job's namespace tracks a connection in TIME_WAIT. It is not 0, because the kernel takes a
 * retransmitted FIN for the other side's, and so can have a connection in TIME_WAIT that still carries data.
 * It is shorter than the timeout of any open state, which is how a rule recognizes a closed connection. */
#define TIME_WAIT_SECONDS "25"

/* The TCP connections that an update has ended, each as the server's address, its port and the guest's port.
 * The filter answers their packets with a reset. */
#define ENDED_SET "ended"

/* Both return NULL if memory ran out. The first gives the table's text. Call it as the user sbx-net. */
char *job_rules(const NetworkPlan *plan, const Slot *slot);
/* Gives the commands that replace the job's two lists in that table, and leave its counters as they are. */
char *job_rules_update(const Policy *policy);
