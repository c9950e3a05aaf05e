/* The questions about what a user keeps on the host, and whether more fits. */
#pragma once

#include "settings.h"

/* May the "owner" of the request keep the snapshot in the folder "draft"? sbx-launch holds the admission lock
 * from this question until the snapshot has its name, so two requests cannot be given the same room. */
int answer_publish(const Settings *host, const json_t *request, Error *error);

/* Refuses an import of `size` bytes that will not fit. Otherwise answers with the owner's "room". */
int answer_import_room(const Settings *host, const json_t *request, json_t *answer, Error *error);

/* Answers with the "storage" of the request's "caller". Root and the API may name another "owner", or ask for
 * the list of all "owners". */
int answer_storage(const Settings *host, const json_t *request, json_t *answer, Error *error);
