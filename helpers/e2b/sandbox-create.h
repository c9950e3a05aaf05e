/* Starting sandboxes, from a template or as forks of another. */
#pragma once

#include "call.h"

int handle_create(Call *call, Error *error);
int handle_fork(Call *call, Error *error);
