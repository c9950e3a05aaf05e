/* A queue of bytes for a pipe, which the pipe takes without a copy.
 *
 * vmsplice() gives a pipe references to the queue's pages, so those must not change until they have been
 * read. The pipe holds at most LINK_WINDOW bytes, and the ring never writes over the last so many that it has
 * given away. The reader must copy them with read(). */
#pragma once

#include "link.h"

/* All zeroes is an empty ring, which has no memory yet. */
typedef struct PipeRing {
    uint8_t *memory;
    uint64_t given, appended; /* These count from the ring's first byte. */
} PipeRing;

static inline size_t pipe_ring_size(const PipeRing *ring) {
    return (size_t)(ring->appended - ring->given);
}

/* The ring has room for three windows. Beyond that, this returns -ENOBUFS. */
int pipe_ring_append(PipeRing *ring, const void *data, size_t size);
/* Gives the pipe as much as it takes at once. Returns the count, or a negative errno. */
ssize_t pipe_ring_write(PipeRing *ring, int pipe);
/* What the pipe has been given stays readable. */
void pipe_ring_done(PipeRing *ring);
