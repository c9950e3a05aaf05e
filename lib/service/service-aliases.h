/* Finding a sandbox by its alias, which is a name that its tenant chose.
 *
 * Among a tenant's sandboxes that have not ended, at most one has each alias. Neither call wakes or resumes
 * the sandbox that it finds. */
#pragma once

#include "service-request.h"

int alias_get(Request *request, const char *alias, json_t **ret, Error *error);
/* `order` is a SandboxRequest, and is used only if no sandbox has the alias. The description has the member
 * "existed". */
int alias_get_or_create(Request *request, const char *alias, json_t *order, json_t **ret, Error *error);
