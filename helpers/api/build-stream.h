/* A build's log and its ending, as server-sent events. */
#pragma once

#include "service-request.h"

typedef struct BuildStream BuildStream;

/* Starts the build. `context` is a file with its tar, which the caller may close afterwards. */
int build_stream_new(Request *request, const json_t *order, int context, BuildStream **ret, Error *error);
/* It cancels a build that has not ended, and waits until that has cleaned up. */
void build_stream_free(BuildStream **stream);

/* Waits for the next bytes, and returns their count. Returns 0 after the last event. */
ssize_t build_stream_read(BuildStream *stream, char *out, size_t room);
