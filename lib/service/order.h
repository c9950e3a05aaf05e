/* An order is a JSON object that says what a caller wants of a sandbox, an execution or a task. It has the
 * members of a request in sdk/openapi.yaml, and is valid by that file. A task keeps its order in the store
 * until it has finished. */
#pragma once

#include "settings.h"

/* An order cannot say "infinity". This, about thirty years, is its longest time. */
#define ORDER_TIME_MAX (1000000000 * SECOND)

/* The name of the member that stands for a setting, or NULL if there is none. */
const char *order_member(Key key);
/* How many of the setting's units make one of the member's, such as MIB. It is 0 if that is no number. */
uint64_t order_unit(Key key);
/* Converts a value of the key's member to the unit of the setting. Gives the fallback if it is not a
 * number. */
uint64_t order_convert(const json_t *value, Key key, uint64_t fallback);
/* The same for the member of an order. */
uint64_t order_get(const json_t *order, Key key, uint64_t fallback);
/* Sets the member from a number in the unit of the setting. A size is rounded down to whole MiB. */
void order_set(json_t *order, Key key, uint64_t number);
/* Joins an array's strings with spaces, as Allow= and Grant= take them. Returns NULL if the array is empty,
 * or if memory ran out. */
char *order_join(const json_t *array);
/* Reverses order_join(). */
json_t *order_split(const char *text);

/* Sets what the order asks for in `settings`, which starts empty. After a failure, *ret_member names the
 * member at fault. */
int order_to_settings(const json_t *order, Settings *settings, const char **ret_member, Error *error);
/* Adds the variables of `env`, and then those of `secrets`. */
int order_environment(const json_t *order, char ***environment, Error *error);
bool order_has_secrets(const json_t *order);
/* Refuses a task whose files are too much for TaskMaxFiles=, in whichever form they were measured. */
int order_refuse_files(uint64_t task_max_files, Error *error);
