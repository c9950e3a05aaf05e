/* `sbxctl task ...`: queues commands through the API, for any host's sbx-worker to run. */
#include "verbs-task.h"

#include "api-client.h"
#include "api-members.h"
#include "client-asset.h"
#include "client-files.h"
#include "client-image.h"
#include "execution-printer.h"
#include "order.h"
#include "output-folder.h"
#include "show-values.h"
#include "tar.h"
#include "verb-errors.h"
#include "verb-output.h"
#include "volume-mount.h"
#include "wording.h"

#define TASKS "/v1/tasks"
/* No host accepts more bytes of files than this. */
#define FILES_MAX (256 * MIB)
#define TASK_ROW "%-29s  %-24s %-16s %-19s  %-12s %s\n"

static bool is_secret(const Options *options, const char *variable) {
    size_t key_and_sign = strcspn(variable, "=") + 1;

    STRV_EACH (secret, options->secrets)
        if (strncmp(variable, *secret, key_and_sign) == 0)
            return true;
    return false;
}

static int add_variables(const Options *options, json_t *body, Error *error) {
    auto_json json_t *plain = json_object(), *secrets = json_object();

    STRV_EACH (variable, options->environment) {
        size_t key_length = strcspn(*variable, "=");
        json_t *object = is_secret(options, *variable) ? secrets : plain;
        json_t *value = json_string(*variable + key_length + 1);

        if (json_object_setn_new(object, *variable, key_length, value) < 0)
            return bad_usage(error, "a task's variables must be UTF-8, and %.*s is not",
                             (int)MIN(key_length, 64), *variable);
    }
    if (json_object_set(body, "env", plain) < 0)
        return error_oom(error);
    if (json_object_set(body, "secrets", secrets) < 0)
        return error_oom(error);
    return 0;
}

/* The API runs on this host, and would refuse more. It also reports any mistake in sbx.conf. */
static uint64_t limit_on_files(void) {
    ON_EXIT(settings_done) Settings host = {0};

    if (settings_load_host(&host, KEYS_TASKS, &(Error){0}) < 0)
        return FILES_MAX;
    return host.of[KEY_TASK_MAX_FILES].number;
}

static int pack_folder(const char *folder, Buffer *ret, Error *error) {
    auto_close int tar = tar_in_memory("", 0, error);
    if (tar < 0)
        return tar;

    uint64_t limit = limit_on_files();
    int left_out = tar_from_workspace(folder, limit, tar, error);
    if (left_out == -EFBIG)
        return order_refuse_files(limit, error);
    if (left_out < 0)
        return left_out;
    if (left_out > 0)
        say("--workspace %s: left out %d of its entries, because a task cannot have devices, FIFOs or "
            "sockets",
            folder, left_out);
    return tar_to_memory(tar, ret, error);
}

static int add_workspace(const char *folder, json_t *body, Error *error) {
    ON_EXIT(buffer_done) Buffer tar = {0};

    int r = pack_folder(folder, &tar, error);
    if (r < 0) {
        error_prefix(error, r, "--workspace %s", folder);
        return error_reason(error, r, "bad_workspace");
    }
    json_t *encoded = json_base64(buffer_data(&tar), buffer_size(&tar));
    if (json_object_set_new(body, "archive_base64", encoded) < 0)
        return error_oom(error);
    return 0;
}

/* The API cannot see a user's images. It is told the id, which lets its worker start from that one image. */
static int name_own_image(const Options *options, json_t *body, Error *error) {
    const Setting *image = &options->settings.of[KEY_IMAGE];
    ON_EXIT(settings_done) Settings sizes = {0};
    auto_json json_t *description = NULL;
    ImageName id;

    int r =
        image->asked && !options->settings.of[KEY_FROM].text ? client_image_find(image->text, &id, error) : 0;
    if (r <= 0)
        return r;
    r = client_image_describe(id.text, &description, error);
    if (r < 0)
        return r;
    r = built_image_apply_sizes(description, &sizes, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < BUILT_IMAGE_SIZE_COUNT; i++) {
        Key key = built_image_sizes[i].key;
        if (sizes.of[key].text && !options->settings.of[key].asked)
            order_set(body, key, sizes.of[key].number);
    }
    return json_object_set_new(body, "image", json_string(id.text)) < 0 ? error_oom(error) : 0;
}

/* Nor can the API see a user's snapshots and volumes. */
static int lend_snapshot(const Options *options, json_t *body, Error *error) {
    const char *name = options->settings.of[KEY_FROM].text;
    LoanText loan;

    if (!name)
        return 0;
    int r = client_lend_snapshot(name, &loan, error);
    if (r < 0)
        return r;
    return json_object_set_new(body, "snapshot", json_string(loan.text)) < 0 ? error_oom(error) : 0;
}

