/* Deny lists, and changes to a running sandbox's network. The addresses here are only looked up in lists, and
 * nothing is sent to them. */
#include "test.h"

#include "network-change.h"
#include "network.h"
#include "shape.h"
#include "stored-order.h"

#define auto_settings ON_EXIT(settings_done)
#define auto_policy ON_EXIT(policy_done)

/* 198.51.100.0/24, in which the random lists lie. */
#define ARENA ((Range){0xc6336400, 24})
#define LIST_SIZE (8 * KIB)

static Policy policy_of(const char *allow, const char *deny) {
    auto_settings Settings settings = {0};
    Policy policy = {0};
    Error error = {0};

    assert_ok(settings_init(&settings, &error));
    assert_accepted(settings_set(&settings, KEY_ALLOW, allow, "--allow", &error), &error);
    assert_accepted(settings_set(&settings, KEY_DENY, deny, "--deny", &error), &error);
    assert_ok(network_reconcile(&settings, &error));
    assert_ok(policy_load(&settings, &policy, &error));
    return policy;
}

static void a_change_replaces_only_what_it_names(void **state) {
    static const char listed[] = "{'Network': 'listed', 'Allow': 'a.org', 'Deny': 'b.org'}";
    static const struct {
        const char *current, *change, *result;
        bool may_widen;
    } cases[] = {
        {listed, "{}", listed},
        {listed, "{'Allow': 'c.org'}", "{'Network': 'listed', 'Allow': 'c.org', 'Deny': 'b.org'}", true},
        {listed, "{'Network': 'public'}", "{'Network': 'public', 'Deny': 'b.org'}", true},
        {listed, "{'Network': 'none'}", "{'Network': 'listed', 'Deny': 'b.org'}", true},
        {listed, "{'Allow': '', 'Deny': ''}", "{'Network': 'listed'}", true},
        {listed, "{'Allow': '@none', 'Deny': '@none'}", "{'Network': 'listed'}", true},
        {listed, "{'Deny': '*.org'}", "{'Network': 'listed', 'Allow': 'a.org', 'Deny': '*.org'}"},
        {listed, "{'Deny': 'b.org:80'}", "{'Network': 'listed', 'Allow': 'a.org', 'Deny': 'b.org:80'}", true},
        {"{'Network': 'public'}", "{'Deny': 'b.org'}", "{'Network': 'public', 'Deny': 'b.org'}"},
        {"{'Network': 'none'}", "{'Network': 'none'}", "{'Network': 'none'}", true},
    };

    for (EACH(c, cases)) {
        auto_json json_t *current = json_of(c->current), *change = json_of(c->change);
        auto_settings Settings settings = {0};
        Error error = {0};

        assert_accepted(network_change_apply(current, change, &settings, &error), &error);
        auto_json json_t *result = network_to_json(&settings);
        assert_json(result, c->result);
        assert_int_equal(network_change_may_widen(current, change), c->may_widen);
    }
}

static void a_bad_change_is_refused(void **state) {
    static const char *const cases[][3] = {
        {"none", "{'Network': 'public'}", "no network device"},
        {"none", "{'Allow': 'a.org'}", "no network device"},
        {"public", "{'Network': 'none', 'Allow': 'a.org'}", "leaves nothing to allow"},
        {"public", "{'Deny': 'a..org'}", "--deny: a..org"},
        {"public", "{'Deny': ['a.org']}", "takes only"},
        {"public", "{'Grant': 'db'}", "takes only"},
        {"public", "[]", "takes only"},
    };

    for (EACH(c, cases)) {
        auto_json json_t *current = json_pack("{s:s}", "Network", (*c)[0]), *change = json_of((*c)[1]);
        auto_settings Settings settings = {0};
        Error error = {0};

        assert_refused(network_change_apply(current, change, &settings, &error), &error, (*c)[2]);
        assert_string_equal(error.reason, "bad_request");
    }
}

static void a_denied_name_leaves_no_unchecked_way_to_the_internet(void **state) {
    auto_policy Policy by_range = policy_of("@public", "203.0.113.0/24");
    auto_policy Policy by_name = policy_of("@public 198.51.100.0/25:22", "*.a.org b.org:443");

    assert_true(policy_routes(&by_range, ARENA.address, 443));
    assert_false(policy_routes(&by_name, ARENA.address, 443));
    assert_true(policy_routes(&by_name, ARENA.address, 22));
    assert_null(policy_find_name(&by_name, "x.a.org", 0));
    assert_null(policy_find_name(&by_name, "b.org", 443));
    assert_non_null(policy_find_name(&by_name, "b.org", 0));
    assert_non_null(policy_find_name(&by_name, "a.org", 443));
}

