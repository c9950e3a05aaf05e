/* Signed URLs, which let their holder read or write one path without the sandbox's token. */
#pragma once

#include "call.h"

typedef enum SignedOperation {
    SIGNED_READ,
    SIGNED_WRITE,
} SignedOperation;

/* Admits a request to /files that has sent no token, if one of the sandboxes' tokens has signed its URL. */
int signature_admit(Call *call, SignedOperation operation, Error *error);
