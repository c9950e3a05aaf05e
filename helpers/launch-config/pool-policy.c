#include "pool-policy.h"

static uint64_t member_count(const Demand *demand) {
    return demand->ready + demand->starting;
}

bool demand_has_lapsed(const Demand *demand, const PoolLimits *limits, usec_t current) {
    return demand->last_start == 0 || current - demand->last_start >= limits->idle;
}

static void count_burst(Demand *demand, usec_t current) {
    if (demand->burst_size == 0 || current - demand->burst_start >= POOL_BURST) {
        demand->burst_start = current;
        demand->burst_size = 0;
    }
    demand->burst_size++;
}

/* If the pool had all that was wanted, and none of them was ready, members start more slowly than they are
 * taken. One more is then needed, however far apart the starts are. */
static void grow(Demand *demand) {
    if (member_count(demand) >= demand->wanted)
        demand->wanted++;
    demand->wanted = MAX(demand->wanted, demand->burst_size);
}

void demand_note_start(Demand *demand, const PoolLimits *limits, usec_t current) {
    bool is_repeated = !demand_has_lapsed(demand, limits, current);

    demand->last_start = current;
    count_burst(demand, current);
    if (!is_repeated) {
        demand->wanted = 0;
        return;
    }

    if (demand->ready == 0) {
        grow(demand);
        demand->last_decay = current;
    } else if (current - demand->last_decay >= limits->idle) {
        demand->wanted /= 2;
        demand->last_decay = current;
    }
    demand->wanted = MIN(MAX(demand->wanted, 1), limits->members);
}

void demand_note_failure(Demand *demand, usec_t current) {
    demand->rests_until = current + POOL_REST;
}

static bool needs_member(const Demand *demand, const PoolLimits *limits, usec_t current) {
    if (demand_has_lapsed(demand, limits, current) || current < demand->rests_until)
        return false;
    if (demand->starting >= limits->starting || demand->memory_each > limits->memory)
        return false;
    return member_count(demand) < demand->wanted;
}

static bool has_room(const Demand *demands, size_t count, const Demand *own, const PoolLimits *limits) {
    uint64_t members = 1, memory = own->memory_each;

    for (size_t i = 0; i < count; i++) {
        members += member_count(&demands[i]);
        memory += member_count(&demands[i]) * demands[i].memory_each;
    }
    return members <= limits->members && memory <= limits->memory;
}

static uint64_t members_of_owner(const Demand *demands, size_t count, uid_t owner) {
    uint64_t members = 0;

    for (size_t i = 0; i < count; i++)
        if (demands[i].owner == owner)
            members += member_count(&demands[i]);
    return members;
}

/* How many more members the other shape has, or the other owner if the owners differ. */
static uint64_t lead_over(const Demand *demands, size_t count, const Demand *other, const Demand *own) {
    uint64_t theirs = member_count(other), ours = member_count(own);

    if (other->owner != own->owner) {
        theirs = members_of_owner(demands, count, other->owner);
        ours = members_of_owner(demands, count, own->owner);
    }
    return theirs - MIN(theirs, ours);
}

PoolStep pool_next_step(const Demand *demands, size_t count, size_t own, const PoolLimits *limits,
                        usec_t current, size_t *ret_other) {
    /* With a lead of only one, two shapes would take a place from each other in turn. */
    uint64_t greatest_lead = 1;
    PoolStep step = POOL_STAY;

    if (!needs_member(&demands[own], limits, current))
        return POOL_STAY;
    if (has_room(demands, count, &demands[own], limits))
        return POOL_ADD;

    for (size_t i = 0; i < count; i++) {
        uint64_t lead = lead_over(demands, count, &demands[i], &demands[own]);
        if (demands[i].ready == 0 || lead <= greatest_lead)
            continue;
        greatest_lead = lead;
        *ret_other = i;
        step = POOL_REMOVE;
    }
    return step;
}
