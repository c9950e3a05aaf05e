/* The steps of a call that no handler takes itself. */
#pragma once

#include "call.h"

/* Fails if the caller's key has been revoked. A stream calls it for each piece, and it looks only now and
 * then. */
int call_check_key(Call *call, Error *error);
/* Ends a stream that the handler has begun. */
int call_end_reply(Call *call, Error *error);
/* Reads and drops what the handler has left of the body. Returns whether it has reached the end. */
bool call_skip_body(Call *call);
