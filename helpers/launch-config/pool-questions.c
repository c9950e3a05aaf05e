#include "pool-questions.h"

#include <sys/sysinfo.h>

#include "attempt-name.h"
#include "file.h"
#include "paths.h"
#include "pool-demand.h"
#include "pool-names.h"
#include "snapshot.h"
#include "volume-use.h"

#define SLICE_MEMORY_MAX "/sys/fs/cgroup/microvm.slice/memory.max"
/* Without PoolMaxMemory=, the pool may have one part in so many of the memory for sandboxes. */
#define DEFAULT_MEMORY_DIVISOR 4
/* One member of a shape may start at a time for each so many CPUs. */
#define CPUS_FOR_EACH_START 4
#define MEMBER_PREFIX_MAX 16
#define REFILL_DELAY_LEAST (100 * MSEC)
#define REFILL_DELAY_MOST SECOND

static DemandTable table;
/* When the newest demand lapses. */
static usec_t remembers_until;
/* How long the last member took to start. */
static usec_t member_start_time = 500 * MSEC;

/* The last member that could not be handed out because of its volumes. It is replaced. */
static char passed_over[NAME_LENGTH_MAX + 1];

typedef struct Pool {
    Settings host;
    bool follows_demand;
    PoolLimits limits;
    Members members;
    usec_t current;
} Pool;

static void pool_done(Pool *pool) {
    settings_done(&pool->host);
    members_done(&pool->members);
}

static uint64_t host_number(const Pool *pool, Key key) {
    return pool->host.of[key].number;
}

static int pool_load(Pool *pool, Error *error) {
    int r = settings_load_host(&pool->host, KEYS_SANDBOXES, error);
    if (r < 0)
        return r;
    pool->follows_demand = settings_pool_follows_demand(&pool->host);
    pool->limits.idle = host_number(pool, KEY_POOL_IDLE);
    pool->limits.members = host_number(pool, KEY_POOL_MAX_MEMBERS);
    pool->current = now(CLOCK_MONOTONIC);
    demand_table_forget_old(&table, &pool->limits, pool->current);
    return members_read(&pool->members, error);
}

static uid_t caller_of(const json_t *request) {
    return (uid_t)json_get_number(request, "caller", UINT32_MAX);
}

/* The parts of a start's request that a member is made from. */
static json_t *order_of(const json_t *request) {
    return json_pack("{s:O*,s:O*,s:b}", "settings", json_object_get(request, "settings"), "member_prefix",
                     json_object_get(request, "member_prefix"), "for_attempts",
                     request_is_for_attempt(request));
}

/* A member's supervisor waits somewhat longer than this, so that it does not end during a hand-over. */
static bool is_too_old(const Pool *pool, const Member *member) {
    return pool->follows_demand && pool->current - member->ordered >= pool->limits.idle;
}

static bool can_serve(const Pool *pool, const Member *member, const Stamp *stamp) {
    return member->is_ready && member_has_stamp(member, stamp) && !is_too_old(pool, member);
}

static const Member *find_ready(const Pool *pool, const Stamp *stamp) {
    for (size_t i = 0; i < pool->members.count; i++) {
        const Member *member = &pool->members.all[i];
        if (can_serve(pool, member, stamp))
            return member;
    }
    return NULL;
}

/* Handing a member out */

/* A member has its name already. So it serves a request for a name only if it was given that name in advance,
 * or if the caller accepts another. */
static bool accepts_member(const Pool *pool, const json_t *request) {
    const char *name = json_get_text(request, "name", NULL);
    const char *prefix = json_get_text(request, "member_prefix", "");

    if (json_get_flag(request, "fork") || json_get_flag(request, "avoids_pool"))
        return false;
    if (!name)
        return prefix[0] == '\0';
    if (name_is_of_attempt(name))
        return pool->follows_demand && request_is_for_attempt(request);
    return pool->follows_demand && name_valid(prefix) && strlen(prefix) <= MEMBER_PREFIX_MAX;
}

/* The worker knows what is to come, so nothing has to be guessed from earlier starts. */
static void note_next_attempts(const Pool *pool, const json_t *request, size_t index) {
    const json_t *names = json_object_get(request, "next_attempts");
    Shape *shape = &table.shapes[index];

    json_decref(shape->next_attempts);
    shape->next_attempts = json_is_array(names) ? json_deep_copy(names) : json_array();
    table.demands[index].wanted = json_array_size(shape->next_attempts) > 0 ? pool->limits.members : 0;
}

