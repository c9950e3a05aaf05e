/* `sbxctl volume create`, `list`, `remove` and `cp`. */
#pragma once

#include "verb-table.h"

VerbFunction verb_volume_create, verb_volume_list, verb_volume_remove, verb_volume_cp;

/* For `sbxctl status`. */
void print_volumes(const json_t *sandbox);
/* Whether the options give a sandbox a volume to write to. */
bool asks_for_writable_volume(const Options *options);
/* For a sandbox that has just been stopped. */
void warn_if_volumes_were_cut_off(const Connection *connection);
