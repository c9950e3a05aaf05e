/* The parts of the agent's work on files that need no guest. */
#include "test.h"

#include "file-walk.h"
#include "search-pattern.h"
#include "text-replace.h"
#include "watch-queue.h"

static Bytes bytes_of(const char *text) {
    return (Bytes){(const uint8_t *)text, strlen(text)};
}

static void a_text_is_replaced_only_if_it_is_there_once(void **state) {
    static const struct {
        const char *content, *old_text, *new_text;
        bool all;
        ssize_t count;
        const char *result;
    } cases[] = {
        {"abc", "b", "", false, 1, "ac"},
        {"abc", "abcd", "x", false, 0, ""},
        {"aaa", "aa", "x", false, 2, ""},
        {"aaa", "aa", "x", true, 1, "xa"},
        {"a.a", "a", "aa", true, 2, "aa.aa"},
        {"a\r\nb\r\n", "a\nb", "1\n2\r\n3", false, 1, "1\r\n2\r\n3\r\n"},
        {"a\r\nb\r\n", "b", "\n", false, 1, "a\r\n\r\n\r\n"},
        {"a\r\nb\n", "a\nb", "x", false, 0, ""},
        {"a\r\nb\n", "b", "\n", false, 1, "a\r\n\n\n"},
        {"aaaaaaaaa", "a", "bb", true, -EFBIG, NULL},
    };

    for (EACH(row, cases)) {
        Replacement replacement = {bytes_of(row->old_text), bytes_of(row->new_text), row->all,
                                   .size_max = 16};
        auto_buffer Buffer result = {0};

        assert_int_equal(text_replace(bytes_of(row->content), &replacement, &result), row->count);
        assert_ok(buffer_append(&result, "", 1));
        if (row->result)
            assert_string_equal((char *)buffer_data(&result), row->result);
    }
}

static void globs_have_folders_and_choices(void **state) {
    static const struct {
        const char *glob, *path;
        bool matches;
    } cases[] = {
        {"*.c", "a/b/.x.c", true},       {"*.c", "a.c/x", false},     {"a/*.c", "a/b/x.c", false},
        {"./*.c", "x.c", true},          {"./*.c", "a/x.c", false},   {"**/x", "x", true},
        {"a/**/x", "a/b/c/x", true},     {"a/**", "a/b/c", true},     {"a/**", "a", false},
        {"*.{c,h{,pp}}", "x.hpp", true}, {"*.{c,h}", "x.hpp", false}, {"{a/b,c}/x", "a/b/x", true},
        {"\\{a,b}", "{a,b}", true},      {"{a", "{a", true},          {"[!a]?", "bc", true},
    };

    for (EACH(row, cases))
        if (glob_matches(row->glob, row->path) != row->matches)
            fail_msg("%s against %s", row->glob, row->path);
}

static bool has_match(const Pattern *pattern, const char *text, size_t size, LineMatch *ret) {
    int r = pattern_find_line(pattern, text, size, ret);

    assert_ok(r);
    return r > 0;
}

static void the_usual_escapes_work(void **state) {
    static const struct {
        const char *pattern, *text;
        bool matches;
    } cases[] = {
        {"\\d", "d", false},     {"^\\d+\\D$", "12x", true},        {"^[\\w\\s.]+$", "a_1 .", true},
        {"[]\\d]", "7", true},   {"^[[:alpha:]\\d]+$", "a1", true}, {"\\\\d", "\\d", true},
        {"a\\tb", "a\tb", true}, {"\\bb\\b", "ab", false},
    };

    for (EACH(row, cases)) {
        Pattern pattern;
        LineMatch match;

        assert_ok(pattern_compile(row->pattern, false, false, &pattern, &(Error){0}));
        if (has_match(&pattern, row->text, strlen(row->text), &match) != row->matches)
            fail_msg("%s against %s", row->pattern, row->text);
        pattern_done(&pattern);
    }
}

/* Returns the start of the first line that matches by itself, or NULL. */
static const char *find_line_by_line(const Pattern *pattern, const char *text) {
    while (*text) {
        size_t size = strcspn(text, "\n");
        auto_free char *line = strndup(text, size);

        bool found = pattern->literal ? strstr(line, pattern->literal) != NULL
                                      : regexec(&pattern->regex, line, 0, NULL, 0) == 0;
        if (found)
            return text;
        text += size + (text[size] == '\n');
    }
    return NULL;
}

