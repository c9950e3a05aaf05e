/* The parsers of sbx-e2b's control plane. The addresses here are only looked up in lists. */
#include "test.h"

#include "members.h"
#include "network-rules.h"
#include "network.h"
#include "order.h"
#include "timestamps.h"
#include "url.h"

/* 198.51.100.0/24, in which the random lists lie. */
#define ARENA ((Range){0xc6336400, 24})

static void a_path_matches_whole_segments(void **state) {
    static const struct {
        const char *path;
        int result;
        const char *arguments;
    } cases[] = {
        {"/sandboxes/ia1/pause", 1, "{'sandbox': 'ia1'}"},
        {"/sandboxes/a%3Ab+c/pause?x=/", 1, "{'sandbox': 'a:b+c'}"},
        {"/sandboxes//pause", 0, "{}"},
        {"/sandboxes/ia1/pause/", 0, "{}"},
        {"/sandboxes/ia1/paused", 0, "{}"},
        {"/sandboxes/ia1", 0, "{}"},
        {"/sandboxes/ia1?/pause", 0, "{}"},
        {"/sandboxes/%00/pause", -EBADMSG, "{}"},
        {"/sandboxes/%ff/pause", -EBADMSG, "{}"},
        {"/sandboxes/%4/pause", -EBADMSG, "{}"},
    };

    for (EACH(each, cases)) {
        auto_json json_t *arguments = json_object();
        assert_int_equal(url_match_path("/sandboxes/{sandbox}/pause", each->path, arguments), each->result);
        assert_json(arguments, each->arguments);
    }
}

static void a_query_is_decoded_and_bounded(void **state) {
    auto_json json_t *parameters = json_object(), *metadata = NULL;
    char many[4 * QUERY_PARAMETERS_MAX + 8] = "", *end = many;

    assert_ok(url_parse_query("a=1+2%2B3&&flag&b=x=y&%C3%A9=&a2=%26", parameters));
    assert_json(parameters, "{'a': '1 2+3', 'flag': '', 'b': 'x=y', 'é': '', 'a2': '&'}");
    assert_ok(url_parse_metadata("a%2526b=c%2520d%253D%2525", &metadata));
    assert_json(metadata, "{'a&b': 'c d=%'}");

    for (unsigned i = 0; i <= QUERY_PARAMETERS_MAX; i++)
        end = stpcpy(end, "a=1&");
    assert_int_equal(url_parse_query(many, parameters), -E2BIG);
}

static void timestamps_have_zones_and_fractions(void **state) {
    static const struct {
        const char *text;
        usec_t time;
    } good[] = {
        {"1970-01-02T00:00:00Z", DAY},
        {"1970-01-02T00:00:00", DAY},
        {"1970-01-02T01:30:00.25+01:30", DAY + 250 * MSEC},
        {"1970-01-01T23:00:00.123456789-01:00", DAY + 123456},
        {"1969-01-01T00:00:00Z", 0},
    };
    static const char *const bad[] = {"", "yesterday", "1970-01-02", "1970-01-02T00:00:00Zx",
                                      "1970-13-02T00:00:00Z"};
    unsigned short seed[3] = {2, 7, 1};
    usec_t time;

    for (EACH(each, good)) {
        assert_true(timestamp_parse(each->text, &time));
        assert_int_equal(time, each->time);
    }
    for (EACH(text, bad))
        assert_false(timestamp_parse(*text, &time));
    for (unsigned round = 0; round < 1000; round++) {
        usec_t written = random_below(seed, INT32_MAX) * SECOND + random_below(seed, 1000) * MSEC;
        auto_json json_t *text = timestamp_to_json(written);
        assert_true(timestamp_parse(json_string_value(text), &time));
        assert_int_equal(time, written);
    }
}

static void a_count_is_whole_and_in_range(void **state) {
    auto_json json_t *body =
        json_of("{'a': 60.0, 'b': null, 'c': 1.5, 'd': -1, 'e': '1', 'f': 1e30, 'g': true}");
    static const char *const bad[] = {"c", "d", "e", "f", "g"};
    Error error = {0};
    uint64_t count = 7;

    assert_ok(member_count(body, "b", 0, 100, &count, &error));
    assert_int_equal(count, 7);
    assert_ok(member_count(body, "a", 0, 100, &count, &error));
    assert_int_equal(count, 60);
    for (EACH(name, bad))
        assert_refused(member_count(body, *name, 0, 100, &count, &error), &error, "from 0 to 100");
}

