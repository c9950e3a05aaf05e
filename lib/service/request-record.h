/* The journal's record of each request to a front that speaks HTTP. */
#pragma once

#include "service-request.h"

typedef struct RequestRecord {
    const char *operation; /* NULL if the request has no route. */
    const char *peer;
    const char *task; /* The task that the request names, or NULL. */
    unsigned status;
    usec_t duration;
} RequestRecord;

/* Adds the fields that name the request, its caller and its sandbox. */
void request_add_fields(Fields *fields, const Request *request, const char *peer);
/* The error is empty if the request has succeeded. */
void request_log(const Request *request, const RequestRecord *record, const Error *error);
