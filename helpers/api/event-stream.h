/* An execution's output, as server-sent events. */
#pragma once

#include "server-events.h"
#include "service-executions.h"

/* A reader with this much room gets an event of output in one piece. */
#define EVENT_STREAM_BLOCK (64 * KIB)

typedef struct EventStream EventStream;

typedef struct StreamStart {
    uint64_t stdout_offset, stderr_offset;
    bool with_outputs; /* Also send an eval's outputs, after skipping `outputs_offset` of them. */
    uint64_t outputs_offset;
    usec_t duration;   /* After this long, the stream stops without its last event. It may be FOREVER. */
    bool with_comment; /* Begin with an empty comment, so that there is something to send at once. */
} StreamStart;

/* Takes the offsets from an event's id, whose form the contract has checked. */
void stream_start_after_event(StreamStart *start, const char *id);

/* The request must outlive the stream. */
int event_stream_new(Request *request, ExecutionId id, const StreamStart *start, EventStream **ret,
                     Error *error);
void event_stream_free(EventStream **stream);

/* Waits for the next bytes, and returns their count. Returns 0 after the last event. */
ssize_t event_stream_read(EventStream *stream, char *out, size_t room);
