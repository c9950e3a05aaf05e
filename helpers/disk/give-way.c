#include "give-way.h"

#include <sys/stat.h>

#include "pool-link.h"

static bool exists(JobPath path) {
    struct stat st;

    return lstat(path.text, &st) == 0;
}

/* A member that is still starting is the least loss. One with no link is being stopped already, probably for
 * another job that needs its room. */
static unsigned rank(const Slot *member) {
    if (exists(pool_starting_link(member->name)))
        return 3;
    return exists(pool_ready_link(member->name)) ? 2 : 1;
}

size_t give_way_set_members_aside(Slot *slots, size_t count, char ret_member[static NAME_LENGTH_MAX + 1]) {
    unsigned best_rank = 0;
    uint64_t best_memory = 0;
    size_t kept = 0;

    ret_member[0] = '\0';
    for (size_t i = 0; i < count; i++) {
        if (!slots[i].pooled) {
            slots[kept++] = slots[i];
            continue;
        }
        /* Of equals, the largest makes the most room. */
        unsigned own_rank = rank(&slots[i]);
        if (own_rank < best_rank || (own_rank == best_rank && slots[i].memory <= best_memory))
            continue;
        best_rank = own_rank;
        best_memory = slots[i].memory;
        memcpy(ret_member, slots[i].name, sizeof slots[i].name);
    }
    return kept;
}