/* Returns whether the shape needs members. */
static bool note_demand(const Pool *pool, const json_t *request, const Stamp *stamp) {
    auto_json json_t *order = order_of(request);
    size_t index = demand_table_find_or_add(&table, caller_of(request), order);
    Demand *demand = &table.demands[index];

    table.shapes[index].stamp = *stamp;
    demand_table_count_members(&table, &pool->members);
    demand_note_start(demand, &pool->limits, pool->current);
    if (request_is_for_attempt(request))
        note_next_attempts(pool, request, index);
    remembers_until = pool->current + pool->limits.idle;
    return demand->wanted > 0;
}

static bool find_stamp(const Pool *pool, const json_t *request, Stamp *ret) {
    const json_t *settings = json_object_get(request, "settings");
    auto_json json_t *order = order_of(request);

    if (!accepts_member(pool, request))
        return false;
    if (pool->follows_demand)
        return json_is_object(settings) && stamp_of_order(caller_of(request), order, ret);
    if (host_number(pool, KEY_POOL) == 0 || !stamp_defaults_fit(caller_of(request), settings))
        return false;
    return stamp_of_defaults(ret, &(Error){0}) >= 0;
}

void answer_pool_fit(const json_t *request, json_t *answer) {
    const char *name = json_get_text(request, "name", NULL);
    ON_EXIT(pool_done) Pool pool = {0};
    Stamp stamp = {0};

    /* The start goes on without the pool, and sbx-disk reports what is wrong with the host. */
    if (pool_load(&pool, &(Error){0}) < 0)
        return;
    bool is_in_use = pool.members.count > 0 || host_number(&pool, KEY_POOL) > 0;
    bool has_stamp = find_stamp(&pool, request, &stamp);
    if (has_stamp && pool.follows_demand)
        is_in_use |= note_demand(&pool, request, &stamp);

    /* A member may get the attempt's name at any moment until sbx-launch has the name's lock. */
    bool may_meet_namesake = name_is_of_attempt(name) && (pool.follows_demand || pool.members.count > 0);
    if (may_meet_namesake)
        json_object_set_new(answer, "name_lock", member_name_lock(name));
    if (may_meet_namesake || (has_stamp && find_ready(&pool, &stamp)))
        json_object_set_new(answer, "pool_stamp", json_string(has_stamp ? stamp.text : ""));
    /* Under Pool=N, a start that the pool could never serve leaves it as it is. */
    if (pool.follows_demand || accepts_member(&pool, request))
        json_object_set_new(answer, "pool_in_use", json_boolean(is_in_use));
}

static uint64_t count_jobs(void) {
    auto_closedir DIR *jobs = dir_stream(AT_FDCWD, SBX_JOBS_DIR);
    uint64_t count = 0;

    DIR_EACH (entry, jobs)
        count++;
    return count;
}

/* The slots are read only on a host that has so many jobs in all. */
static bool is_at_own_limit(const Pool *pool, uid_t caller) {
    uint64_t most = host_number(pool, KEY_MAX_SANDBOXES_PER_USER), own = 0;
    auto_free Slot *slots = NULL;

    if (caller == 0 || count_jobs() < most)
        return false;
    int count = slot_list(&slots);
    for (int i = 0; i < count; i++)
        if (slots[i].owner == caller && slot_is_sandbox(&slots[i]))
            own++;
    return count < 0 || own >= most;
}

static bool may_hand_out(const Pool *pool, const Member *member, const Stamp *stamp, uid_t caller) {
    if (!member || !can_serve(pool, member, stamp) || is_at_own_limit(pool, caller))
        return false;
    if (volumes_allow_hand_out(member->name))
        return true;
    memcpy(passed_over, member->name, sizeof passed_over);
    return false;
}

int answer_member(const json_t *request, json_t *answer, Error *error) {
    const char *name = json_get_text(request, "name", NULL);
    bool needs_namesake = name_is_of_attempt(name);
    ON_EXIT(pool_done) Pool pool = {0};
    json_t *members = NULL;
    Stamp stamp;

    int r = pool_load(&pool, error);
    if (r < 0)
        return r;
    snprintf(stamp.text, sizeof stamp.text, "%s", json_get_text(request, "pool_stamp", ""));
    const Member *member = needs_namesake ? members_find(&pool.members, name) : find_ready(&pool, &stamp);

    if (may_hand_out(&pool, member, &stamp, caller_of(request)))
        members = json_pack("{s:s,s:I}", "member", member->name, "max_uses",
                            (json_int_t)host_number(&pool, KEY_MAX_FORKS));
    else if (needs_namesake)
        /* A member that is being stopped has no link any more, but its unit still has the name. */
        members = json_pack("{s:s,s:b}", "member", name, "gives_way", true);
    else
        return 0;
    return json_object_update_new(answer, members) < 0 ? error_oom(error) : 0;
}

