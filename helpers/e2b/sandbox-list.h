/* Listing the caller's sandboxes. */
#pragma once

#include "call.h"

int handle_list(Call *call, Error *error);
/* The older route has only the sandboxes that run, on one page. */
int handle_list_running(Call *call, Error *error);
