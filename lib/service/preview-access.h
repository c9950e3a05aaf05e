/* Which preview admits a visitor. The functions take and give rows of the registry's table `previews`.
 *
 * A token is long and random, and the registry keeps only its hash. So there is no signing key to steal, and
 * each token can be withdrawn by itself. */
#pragma once

#include "preview-url.h"
#include "service-request.h"

/* The condition in SQL that a row has not expired, and that the key that made it has not been revoked. */
#define PREVIEW_IS_VALID                                                                                     \
    "(previews.expires IS NULL OR previews.expires > sbx_now()) AND (previews.key IS NULL OR EXISTS "        \
    "(SELECT 1 FROM keys WHERE keys.id = previews.key AND keys.revoked IS NULL))"

typedef struct TokenHash {
    char text[65];
} TokenHash;

TokenHash preview_token_hash(const char *token);

/* Returns 1 with the preview that has this token, or with the public one if `token` is NULL, and otherwise 0.
 * It does not look at the sandbox, so it neither wakes one nor reveals whether one exists. */
int preview_find(Service *service, const PreviewName *name, const char *token, json_t **ret_row,
                 Error *error);
/* Returns 1 if the preview still admits visitors, and 0 if it does not. */
int preview_check(Service *service, const json_t *row, Error *error);
/* Makes the preview's creator the caller, so that a visit has that caller's sandboxes and limits. */
int preview_set_caller(const json_t *row, Caller *caller, Error *error);

static inline bool preview_is_public(const json_t *row) {
    return !json_get_text(row, "sha256", NULL);
}
