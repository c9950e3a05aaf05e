/* Choosing the member of the pool that gives its room to a job. This runs as sbx-reader. */
#pragma once

#include "slot.h"

/* Takes the members out of the slots, and returns how many slots are left. ret_member is then the name of the
 * one to stop first, or empty if there was none. */
size_t give_way_set_members_aside(Slot *slots, size_t count, char ret_member[static NAME_LENGTH_MAX + 1]);
