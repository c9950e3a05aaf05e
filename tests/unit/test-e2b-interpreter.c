/* An eval's outputs and endings, in the words of E2B's code interpreter. */
#include "interpreter-charts.h"
#include "interpreter-events.h"
#include "test.h"
#include "text.h"

static void assert_result(const char *bundle_text, const char *expected) {
    auto_json json_t *bundle = json_of(bundle_text);
    auto_json json_t *result = event_of_output(bundle, false);

    json_object_del(result, "type");
    json_object_del(result, "is_main_result");
    assert_json(result, expected);
}

static json_t *chart_of(const char *text) {
    auto_json json_t *chart = json_of(text);

    return chart_for_e2b(chart);
}

static void assert_type_of_plot(const char *series, const char *expected) {
    auto_free char *text = text_format("{'axes':[{'series':[%s]}]}", series);
    auto_json json_t *chart = chart_of(text);

    assert_string_equal(json_get_text(chart, "type", ""), expected);
}

/* Compares all but the times. */
static void assert_ending(const char *execution_text, const char *expected) {
    auto_json json_t *execution = json_of(execution_text);
    auto_json json_t *events = events_of_ending(execution);
    json_t *event;
    size_t i;

    json_array_foreach (events, i, event)
        json_object_del(event, "timestamp");
    assert_json(events, expected);
}

static void each_type_has_its_member_and_the_rest_is_extra(void **state) {
    assert_result("{'text/plain':'\\'a\\'','image/png':'P','application/json':[1],'text/csv':'a,b'}",
                  "{'text':'a','png':'P','json':[1],'extra':{'text/csv':'a,b'}}");
    assert_result("{'text/plain':'\\''}", "{'text':'\\'','extra':{}}");
    assert_result("{'text/plain':'\\'a\\u0027'}", "{'text':'\\'a\\u0027','extra':{}}");
}

static void a_table_becomes_columns_and_says_what_it_lacks(void **state) {
    assert_result("{'application/vnd.sbx.table+json':{'columns':['a',7,['b',1]],'data':[[1,2,3],[null,5,6]],"
                  "'row_count':9,'column_count':3}}",
                  "{'data':{'a':[1,null],'7':[2,5],'[\\'b\\',1]':[3,6]},"
                  "'extra':{'application/vnd.sbx.omitted+json':{'rows':7,'columns':0}}}");
    assert_result("{'application/vnd.sbx.table+json':{'columns':['a','b'],'data':[[1],[2,3,4],5]}}",
                  "{'data':{'a':[1,2],'b':[3]},'extra':{}}");
    assert_result("{'application/vnd.sbx.table+json':{'is_series':true}}", "{'extra':{}}");
}

static void a_plot_has_one_type(void **state) {
    assert_type_of_plot("{'type':'rule'},{'type':'scatter'}", "scatter");
    assert_type_of_plot("{'type':'scatter'},{'type':'line'},{'type':'scatter'}", "line");
    assert_type_of_plot("{'type':'bar'},{'type':'line'}", "unknown");
    assert_type_of_plot("{'type':'grid'}", "unknown");
    assert_type_of_plot("", "unknown");
    assert_null(chart_of("{'axes':[]}"));
}

static void the_categories_of_horizontal_bars_are_on_x(void **state) {
    auto_json json_t *chart =
        chart_of("{'title':'T','axes':[{'x':{'label':'Mass [kg] (dry)'},'y':{'label':'f(x)'},"
                 "'series':[{'type':'bar','horizontal':true,'bars':[{'label':0.1,'value':2}]}]}]}");

    assert_json(chart, "{'type':'bar','title':'T','x_label':'f(x)','x_unit':null,'y_label':'Mass [kg] (dry)',"
                       "'y_unit':'kg','elements':[{'label':'0.1','group':'Group 0','value':2.0}]}");
}

static void subplots_make_a_superchart(void **state) {
    auto_json json_t *chart = chart_of(
        "{'title':'T','axes':[{},{'series':[{'type':'pie','slices':[{'angle':-323.999991,'radius':1}]}]}]}");

    assert_json(chart,
                "{'type':'superchart','title':'T','elements':[{'type':'unknown','title':null,'elements':[]},"
                "{'type':'pie','title':null,'elements':[{'label':'','angle':324.0,'radius':1.0}]}]}");
}

static void an_ending_that_the_code_did_not_choose_is_an_error_with_its_reason(void **state) {
    assert_ending("{'outcome':{'status':'exited','exit_code':0},'eval':{'variables_kept':true}}", "[]");
    assert_ending("{'outcome':{'status':'exited','exit_code':3},'eval':{'variables_kept':true}}",
                  "[{'type':'error','name':'SystemExit','value':'3','traceback':''}]");
    assert_ending("{'outcome':{'status':'out_of_memory','message':'M'},'eval':{}}",
                  "[{'type':'error','name':'ContextRestarting','value':'M','traceback':''}]");
    assert_ending("{'outcome':{'status':'exited','exit_code':0,'message':'M'},'eval':{}}",
                  "[{'type':'error','name':'ContextRestarting','value':'M','traceback':''}]");
    assert_ending("{'outcome':{'status':'exited','exit_code':0,'message':'M'},'eval':{'execution_count':1}}",
                  "[{'type':'number_of_executions','execution_count':1},{'type':'stderr','text':'M\\n'}]");
}

static void text_is_never_split_within_a_character(void **state) {
    const char text[] = "a\xc3\xa9\xe6\xbc\xa2\xf0\x9f\x99\x82z";

    for (size_t size = 0; size < sizeof text; size++) {
        size_t held = measure_unfinished_character((const uint8_t *)text, size);

        assert_true(utf8_valid(text, size - held));
        assert_true(held == 0 || !utf8_valid(text, size));
    }
    assert_int_equal(measure_unfinished_character((const uint8_t *)"\x80\x80\x80\x80", 4), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_type_has_its_member_and_the_rest_is_extra),
        cmocka_unit_test(a_table_becomes_columns_and_says_what_it_lacks),
        cmocka_unit_test(a_plot_has_one_type),
        cmocka_unit_test(the_categories_of_horizontal_bars_are_on_x),
        cmocka_unit_test(subplots_make_a_superchart),
        cmocka_unit_test(an_ending_that_the_code_did_not_choose_is_an_error_with_its_reason),
        cmocka_unit_test(text_is_never_split_within_a_character),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
