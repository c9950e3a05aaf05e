/* How many members the pool keeps of each shape. */
#include "pool-policy.h"
#include "test.h"

#define SHAPES 6
#define START_OF_TIME DAY

static const PoolLimits roomy = {.idle = 2 * MINUTE, .members = 16, .memory = 64 * GIB, .starting = 1};

/* Takes every step that the policy asks for, and lets each member start at once. Returns how many it took. */
static unsigned settle(Demand *demands, size_t count, size_t own, const PoolLimits *limits, usec_t current) {
    for (unsigned steps = 0;; steps++) {
        size_t other = own;

        PoolStep step = pool_next_step(demands, count, own, limits, current, &other);
        if (step == POOL_STAY)
            return steps;
        assert_true(steps < 4 * limits->members);
        if (step == POOL_ADD) {
            demands[own].ready++;
            continue;
        }
        assert_int_not_equal(other, own);
        assert_true(demands[other].ready > 0);
        demands[other].ready--;
    }
}

/* Returns whether a member was ready. */
static bool start(Demand *demand, const PoolLimits *limits, usec_t current) {
    demand_note_start(demand, limits, current);
    if (demand->ready == 0)
        return false;
    demand->ready--;
    return true;
}

static void test_one_member_serves_steady_starts_from_the_third_on(void **state) {
    Demand demand = {.memory_each = GIB};

    for (unsigned i = 0; i < 1000; i++) {
        usec_t current = START_OF_TIME + i * 1500 * MSEC;
        assert_int_equal(start(&demand, &roomy, current), i >= 2);
        settle(&demand, 1, 0, &roomy, current);
        assert_int_equal(demand.ready, i >= 1);
    }
}

static void test_rare_starts_get_no_member(void **state) {
    Demand demand = {.memory_each = GIB};

    for (unsigned i = 0; i < 10; i++) {
        usec_t current = START_OF_TIME + i * roomy.idle;
        start(&demand, &roomy, current);
        assert_int_equal(settle(&demand, 1, 0, &roomy, current), 0);
    }
}

static void test_a_burst_grows_the_pool_and_calm_shrinks_it(void **state) {
    Demand demand = {.memory_each = GIB};
    usec_t current = START_OF_TIME;

    for (unsigned i = 0; i < 10; i++)
        start(&demand, &roomy, current + i);
    settle(&demand, 1, 0, &roomy, current + 10);
    assert_int_equal(demand.ready, 10);

    while (current < START_OF_TIME + 5 * roomy.idle) {
        current += 5 * SECOND;
        assert_true(start(&demand, &roomy, current));
        settle(&demand, 1, 0, &roomy, current);
    }
    assert_int_equal(demand.ready, 1);
}

static void test_members_that_start_too_slowly_are_joined_by_more(void **state) {
    Demand demand = {.memory_each = GIB};

    start(&demand, &roomy, START_OF_TIME);
    start(&demand, &roomy, START_OF_TIME + 2 * SECOND);
    demand.starting = 1;
    start(&demand, &roomy, START_OF_TIME + 4 * SECOND);
    assert_int_equal(demand.wanted, 2);
}

static void test_a_shape_rests_after_a_failure(void **state) {
    Demand demand = {.memory_each = GIB};

    start(&demand, &roomy, START_OF_TIME);
    start(&demand, &roomy, START_OF_TIME + 2 * SECOND);
    demand_note_failure(&demand, START_OF_TIME + 3 * SECOND);
    assert_int_equal(settle(&demand, 1, 0, &roomy, START_OF_TIME + 2 * SECOND + POOL_REST), 0);
    assert_int_equal(settle(&demand, 1, 0, &roomy, START_OF_TIME + 3 * SECOND + POOL_REST), 1);
}

static void test_owners_share_a_full_pool(void **state) {
    Demand demands[] = {{.owner = 1, .memory_each = GIB}, {.owner = 2, .memory_each = GIB}};

    for (size_t own = 0; own < COUNT_OF(demands); own++) {
        for (unsigned i = 0; i < 100; i++)
            start(&demands[own], &roomy, START_OF_TIME);
        settle(demands, COUNT_OF(demands), own, &roomy, START_OF_TIME);
    }
    assert_int_equal(demands[0].ready, 8);
    assert_int_equal(demands[1].ready, 8);
}

static void check_within_limits(const Demand *demands, const PoolLimits *limits) {
    uint64_t members = 0, memory = 0;

    for (size_t i = 0; i < SHAPES; i++) {
        members += demands[i].ready;
        memory += demands[i].ready * demands[i].memory_each;
        assert_true(demands[i].wanted <= limits->members);
    }
    assert_true(members <= limits->members);
    assert_true(memory <= limits->memory);
}

static void run_history(unsigned short seed[static 3]) {
    static const usec_t gaps[] = {0, MSEC, 300 * MSEC, 2 * SECOND, 20 * SECOND, 3 * MINUTE};
    PoolLimits limits = {MINUTE, random_below(seed, 12), random_below(seed, 16) * GIB, 1};
    usec_t current = START_OF_TIME, previous[SHAPES] = {0};
    Demand demands[SHAPES];

    for (size_t i = 0; i < SHAPES; i++)
        demands[i] = (Demand){.owner = (uid_t)i % 3, .memory_each = (1 + random_below(seed, 4)) * GIB};
    for (unsigned i = 0; i < 300; i++) {
        size_t own = random_below(seed, SHAPES);

        current += RANDOM_OF(seed, gaps);
        start(&demands[own], &limits, current);
        unsigned steps = settle(demands, SHAPES, own, &limits, current);
        if (current - previous[own] >= limits.idle)
            assert_int_equal(steps, 0);
        previous[own] = current;
        check_within_limits(demands, &limits);
    }
    /* Once the starts have stopped, nothing is replaced. */
    for (size_t own = 0; own < SHAPES; own++) {
        demands[own].ready = 0;
        assert_int_equal(settle(demands, SHAPES, own, &limits, current + limits.idle), 0);
    }
}

static void test_any_history_keeps_to_the_limits_and_drains(void **state) {
    unsigned short seed[3] = {17};

    for (unsigned i = 0; i < 300; i++)
        run_history(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_one_member_serves_steady_starts_from_the_third_on),
        cmocka_unit_test(test_rare_starts_get_no_member),
        cmocka_unit_test(test_a_burst_grows_the_pool_and_calm_shrinks_it),
        cmocka_unit_test(test_members_that_start_too_slowly_are_joined_by_more),
        cmocka_unit_test(test_a_shape_rests_after_a_failure),
        cmocka_unit_test(test_owners_share_a_full_pool),
        cmocka_unit_test(test_any_history_keeps_to_the_limits_and_drains),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
