/* The name of the sandbox in which an attempt at a task runs: the task's id, a dot, and the attempt's number.
 */
#pragma once

#include "base.h"

/* A task's id is this prefix and so many hexadecimal digits. */
#define TASK_PREFIX "task_"
#define TASK_ID_DIGITS 24
#define TASK_ID_LENGTH (sizeof TASK_PREFIX - 1 + TASK_ID_DIGITS)

/* `name` may be NULL. */
bool name_is_of_attempt(const char *name);