/* Changing the pool */

static int answer_surplus(const Member *member, json_t *answer, Error *error) {
    return json_object_set_new(answer, "surplus", json_string(member->name)) < 0 ? error_oom(error) : 0;
}

/* A member's start would compete with the first command of the sandbox that the caller has just been given.
 * That command is much shorter than a start, on a slow host as on a fast one. */
static usec_t refill_delay(const json_t *request) {
    if (!json_object_get(request, "started") || json_object_get(request, "member_usec"))
        return 0;
    return MIN(MAX(member_start_time / 2, REFILL_DELAY_LEAST), REFILL_DELAY_MOST);
}

static int answer_new_member(const Pool *pool, const Stamp *stamp, const json_t *request, json_t *answer,
                             Error *error) {
    const char *prefix = pool->follows_demand ? json_get_text(request, "member_prefix", "") : "";
    json_t *members = json_pack("{s:o,s:o,s:b,s:I}", "name", member_name_at_random(prefix), "link",
                                member_link_target(stamp, pool->current), "for_anyone", !pool->follows_demand,
                                "delay_usec", (json_int_t)refill_delay(request));

    return json_object_update_new(answer, members) < 0 ? error_oom(error) : 0;
}

/* This has no delay, because the attempt may come to wait for its member. Each name is tried only once. */
static int answer_member_for_attempt(const Pool *pool, Shape *shape, json_t *answer, Error *error) {
    json_t *name = json_array_get(shape->next_attempts, 0);
    json_t *members =
        json_pack("{s:O,s:o,s:o}", "name", name, "name_lock", member_name_lock(json_string_value(name)),
                  "link", member_link_target(&shape->stamp, pool->current));

    json_array_remove(shape->next_attempts, 0);
    return json_object_update_new(answer, members) < 0 ? error_oom(error) : 0;
}

static bool last_member_failed(const json_t *request) {
    return json_get_number(request, "member_usec", 1) == 0;
}

static uint64_t starts_at_once(void) {
    return MAX((uint64_t)get_nprocs() / CPUS_FOR_EACH_START, 1);
}

static int change_fixed_pool(const Pool *pool, const json_t *request, json_t *answer, Error *error) {
    uint64_t size = host_number(pool, KEY_POOL), starting = 0;
    Stamp stamp = {0};

    int r = size > 0 ? stamp_of_defaults(&stamp, error) : 0;
    for (size_t i = 0; i < pool->members.count; i++) {
        const Member *member = &pool->members.all[i];
        if (i >= size || !member_has_stamp(member, &stamp) || member_is_lost(member, pool->current))
            return answer_surplus(member, answer, error);
        starting += !member->is_ready;
    }
    if (r < 0 || pool->members.count == size || starting >= starts_at_once() || last_member_failed(request))
        return r;
    /* A request that only removed something must not be held up by a refill. */
    if (json_get_flag(request, "only_trim"))
        return 0;
    return answer_new_member(pool, &stamp, request, answer, error);
}

static uint64_t memory_for_sandboxes(void) {
    struct sysinfo host = {0};
    uint64_t most = UINT64_MAX;

    (void)sysinfo(&host);
    (void)file_read_counter(AT_FDCWD, SLICE_MEMORY_MAX, "", &most);
    return MIN(most, (uint64_t)host.totalram * host.mem_unit);
}

/* The pool gets only the room that sandboxes leave. Admission would refuse a member beyond that, but only
 * after its unit has started. */
static int complete_limits(Pool *pool, Error *error) {
    uint64_t places = host_number(pool, KEY_MAX_SANDBOXES), whole = memory_for_sandboxes();
    uint64_t memory = whole / 1000 * host_number(pool, KEY_MEMORY_OVERCOMMIT);
    const Setting *most = &pool->host.of[KEY_POOL_MAX_MEMORY];
    auto_free Slot *slots = NULL;

    int count = slot_list(&slots);
    if (count < 0)
        return error_system(error, count, "cannot count the running jobs");
    for (int i = 0; i < count; i++) {
        if (!slot_is_sandbox(&slots[i]))
            continue;
        places -= MIN(places, 1);
        memory -= MIN(memory, slots[i].memory);
    }
    pool->limits.members = MIN(pool->limits.members, places);
    pool->limits.memory = MIN(memory, most->text ? most->number : whole / DEFAULT_MEMORY_DIVISOR);
    pool->limits.starting = starts_at_once();
    return 0;
}

