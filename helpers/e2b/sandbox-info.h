/* Describing sandboxes as E2B does. */
#pragma once

#include "call.h"

/* The highest version that E2B's SDKs look for before they use a feature. */
#define ENVD_VERSION "0.6.4"

/* `description` is one of lib/service, or a supervisor's status. */
static inline bool description_has_state(const json_t *description, const char *state) {
    return str_equal(json_get_text(description, "state", ""), state);
}

/* Whether the timeout has run out, and the sandbox is about to be stored. E2B shows such a one as paused. */
bool description_is_pausing(const json_t *description);
bool pause_is_disks_only(const Connection *connection);

/* The size of a description's machine, in E2B's members. A paused sandbox may outlast the host's record of
 * that. */
json_t *sandbox_describe_machine(const json_t *description);
/* Gives what a create or a connect replies, with the caller's tokens. */
int sandbox_describe_access(Call *call, const SandboxRecord *sandbox, json_t **ret, Error *error);
/* Gives a Sandbox's info and returns 1, or returns 0 if it has ended. It must be the request's target. */
int sandbox_describe_info(Call *call, const SandboxRecord *sandbox, json_t **ret, Error *error);

int handle_get_info(Call *call, Error *error);
