/* Operations on API keys. They are for root alone. */
#pragma once

#include "description.h"
#include "service-request.h"

/* `order` is a KeyRequest, which has the key's hash. sbxctl makes the key, so that the service never sees its
 * text until a caller presents it. If the hash is known already, this describes the key that has it. */
int key_create(Request *request, const json_t *order, json_t **ret, Error *error);
int key_list(Request *request, const Page *page, json_t **ret, Error *error);
/* With `stop`, it also ends the sandboxes and tasks that the key started. */
int key_revoke(Request *request, const char *id, bool stop, json_t **ret, Error *error);
