/* The names and numbers of signals. A guest has the host's architecture, and so the same numbers. */
#pragma once

#include "base.h"

#define SIGNAL_MAX 64

/* Takes a name in any case, with or without "SIG", such as TERM or RTMIN+3, or a number. Returns the number.
 * The error has the reason bad_request. */
int signal_from_text(const char *text, Error *error);
