/* The two calls of process.Process that stream a process's events. */
#pragma once

#include "call.h"

int envd_start(Call *call, Error *error);
int envd_connect(Call *call, Error *error);
