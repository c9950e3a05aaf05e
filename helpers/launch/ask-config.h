/* Asking sbx-launch-config, which parses sbx.conf and a caller's settings so that root need not. Its
 * questions.h lists the questions and answers. */
#pragma once

#include "json.h"

/* `request` is the caller's request, or NULL for a question that needs none. */
int ask_config(const char *question, const json_t *request, json_t **ret_answer, Error *error);
/* The same, for a question whose answer comes with a descriptor. */
int ask_config_for_file(const char *question, const json_t *request, json_t **ret_answer, int *ret_fd,
                        Error *error);
