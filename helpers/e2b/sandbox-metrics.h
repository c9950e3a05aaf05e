/* A sandbox's use of CPU, memory and disk over time. */
#pragma once

#include "call.h"

int handle_get_metrics(Call *call, Error *error);
