/* Rate limits in shared memory, by the generic cell rate algorithm. */
#include "rate-limit.h"

#include <stdatomic.h>

#include "shared-memory.h"
#include "text-hash.h"

#define HASH_DIGITS 4
#define SLOT_COUNT (1U << (4 * HASH_DIGITS))
#define NSEC_PER_USEC 1000
#define NSEC_PER_SECOND (NSEC_PER_USEC * SECOND)
#define BURST_NSEC (2 * NSEC_PER_SECOND)

/* Each slot holds the time, in nanoseconds, at which its events so far would have ended had they arrived at
 * exactly the allowed rate. */
static _Atomic uint64_t *slots;

int rate_limit_init(void) {
    slots = shared_memory_new(SLOT_COUNT * sizeof *slots);
    if (!slots)
        return -ENOMEM;
    return 0;
}

bool rate_allows(const char *who, uint64_t each_second) {
    uint64_t current = now(CLOCK_MONOTONIC) * NSEC_PER_USEC;
    TextHash hash = hash_texts("rate", who);

    hash.text[HASH_DIGITS] = '\0';
    _Atomic uint64_t *slot = &slots[strtoul(hash.text, NULL, 16)];
    uint64_t seen = atomic_load(slot);
    for (;;) {
        uint64_t next = MAX(seen, current) + NSEC_PER_SECOND / MAX(each_second, 1);
        if (next > current + BURST_NSEC)
            return false;
        if (atomic_compare_exchange_weak(slot, &seen, next))
            return true;
    }
}
