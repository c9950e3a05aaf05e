/* What people write: job files, values, environment files, data sources, recipes and apt's sources. */
#include "apt-sources.h"
#include "conf.h"
#include "data-source.h"
#include "environment.h"
#include "format.h"
#include "fuzz.h"
#include "network.h"
#include "recipe.h"
#include "value.h"

static void put_text(Buffer *buffer, const char *text) {
    collect(text, strlen(text), buffer);
}

static const char *as_text(Buffer *buffer) {
    collect("", 1, buffer);
    return (const char *)buffer_data(buffer);
}

static int list_entry(const ConfEntry *entry, void *list, Error *error) {
    REQUIRE(!strpbrk(entry->key, "\r\n") && !strpbrk(entry->value, "\r\n"));
    return strv_take(list,
                     text_format("%u [%s] %s=%s", entry->line, entry->section, entry->key, entry->value));
}

/* It means the same when an editor on Windows has saved it. */
static void fuzz_syntax(Input input) {
    auto_strv char **entries = NULL, **windows_entries = NULL;
    auto_free char *text = input_text(input);
    auto_buffer Buffer windows = {0};
    Error error = {0};

    bool good = accepted(conf_parse_text("file", text, input.left, list_entry, &entries, &error), &error);
    if (strlen(text) < input.left || strchr(text, '\r') || text_after(text, BYTE_ORDER_MARK))
        return;
    put_text(&windows, BYTE_ORDER_MARK);
    for (const char *at = text; *at; at++)
        collect(*at == '\n' ? "\r\n" : at, *at == '\n' ? 2 : 1, &windows);
    size_t size = buffer_size(&windows);
    REQUIRE(good ==
            (conf_parse_text("file", as_text(&windows), size, list_entry, &windows_entries, &error) >= 0));
    REQUIRE(same_lists(entries, windows_entries));
}

/* As they travel from sbx-disk to sbx-vm, and from a client to a server. */
static void check_settings_travel(const Settings *settings) {
    ON_EXIT(settings_done) Settings stored = {0}, requested = {0};
    auto_json json_t *state = settings_to_json(settings),
                     *request = settings_to_request(settings, SCOPE_SHAPE);
    Error error = {0};

    REQUIRE(settings_from_json(&stored, state) >= 0);
    REQUIRE(settings_apply_request(&requested, request, SCOPE_SHAPE, &error) >= 0);
    for (Key key = 0; key < KEY_COUNT; key++) {
        const Setting *ours = &settings->of[key], *theirs = &stored.of[key];
        REQUIRE(ours->number == theirs->number && same_lists(ours->list, theirs->list));
        REQUIRE(str_equal(ours->text ?: "", theirs->text ?: ""));
        REQUIRE(!requested.of[key].asked || requested.of[key].number == ours->number);
    }
}

/* The first line sets one of the host's keys, and the rest is the job file. */
static void fuzz_job(Input input) {
    ON_EXIT(settings_done) Settings settings = {0};
    ON_EXIT(policy_done) Policy policy = {0};
    auto_free char *name = input_text(take_until(&input, '=')), *value = take_line(&input);
    Error error = {0};

    REQUIRE(settings_init(&settings, &error) >= 0);
    for (Key key = 0; key < KEY_COUNT; key++)
        if (key_scope(key) == SCOPE_HOST && str_equal(name, key_name(key)))
            (void)accepted(settings_set(&settings, key, value, "sbx.conf:1", &error), &error);
    put_file("job.conf", input);
    if (!accepted(settings_load_job(&settings, fuzz_path("job.conf").text, &error), &error))
        return;
    check_settings_travel(&settings);
    if (!accepted(settings_apply_ceilings(&settings, &error) ?: network_reconcile(&settings, &error), &error))
        return;
    REQUIRE(settings.of[KEY_DISK].number <= settings.of[KEY_MAX_DISK].number);
    (void)accepted(network_check_rights(&settings, &settings, false, &error), &error);
    if (accepted(policy_load(&settings, &policy, &error), &error))
        REQUIRE(!policy_admits_answer(&policy, 0x7f000001) && !policy_is_public(&policy, PROXY_ADDRESS));
}

/* What is shown of a number may be rounded, but reads back as nearly that number. */
static void check_number(const char *text, int (*parse)(const char *, uint64_t *, Error *),
                         Formatted (*format)(uint64_t), uint64_t most) {
    uint64_t number = 0, again = 0;
    Error error = {0};

    if (!accepted(parse(text, &number, &error), &error))
        return;
    Formatted shown = format(number);
    if (number <= most)
        REQUIRE(parse(shown.text, &again, &error) >= 0 &&
                MAX(number, again) - MIN(number, again) <= number / 16);
}

