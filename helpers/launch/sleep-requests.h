/* The requests of sbx-sleep, about sandboxes that pause themselves. sbx-launch-config decides on both. */
#pragma once

#include "caller-request.h"

/* Stores the pause that a supervisor has asked for, whoever owns the sandbox. */
int request_sleep(Request *request, Error *error);
/* Removes one sleeper whose time is up, if there is one. */
int request_expire(Request *request, Error *error);