static int lend_volumes(const Options *options, json_t *body, Error *error) {
    auto_json json_t *volumes = json_array();
    VolumeMounts mounts;
    LoanText loan;

    int r = volume_mounts_parse(options->settings.of[KEY_VOLUME].text, &mounts, error);
    if (r < 0)
        return r;
    for (const VolumeMount *mount = mounts.of; mount < mounts.of + mounts.count; mount++) {
        r = client_lend_volume(mount->name, mount->read_only, &loan, error);
        if (r < 0)
            return r;
        json_t *item = json_pack("{s:s,s:s,s:b}", "volume", loan.text, "path", mount->path, "read_only",
                                 mount->read_only);
        if (json_array_append_new(volumes, item) < 0)
            return error_oom(error);
    }
    if (mounts.count > 0 && json_object_set(body, "volumes", volumes) < 0)
        return error_oom(error);
    return 0;
}

static int describe_task(const Options *options, json_t *body, Error *error) {
    STRV_EACH (word, options->command)
        if (!utf8_valid(*word, strlen(*word)))
            return bad_usage(error, "a task's command must be UTF-8; pass other bytes in a file");
    if (json_object_set_new(body, "command", json_from_strv(options->command)) < 0)
        return error_oom(error);

    json_t *architecture = json_object_get(options->api_values, "architecture");
    if (architecture && json_object_set(body, "architecture", architecture) < 0)
        return error_oom(error);
    int r = api_members_from_options(options, body, error);
    if (r < 0)
        return r;
    r = name_own_image(options, body, error);
    if (r < 0)
        return r;
    r = lend_snapshot(options, body, error);
    if (r < 0)
        return r;
    r = lend_volumes(options, body, error);
    if (r < 0)
        return r;
    r = add_variables(options, body, error);
    if (r < 0)
        return r;
    if (options->workspace)
        return add_workspace(options->workspace, body, error);
    return 0;
}

int verb_task_submit(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *body = json_object(), *task = NULL;

    int r = describe_task(options, body, error);
    if (r < 0)
        return r;
    r = api_call("POST", TASKS, body, &task, error);
    if (r < 0)
        return r;

    if (options->json)
        return print_json(task);
    return print_line(show(task, "id").text);
}

/* Shows how a finished task ended, and the state of any other. */
static Shown show_state(const json_t *task) {
    const json_t *ending = json_object_get(task, "outcome");
    if (!ending)
        return show(task, "state");

    Outcome outcome = outcome_from_json(ending);
    return show_text(show_outcome(&outcome).text);
}

int verb_task_list(const Options *options, Connection *connection, Error *error) {
    const char *state = json_get_text(options->api_values, "state", NULL);
    auto_json json_t *tasks = NULL;
    ApiPath query = {""};
    const json_t *task;
    size_t i;
    int r;

    if (state) {
        r = api_path("state=", state, "&", &query, error);
        if (r < 0)
            return r;
    }
    r = api_get_list(TASKS, query.text, &tasks, error);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(tasks);

    printf(TASK_ROW, "ID", "STATE", "TENANT", "CREATED", "HOST", "COMMAND");
    json_array_foreach (tasks, i, task)
        printf(TASK_ROW, show(task, "id").text, show_state(task).text, show(task, "tenant").text,
               show_date(task, "created").text, show(task, "host").text, show(task, "command").text);
    return 0;
}

/* Calls the API at the task's path, followed by `suffix`. */
static int call_task(const char *method, const char *id, const char *suffix, json_t **reply, Error *error) {
    ApiPath path;

    if (!text_after(id, "task_"))
        return bad_usage(error, "'%.64s' is not a task's id; sbxctl task list shows yours", id);
    int r = api_path(TASKS "/", id, suffix, &path, error);
    if (r < 0)
        return r;
    return api_call(method, path.text, NULL, reply, error);
}

