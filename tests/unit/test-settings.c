#include "test.h"

#include "destination.h"
#include "format.h"
#include "grants.h"
#include "settings.h"

#define auto_settings ON_EXIT(settings_done)

static Settings defaults(void) {
    Settings settings;
    Error error = {0};

    assert_accepted(settings_init(&settings, &error), &error);
    return settings;
}

static int load_job(Settings *settings, const char *text, Error *error) {
    put_text("j.conf", text);
    return settings_load_job(settings, "j.conf", error);
}

static void a_job_file_and_its_drop_in_add_up(void **state) {
    auto_settings Settings s = defaults(), plain = defaults();
    Error error = {0};

    assert_ok(mkdir("j.conf.d", 0755));
    put_text("j.conf.d/a.conf", "[Sandbox]\nExec=sh -c 'a b'\nEnvironment=A=3\nDisk=\n");
    assert_int_equal(load_job(&s,
                              "\xef\xbb\xbf[Sandbox]\r\nMemory = \"1.5G\"\r\nVCPUs=0.5\r\nTTL=infinity\r\n"
                              "Network=None\r\nDisk=2G\r\nExec=first\r\nEnvironment=A=1 \"B=b c\"\r\n"
                              "EnvironmentFile=/a b\r\nEnvironmentFile=-/c\r\n",
                              &error),
                     2);
    assert_int_equal(s.of[KEY_MEMORY].number, 1536 * MIB);
    assert_string_equal(s.of[KEY_MEMORY].origin, "j.conf:2");
    assert_int_equal(s.of[KEY_VCPUS].number, 500);
    assert_int_equal(s.of[KEY_TTL].number, FOREVER);
    assert_string_equal(s.of[KEY_NETWORK].text, "none");
    assert_int_equal(s.of[KEY_DISK].number, plain.of[KEY_DISK].number);
    assert_true(s.of[KEY_MEMORY].asked && !s.of[KEY_DISK].asked);
    assert_list(s.of[KEY_EXEC].list, "sh|-c|a b");
    assert_list(s.of[KEY_ENVIRONMENT].list, "A=3|B=b c");
    assert_list(s.of[KEY_ENVIRONMENT_FILE].list, "/a b|-/c");
}

static void faults_in_a_job_file_say_how_to_mend_them(void **state) {
    static const char *const cases[][2] = {
        {"Memory=1G", "j.conf:1: Memory= needs a line [Sandbox]"},
        {"[Service]\nMemory=1G", "belongs under [Sandbox], not [Service]"},
        {"[Sandbox]\nmemroy=1G", "j.conf:2: unknown key memroy=; did you mean Memory=?"},
        {"[Sandbox]\nExecStart=true", "did you mean Exec=?"},
        {"[Sandbox]\nSomethingElse=1", "sbx.job(5)"},
        {"[Sandbox]\nMemory=512", "Memory=512: too small; the least is 128M, and a bare number counts bytes"},
        {"[Sandbox]\nMemory=infinity", "too large"},
        {"[Sandbox]\nMemory=1G # plenty", "a comment needs a line of its own"},
        {"[Sandbox]\nTimeout=0", "infinity means no limit"},
        {"[Sandbox]\nImage=../base", "not a name"},
        {"[Sandbox]\nNetwork=non", "not supported"},
        {"[Sandbox]\nAllow=a.org\nAllow=b.org, https://pypi.org/simple/",
         "j.conf:3: Allow=: https://pypi.org/simple/: write the host's name"},
        {"[Sandbox]\nAllow=pypi.org # for pip", "a comment needs a line of its own"},
        {"[Sandbox]\nAllow=,", "it lists nothing"},
        {"[Sandbox]\nNetworkBandwidth=100", "the least is 100Kbit/s, and a bare number counts bits"},
        {"[Sandbox]\nNetworkBandwidth=10MB/s", "write bits a second"},
        {"[Sandbox]\nGrant=shop ../api", "j.conf:2: Grant=: '../api' is not a source's name"},
        {"[Sandbox]\nGrant=shop # for the report", "a comment needs a line of its own"},
        {"[Sandbox]\nResults=out", "absolute path"},
        {"[Sandbox]\nEnvironmentFile=-env", "absolute path"},
        {"[Sandbox]\nOnCalendar=%H", "not a calendar expression"},
        {"[Sandbox]\nExec=a\nExec=b", "j.conf:3: a job has one Exec="},
        {"[Sandbox]\nEnvironment=A=top secret", "quote one with spaces"},
        {"[Sandbox]\nExec=login 'secret", "never closed"},
    };

    for (EACH(c, cases)) {
        auto_settings Settings s = defaults();
        Error error = {0};
        assert_refused(load_job(&s, (*c)[0], &error), &error, (*c)[1]);
        assert_null(strstr(error.message, "secret"));
    }
}

