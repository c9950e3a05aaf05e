/* The parts of the MCP tools that need no sandbox: long output, pages of a file, and arguments. */
#include "long-output.h"
#include "test.h"
#include "text-page.h"
#include "text.h"
#include "tool-files.h"

#define ROUNDS 200

/* It has characters of each size. A low `line_length` gives many lines, and a high one hardly any. */
static void make_text(Buffer *text, size_t size, unsigned line_length, unsigned *seed) {
    static const char *const characters[] = {"a", "\xc3\xbc", "\xe2\x82\xac", "\xf0\x9f\x98\x80"};

    while (buffer_size(text) < size) {
        bool ends_line = (unsigned)rand_r(seed) % line_length == 0;
        const char *character = ends_line ? "\n" : characters[(size_t)rand_r(seed) % COUNT_OF(characters)];
        assert_ok(buffer_append(text, character, strlen(character)));
    }
}

static size_t next_piece(const Buffer *text, size_t at, unsigned *seed) {
    size_t size = 1 + (size_t)rand_r(seed) % (12 * KIB);

    return MIN(size, buffer_size(text) - at);
}

static void check_cut(const Buffer *text, Buffer *shown) {
    const uint8_t *end = buffer_data(text) + buffer_size(text);

    assert_true(utf8_valid(buffer_data(shown), buffer_size(shown)));
    assert_ok(buffer_append(shown, "", 1));
    const char *all = (const char *)buffer_data(shown);
    const char *gap = strstr(all, "[... "), *gap_end = strstr(all, " ...]\n");
    assert_true(gap && gap_end);

    const char *tail = gap_end + strlen(" ...]\n");
    size_t left_out = strtoul(gap + strlen("[... "), NULL, 10);
    size_t head_size = buffer_size(text) - left_out - strlen(tail);
    assert_in_range(head_size, 7 * KIB, 8 * KIB);
    assert_in_range(strlen(tail), 7 * KIB, 8 * KIB);
    assert_in_range((size_t)(gap - all), head_size, head_size + 1);
    assert_memory_equal(all, buffer_data(text), head_size);
    assert_memory_equal(tail, end - strlen(tail), strlen(tail));
}

static void an_output_is_whole_or_has_both_ends_and_a_true_count(void **state) {
    for (unsigned round = 0, seed = 1; round < ROUNDS; round++) {
        ON_EXIT(long_output_done) LongOutput output = {0};
        auto_buffer Buffer text = {0}, shown = {0};

        size_t size = round % 2 ? OUTPUT_SHOWN_MAX - 8 + round % 16 : (size_t)rand_r(&seed) % (64 * KIB);
        make_text(&text, size, round % 3 ? 40 : 100000, &seed);
        for (size_t at = 0, piece; at < buffer_size(&text); at += piece) {
            piece = next_piece(&text, at, &seed);
            assert_ok(long_output_add(&output, buffer_data(&text) + at, piece));
        }

        assert_ok(long_output_show(&output, round % 5 ? "/file" : NULL, &shown));
        if (buffer_size(&text) > OUTPUT_SHOWN_MAX)
            check_cut(&text, &shown);
        else {
            assert_int_equal(buffer_size(&shown), buffer_size(&text));
            assert_memory_equal(buffer_data(&shown), buffer_data(&text), buffer_size(&text));
        }
    }
}

static void a_flood_takes_no_more_memory_than_is_kept(void **state) {
    ON_EXIT(long_output_done) LongOutput output = {0};
    auto_buffer Buffer shown = {0};
    static char block[64 * KIB];

    memset(block, 'y', sizeof block);
    for (size_t size = 0; size < 8 * OUTPUT_KEPT_MAX; size += sizeof block)
        assert_ok(long_output_add(&output, block, sizeof block));
    assert_true(output.start.capacity + output.tail.capacity < 3 * OUTPUT_KEPT_MAX);

    assert_ok(long_output_show(&output, "/file", &shown));
    assert_ok(buffer_append(&shown, "", 1));
    assert_holds((const char *)buffer_data(&shown), "The first 4M of the output are in /file");
}

static void read_page(const Buffer *text, TextPage *page, unsigned *seed) {
    for (size_t at = 0, piece; at < buffer_size(text); at += piece) {
        piece = next_piece(text, at, seed);
        assert_ok(text_page_add(page, buffer_data(text) + at, piece));
    }
    assert_true(buffer_size(&page->text) <= TEXT_PAGE_SIZE_MAX);
    assert_true(utf8_valid(buffer_data(&page->text), buffer_size(&page->text)));
}

static void pages_add_up_to_the_file_but_for_the_rest_of_cut_lines(void **state) {
    for (unsigned round = 0, seed = 2; round < ROUNDS / 4; round++) {
        auto_buffer Buffer text = {0};
        size_t at = 0;

        make_text(&text, (size_t)rand_r(&seed) % (128 * KIB), round % 2 ? 40 : 10000, &seed);
        for (uint64_t first = 1; first > 0;) {
            ON_EXIT(text_page_done) TextPage page = {.first = first, .limit = round % 3 ? UINT64_MAX : 99};

            read_page(&text, &page, &seed);
            assert_memory_equal(buffer_data(&page.text), buffer_data(&text) + at, buffer_size(&page.text));
            at += buffer_size(&page.text);
            while (page.is_cut && at < buffer_size(&text) && buffer_data(&text)[at - 1] != '\n')
                at++;
            assert_true(!page.is_full || page.lines_passed >= first);
            first = page.is_full ? page.lines_passed + 1 : 0;
        }
        assert_int_equal(at, buffer_size(&text));
    }
}

static void arguments_are_held_to_the_schema(void **state) {
    static const struct {
        const char *given, *cause;
    } refused[] = {
        {"{}", "path is required"},
        {"{'path':null}", "path is required"},
        {"{'path':['a']}", "must be a string"},
        {"{'path':'a','user':'root'}", "no argument 'user'"},
        {"{'path':'a','offset':0}", "a whole number"},
        {"{'path':'a','offset':1.5}", "a whole number"},
        {"{'path':'a','offset':1e300}", "a whole number"},
        {"{'path':'a','offset':true}", "a whole number"},
    };
    auto_json json_t *given = json_of("{'path':'a','offset':2.0,'limit':null}"), *checked = NULL;
    auto_json json_t *expected = json_of("{'path':'a','offset':2}");
    Error error = {0};

    assert_accepted(tool_check_arguments(&tool_read_file, given, &checked, &error), &error);
    assert_true(json_equal(checked, expected));
    for (EACH(row, refused)) {
        auto_json json_t *wrong = json_of(row->given), *unused = NULL;
        assert_refused(tool_check_arguments(&tool_read_file, wrong, &unused, &error), &error, row->cause);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_output_is_whole_or_has_both_ends_and_a_true_count),
        cmocka_unit_test(a_flood_takes_no_more_memory_than_is_kept),
        cmocka_unit_test(pages_add_up_to_the_file_but_for_the_rest_of_cut_lines),
        cmocka_unit_test(arguments_are_held_to_the_schema),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
