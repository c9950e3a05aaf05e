/* The guest's cgroups. Each process that the agent starts gets one of its own, so that the process and all of
 * its descendants can be killed together, and an OOM kill can be traced to one command. */
#pragma once

#include "agent-paths.h"
#include "fields.h"

/* The parent of the workload's cgroups, as /proc/PID/cgroup shows it and as a path. */
#define WORKLOAD_CGROUP_NAME "/workload"
#define WORKLOAD_CGROUP CGROUP_ROOT WORKLOAD_CGROUP_NAME

typedef enum CgroupKind {
    CGROUP_WORKLOAD, /* It is under the workload's limits, and is frozen for a snapshot. */
    CGROUP_TRANSFER, /* It is frozen too, but has no limits, so that a copy works whatever the workload uses.
                      */
    CGROUP_THAWED,   /* It has no limits, and runs while the others are frozen. */
} CgroupKind;

typedef struct Cgroup {
    int fd; /* It is -1 while there is no cgroup. */
    uint64_t id;
    CgroupKind kind;
    bool saw_kill;   /* A process in it was killed by the agent or for memory, so it is not used again. */
    usec_t cpu_mark; /* The CPU time that had been used in it when its current work began. */
} Cgroup;

int cgroup_set_up(Error *error);

/* Gives an empty cgroup. */
int cgroup_acquire(CgroupKind kind, Cgroup *ret);
/* Processes that are still in the cgroup keep running. */
void cgroup_release(Cgroup *cgroup);
void cgroup_kill(Cgroup *cgroup);
bool cgroup_ran_out_of_memory(Cgroup *cgroup);
/* Whether its processes keep reading their own files again, because memory is too short to cache them. The
 * OOM killer does not end that. */
bool cgroup_is_thrashing(const Cgroup *cgroup);

/* For a cgroup that does one piece of work after another: begins to count the CPU time anew. */
void cgroup_mark_usage(Cgroup *cgroup);
/* Adds the fields "cpu_usec" and "memory_peak" of an EXIT frame, and begins to count the CPU time anew. */
void cgroup_add_usage(Cgroup *cgroup, Fields *exit);
/* Linux before 6.12 cannot reset a cgroup's peak of memory. So a cgroup is used for more work only while its
 * peak is too small to matter. */
bool cgroup_peak_is_small(const Cgroup *cgroup);

/* Returns once the processes have stopped. */
int cgroup_freeze(const Cgroup *cgroup, usec_t deadline);

/* These act on the workload and the transfers. */
int cgroup_freeze_all(usec_t deadline);
int cgroup_thaw_all(void);

/* Kills every process of the workload, and waits until they are gone. */
int cgroup_kill_workload(usec_t deadline);