static void a_job_file_sets_no_key_of_the_host(void **state) {
    auto_settings Settings s = defaults();
    Error error = {0};

    for (Key key = 0; key < KEY_COUNT; key++) {
        bool host = key_scope(key) == SCOPE_HOST;
        auto_free char *text = text_format("[%s]\n%s=", host ? "Host" : "Sandbox", key_name(key));
        int r = load_job(&s, text, &error);
        if (host)
            assert_refused(r, &error, "belongs in [Host]");
        else
            assert_accepted(r, &error);
    }
}

static void a_request_sets_only_the_keys_of_its_scope(void **state) {
    static const Scope scopes[] = {SCOPE_SHAPE, SCOPE_WORKLOAD};
    static const Key never[] = {KEY_WORKSPACE, KEY_RESULTS,   KEY_ENVIRONMENT_FILE,
                                KEY_EMULATE,   KEY_UID_RANGE, KEY_MAX_MEMORY};
    auto_settings Settings s = defaults();
    Error error = {0};

    for (EACH(key, never))
        assert_false(key_scope(*key) & (SCOPE_SHAPE | SCOPE_WORKLOAD));
    for (EACH(scope, scopes))
        for (Key key = 0; key < KEY_COUNT; key++) {
            auto_json json_t *request = json_pack("{s:s}", key_name(key), s.of[key].text ?: "/x");
            int r = settings_apply_request(&s, request, *scope, &error);
            if (!(key_scope(key) & *scope))
                assert_refused(r, &error, "cannot be set by this request");
            else if (s.of[key].text)
                assert_true(r >= 0 && s.of[key].asked);
        }
}

static void bad_requests_are_refused(void **state) {
    static const char *const cases[][2] = {
        {"{'Memory': ''}", "cannot be set"},
        {"{'Memory': 1073741824}", "cannot be set"},
        {"{'memory': '1G'}", "cannot be set"},
        {"{'Memory': 'lots'}", "--memory lots: not a size"},
        {"{'Image': 'a\\nb'}", "--image a\\x0ab: not a name"},
    };
    auto_settings Settings s = defaults();
    Error error = {0};

    for (EACH(c, cases)) {
        auto_json json_t *request = json_of((*c)[0]);
        assert_refused(settings_apply_request(&s, request, SCOPE_SHAPE, &error), &error, (*c)[1]);
    }
    assert_false(s.of[KEY_MEMORY].asked);
}

static void a_request_holds_only_what_was_asked(void **state) {
    auto_settings Settings s = defaults();
    Error error = {0};

    assert_ok(settings_set(&s, KEY_MEMORY, "1G", "--memory", &error));
    assert_ok(settings_set(&s, KEY_WORKING_DIRECTORY, "/\xff", "--cwd", &error));
    auto_json json_t *shape = settings_to_request(&s, SCOPE_SHAPE),
                     *claim = settings_to_request(&s, SCOPE_WORKLOAD);
    assert_json(shape, "{'Memory': '1G'}");
    assert_json(claim, "{'WorkingDirectory': {'base64': 'L/8='}}");
}

static void a_ceiling_lowers_a_default_and_refuses_a_wish(void **state) {
    static const struct {
        Key key, ceiling;
        const char *most, *more;
    } cases[] = {
        {KEY_VCPUS, KEY_MAX_VCPUS, "0.5", "0.501"},
        {KEY_MEMORY, KEY_MAX_MEMORY, "200M", "200M 1B"},
        {KEY_DISK, KEY_MAX_DISK, "100M", "1G"},
        {KEY_DISK_BANDWIDTH, KEY_MAX_DISK_BANDWIDTH, "2M", "infinity"},
        {KEY_DISK_IOPS, KEY_MAX_DISK_IOPS, "100", "101"},
        {KEY_NETWORK_BANDWIDTH, KEY_MAX_NETWORK_BANDWIDTH, "10M", "10.001M"},
        {KEY_TIMEOUT, KEY_MAX_TIMEOUT, "10s", "infinity"},
        {KEY_TTL, KEY_MAX_TTL, "1min", "61"},
    };

    for (EACH(c, cases)) {
        auto_settings Settings s = defaults();
        Error error = {0};

        assert_ok(settings_set(&s, c->ceiling, c->most, "sbx.conf:2", &error));
        assert_accepted(settings_apply_ceilings(&s, &error), &error);
        assert_int_equal(s.of[c->key].number, s.of[c->ceiling].number);
        assert_ok(settings_set(&s, c->key, c->most, "j.conf:7", &error));
        assert_accepted(settings_apply_ceilings(&s, &error), &error);
        assert_ok(settings_set(&s, c->key, c->more, "j.conf:7", &error));
        assert_refused(settings_apply_ceilings(&s, &error), &error, key_name(c->ceiling));
        assert_non_null(text_after(error.message, "j.conf:7: "));
        assert_string_equal(error.reason, "over_limit");
    }
}

