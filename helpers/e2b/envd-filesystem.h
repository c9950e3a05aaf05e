/* The calls of filesystem.Filesystem that look at names and change them. */
#pragma once

#include "call.h"

int envd_stat(Call *call, Error *error);
int envd_make_dir(Call *call, Error *error);
int envd_move(Call *call, Error *error);
int envd_list_dir(Call *call, Error *error);
int envd_remove(Call *call, Error *error);