static void a_clone_keeps_the_saved_denials_and_adds_its_own(void **state) {
    auto_settings Settings saved = {0}, clone = {0};
    Error error = {0};

    assert_ok(settings_init(&saved, &error));
    assert_ok(settings_set(&saved, KEY_NETWORK, "public", "--network", &error));
    assert_ok(settings_set(&saved, KEY_DENY, "a.org", "--deny", &error));
    assert_ok(settings_init(&clone, &error));
    assert_ok(settings_set(&clone, KEY_DENY, "b.org", "--deny", &error));
    auto_json json_t *machine = json_pack("{s:o}", "settings", shape_settings(&saved));
    assert_accepted(shape_adopt(&clone, machine, &error), &error);
    assert_string_equal(clone.of[KEY_DENY].text, "b.org a.org");
}

static void append_range(char list[static LIST_SIZE], Range range) {
    snprintf(strchr(list, '\0'), LIST_SIZE - strlen(list), " %s", format_range(range).text);
}

static Buffer random_ranges(unsigned short seed[static 3]) {
    Buffer list = {0};

    for (size_t left = random_below(seed, 5); left > 0; left--) {
        Range range = {ARENA.address + (uint32_t)random_below(seed, 256),
                       24 + (unsigned)random_below(seed, 9)};
        range.address &= range_mask(range);
        assert_ok(destinations_add_range(&list, range));
    }
    return list;
}

/* Appends what is left of the range without the exceptions, by halving it. */
static void append_difference(char list[static LIST_SIZE], Range range, const Buffer *exceptions) {
    if (destinations_contain(exceptions, range))
        return;
    DESTINATION_EACH (each, exceptions) {
        if (!range_contains(range, each->range))
            continue;
        unsigned prefix = range.prefix + 1;
        append_difference(list, (Range){range.address, prefix}, exceptions);
        append_difference(list, (Range){range.address | (uint32_t)(UINT64_C(1) << (32 - prefix)), prefix},
                          exceptions);
        return;
    }
    append_range(list, range);
}

/* This is the translation that sbx.network(7) gives. */
static void lists_in_which_an_allowed_entry_wins_translate_exactly(void **state) {
    unsigned short seed[3] = {1, 3, 5};

    for (unsigned round = 0; round < 300; round++) {
        ON_EXIT(buffer_done) Buffer allowed = random_ranges(seed), denied = random_ranges(seed);
        bool denies_all = round % 2 == 0;
        char allow[LIST_SIZE] = PRESET_NONE, deny[LIST_SIZE] = PRESET_NONE;

        DESTINATION_EACH (each, &allowed)
            append_range(allow, each->range);
        DESTINATION_EACH (each, &denied)
            append_difference(deny, each->range, &allowed);
        auto_policy Policy policy = denies_all ? policy_of(allow, "") : policy_of(PRESET_PUBLIC, deny);

        for (Range one = {ARENA.address, 32}; range_contains(ARENA, one); one.address++) {
            bool is_denied = denies_all || destinations_contain(&denied, one);
            bool expected = destinations_contain(&allowed, one) || !is_denied;
            assert_int_equal(policy_routes(&policy, one.address, 443), expected);
        }
    }
}

static void a_released_worker_refuses_a_task_that_it_would_misread(void **state) {
    static const char *const orders[] = {
        "{'deny': ['a.org'], 'network': 'public'}", "{'deny': ['a.org'], 'allow': ['*.org']}",
        "{'results_from': 'out', 'network': 'none'}", "{'results_deletions': 'report'}"};

    auto_json json_t *plain = json_of("{'deny': [], 'results_deletions': 'ignore'}");
    assert_ok(order_prepare_for_store(plain));
    assert_null(json_object_get(plain, "network"));

    for (EACH(text, orders)) {
        auto_json json_t *order = json_of(*text);
        auto_settings Settings settings = {0};
        Error error = {0};

        assert_ok(order_prepare_for_store(order));
        int r = settings_set(&settings, KEY_NETWORK, json_get_text(order, "network", ""), NULL, &error);
        assert_refused(r, &error, "newer-sbx");
        assert_ok(order_recover_from_store(order));
        assert_json(order, *text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_change_replaces_only_what_it_names),
        cmocka_unit_test(a_bad_change_is_refused),
        cmocka_unit_test(a_denied_name_leaves_no_unchecked_way_to_the_internet),
        cmocka_unit_test(a_clone_keeps_the_saved_denials_and_adds_its_own),
        cmocka_unit_test(lists_in_which_an_allowed_entry_wins_translate_exactly),
        cmocka_unit_test(a_released_worker_refuses_a_task_that_it_would_misread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
