/* The task store: its schema, and the rows and files of single tasks. sbx.task(7) documents the format.
 *
 * Fronts put tasks in, and workers take them out. They share nothing but the database, and all times are on
 * the database's clock.
 *
 * Each lease of a task raises its column `attempt`, and every later write by that worker names the number. So
 * a host that writes after the task has passed to another host matches no row. */
#pragma once

#include "attempt-name.h"
#include "outcome.h"
#include "settings.h"
#include "slot.h"
#include "sql.h"
#include "text.h"

/* The files that are stored with a task. The store knows them by name. */
typedef enum TaskFile {
    /* The inputs, which are erased when the task finishes: */
    TASK_ORDER = 0,
    TASK_SECRETS = 1,
    TASK_ARCHIVE = 2, /* the caller's tar */
    TASK_FILES = 3,   /* a tar of the caller's list of files */
    /* The outputs, which are added then: */
    TASK_STDOUT = 4,
    TASK_STDERR = 5,
    TASK_RESULTS = 6, /* a tar of the files that the task made or changed */
    TASK_FILE_COUNT,
} TaskFile;

typedef struct TaskFiles {
    Buffer of[TASK_FILE_COUNT];
} TaskFiles;

void task_files_done(TaskFiles *files);
/* `files` may be NULL. */
uint64_t task_files_size(const TaskFiles *files);

/* Returns false if the store would be on SQLite and has never been opened, so that it can have no tasks. */
bool tasks_exist(const char *folder, const Settings *host);
/* Opens the store that TaskStore= names, or else the SQLite file in `folder`, and migrates it. */
int tasks_open_in(const char *folder, const Settings *host, Sql *ret, Error *error);
/* The same, with the usual folder. */
int tasks_open(const Settings *host, Sql *ret, Error *error);

/* A notice wakes the workers. It is one of these letters. */
#define NOTICE_QUEUED 'q'  /* A task was queued, or a queued one was cancelled. */
#define NOTICE_CHANGED 'c' /* A running task was cancelled, or a worker's row was changed. */
void tasks_notify(Sql *sql, char notice);

typedef struct NewTask {
    const char *id, *tenant, *fingerprint;
    const json_t *needs, *summary;
    int64_t priority, max_attempts;
    const TaskFiles *files;
} NewTask;

/* Returns 1, or 0 if a task with that id exists already. */
int task_insert(Sql *sql, const NewTask *task, Error *error);
/* Returns 1 with the task's row, to which `now` is added, or 0. A NULL tenant matches every tenant. */
int task_find(Sql *sql, const char *id, const char *tenant, json_t **ret_row, Error *error);
/* Gives rows whose `seq` is below `before`, newest first. A NULL tenant or state matches every one. */
int task_list(Sql *sql, const char *tenant, const char *state, int64_t before, uint64_t limit,
              json_t **ret_rows, Error *error);
/* Appends the file's bytes. A file that does not exist counts as empty. */
int task_read_file(Sql *sql, const char *id, TaskFile file, Buffer *bytes, Error *error);
/* The same for all of the inputs. */
int task_read_inputs(Sql *sql, const char *id, TaskFiles *files, Error *error);

#define TASK_SMALL_MAX (64 * KIB)
/* The bytes that count against TaskMaxUse=. Small tasks are left out, which keeps the sum quick. */
int task_tenant_bytes(Sql *sql, const char *tenant, uint64_t *ret, Error *error);
/* The same with the small tasks. It reads the row of each of the tenant's tasks. */
int task_tenant_all_bytes(Sql *sql, const char *tenant, uint64_t *ret, Error *error);
/* Counts the tenant's tasks that are queued or running. */
int task_count_unfinished(Sql *sql, const char *tenant, uint64_t *ret, Error *error);
/* Gives an object with the counts `queued`, `running` and `finished`. */
int task_count_by_state(Sql *sql, json_t **ret, Error *error);

typedef struct Attempt {
    const char *id; /* of the task */
    int64_t number;
    bool if_expired; /* Act on the attempt only if its lease has expired. */
} Attempt;

/* Reads the columns `id` and `attempt`. The result points into the row. */
Attempt attempt_from_row(const json_t *row);

/* What became of a task when one of its attempts ended. */
typedef enum AttemptEnd {
    ATTEMPT_STALE = 0, /* Nothing was changed, because the attempt is not the task's current one. */
    ATTEMPT_REQUEUED = 1,
    ATTEMPT_FINISHED = 2,
} AttemptEnd;

/* These two return an AttemptEnd or a negative errno. */

/* `result` is an outcome, with whatever else is known about the attempt. `files` may be NULL. */
int task_finish(Sql *sql, Attempt attempt, const json_t *result, const TaskFiles *files, usec_t retention,
                Error *error);
/* Queues the task again. It finishes instead if it was cancelled or has used up its attempts. Unless `counts`
 * is set, this attempt does not count against max_attempts. */
int task_give_back(Sql *sql, Attempt attempt, const Outcome *why, bool counts, usec_t retention,
                   Error *error);

/* Finishes a queued task. A running one is marked, and its worker then ends it. */
int task_cancel(Sql *sql, const char *id, usec_t retention, Error *error);
/* Finishes a batch of the lane's tasks that were created before `before`. Returns how many. */
int task_fail_lane(Sql *sql, const char *lane, int64_t before, const Outcome *why, usec_t retention,
                   Error *error);

int task_delete(Sql *sql, const char *id, Error *error);
/* Deletes a batch of the tasks whose retention has passed. Returns how many. */
int task_expire(Sql *sql, Error *error);
/* Deletes the oldest of the tenant's finished tasks, if it has more than are kept for one tenant. */
int task_prune(Sql *sql, const char *tenant, Error *error);

typedef struct TaskJob {
    char text[NAME_LENGTH_MAX + 1];
} TaskJob;

/* The name of an attempt's sandbox. */
TaskJob task_job(const char *id, int64_t attempt);
