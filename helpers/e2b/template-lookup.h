/* What a templateID stands for. */
#pragma once

#include "call.h"

/* Gives an object with these members, of which only the first two are required:
 *
 *   id        the templateID that replies show
 *   order     the members of a SandboxRequest that start it: image or snapshot, and maybe vcpus, memory_mib
 *             and env
 *   alias     its name
 *   user      the default user, which is otherwise "user"
 *   folder    the default folder of commands
 *
 * An unknown template gives no_image. */
int template_lookup(Call *call, const char *name, json_t **ret, Error *error);