static void many_lines_at_once_match_as_each_would_alone(void **state) {
    static const char *const patterns[] = {"ab", "^a", "b$", "^$", "a\\s+b", "a\\s*$", "[^a]b", "\\Wa", "x*"};
    unsigned short seed[3] = {31};

    for (EACH(text, patterns)) {
        Pattern pattern;

        assert_ok(pattern_compile(*text, false, false, &pattern, &(Error){0}));
        for (int i = 0; i < 500; i++) {
            char lines[16];
            LineMatch match = {0};

            size_t size = random_text(seed, lines, sizeof lines, "ab \n\n");
            bool found = has_match(&pattern, lines, size, &match);
            assert_ptr_equal(found ? match.line : NULL, find_line_by_line(&pattern, lines));
        }
        pattern_done(&pattern);
    }
}

typedef struct Reading {
    uint64_t last;
    uint64_t next_name; /* The names are numbers, in the order of their events. */
    bool may_skip;
    unsigned overflows;
} Reading;

static void read_batch(WatchQueue *queue, Reading *reading) {
    ON_EXIT(link_done) Link link = {.fd = -1, .payload_max = LINK_CHUNK};
    Frame record;

    watch_queue_acknowledge(queue, reading->last);
    watch_queue_deliver(queue, &link);
    link.in = link.out;
    link.out = (Buffer){0};
    while (link_next(&link, &record) > 0) {
        const char *type = frame_field(&record, "type", NULL);
        uint64_t name = frame_number(&record, "name", 0);

        if (!type)
            reading->last = frame_number(&record, "last", 0);
        else if (str_equal(type, "overflow")) {
            reading->may_skip = true;
            reading->overflows++;
        } else {
            assert_in_range(name, reading->next_name, reading->may_skip ? UINT64_MAX : reading->next_name);
            reading->next_name = name + 1;
            reading->may_skip = false;
        }
    }
}

static void no_event_is_lost_without_an_overflow_or_comes_twice(void **state) {
    auto_free char *padding = padded("", 'x', 8000);
    unsigned short seed[3] = {32};
    WatchQueue queue = {0};
    Reading reading = {0};
    uint64_t name = 0;

    for (int i = 0; i < 600; i++) {
        size_t count = random_below(seed, 60) == 0 ? 400 : random_below(seed, 4);

        for (; count > 0; count--) {
            ON_EXIT(fields_done) Fields event = {0};

            fields_add(&event, "type", "write");
            fields_add_number(&event, "name", name++);
            fields_add(&event, "padding", padding + random_below(seed, 8000));
            watch_queue_add(&queue, &event);
        }
        assert_in_range(buffer_size(&queue.events), 0, WATCH_QUEUE_MAX + 4 * KIB);

        /* A third of the answers never arrive. */
        Reading lost = reading;
        read_batch(&queue, random_below(seed, 3) == 0 ? &lost : &reading);
    }
    while (queue.count > 0)
        read_batch(&queue, &reading);
    assert_true(reading.overflows > 0 && (reading.may_skip || reading.next_name == name));
    buffer_done(&queue.events);
}

static WalkStep expect_next_number(const WalkEntry *entry, void *userdata) {
    unsigned long *next = userdata;

    assert_int_equal(strtoul(entry->relative, NULL, 10), (*next)++);
    return WALK_ON;
}

static void a_folder_of_several_batches_is_walked_in_order(void **state) {
    enum {
        COUNT = 20000
    };
    unsigned long next = 101;
    Walk walk = {.visit = expect_next_number, .userdata = &next, .depth_max = 1, .after = "00100"};

    put_text("00000", "");
    for (unsigned i = 1; i < COUNT; i++) {
        char name[16];

        snprintf(name, sizeof name, "%05u", i * 7919 % COUNT);
        assert_ok(link("00000", name));
    }
    assert_ok(file_walk(&walk, "."));
    assert_int_equal(next, COUNT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_is_replaced_only_if_it_is_there_once),
        cmocka_unit_test(globs_have_folders_and_choices),
        cmocka_unit_test(the_usual_escapes_work),
        cmocka_unit_test(many_lines_at_once_match_as_each_would_alone),
        cmocka_unit_test(no_event_is_lost_without_an_overflow_or_comes_twice),
        SCRATCH_TEST(a_folder_of_several_batches_is_walked_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
