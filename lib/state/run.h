/* A run's record, which outlives its unit; sbx.run(5) is the format.
 *
 * Only root can enter SBX_RUNS_DIR, but the files inside are readable by all. So a descriptor of a record's
 * folder is the right to read it: the supervisor keeps one from before it dropped root, and an owner gets one
 * from sbx-launch.
 */
#pragma once

#include <sys/types.h>

#include "link.h"
#include "outcome.h"

#define RUN_FORMAT 1
#define INVOCATION_SIZE 33

#define RUN_INFO "run.json"        /* by root, at the start */
#define RUN_REFUSAL "refusal.json" /* by root, if the job was not admitted */
#define RUN_VERDICT "verdict.json" /* by root, last of all */
#define RUN_FORKS "forks"          /* by root; its length counts the clones that were forked from it */
#define RUN_DATA "data"            /* the supervisor's folder; root never reads what is in it */
#define RUN_OUTCOME "outcome.json" /* in RUN_DATA */
#define RUN_USAGE "usage.json"     /* in RUN_DATA, if the sandbox has had earlier runs */
/* A file is written under its name with this in front, and then renamed. */
#define RUN_SPARE_PREFIX "."

typedef struct RunFileName {
    char text[32];
} RunFileName;

/* The name of an execution's file in RUN_DATA. STREAM_IN names its record, STREAM_OUT and STREAM_ERR name its
 * rings, and STREAM_REPORT names the interpreter's report. */
RunFileName run_file_name(uint32_t id, Stream stream);

bool invocation_valid(const char *text);

/* Sets room aside for a file that is written later, when the disk may be full. Returns a descriptor. */
int run_reserve(int dir, const char *name);
/* Replaces dir/name by rename, and uses any room that was set aside. It does not wait for the disk. */
int run_write(int dir, const char *name, const json_t *value);

/* Waits for RUN_VERDICT, and returns whether it is there. */
bool run_wait_for_verdict(int run, usec_t timeout);
/* Reads everything about the sandbox except its executions. The status is "running" until it has ended. */
int run_read(int run, json_t **ret, Error *error);
/* Reads one execution. If its supervisor died while it ran, it gets the sandbox's ending. */
int run_read_execution(int run, const json_t *sandbox, uint32_t id, json_t **ret, Error *error);
/* Reads all executions that are still kept, oldest first. */
int run_read_executions(int run, const json_t *sandbox, json_t **ret, Error *error);
/* The outcome for a caller who came after the sandbox had ended. It is never "exited", because that caller's
 * command did not run to its end. */
Outcome run_absence(const json_t *sandbox);
/* Returns a descriptor, or -ENOENT for a stream that stayed empty. */
int run_open_ring(int run, uint32_t id, Stream stream);
