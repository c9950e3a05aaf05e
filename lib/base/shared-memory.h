/* Memory that a process shares with the children that it forks afterwards. */
#pragma once

#include <stddef.h>

/* Returns zeroed memory, or NULL if there is none. */
void *shared_memory_new(size_t size);
/* Frees it in this process alone. `memory` may be NULL. */
void shared_memory_free(void *memory, size_t size);
