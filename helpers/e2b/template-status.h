/* The calls that follow a template's build. */
#pragma once

#include "call.h"

int handle_build_status(Call *call, Error *error);
int handle_build_logs(Call *call, Error *error);
