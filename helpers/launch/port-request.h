/* The one request that the relay of a published port may make about a sandbox that is not its own. */
#pragma once

#include "caller-request.h"

/* Succeeds if the port's sandbox is paused. With "wake", it resumes that sandbox, which must be asleep. */
int request_port(Request *request, Error *error);
