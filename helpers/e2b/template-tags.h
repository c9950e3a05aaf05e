/* The calls that find, tag and remove templates. */
#pragma once

#include "call.h"

int handle_find_alias(Call *call, Error *error);
int handle_assign_tags(Call *call, Error *error);
int handle_remove_tags(Call *call, Error *error);
int handle_list_tags(Call *call, Error *error);
/* It also removes snapshots, which E2B counts among the templates. */
int handle_remove_template(Call *call, Error *error);
