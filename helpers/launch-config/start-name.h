/* Which names a caller may give to a new sandbox. systemd itself refuses a name whose unit is running. */
#pragma once

#include "base.h"

int check_name_is_free(const char *name, uid_t caller, Error *error);
