/* What a sandbox has used, as the host's kernel counts it in the cgroup of the sandbox's unit.
 *
 * Each resume and each rollback starts a new run, with a new cgroup. So a total is the figures of the current
 * run, added to those that its supervisor has taken over from the earlier ones. */
#pragma once

#include "json.h"

/* The member with the earlier runs' figures, in a supervisor's status and in what run_read() gives. */
#define USAGE_EARLIER "earlier_usage"
/* The member with the total, in the saved supervisor state of a pause. */
#define USAGE_SAVED "usage"
/* The member of RUN_INFO with the CPU time that a member of the pool had used when it was handed out. */
#define USAGE_CPU_IN_POOL "pool_cpu_usec"

typedef enum UsageKind {
    USAGE_CPU,
    USAGE_MEMORY_PEAK,
    USAGE_READ,
    USAGE_WRITTEN,
    USAGE_RUNNING_TIME, /* It comes from the run's record, and has no counter. */
    USAGE_KIND_COUNT,
} UsageKind;

#define USAGE_COUNTER_COUNT USAGE_RUNNING_TIME

typedef struct UsageFigure {
    const char *member;     /* in records and messages */
    const char *file, *key; /* in the cgroup, as file_read_counter() takes them */
    const char *journal_field;
} UsageFigure;

extern const UsageFigure usage_figures[USAGE_KIND_COUNT];

/* A figure is 0 if the host lacks its controller. None is above INT64_MAX. */
typedef struct Usage {
    uint64_t of[USAGE_KIND_COUNT];
} Usage;

/* Adds a later run's figures. The peak of memory is the higher of the two. */
void usage_add(Usage *total, const Usage *run);
/* Raises each figure to the other's, for two readings of the same total. */
void usage_raise(Usage *total, const Usage *other);

json_t *usage_to_json(const Usage *usage);
/* NULL gives zeroes. */
Usage usage_from_json(const json_t *object);

/* Opens the cgroup of a job's unit, which any user may read. */
int usage_open_cgroup(const char *job);
/* Reads one counter, less what the run used before it had an owner. Fails if the host lacks its controller.
 */
int usage_read_counter(int cgroup, const json_t *record, UsageKind kind, uint64_t *ret);
/* Reads the counters. `record` is the run's record, which says when the run began. */
Usage usage_of_live_run(int cgroup, const json_t *record);
/* `record` must include the verdict. */
Usage usage_of_ended_run(const json_t *record);
/* The host's memory that the unit takes now. Fails if it cannot be measured. */
int usage_read_memory(int cgroup, uint64_t *ret);
