/* An interpreter's report, on its way into the events of E2B's code interpreter. */
#include "fuzz.h"
#include "interpreter-events.h"
#include "report.h"

/* An element of two bytes can become one with a dozen members, or with its group's name in escapes. */
#define GROWTH_MAX 1000

/* Takes the event, and returns the size of its line. */
static size_t check_event(json_t *event) {
    auto_json json_t *owned = event;
    auto_free char *line = json_dumps(owned, JSON_COMPACT | JSON_ENSURE_ASCII);

    REQUIRE(line && json_get_text(owned, "type", NULL));
    REQUIRE(!strchr(line, '\n'));
    return strlen(line);
}

void fuzz_one(Input input) {
    auto_json json_t *eval = json_object();
    auto_buffer Buffer report = {0};
    size_t total = 0, i;
    json_t *each;

    collect(input.at, input.left, &report);
    report_add_to_record(eval, &report);
    json_array_foreach (json_object_get(eval, "outputs"), i, each)
        total += check_event(event_of_output(each, i == 0));
    REQUIRE(total <= GROWTH_MAX * input.left);

    auto_json json_t *execution =
        json_pack("{s:{s:s,s:i},s:O}", "outcome", "status", "exited", "exit_code", 1, "eval", eval);
    auto_json json_t *events = events_of_ending(execution);
    REQUIRE(json_array_size(events) > 0);
    json_array_foreach (events, i, each)
        (void)check_event(json_incref(each));

    size_t held = measure_unfinished_character(input.at, input.left);
    REQUIRE(held <= MIN(input.left, (size_t)3));
    (void)check_event(event_of_text("stdout", input.at, input.left - held));
}
