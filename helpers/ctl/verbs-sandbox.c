/* The verbs that manage a held sandbox, which is one that outlives sbxctl: create, extend, stop and cp. */
#include "verbs-sandbox.h"

#include "client-launch.h"
#include "client-results.h"
#include "client-reuse.h"
#include "client-wake.h"
#include "copy-operands.h"
#include "each-operand.h"
#include "output-folder.h"
#include "start-sandbox.h"
#include "value.h"
#include "verb-errors.h"
#include "verb-output.h"
#include "verbs-volume.h"

static int start_or_stop_again(const char *name, Connection *connection, const void *options, Error *error) {
    int r = start_held_sandbox(options, name, connection, error);
    if (r < 0)
        stop_started_sandbox(connection);
    return r;
}

static int create_unless_it_exists(const Options *options, const char *name, Connection *connection,
                                   Error *error) {
    if (!name)
        return bad_usage(error, "--reuse needs the sandbox's name");
    int existed = client_get_or_create(connection, name, start_or_stop_again, options, error);
    if (existed < 0)
        return existed;

    if (!options->json)
        return print_line(connection->name);
    const char *invocation = connection->invocation[0] ? connection->invocation : NULL;
    auto_json json_t *found =
        json_pack("{s:s,s:s,s:s*,s:b}", "name", connection->name, "state",
                  connection->paused ? "paused" : "running", "invocation", invocation, "existed", existed);
    return print_json(found);
}

int verb_create(const Options *options, Connection *connection, Error *error) {
    const char *name = options->operand_count > 0 ? options->operands[0] : options->name;

    if (options->reuse)
        return create_unless_it_exists(options, name, connection, error);
    int r = start_or_stop_again(name, connection, options, error);
    if (r < 0)
        return r;

    if (!options->json) {
        puts(connection->name);
        return 0;
    }
    auto_json json_t *created = json_pack("{s:s,s:s,s:s}", "name", connection->name, "state", "running",
                                          "invocation", connection->invocation);
    return print_json(created);
}

int verb_extend(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *state = NULL;
    usec_t extension;

    int r = parse_time(options->operands[1], &extension, error);
    if (r < 0) {
        error_prefix(error, r, "%.64s", options->operands[1]);
        return error_reason(error, r, "bad_request");
    }
    r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_connect_awake(connection, error);
    if (r < 0)
        return r;
    r = client_extend(connection, extension, &state, error);
    if (r < 0)
        return r;

    json_object_set_new(state, "name", json_string(connection->name));
    return print_if_json(options, state);
}

/* Fails unless every file arrived, because stopping the sandbox would destroy the only copy of the rest. */
static int save_results(const Options *options, Connection *connection, json_t **ret_report, Error *error) {
    auto_close int folder = -1;

    int r = output_folder_open("--results", options->results, &folder, error);
    if (r < 0)
        return r;
    r = client_connect_awake(connection, error);
    if (r < 0)
        return r;

    auto_json json_t *report = client_fetch_results(connection, folder, &options->settings, NULL);
    if (!options->json)
        warn_about_copy(report);
    if (!json_get_flag(report, "complete"))
        return verb_error(error, EIO, "copy_failed",
                          "%s was not stopped, since its results did not all arrive", connection->name);
    *ret_report = TAKE(report);
    return 0;
}

static int describe_stopped_sandbox(Connection *connection, json_t *results, json_t **ret, Error *error) {
    auto_json json_t *sandbox = NULL;

    /* A sandbox that was paused for long may have no run record left. */
    if (connection->run < 0)
        sandbox = json_pack("{s:s}", "name", connection->name);
    else {
        int r = client_read_run(connection, /* ended= */ true, &sandbox, error);
        if (r < 0)
            return r;
    }
    json_object_update_new(sandbox, json_pack("{s:s,s:O*}", "state", "ended", "results", results));
    *ret = TAKE(sandbox);
    return 0;
}

static int stop_sandbox(const Options *options, const char *name, Connection *connection, json_t **ret,
                        Error *error) {
    auto_json json_t *results = NULL;

    int r = client_name(connection, name, error);
    if (r < 0)
        return r;
    if (options->results) {
        r = save_results(options, connection, &results, error);
        if (r < 0)
            return r;
    }
    r = client_discard(connection, DISCARD_UNTIL_FREED, error);
    if (r < 0)
        return r;

    if (!options->json) {
        warn_if_volumes_were_cut_off(connection);
        return 0;
    }
    return describe_stopped_sandbox(connection, results, ret, error);
}

int verb_stop(const Options *options, Connection *connection, Error *error) {
    if (options->results && options->operand_count > 1)
        return bad_usage(error, "--results takes one sandbox, because the files of several would be mixed");
    return run_for_each_operand(options, stop_sandbox, connection, error);
}

int verb_cp(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *report = NULL;
    CopyOperands copy;

    int r = copy_operands_parse(options, &copy, error);
    if (r < 0)
        return r;
    r = client_name(connection, copy.name, error);
    if (r < 0)
        return r;
    r = client_connect_awake(connection, error);
    if (r < 0)
        return r;
    r = copy_operands_run(&copy, connection, options->settings.of[KEY_USER].text, &report, error);
    if (r < 0)
        return r;
    return copy_print_report(options, report);
}
