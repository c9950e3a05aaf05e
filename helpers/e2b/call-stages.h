/* The steps that follow a call's handler. Only session.c takes them. */
#pragma once

#include "call.h"

/* Ends a stream that the handler has begun. */
int call_end_reply(Call *call, Error *error);
/* Reads and drops what the handler has left of the body. Returns whether it has reached the end. */
bool call_skip_body(Call *call);
