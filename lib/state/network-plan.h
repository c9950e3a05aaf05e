/* The file JOB_NETWORK, in which sbx-net leaves a job's subnet and policy for sbx-vm and sbx-proxy.
 *
 * An unprivileged process writes it, so it holds nothing on which root acts, such as a uid. The supervisor's
 * group can read it, and no process of the job can write to it. The proxy has the file itself in its root, so
 * an update rewrites it in place. A reader that meets half of it gets -EBADMSG. */
#pragma once

#include "network.h"

typedef struct NetworkPlan {
    uint32_t subnet;
    uint64_t bandwidth; /* Bytes a second, or FOREVER. */
    unsigned connections_max;
    Policy policy;
    /* Network=, Allow= and Deny=, as network_to_json() gives them. */
    json_t *settings;
    /* Why the last update failed and left nothing allowed. The message is empty if it did not. */
    Error failure;
} NetworkPlan;

/* Replaces the file's content. */
int network_plan_write(int fd, const NetworkPlan *plan);
/* `ret` must start as all zeroes, and needs network_plan_done() even after a failure. The plan of a job that
 * release 0.1.0 started gives -EPROTO: its rules and its proxy cannot be updated. */
int network_plan_read(const char *name, NetworkPlan *ret);
int network_plan_read_fd(int fd, NetworkPlan *ret);
/* Returns a descriptor for network_plan_read_fd(). */
int network_plan_open(const char *name);
void network_plan_done(NetworkPlan *plan);