/* Updates *task, which may be NULL at first, until it has an outcome. */
static int wait_for_task(const char *id, json_t **task, Error *error) {
    while (!json_object_get(*task, "outcome")) {
        int r = call_task("GET", id, "?wait_seconds=60", task, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static void reword_member(json_t *object, const char *key) {
    json_t *text = wording_for_sbxctl(json_get_text(object, key, NULL));

    if (text)
        json_object_set_new(object, key, text);
}

/* The API's advice names the members of a request, where a user of sbxctl knows options. */
static void reword_task(json_t *task) {
    reword_member(task, "hint");
    reword_member(task, "note");
    reword_member(json_object_get(task, "outcome"), "message");
    reword_member(json_object_get(task, "results"), "message");
}

static void print_task(const json_t *task) {
    const json_t *ending = json_object_get(task, "outcome");
    const json_t *results = json_object_get(task, "results");

    printf("    Task: %s, of %s\n", show(task, "id").text, show(task, "tenant").text);
    printf(" Command: %s\n", show(task, "command").text);
    printf("   State: %s\n", show_state(task).text);
    if (ending)
        printf("          %s\n", outcome_from_json(ending).why.message);
    if (json_object_get(task, "waiting"))
        printf("          %s\n", show(json_object_get(task, "waiting"), "message").text);
    if (json_object_get(task, "snapshot"))
        printf("    From: the snapshot %s\n", show(task, "snapshot").text);
    printf(" Created: %s\n", show_date(task, "created").text);
    printf("Attempts: %" PRIu64 " of %" PRIu64 "\n", json_get_number(task, "attempts", 0),
           json_get_number(task, "max_attempts", 0));
    if (json_object_get(task, "job"))
        printf("    Last: %s, on %s, as the job %s\n", show_date(task, "started").text,
               show(task, "host").text, show(task, "job").text);
    if (json_object_get(task, "note"))
        printf(" Earlier: %s\n", show(task, "note").text);
    if (results)
        printf(" Results: %s\n", show(results, "message").text);
    if (json_object_get(task, "expires"))
        printf("    Kept: until %s\n", show_date(task, "expires").text);
}

int verb_task_status(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *task = NULL;

    int r = call_task("GET", options->operands[0], "", &task, error);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(task);
    reword_task(task);
    print_task(task);
    return 0;
}

/* `name` is "stdout" or "stderr". The member NAME is text, and NAME_base64 has the exact bytes if they are
 * not UTF-8. */
static int print_stream(const json_t *output, const char *name, Stream stream, Printer *printer) {
    ON_EXIT(buffer_done) Buffer bytes = {0};
    char base64_member[32], dropped_member[32];
    int r = 0;

    snprintf(base64_member, sizeof base64_member, "%s_base64", name);
    snprintf(dropped_member, sizeof dropped_member, "%s_dropped", name);
    const json_t *exact = json_object_get(output, base64_member);
    const json_t *text = json_object_get(output, name);
    if (exact)
        r = json_from_base64(exact, &bytes);
    else if (json_is_string(text))
        r = buffer_append(&bytes, json_string_value(text), json_string_length(text));
    if (r < 0)
        return r;
    return printer_add_output(printer, stream, &bytes, json_get_number(output, dropped_member, 0));
}

/* printer_finish() reports a failure to write. */
static void print_output(const json_t *task, Printer *printer) {
    const json_t *output = json_object_get(task, "output");

    if (print_stream(output, "stdout", STREAM_OUT, printer) < 0)
        return;
    (void)print_stream(output, "stderr", STREAM_ERR, printer);
}

/* A guest chose every name in the archive, so it is unpacked with the same checks as the results of a run. */
static int download_results(const char *id, int folder, Error *error) {
    TreeRules rules = {.size_max = FILES_MAX, .mode_mask = 0755};
    ON_EXIT(buffer_done) Buffer bytes = {0};
    ApiPath path;

    int r = api_path(TASKS "/", id, "/archive", &path, error);
    if (r < 0)
        return r;
    r = api_get_bytes(path.text, &bytes, error);
    if (r < 0)
        return r;
    auto_close int tar = tar_in_memory(buffer_data(&bytes), buffer_size(&bytes), error);
    if (tar < 0)
        return tar;

    return tar_unpack(tar, folder, &rules, error);
}

/* Returns a report on the files, after a failure too. */
static json_t *fetch_results(const char *id, int folder, const json_t *task) {
    Error error = {0};

    if (download_results(id, folder, &error) < 0)
        return client_report_files(&(TreeReport){0}, &error, false);
    return json_incref(json_object_get(task, "results"));
}

int verb_task_wait(const Options *options, Connection *connection, Error *error) {
    const char *id = options->operands[0];
    auto_json json_t *task = NULL, *results = NULL;
    auto_close int folder = -1;

    int r = output_folder_open("--results", options->results, &folder, error);
    if (r < 0)
        return r;
    r = wait_for_task(id, &task, error);
    if (r == -EINTR) {
        say("the task goes on, and sbxctl task cancel %s would end it", id);
        return EXIT_ABORTED;
    }
    if (r < 0)
        return r;

    reword_task(task);
    auto_printer Printer printer;
    printer_init(&printer, options->json);
    print_output(task, &printer);
    if (folder >= 0)
        results = fetch_results(id, folder, task);

    /* Give the task the shape of an execution's record, so that it is reported as `sbxctl run` would. */
    json_object_update(task, json_object_get(task, "outcome"));
    json_object_del(task, "outcome");
    json_object_del(task, "output");
    return printer_finish(&printer, json_get_text(task, "job", ""), task, results);
}

int verb_task_cancel(const Options *options, Connection *connection, Error *error) {
    const char *id = options->operands[0];
    auto_json json_t *task = NULL;

    int r = call_task("POST", id, "/cancel", &task, error);
    if (r < 0)
        return r;
    if (!options->no_wait) {
        r = wait_for_task(id, &task, error);
        if (r < 0)
            return r;
    }
    if (options->json)
        return print_json(task);

    const json_t *ending = json_object_get(task, "outcome");
    if (ending && outcome_from_json(ending).status != STATUS_ABORTED)
        say("the task had ended already: %s", show_state(task).text);
    return 0;
}

int verb_task_remove(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *removed = NULL;

    int r = call_task("DELETE", options->operands[0], "", &removed, error);
    if (r < 0)
        return r;
    return print_if_json(options, removed);
}