static void fuzz_value(Input input) {
    auto_free char *text = input_text(input);
    auto_strv char **words = NULL, **again = NULL;
    auto_buffer Buffer quoted = {0};
    Error error = {0};
    char escape[8];

    check_number(text, parse_count, format_count, UINT64_MAX);
    check_number(text, parse_milli, format_milli, UINT32_MAX);
    check_number(text, parse_size, format_size, UINT64_C(1) << 61);
    check_number(text, parse_rate, format_rate, UINT64_C(1) << 48);
    check_number(text, parse_time, format_time, UINT64_MAX);
    if (!accepted(parse_words(text, &words, &error), &error))
        return;
    STRV_EACH (word, words) {
        put_text(&quoted, " '");
        for (const char *at = *word; *at; at++)
            collect(escape, (size_t)snprintf(escape, sizeof escape, "\\%03o", (uint8_t)*at), &quoted);
        put_text(&quoted, "'");
    }
    REQUIRE(parse_words(as_text(&quoted), &again, &error) >= 0 && same_lists(words, again));
}

static void fuzz_environment(Input input) {
    auto_strv char **list = NULL, **again = NULL;
    auto_free char *text = input_text(input);
    auto_buffer Buffer quoted = {0};
    Error error = {0};

    if (!accepted(environment_parse(&list, "file", text, input.left, &error), &error))
        return;
    STRV_EACH (each, list) {
        const char *value = strchr(*each, '=') + 1;
        collect(*each, (size_t)(value - *each), &quoted);
        put_text(&quoted, "\"");
        for (; *value; value++) {
            put_text(&quoted, strchr("\"\\", *value) ? "\\" : "");
            collect(value, 1, &quoted);
        }
        put_text(&quoted, "\"\n");
    }
    size_t size = buffer_size(&quoted);
    REQUIRE(environment_parse(&again, "file", as_text(&quoted), size, &error) >= 0 &&
            same_lists(list, again));
}

/* An entry as it is shown, in a hint for one, means the same entry. */
static void fuzz_destinations(Input input) {
    auto_free char *text = input_text(input);
    auto_buffer Buffer list = {0};
    Error error = {0};

    if (!accepted(destinations_parse(text, &list, &error), &error))
        return;
    DESTINATION_EACH (each, &list) {
        auto_buffer Buffer again = {0};
        REQUIRE(destination_covers(each, each));
        /* A name such as "1." or "none." needs the dot that is not shown. */
        if (destinations_parse(format_destination(each).text, &again, &error) < 0 ||
            (each->kind == DESTINATION_NAME && !each->name[strspn(each->name, "0123456789.")])) {
            REQUIRE(each->kind != DESTINATION_RANGE);
            continue;
        }
        const Destination *read = (const Destination *)buffer_data(&again);
        REQUIRE(buffer_size(&again) == sizeof *read && destination_covers(each, read) &&
                destination_covers(read, each));
    }
}

static void fuzz_data_source(Input input) {
    auto_source DataSource source = {0};
    Error error = {0};

    put_file("shop.conf", input);
    if (!accepted(data_source_load(fuzz_path("").text, "shop", &source, &error), &error))
        return;
    REQUIRE(source.max_rows > 0 && source.max_bytes > 0 && source.max_connections > 0 && source.timeout > 0);
    /* It goes into a unit file. */
    REQUIRE(!source.credential || (source.credential[0] == '/' && !strpbrk(source.credential, "\r\n\\")));
    if (source.type == SOURCE_HTTP)
        REQUIRE(strstr(source.url, "://") && source.header && source.methods && source.paths);
    else
        REQUIRE(source.type == SOURCE_SQLITE ? source.path : source.connection);
}

/* Two of them, so that one can build on the other. */
static void fuzz_recipes(Input input) {
    ON_EXIT(recipe_done) Recipe recipe = {0};
    FuzzPath folder = fuzz_path("");
    Error error = {0};

    put_file("top.conf", take_until(&input, '\0'));
    put_file("base.conf", input);
    if (!accepted(recipe_load((char *[]){folder.text, NULL}, "top", NULL, &recipe, &error), &error))
        return;
    REQUIRE(strv_count(recipe.commands) == strv_count(recipe.command_places));
    /* A copy that came after more commands than there are would never be made. */
    for (size_t i = 0; i < recipe.copies.count; i++)
        REQUIRE(recipe.copies.items[i].commands_before <= strv_count(recipe.commands));
    /* To apt, that would be an option, a path or a pattern. */
    STRV_EACH (package, recipe.packages)
        REQUIRE(**package != '-' && !strpbrk(*package, "/~?*, "));
}

static void fuzz_apt_sources(Input input) {
    static int (*const formats[])(AptSources *, char *) = {apt_sources_add_list, apt_sources_add_deb822};

    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        ON_EXIT(apt_sources_done) AptSources sources = {.host_suite = "bookworm", .suite = "trixie"};
        auto_free char *text = input_text(input);
        int r = formats[i](&sources, text);
        REQUIRE((r >= 0 || r == -E2BIG) && strv_count(sources.lines) <= APT_SOURCES_MAX);
        STRV_EACH (line, sources.lines)
            REQUIRE(text_after(*line, "deb ") && strstr(*line, " trixie") && !strpbrk(*line, "\r\n"));
    }
}

void fuzz_one(Input input) {
    fuzz_choose((const Parser[]){{'c', fuzz_syntax},
                                 {'j', fuzz_job},
                                 {'v', fuzz_value},
                                 {'e', fuzz_environment},
                                 {'d', fuzz_destinations},
                                 {'s', fuzz_data_source},
                                 {'r', fuzz_recipes},
                                 {'a', fuzz_apt_sources},
                                 {0}},
                input);
}
