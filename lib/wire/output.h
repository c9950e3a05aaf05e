/* Turns an execution's command and output into JSON. */
#pragma once

#include "json.h"

/* Returns the command as one string for display, escaped and cut to 200 bytes. */
json_t *output_show_command(char *const *argv);
/* Adds the members NAME and NAME_dropped, and also NAME_base64 if the bytes are not UTF-8. */
void output_add_stream(json_t *object, const char *name, const Buffer *bytes, uint64_t dropped);
