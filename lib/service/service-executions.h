/* Operations on the executions in the caller's sandboxes. Executions are detached, so they go on when the
 * caller or the front goes away. */
#pragma once

#include "client-watch.h"
#include "description.h"
#include "service-request.h"

#define EXECUTION_ID_PREFIX "exe_"

typedef struct ExecutionId {
    const char *sandbox;
    uint32_t number;
} ExecutionId;

/* Reads an id such as "exe_3", whose form the front has checked. */
ExecutionId execution_id(const char *sandbox, const char *id);

/* `order` is an ExecutionRequest. The description has the pid, if the command could start. The order
 * may have two more flags. With `from_home`, a relative cwd starts at the user's home. With `paced`, the
 * execution is lossless for as long as a Watch paces it, and the caller must begin such a watch at once. */
int execution_start(Request *request, const char *sandbox, const json_t *order, json_t **ret, Error *error);
/* `order` is an EvalRequest. The code first waits for its context to finish any earlier code.
 *
 * The order may have two more members. `user` becomes the user of a named context that this call starts. With
 * `tied`, the execution is cancelled when the request's connection to the sandbox closes, for whatever
 * reason. Follow such an execution with execution_watch_started(), since any other operation closes that
 * connection. */
int execution_start_eval(Request *request, const char *sandbox, const json_t *order, json_t **ret,
                         Error *error);

/* Lists them, newest first. */
int execution_list(Request *request, const char *sandbox, const Page *page, json_t **ret, Error *error);
/* Waits up to `timeout` for the execution to end, and describes it with the output that is kept. */
int execution_get(Request *request, ExecutionId id, usec_t timeout, json_t **ret, Error *error);
int execution_cancel(Request *request, ExecutionId id, json_t **ret, Error *error);

/* Sets up a watch, from which a front can stream the output. It uses the request's connection, and the front
 * must call watch_done() even after a failure. */
int execution_watch(Request *request, ExecutionId id, Watch *watch, Error *error);
/* The same for the execution that this request has just started, from its description. */
int execution_watch_started(Request *request, const json_t *execution, Watch *watch, Error *error);
/* For an eval that still runs. Returns 1 with its next output, or 0 if no more has arrived. Once it has
 * ended, take the rest from execution_describe_fully(), since an old interpreter gives its outputs only
 * there. */
int execution_next_output(Request *request, Watch *watch, ReportReader *report, ReportOutput *ret,
                          Error *error);
/* Describes a record of the request's target, such as a watch's, with the result of an eval. */
int execution_describe_fully(Request *request, const json_t *record, json_t **ret, Error *error);

#define INPUT_APPEND UINT64_MAX

typedef struct ExecutionInput {
    const uint8_t *bytes;
    int file; /* If `bytes` is NULL, this holds them, from its start. */
    uint64_t size;
    /* Where they belong in the input, or INPUT_APPEND. Bytes that the execution already has are skipped,
     * which makes a retry safe. */
    uint64_t offset;
    bool close;
} ExecutionInput;

/* Both describe the state of the input: how many bytes were `received`, and whether it is still `open`. */
int execution_write(Request *request, ExecutionId id, const ExecutionInput *input, json_t **ret,
                    Error *error);
int execution_resize(Request *request, ExecutionId id, int rows, int columns, json_t **ret, Error *error);
