/* Runs a verb that takes several names. */
#include "each-operand.h"

#include "caller-signals.h"
#include "client-launch.h"
#include "show-values.h"
#include "verb-output.h"

/* Appends the result to the list, and returns the exit code that the name would have had by itself. */
static int run_one_of_several(const Options *options, OperandFunction *function, const char *name,
                              json_t *results) {
    auto_connection Connection connection = CONNECTION_NONE;
    auto_json json_t *result = NULL;
    Error error = {0};

    int r = signals_interrupted() ? client_interrupted(&error) : 0;
    if (r >= 0)
        r = function(options, name, &connection, &result, &error);
    if (r >= 0) {
        json_array_append(results, result);
        return 0;
    }

    Outcome outcome = client_explain(&connection, r, &error);
    json_t *failure = outcome_to_json(&outcome, json_pack("{s:o}", "name", json_bytes(name)));
    json_array_append_new(results, failure);
    if (!options->json)
        say("%s: %s", show_text(name).text, outcome.why.message);
    return outcome_exit_code(&outcome);
}

int run_for_each_operand(const Options *options, OperandFunction *function, Connection *connection,
                         Error *error) {
    auto_json json_t *result = NULL, *results = json_array();
    int first_failure = 0;

    if (options->operand_count == 1) {
        int r = function(options, options->operands[0], connection, &result, error);
        if (r < 0)
            return r;
        return print_if_json(options, result);
    }

    STRV_EACH (name, options->operands) {
        int code = run_one_of_several(options, function, *name, results);
        if (first_failure == 0)
            first_failure = code;
    }
    int code = print_if_json(options, results);
    return first_failure ?: code;
}