/* The sandbox that a start got shows what a member of its shape needs, and whether its guest has secrets. */
static void learn_from_start(const Pool *pool, const json_t *request, Demand *demand) {
    const char *name = json_get_text(request, "started", "");
    struct stat st;
    Slot slot;

    if (last_member_failed(request))
        demand_note_failure(demand, pool->current);
    if (json_object_get(request, "member_usec") || slot_read(name, &slot) < 0)
        return;
    bool has_secrets = lstat(saves_path(name, MARK_SECRETS).text, &st) == 0;
    demand->memory_each = has_secrets ? 0 : slot.memory;
}

static bool is_useless(const Pool *pool, const Member *member, bool checks_volumes) {
    if (demand_table_find_member(&table, member) == table.count)
        return true;
    if (is_too_old(pool, member) || member_is_lost(member, pool->current))
        return true;
    if (str_equal(member->name, passed_over))
        return true;
    return checks_volumes && !volumes_allow_hand_out(member->name);
}

static int add_to_shape(Pool *pool, size_t own, const json_t *request, json_t *answer, Error *error) {
    bool is_for_attempts = request_is_for_attempt(request);
    Shape *shape = &table.shapes[own];
    size_t other;

    if (!shape->stamp.text[0] || table.demands[own].memory_each == 0)
        return 0;
    if (is_for_attempts &&
        !next_attempts_skip_taken(shape->next_attempts, caller_of(request), &pool->members))
        return 0;

    int r = complete_limits(pool, error);
    if (r < 0)
        return r;
    demand_table_count_members(&table, &pool->members);
    PoolStep step = pool_next_step(table.demands, table.count, own, &pool->limits, pool->current, &other);
    if (step == POOL_ADD && is_for_attempts)
        return answer_member_for_attempt(pool, shape, answer, error);
    if (step == POOL_ADD)
        return answer_new_member(pool, &shape->stamp, request, answer, error);
    const Member *in_the_way = step == POOL_REMOVE ? find_ready(pool, &table.shapes[other].stamp) : NULL;
    return in_the_way ? answer_surplus(in_the_way, answer, error) : 0;
}

/* The tasks behind one that has gone may have gone too. The next start of an attempt says which are left. */
static void forget_next_attempts(const Member *given_up) {
    size_t index = demand_table_find_member(&table, given_up);

    if (index < table.count)
        json_array_clear(table.shapes[index].next_attempts);
}

static int change_pool_by_demand(Pool *pool, const json_t *request, json_t *answer, Error *error) {
    bool follows_start = json_object_get(request, "started") != NULL;
    auto_json json_t *order = order_of(request);
    size_t own = demand_table_find(&table, caller_of(request), order);

    if (!accepts_member(pool, request))
        own = table.count;

    for (size_t i = 0; i < table.count; i++)
        if (!follows_start || i == own)
            demand_table_restamp(&table, i);
    if (own < table.count)
        learn_from_start(pool, request, &table.demands[own]);
    for (size_t i = 0; i < pool->members.count; i++) {
        const Member *member = &pool->members.all[i];
        if (request_gives_up_member(request, member)) {
            forget_next_attempts(member);
            return answer_surplus(member, answer, error);
        }
        if (i >= pool->limits.members || is_useless(pool, member, /* checks_volumes= */ !follows_start))
            return answer_surplus(member, answer, error);
    }
    return own < table.count ? add_to_shape(pool, own, request, answer, error) : 0;
}

int answer_pool_change(const json_t *request, json_t *answer, Error *error) {
    ON_EXIT(pool_done) Pool pool = {0};

    int r = pool_load(&pool, error);
    if (r < 0)
        return r;
    member_start_time = json_get_number(request, "member_usec", 0) ?: member_start_time;
    if (pool.follows_demand)
        return change_pool_by_demand(&pool, request, answer, error);
    return change_fixed_pool(&pool, request, answer, error);
}

usec_t pool_demand_time_left(void) {
    usec_t current = now(CLOCK_MONOTONIC);

    return table.count > 0 ? remembers_until - MIN(remembers_until, current) : 0;
}
