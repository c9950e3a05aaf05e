#include "verbs-volume.h"

#include "client-removal.h"
#include "client-volume.h"
#include "copy-operands.h"
#include "each-operand.h"
#include "show-tenancy.h"
#include "show-values.h"
#include "start-sandbox.h"
#include "text-table.h"
#include "value.h"
#include "verb-errors.h"
#include "verb-output.h"

#define USERS_SHOWN_MAX 3

int verb_volume_create(const Options *options, Connection *connection, Error *error) {
    VolumeRequest request = {.name = options->operands[0], .folder = options->volume_folder};
    auto_json json_t *volume = NULL;

    if (options->volume_size) {
        int r = parse_size(options->volume_size, &request.size, error);
        /* A size of 0 would stand for the default. */
        if (r >= 0 && request.size < VOLUME_SIZE_MIN)
            r = volume_size_check(request.size, error);
        if (r < 0) {
            error_prefix(error, r, "--size %.64s", options->volume_size);
            return error_reason(error, r, "bad_request");
        }
    }
    int r = client_create_volume(&request, error);
    if (r < 0)
        return r;
    if (!options->json)
        return print_line(request.name);
    r = client_describe_volume(request.name, &volume, error);
    if (r < 0)
        return r;
    return print_json(volume);
}

static Shown show_users(const json_t *volume) {
    const json_t *users = json_object_get(volume, "users");
    size_t count = json_array_size(users);
    char text[USERS_SHOWN_MAX * (NAME_LENGTH_MAX + 24) + 32] = "";

    if (json_object_get(volume, "problem") || count == 0)
        return show(volume, "problem");
    for (size_t i = 0; i < MIN(count, USERS_SHOWN_MAX); i++) {
        const json_t *user = json_array_get(users, i);
        size_t used = strlen(text);

        snprintf(text + used, sizeof text - used, "%s%s %s (%s)", i > 0 ? ", " : "",
                 json_get_text(user, "kind", ""), json_get_text(user, "name", ""),
                 json_get_flag(user, "read_only") ? "ro" : "rw");
    }
    if (count > USERS_SHOWN_MAX)
        snprintf(text + strlen(text), sizeof text - strlen(text), ", and %zu more", count - USERS_SHOWN_MAX);
    return show_text(text);
}

int verb_volume_list(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *list = json_array();
    auto_table TextTable table = {0};
    const json_t *volume;
    size_t i;

    int r = client_list_volumes(list, error);
    if (r < 0)
        return r;
    show_add_tenants(list);
    if (options->json)
        return print_json(list);

    table_begin_row(&table);
    table_add(&table, "NAME", "OWNER", "SIZE", "CREATED", "USED BY");
    json_array_foreach (list, i, volume) {
        json_int_t seconds = (json_int_t)(json_get_number(volume, "created_usec", 0) / SECOND);
        auto_json json_t *date = json_pack("{s:I}", "created", seconds);

        table_begin_row(&table);
        table_add(&table, show(volume, "name").text, show_owner(volume).text,
                  show_size(volume, "size_bytes").text, show_date(date, "created").text,
                  show_users(volume).text);
    }
    table_print(&table);
    return 0;
}

static int remove_volume(const Options *options, const char *reference, Connection *connection, json_t **ret,
                         Error *error) {
    const char *name = reference;
    uid_t owner = geteuid();

    int r = client_split_owner(&name, &owner, error);
    if (r < 0)
        return r;
    r = client_remove_volume(owner, name, error);
    if (r < 0)
        return r;
    *ret = json_pack("{s:s,s:b}", "name", name, "removed", true);
    return 0;
}

int verb_volume_remove(const Options *options, Connection *connection, Error *error) {
    return run_for_each_operand(options, remove_volume, connection, error);
}

static int copy_through_sandbox(const CopyOperands *copy, Connection *connection, json_t **ret_report,
                                Error *error) {
    int r = client_open_volume(connection, copy->name, /* read_only= */ !copy->goes_in, error);
    if (r < 0)
        return r;
    r = copy_operands_run(copy, connection, NULL, ret_report, error);
    if (r < 0 || !copy->goes_in)
        return r;
    return client_close_volume(connection, error);
}

int verb_volume_cp(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *report = NULL;
    auto_free char *path = NULL;
    CopyOperands copy;

    int r = copy_operands_parse(options, &copy, error);
    if (r < 0)
        return r;
    r = client_volume_path(copy.guest_path, &path, error);
    if (r < 0)
        return r;
    copy.guest_path = path;

    r = copy_through_sandbox(&copy, connection, &report, error);
    /* The volume must be free for the next command, whatever has happened. */
    if (r < 0 || !copy.goes_in)
        stop_started_sandbox(connection);
    if (r < 0)
        return r;
    return copy_print_report(options, report);
}

void print_volumes(const json_t *sandbox) {
    const json_t *attachment;
    size_t i;

    json_array_foreach (json_object_get(sandbox, MACHINE_VOLUMES), i, attachment)
        printf("%9s %s%s at %s, %s, %s\n", i == 0 ? "Volumes:" : "",
               json_get_flag(attachment, "private") ? "a private copy of " : "",
               show(attachment, "name").text, show(attachment, "path").text,
               show_size(attachment, "size_bytes").text,
               json_get_flag(attachment, "read_only") ? "read-only" : "writable");
    if (json_is_false(json_object_get(sandbox, "volumes_flushed")))
        puts(" Warning: Its volumes keep what it had synced, and may lack later writes.");
}

bool asks_for_writable_volume(const Options *options) {
    VolumeMounts mounts = {0};

    (void)volume_mounts_parse(options->settings.of[KEY_VOLUME].text, &mounts, &(Error){0});
    /* The writable ones are sorted last. */
    return mounts.count > 0 && !mounts.of[mounts.count - 1].read_only;
}

void warn_if_volumes_were_cut_off(const Connection *connection) {
    auto_json json_t *sandbox = NULL;

    if (connection->run < 0 || run_read(connection->run, &sandbox, &(Error){0}) < 0)
        return;
    if (json_is_false(json_object_get(sandbox, "volumes_flushed")))
        say("%s did not finish writing to its volumes, which keep what it had synced", connection->name);
}