static void a_uid_range_keeps_clear_of_accounts(void **state) {
    static const char *const wrong[] = {"0-70000", "65535-70000", "70000",       "70000-",
                                        "-70000",  "70000-70000", "70001-70000", "70000-2147483648"};
    uint32_t first = 0, last = 0;
    Error error = {0};

    assert_ok(parse_uid_range("65536 - 2147483647", &first, &last, &error));
    for (EACH(text, wrong))
        assert_true(parse_uid_range(*text, &first, &last, &error) < 0);
    assert_true(first == 65536 && last == 2147483647);
}

static void a_jobs_lines_of_allow_add_up_and_replace_the_default(void **state) {
    static const char *const cases[][2] = {
        {"[Sandbox]\nMemory=1G", "default.org"},
        {"[Sandbox]\nAllow=", ""},
        {"[Sandbox]\nAllow=a.org\nAllow=\nAllow=b.org", "b.org"},
        {"\xef\xbb\xbf[Sandbox]\r\nAllow = A.org, b.org:22,\r\nAllow=\"c.org\" \"d.org\"\r\n",
         "a.org|b.org:22|c.org|d.org"},
        {"[Sandbox]\r\nAllow='*.a.org' \\\r\n\t203.0.113.0/24\r\n", "*.a.org|203.0.113.0/24"},
    };

    for (EACH(c, cases)) {
        auto_settings Settings s = defaults();
        auto_buffer Buffer list = {0};
        auto_strv char **shown = NULL;
        Error error = {0};

        assert_ok(settings_set(&s, KEY_ALLOW, "default.org", NULL, &error));
        assert_accepted(load_job(&s, (*c)[0], &error), &error);
        assert_accepted(destinations_parse(s.of[KEY_ALLOW].text, &list, &error), &error);
        DESTINATION_EACH (each, &list)
            assert_ok(strv_add(&shown, format_destination(each).text));
        assert_list(shown, (*c)[1]);
    }
}

static void the_hosts_network_keys_take_only_what_can_work(void **state) {
    static const struct {
        Key key;
        const char *text, *cause;
    } cases[] = {
        {KEY_BLOCK, "203.0.113.7, 198.51.100.0/24"},
        {KEY_BLOCK, "Example.org", "Block=: example.org: write addresses and ranges alone"},
        {KEY_BLOCK, "203.0.113.7:25", "no name or port"},
        {KEY_UNBLOCK, "\"10.1.0.0/16\""},
        {KEY_UNBLOCK, "10.1.0.1/16", "or 10.1.0.0/16 for the range"},
        {KEY_UNBLOCK, "@public", "no name or port"},
        {KEY_MAX_ALLOW, "@pypi,@npm *.example.org:443 10.1.0.0/16"},
        {KEY_MAX_ALLOW, "*", "write @public"},
        {KEY_ADDRESS_POOL, "'10.16.0.0/12'"},
        {KEY_POOL, "auto"},
        {KEY_POOL, "4"},
        {KEY_POOL, "yes", "write auto, or a number"},
        {KEY_POOL, "1025", "too large"},
        {KEY_ADDRESS_POOL, "10.0.0.4/30"},
        {KEY_ADDRESS_POOL, "10.0.0.0/8", "from /12 to /30"},
        {KEY_ADDRESS_POOL, "10.0.0.0", "from /12 to /30"},
        {KEY_ADDRESS_POOL, "127.1.0.0/16", "unicast"},
        {KEY_ADDRESS_POOL, "192.0.0.0/24", "unicast"},
        {KEY_ADDRESS_POOL, "10.1.0.0/16 10.2.0.0/16", "not an IPv4 address or range"},
        {KEY_MAX_CONNECTIONS, "infinity", "the most is 65536"},
    };

    for (EACH(c, cases)) {
        auto_settings Settings s = defaults();
        Error error = {0};
        int r = settings_set(&s, c->key, c->text, "sbx.conf:2", &error);
        if (c->cause)
            assert_refused(r, &error, c->cause);
        else
            assert_accepted(r, &error);
    }
}

