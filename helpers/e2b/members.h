/* Reading the members of a request to the control plane. A member that is null counts as left out, and then
 * leaves the output as it is. A wrong one gives bad_request. */
#pragma once

#include "json.h"

/* Returns NULL for a member that is left out. */
json_t *member_get(const json_t *object, const char *name);

int member_flag(const json_t *object, const char *name, bool *flag, Error *error);
int member_text(const json_t *object, const char *name, const char **text, Error *error);
int member_count(const json_t *object, const char *name, uint64_t least, uint64_t most, uint64_t *count,
                 Error *error);
int member_object(const json_t *object, const char *name, json_t **value, Error *error);
/* An object whose values are all strings, and an array of strings. */
int member_text_map(const json_t *object, const char *name, json_t **value, Error *error);
int member_text_list(const json_t *object, const char *name, json_t **value, Error *error);

/* Refuses a member that asks for something which sbx cannot do. An empty one asks for nothing. */
int member_refuse_unsupported(const json_t *object, const char *name, Error *error);
