/* Talking to systemd as root, over its private socket. That saves a round trip through the bus daemon, and
 * works without one. */
#pragma once

#include <systemd/sd-bus.h>

#include "base.h"

#define auto_bus ON_EXIT(sd_bus_flush_close_unrefp)

int manager_connect(sd_bus **ret, Error *error);
/* A method of the Manager interface. ret_reply may be NULL. */
int manager_call(sd_bus *bus, const char *method, sd_bus_message **ret_reply, Error *error, const char *types,
                 ...);

/* Reads a property, and leaves the reply at its value. `interface` is "Unit", "Service" or "Slice". */
int unit_property(sd_bus *bus, const char *unit, const char *interface, const char *property,
                  const char *type, sd_bus_message **ret, Error *error);
int unit_number(sd_bus *bus, const char *unit, const char *interface, const char *property, uint64_t *ret,
                Error *error);

#define SLICE "microvm.slice"
/* The slice's MemoryMax=, or the host's RAM if that is less. */
int slice_memory_max(sd_bus *bus, uint64_t *ret, Error *error);

/* A wait ends early once the peer of `fd` has hung up and `may_leave` agrees. */
typedef struct Hangup {
    int fd;
    bool (*may_leave)(void *userdata);
    void *userdata;
} Hangup;

typedef struct JobEnd {
    uint32_t id, succeeded;
} JobEnd;

/* Returns whether the message is about the end of a job. */
bool job_end_from_signal(sd_bus_message *message, JobEnd *ret);

/* Calls StartUnit, ReloadUnit or StopUnit and waits for the job. Returns 1 if it succeeded, 0 if it did not,
 * -EINTR after a hang-up, and -ENOLINK if the job may be queued and its end is not known. `hangup` may be
 * NULL. `relay` is -1, or a non-blocking pipe that carries a JobEnd for every job that ends. With a relay,
 * the bus is closed as soon as the job is queued. */
int unit_run_job(sd_bus *bus, int relay, const char *method, const char *unit, const Hangup *hangup,
                 Error *error);
