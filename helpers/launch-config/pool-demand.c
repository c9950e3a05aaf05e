#include "pool-demand.h"

#include "file.h"
#include "paths.h"

static void forget(DemandTable *table, size_t index) {
    json_decref(table->shapes[index].order);
    json_decref(table->shapes[index].next_attempts);
    table->count--;
    table->shapes[index] = table->shapes[table->count];
    table->demands[index] = table->demands[table->count];
}

/* Whether the pool has been drained since the last call. */
static bool was_drained(void) {
    static off_t earlier_count;
    struct stat st = {0};

    (void)stat(SBX_POOL_DRAINS, &st);
    bool has_changed = st.st_size != earlier_count;
    earlier_count = st.st_size;
    return has_changed;
}

void demand_table_forget_old(DemandTable *table, const PoolLimits *limits, usec_t current) {
    bool forgets_all = was_drained();

    for (size_t i = table->count; i-- > 0;)
        if (forgets_all || demand_has_lapsed(&table->demands[i], limits, current))
            forget(table, i);
}

size_t demand_table_find(const DemandTable *table, uid_t owner, const json_t *order) {
    for (size_t i = 0; i < table->count; i++)
        if (table->demands[i].owner == owner && json_equal(table->shapes[i].order, order))
            return i;
    return table->count;
}

static size_t find_least_recent(const DemandTable *table) {
    size_t oldest = 0;

    for (size_t i = 1; i < table->count; i++)
        if (table->demands[i].last_start < table->demands[oldest].last_start)
            oldest = i;
    return oldest;
}

size_t demand_table_find_or_add(DemandTable *table, uid_t owner, const json_t *order) {
    size_t index = demand_table_find(table, owner, order);
    if (index < table->count)
        return index;

    if (table->count == POOL_SHAPES_MAX)
        forget(table, find_least_recent(table));
    index = table->count++;
    table->shapes[index] = (Shape){.order = json_incref((json_t *)order)};
    table->demands[index] = (Demand){.owner = owner};
    return index;
}

size_t demand_table_find_member(const DemandTable *table, const Member *member) {
    for (size_t i = 0; i < table->count; i++)
        if (member_has_stamp(member, &table->shapes[i].stamp))
            return i;
    return table->count;
}

void demand_table_restamp(DemandTable *table, size_t index) {
    Shape *shape = &table->shapes[index];

    if (!stamp_of_order(table->demands[index].owner, shape->order, &shape->stamp))
        shape->stamp = (Stamp){0};
}

void demand_table_count_members(DemandTable *table, const Members *members) {
    for (size_t i = 0; i < table->count; i++)
        table->demands[i].ready = table->demands[i].starting = 0;
    for (size_t i = 0; i < members->count; i++) {
        size_t index = demand_table_find_member(table, &members->all[i]);
        if (index == table->count)
            continue;
        if (members->all[i].is_ready)
            table->demands[index].ready++;
        else
            table->demands[index].starting++;
    }
}