static void what_cannot_be_enforced_is_refused(void **state) {
    static const char *const cases[][2] = {
        {"{'denyOut': ['a.org']}", "no names"},
        {"{'allowOut': ['a.org']}", "restrict nothing"},
        {"{'allowOut': ['a.org b.org'], 'denyOut': ['0.0.0.0/0']}", "is not an IPv4"},
        {"{'allowOut': ['@public'], 'denyOut': ['0.0.0.0/0']}", "is not an IPv4"},
        {"{'allowOut': ['2001:db8::1']}", "is not an IPv4"},
        {"{'denyOut': ['']}", "is not an IPv4"},
        {"{'denyOut': ['198.51.100.0/33']}", "denyOut"},
        {"{'denyOut': '0.0.0.0/0'}", "array of strings"},
        {"{'rules': {'a.org': []}}", "rules"},
        {"{'egressProxy': {'address': 'a.org:1080'}}", "egressProxy"},
        {"{'maskRequestHost': 'a.org'}", "maskRequestHost"},
        {"{'exposeLocalhostPorts': false}", "exposeLocalhostPorts"},
    };

    for (EACH(each, cases)) {
        auto_json json_t *network = json_of((*each)[0]);
        auto_rules NetworkRules rules = {0};
        Error error = {0};
        assert_refused(network_rules_parse(network, true, &rules, &error), &error, (*each)[1]);
    }
}

static void the_internet_is_closed_in_either_way(void **state) {
    static const struct {
        const char *network;
        bool allows_internet, is_open;
        const char *allowed;
    } cases[] = {
        {"{'rules': {}, 'denyOut': ['::/0']}", true, true, "[]"},
        {"{}", false, false, "[]"},
        {"{'allowOut': ['*.A.org']}", false, false, "['*.a.org']"},
        {"{'allowOut': ['a.org'], 'denyOut': ['0.0.0.0/0']}", true, false, "['a.org']"},
        {"{'allowOut': ['0.0.0.0/0'], 'denyOut': ['0.0.0.0/0']}", true, true, "[]"},
    };

    for (EACH(each, cases)) {
        auto_json json_t *network = json_of(each->network);
        auto_rules NetworkRules rules = {0};
        Error error = {0};

        assert_accepted(network_rules_parse(network, each->allows_internet, &rules, &error), &error);
        assert_int_equal(rules.is_open, each->is_open);
        assert_json(rules.allowed, each->allowed);
        assert_json(rules.denied, "[]");
    }
}

static json_t *random_ranges(unsigned short seed[static 3], Buffer *list) {
    json_t *texts = json_array();

    for (size_t count = random_below(seed, 5); count > 0; count--) {
        Range range = {ARENA.address + (uint32_t)random_below(seed, 256),
                       24 + (unsigned)random_below(seed, 9)};
        range.address &= range_mask(range);
        assert_ok(destinations_add_range(list, range));
        json_array_append_new(texts, json_string(format_range(range).text));
    }
    return texts;
}

static void an_allowed_range_wins_over_a_denied_one(void **state) {
    unsigned short seed[3] = {1, 3, 5};

    for (unsigned round = 0; round < 300; round++) {
        auto_buffer Buffer allowed = {0};
        auto_buffer Buffer denied = {0};
        auto_buffer Buffer restated = {0};
        auto_rules NetworkRules rules = {0};
        Error error = {0};

        auto_json json_t *network = json_pack("{s:o}", "allowOut", random_ranges(seed, &allowed));
        json_object_set_new(network, "denyOut", random_ranges(seed, &denied));
        assert_accepted(network_rules_parse(network, true, &rules, &error), &error);
        assert_true(rules.is_open);
        auto_free char *text = order_join(rules.denied);
        assert_accepted(destinations_parse(text, &restated, &error), &error);

        for (Range one = {ARENA.address, 32}; range_contains(ARENA, one); one.address++) {
            bool is_denied = destinations_contain(&denied, one) && !destinations_contain(&allowed, one);
            assert_int_equal(destinations_contain(&restated, one), is_denied);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_matches_whole_segments),
        cmocka_unit_test(a_query_is_decoded_and_bounded),
        cmocka_unit_test(timestamps_have_zones_and_fractions),
        cmocka_unit_test(a_count_is_whole_and_in_range),
        cmocka_unit_test(what_cannot_be_enforced_is_refused),
        cmocka_unit_test(the_internet_is_closed_in_either_way),
        cmocka_unit_test(an_allowed_range_wins_over_a_denied_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
