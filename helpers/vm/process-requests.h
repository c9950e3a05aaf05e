/* The control requests about the processes of running executions: `signal` and `processes`. */
#pragma once

#include "control-server.h"

int process_handle_signal(Client *client, const json_t *request, Error *error);
int process_handle_list(Client *client, const json_t *request, Error *error);
