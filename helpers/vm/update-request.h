/* The request `update`, which changes the TTL, the idle time and the labels of a sandbox that runs. */
#pragma once

#include "control-server.h"

int update_handle_request(Client *client, const json_t *request, Error *error);

/* Adds the settings that updates have changed to the saved supervisor state. */
void updates_save(json_t *saved);
/* Applies them again after a resume, so that they win over the job file's. */
int updates_restore(const json_t *saved, Error *error);
void updates_done(void);
