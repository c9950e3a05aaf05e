/* The HTTP status for each reason of a failure. */
#pragma once

#include "base.h"

typedef struct ErrorClass {
    const char *reason;
    unsigned status;
    bool may_retry; /* The same request may succeed in a moment. */
} ErrorClass;

ErrorClass error_classify(const Error *error);
