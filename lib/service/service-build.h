/* Building one of a tenant's images from a Dockerfile.
 *
 * The builder is a sandbox of the tenant's like any other. So the key's ceilings, its network rights, its
 * quota of sandboxes and its revocation all apply. But it is closed: a key can only see it and stop it. */
#pragma once

#include "client-build.h"
#include "service-request.h"

typedef struct TenantBuild {
    const json_t *order; /* a BuildRequest of sdk/openapi.yaml */
    int context;         /* A file with a tar, plain or gzipped. It may be empty. */
    /* Takes one line of the log. A negative errno cancels the build. */
    int (*log)(void *userdata, const char *line);
    void *userdata;

    /* The remaining members are optional. */
    TreeProducer produce_context; /* It takes the place of `context`, and is called twice, with `userdata`. */
    const char *host_image;       /* In the Dockerfile, this name means the host's image, and no tenant's. */
} TenantBuild;

/* Makes the checks that need no sandbox, so that a front can refuse before it begins to send a log. */
int build_check(Request *request, const json_t *order, Error *error);
/* The same, and it also takes one of the tenant's turns at transfers. */
int build_admit(Request *request, const json_t *order, Error *error);
/* Returns when the build is over. It gives the description of the image, which has the order's name. The
 * report needs build_report_done() after a failure too. */
int build_run(Request *request, const TenantBuild *build, BuildReport *report, json_t **ret, Error *error);
