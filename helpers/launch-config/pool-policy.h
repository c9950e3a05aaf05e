/* How many members the pool keeps of each shape under Pool=auto. This file only counts: it reads no file and
 * no clock.
 *
 * A shape is wanted from its second start within PoolIdle=. Each start that finds no member can raise the
 * number that is wanted, and that number halves for each PoolIdle= without such a start. Nothing here removes
 * a member for being idle, because a member ends by itself. */
#pragma once

#include "base.h"

/* Starts that follow the first of them within this time are one burst, and each needs a member. */
#define POOL_BURST SECOND
/* How long a shape gets no member after one of its members has failed to start. */
#define POOL_REST (30 * SECOND)

typedef struct PoolLimits {
    usec_t idle;
    uint64_t members, memory; /* of the whole pool */
    uint64_t starting;        /* how many members of one shape may start at once */
} PoolLimits;

/* The recent starts of one shape by one owner. */
typedef struct Demand {
    uid_t owner;
    uint64_t memory_each;     /* of one member */
    uint64_t ready, starting; /* The caller counts the members before each decision. */

    uint64_t wanted, burst_size;
    usec_t last_start, burst_start, last_decay, rests_until;
} Demand;

/* Whether the shape's last start is so long ago that the demand can be forgotten. */
bool demand_has_lapsed(const Demand *demand, const PoolLimits *limits, usec_t current);
/* Notes a start. It was served if a member was ready for it. */
void demand_note_start(Demand *demand, const PoolLimits *limits, usec_t current);
void demand_note_failure(Demand *demand, usec_t current);

typedef enum PoolStep {
    POOL_STAY,
    POOL_ADD,    /* Start a member of the shape. */
    POOL_REMOVE, /* Stop a ready member of another shape first. */
} PoolStep;

/* Decides the next step for demands[own]. After POOL_REMOVE, *ret_other is the index of the shape to shrink.
 */
PoolStep pool_next_step(const Demand *demands, size_t count, size_t own, const PoolLimits *limits,
                        usec_t current, size_t *ret_other);
