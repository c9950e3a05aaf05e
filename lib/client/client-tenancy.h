/* Lets root see which of the API's tenants a sandbox or a snapshot belongs to.
 *
 * Only the API knows that, and root must not parse its database. So these calls ask the API on its local
 * socket. They wait only briefly, so that an API that hangs does not hang an admin's commands. */
#pragma once

#include "client.h"

/* Whether the uid is the one that owns all of the API's sandboxes and snapshots on the host. */
bool client_is_api_user(uint64_t uid);

/* `things` is an array of objects with "name" and "owner". Each that is the API's gets "tenant" and "api_id",
 * and "key" and "alias" if it has them. It does nothing unless the caller is root. */
int client_add_tenants(json_t *things, Error *error);

/* Whether the text has the form of the id of a sandbox of the API's. */
bool client_is_api_id(const char *text);
/* Returns 1 with the name of the job that has the id, or 0 if the API knows no such sandbox. */
int client_find_api_id(const char *id, char ret_name[static NAME_LENGTH_MAX + 1], Error *error);
