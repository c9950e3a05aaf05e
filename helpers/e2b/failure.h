/* How E2B's clients are told of a failure. */
#pragma once

#include "call.h"

typedef struct Failure {
    unsigned status;
    const char *connect_code; /* Such as "not_found". */
    bool may_retry;
} Failure;

/* Takes a handler's negative result, and rewrites the error's message for the client. Call it only to put a
 * failure into a stream that has begun: for any other, returning the error is enough. */
Failure failure_explain(Call *call, int result, Error *error);
/* Sends the failure, in the form of the route's plane. */
int failure_reply(Call *call, const Failure *failure, const Error *error);
