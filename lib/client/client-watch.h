/* Reads a detached execution at the caller's own pace.
 *
 * The output comes from the rings in the run's record. The supervisor only says when there is more of it, and
 * when the execution has ended. */
#pragma once

#include "client.h"
#include "report.h"

/* The caller sets `connection` and `id`, and may set `offsets` to start later in the output. */
typedef struct Watch {
    Connection *connection;
    uint32_t id;
    uint64_t offsets[STDIO_COUNT];
    /* While this watch lasts, the execution waits for watch_acknowledge(), as a lossless one does. */
    bool paces;
    json_t *record; /* It is NULL until the execution has ended. */
} Watch;

/* The connection needs only its name. This also works for a sandbox that has ended. */
int watch_begin(Watch *watch, Error *error);
/* Passes over the output that has been written so far. */
void watch_skip_output(Watch *watch);
/* Returns 1 if there may be more output or the record has come, and 0 if nothing happened within `timeout`.
 */
int watch_wait(Watch *watch, usec_t timeout, Error *error);
/* Waits until watch->record is set or `timeout` has passed. Running out of time is not an error. */
int watch_wait_for_end(Watch *watch, usec_t timeout, Error *error);

/* Returns the count of bytes, or 0 if there is nothing new. *ret_dropped counts the bytes before them that
 * were not kept, and can be above 0 even if there is nothing new. */
ssize_t watch_read(Watch *watch, Stream stream, void *data, size_t size, uint64_t *ret_dropped, Error *error);
/* Appends all of the output that is kept. *ret_dropped counts the rest. */
int watch_read_all(Watch *watch, Stream stream, Buffer *bytes, uint64_t *ret_dropped, Error *error);
/* Gives the reader the next piece of an eval's report. Returns 1, or 0 if there is nothing new. */
int watch_read_report(Watch *watch, ReportReader *reader, Error *error);
/* Tells the supervisor that all output up to `offsets` has been passed on. A lossless execution waits for
 * that before it overwrites its rings. */
void watch_acknowledge(Watch *watch);
void watch_done(Watch *watch);
