/* Walks an ext4 disk that a guest has written. Only a confined process may do this. */
#pragma once

#include "tree.h"

typedef struct SalvageRequest {
    const char *top;      /* The path of a folder from the disk's root, or NULL for the root itself. */
    uint64_t size_max;    /* It limits the files of an extended stream. */
    bool lists_deletions; /* A deletion list comes before the stream, which must be extended. */
} SalvageRequest;

/* Writes a whole tree stream for a folder of the disk. Whatever cannot be read is
 * reported inside the stream, so this fails only if the writer's sink does. Takes the descriptor. */
int salvage_walk(int disk, const SalvageRequest *request, TreeWriter *writer);