static void a_list_that_would_grow_too_long_stays_as_it_was(void **state) {
    auto_free char *line = padded("a.org", ',', 5 * KIB);
    auto_settings Settings s = defaults();
    Error error = {0};

    assert_ok(settings_set(&s, KEY_ALLOW, line, "--allow", &error));
    assert_refused(settings_set(&s, KEY_ALLOW, line, "--allow", &error), &error, "limit of 8K");
    assert_string_equal(s.of[KEY_ALLOW].text, line);
}

static void lines_of_grant_add_up_and_name_each_source_once(void **state) {
    static const char *const cases[][2] = {
        {"[Sandbox]\nMemory=1G", ""},
        {"[Sandbox]\nGrant=a\nGrant=\nGrant=b", "b"},
        {"\xef\xbb\xbf[Sandbox]\r\nGrant = shop, api,\r\nGrant=\"a.b\" 'shop' \\\r\n\tShop\r\n",
         "shop|api|a.b|Shop"},
    };

    for (EACH(c, cases)) {
        auto_settings Settings s = defaults();
        auto_strv char **names = NULL;
        Error error = {0};

        assert_accepted(load_job(&s, (*c)[0], &error), &error);
        assert_accepted(grants_parse(s.of[KEY_GRANT].text, &names, &error), &error);
        assert_list(names, (*c)[1]);
        assert_false(grants_include(names, "sho"));
    }
}

static void too_many_grants_and_a_missing_source_are_refused(void **state) {
    auto_settings Settings many = defaults(), s = defaults();
    Error error = {0};

    assert_ok(grants_check(&s, 1000, &error));
    assert_ok(settings_set(&s, KEY_GRANT, "no-such-source", "j.conf:2", &error));
    assert_refused(grants_check(&s, 0, &error), &error,
                   "j.conf:2: Grant=: there is no source named no-such-source");
    for (uint64_t i = 0; i <= GRANTS_MAX; i++)
        assert_ok(settings_set(&many, KEY_GRANT, format_count(i).text, "--grant", &error));
    assert_refused(grants_check(&many, 0, &error), &error, "--grant: more than the limit of 32");
}

static void assert_same_setting(const Setting *a, const Setting *b) {
    assert_string_equal(a->text ?: "(none)", b->text ?: "(none)");
    assert_string_equal(a->origin ?: "(none)", b->origin ?: "(none)");
    assert_int_equal(a->number, b->number);
    assert_int_equal(a->asked, b->asked);
    assert_same_lists(a->list, b->list);
}

static void any_state_survives_json(void **state) {
    static const char *const texts[] = {"",          "1",      "0.5",   "20000",      "2G",
                                        "90s",       "yes",    "daily", "infinity",   "/a/\xff",
                                        "A=\xfe B=", "x '' y", "qemu",  "70000-80000"};
    static const char *const origins[] = {NULL, "--option", "/etc/\xff.conf:3"};
    unsigned short seed[3] = {5};

    for (int i = 0; i < 60; i++) {
        auto_settings Settings s = defaults(), copy = {0};
        auto_json json_t *read = NULL;
        Error error = {0};

        for (int tries = 0; tries < 4 * KEY_COUNT; tries++) {
            Key key = (Key)random_below(seed, KEY_COUNT);
            const char *text = RANDOM_OF(seed, texts);
            (void)settings_set(&s, key, text, RANDOM_OF(seed, origins), &error);
        }
        auto_json json_t *written = settings_to_json(&s);
        assert_ok(json_write_file(AT_FDCWD, "spec", 0600, written));
        assert_ok(json_read_file(AT_FDCWD, "spec", &read));
        assert_ok(settings_from_json(&copy, read));
        for (Key key = 0; key < KEY_COUNT; key++)
            assert_same_setting(&s.of[key], &copy.of[key]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_job_file_and_its_drop_in_add_up),
        SCRATCH_TEST(faults_in_a_job_file_say_how_to_mend_them),
        SCRATCH_TEST(a_job_file_sets_no_key_of_the_host),
        cmocka_unit_test(a_request_sets_only_the_keys_of_its_scope),
        cmocka_unit_test(bad_requests_are_refused),
        cmocka_unit_test(a_request_holds_only_what_was_asked),
        cmocka_unit_test(a_ceiling_lowers_a_default_and_refuses_a_wish),
        cmocka_unit_test(a_uid_range_keeps_clear_of_accounts),
        SCRATCH_TEST(a_jobs_lines_of_allow_add_up_and_replace_the_default),
        cmocka_unit_test(the_hosts_network_keys_take_only_what_can_work),
        cmocka_unit_test(a_list_that_would_grow_too_long_stays_as_it_was),
        SCRATCH_TEST(lines_of_grant_add_up_and_name_each_source_once),
        cmocka_unit_test(too_many_grants_and_a_missing_source_are_refused),
        SCRATCH_TEST(any_state_survives_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
