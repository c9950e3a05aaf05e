/* sbx-launch's questions about sandboxes that pause themselves. Only sbx-sleep and root may cause them. */
#pragma once

#include "settings.h"

/* Gives the terms of the sleep that a supervisor has asked for, or refuses if it has asked for none. */
int answer_sleep(const json_t *request, json_t *answer, Error *error);
/* Names one sleeper whose time is up, with its "ending". If there is none, "next_usec" says when there will
 * be one. It is left out if nothing sleeps. */
int answer_expire(const json_t *request, json_t *answer, Error *error);
