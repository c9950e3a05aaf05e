/* The interpreter's report: its outputs, its limits, and the form that release 0.1.0 sends. */
#include "report.h"
#include "test.h"

static void add(Buffer *report, const char *text, size_t times) {
    for (size_t i = 0; i < times; i++)
        assert_int_equal(buffer_append(report, text, strlen(text)), 0);
}

static json_t *record_of(const Buffer *report) {
    json_t *record = json_object();

    report_add_to_record(record, report);
    return record;
}

static void assert_record(const char *report_text, const char *expected_text) {
    ON_EXIT(buffer_done) Buffer report = {0};

    add(&report, report_text, 1);
    auto_json json_t *record = record_of(&report), *expected = json_loads(expected_text, 0, NULL);
    assert_true(json_equal(record, expected));
}

static size_t count_outputs(const Buffer *report) {
    auto_json json_t *record = record_of(report);

    return json_array_size(json_object_get(record, "outputs"));
}

static void only_valid_members_and_lines_are_kept(void **state) {
    assert_record(
        "{\"output\":{\"a/b\":\"x\",\"a/c\":1,\"a/d+json\":1,\"a\":\"x\",\"../c\":\"x\",\"a/b/c\":\"x\"}}\n"
        "{\"output\":{\"a/b\":\n"
        "\n"
        "{\"output\":{\"image/png\":\"P\"},\"figure\":true,\"main\":true}\n"
        "{\"value\":\"v\",\"execution_count\":2,\"status\":\"lie\"}",
        "{\"outputs\":[{\"a/b\":\"x\",\"a/d+json\":1},{\"image/png\":\"P\"}],\"main_output\":1,"
        "\"figures\":[{\"png_base64\":\"P\"}],\"value\":\"v\",\"traceback\":null,\"execution_count\":2}");
}

static void the_released_report_has_outputs_too(void **state) {
    assert_record("{\"value\":\"v\",\"traceback\":null,\"figures\":[{\"png_base64\":\"P\"}]}",
                  "{\"outputs\":[{\"text/plain\":\"v\"},{\"image/png\":\"P\"}],\"main_output\":0,"
                  "\"figures\":[{\"png_base64\":\"P\"}],\"value\":\"v\",\"traceback\":null}");
}

static void outputs_and_figures_are_counted(void **state) {
    ON_EXIT(buffer_done) Buffer report = {0};

    add(&report, "{\"output\":{\"image/png\":\"P\"},\"figure\":true}\n", REPORT_OUTPUTS_MAX + 1);
    add(&report, "{\"value\":\"v\"}", 1);
    auto_json json_t *record = record_of(&report);
    assert_int_equal(json_array_size(json_object_get(record, "outputs")), REPORT_OUTPUTS_MAX);
    assert_int_equal(json_array_size(json_object_get(record, "figures")), REPORT_FIGURES_MAX);
    assert_string_equal(json_get_text(record, "value", ""), "v");
}

static void add_numbers(Buffer *report, size_t count) {
    add(report, "{\"output\":{\"application/json\":[", 1);
    add(report, "0,", count);
    add(report, "0]}}\n", 1);
}

static void values_are_counted_in_a_line_and_in_all(void **state) {
    ON_EXIT(buffer_done) Buffer report = {0};

    add_numbers(&report, REPORT_LINE_VALUES_MAX);
    assert_int_equal(count_outputs(&report), 0);
    for (size_t i = 0; i < 5; i++)
        add_numbers(&report, REPORT_VALUES_MAX / 4);
    assert_int_equal(count_outputs(&report), 3);
}

static void a_reader_finds_the_same_however_the_report_is_split(void **state) {
    static const char *const lines[] = {"{\"output\":{\"a/b\":\"x\"}}\n", "{\"output\":{\"a/c\":\"y\"}}\n",
                                        "{\n", "\n", "{\"output\":"};
    unsigned seed = 1;

    for (size_t round = 0; round < 200; round++) {
        ON_EXIT(report_reader_done) ReportReader reader = {0};
        ON_EXIT(buffer_done) Buffer report = {0};
        auto_json json_t *found = json_array();
        ReportOutput output;

        for (size_t i = 0; i < 12; i++)
            add(&report, lines[(size_t)rand_r(&seed) % COUNT_OF(lines)], 1);
        while (reader.received < buffer_size(&report)) {
            size_t wanted = 1 + (size_t)rand_r(&seed) % 40;
            size_t size = MIN(wanted, buffer_size(&report) - reader.received);

            assert_int_equal(report_reader_add(&reader, buffer_data(&report) + reader.received, size), 0);
            while (report_reader_next(&reader, &output))
                json_array_append_new(found, output.bundle);
        }
        auto_json json_t *record = record_of(&report);
        assert_true(json_equal(found, json_object_get(record, "outputs")));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_valid_members_and_lines_are_kept),
        cmocka_unit_test(the_released_report_has_outputs_too),
        cmocka_unit_test(outputs_and_figures_are_counted),
        cmocka_unit_test(values_are_counted_in_a_line_and_in_all),
        cmocka_unit_test(a_reader_finds_the_same_however_the_report_is_split),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
