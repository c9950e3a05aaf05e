/* The shapes that were started of late. They are kept in this process's memory alone. If it is killed, the
 * pool learns them again from the next starts, and the members end by themselves. */
#pragma once

#include "pool-members.h"
#include "pool-policy.h"

/* With more shapes than this, the one that was started longest ago is forgotten. */
#define POOL_SHAPES_MAX 256

typedef struct Shape {
    json_t *order; /* see stamp_of_order() */
    Stamp stamp;   /* of a new member; empty if there can be none */
    /* For a shape of tasks, the names that new members are to get, in order. Otherwise it is NULL. */
    json_t *next_attempts;
} Shape;

/* demands[i] is the demand for shapes[i]. */
typedef struct DemandTable {
    Shape shapes[POOL_SHAPES_MAX];
    Demand demands[POOL_SHAPES_MAX];
    size_t count;
} DemandTable;

/* Forgets what has lapsed, and what was started before the pool was last drained. */
void demand_table_forget_old(DemandTable *table, const PoolLimits *limits, usec_t current);
/* Returns table->count if there is no such entry. */
size_t demand_table_find(const DemandTable *table, uid_t owner, const json_t *order);
size_t demand_table_find_or_add(DemandTable *table, uid_t owner, const json_t *order);
/* Returns table->count if the member is of no shape that is in demand, or is out of date. */
size_t demand_table_find_member(const DemandTable *table, const Member *member);
void demand_table_restamp(DemandTable *table, size_t index);
void demand_table_count_members(DemandTable *table, const Members *members);
