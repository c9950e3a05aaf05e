/* Builds and removes the network in a job's namespace. Both functions are NetSteps that need CAP_NET_ADMIN.
 */
#pragma once

#include "spec.h"

/* What root has opened for a step. Only job_wire() gets all of it, and for a template only `tun`. */
typedef struct Wiring {
    const char *name;
    const Spec *spec;
    int tun;           /* /dev/net/tun */
    int own_namespace; /* the job's network namespace */
    int host_routing;  /* a NETLINK_ROUTE socket in the host's network namespace */
    int plan_file;     /* JOB_NETWORK */
    int notice_file;   /* JOB_FIREWALL, empty */
    int service;       /* a connection to the network service, or a negative errno */
} Wiring;

#define WIRING_INIT(name, spec)                                                                              \
    { (name), (spec), -1, -1, -1, -1, -1, -1 }

/* `userdata` is a Wiring. The host's end of the link is left down. */
int job_wire(void *userdata, Error *error);
/* Deletes the link. `userdata` is not used. */
int job_unwire(void *userdata, Error *error);
