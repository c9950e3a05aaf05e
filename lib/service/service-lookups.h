/* Telling root which tenant and which key the host's jobs and snapshots belong to. */
#pragma once

#include "description.h"
#include "service-request.h"

/* `names` is an array. Each is the name of a job or a snapshot on the host, or the id of a sandbox. Those
 * that are not the API's are left out of the answer. */
int lookups_answer(Request *request, const json_t *names, json_t **ret, Error *error);
