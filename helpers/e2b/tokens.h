/* The tokens with which a client reaches one sandbox.
 *
 * Each key that creates or connects to a sandbox gets a pair of its own. A request with a token acts with
 * that key's rights, so revoking the key ends its tokens and no others.
 *
 * The registry holds the tokens themselves, and not their hashes: a connect must return them again, and a
 * signed URL can be checked only with the token. */
#pragma once

#include "sandbox-record.h"

/* Gives the caller's tokens for the sandbox, as the members `access` and `traffic`. It makes them if need be.
 */
int tokens_grant(Request *request, const SandboxRecord *sandbox, json_t **ret, Error *error);

/* Gives the tokens of a sandbox, or of all that have not ended if `sandbox` is NULL. Each row has the members
 * resource, key, access and traffic. */
int tokens_list(Service *service, const char *sandbox, json_t **ret_rows, Error *error);

/* Compares in constant time. `sent` may be NULL. */
bool token_equals(const char *sent, const char *token);
