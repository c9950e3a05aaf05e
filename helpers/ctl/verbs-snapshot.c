/* `sbxctl snapshot create`, `list`, `remove`, `export` and `import`. */
#include "verbs-snapshot.h"

#include <libgen.h>

#include "bundle.h"
#include "client-claim.h"
#include "client-removal.h"
#include "client-snapshot.h"
#include "client-wake.h"
#include "each-operand.h"
#include "file.h"
#include "key-file.h"
#include "show-tenancy.h"
#include "show-values.h"
#include "verb-errors.h"
#include "verb-output.h"

#define RANDOM_NAME_LENGTH 10
#define SNAPSHOT_ROW "%-*s  %-10s %-10s %-7s %-16s  %-7s %-6s %s\n"

/* Prints the name of a snapshot that has just been stored, or with --json its description. */
static int print_new_snapshot(const Options *options, const char *name, Error *error) {
    auto_json json_t *info = NULL;

    if (!options->json)
        return print_line(name);
    auto_close int snapshot = client_open_snapshot(name, SNAPSHOT_NAMED, error);
    if (snapshot < 0)
        return snapshot;
    int r = snapshot_read(snapshot, &info, error);
    if (r < 0)
        return r;
    json_object_set_new(info, "size_bytes", json_integer((json_int_t)snapshot_size(snapshot)));
    return print_json(info);
}

/* This reports a name that is taken before the work of making the snapshot. sbx-launch checks again. */
static int check_name_is_free(const char *name, Error *error) {
    auto_close int existing = client_open_snapshot(name, SNAPSHOT_NAMED, error);
    if (existing >= 0)
        return snapshot_name_taken(name, error);
    if (!str_equal(error->reason, "no_snapshot"))
        return existing;
    *error = (Error){0};
    return 0;
}

int verb_snapshot_create(const Options *options, Connection *connection, Error *error) {
    char random_name[RANDOM_NAME_LENGTH + 1];

    int r = text_random(random_name, sizeof random_name);
    if (r < 0)
        return error_system(error, r, "cannot generate a name");
    SaveRequest save = {
        .kind = SNAPSHOT_NAMED,
        .name = options->operand_count > 1 ? options->operands[1] : random_name,
        .once = options->once,
        .disks_only = options->disks_only,
        .copy_secrets = options->copy_secrets,
    };

    r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = check_name_is_free(save.name, error);
    if (r < 0)
        return r;
    r = client_connect_awake(connection, error);
    if (r < 0)
        return r;
    r = client_save(connection, &save, NULL, error);
    if (r < 0)
        return r;
    return print_new_snapshot(options, save.name, error);
}

static void print_snapshot_row(const json_t *info, int name_width) {
    char date[32] = "-";
    char uses[48];
    struct tm local;

    if (json_object_get(info, "problem")) {
        printf("%-*s  %-10s %s\n", name_width, show(info, "name").text,
               json_object_get(info, "owner") ? show_owner(info).text : "-", show(info, "problem").text);
        return;
    }

    time_t created = (time_t)(json_get_number(info, "created_usec", 0) / SECOND);
    if (localtime_r(&created, &local))
        strftime(date, sizeof date, "%F %R", &local);
    const char *limit = json_object_get(info, "uses_max") ? " of 1" : "";
    snprintf(uses, sizeof uses, "%" PRIu64 "%s", json_get_number(info, "uses", 0), limit);
    const json_t *settings = json_object_get(json_object_get(info, "machine"), "settings");

    printf(SNAPSHOT_ROW, name_width, show(info, "name").text, show_owner(info).text,
           show(settings, "Image").text, show_size(info, "size_bytes").text, date, uses,
           json_get_flag(info, "disks_only") ? "disks" : "all", show(info, "sandbox").text);
}

int verb_snapshot_list(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *list = json_array();
    const json_t *info;
    size_t i;

    int r = client_list_snapshots(SNAPSHOT_NAMED, list, error);
    if (r < 0)
        return r;
    show_add_tenants(list);
    if (options->json)
        return print_json(list);

    int name_width = name_column_width(list);
    printf(SNAPSHOT_ROW, name_width, "NAME", "OWNER", "IMAGE", "SIZE", "CREATED", "USES", "HOLDS", "SANDBOX");
    json_array_foreach (list, i, info)
        print_snapshot_row(info, name_width);
    return 0;
}

static int remove_snapshot(const Options *options, const char *reference, Connection *connection,
                           json_t **ret, Error *error) {
    const char *slash = strchr(reference, '/');
    uid_t owner;

    int r = client_remove_snapshot_by_reference(reference, &owner, error);
    if (r < 0)
        return r;
    *ret = json_pack("{s:s,s:b}", "name", slash ? slash + 1 : reference, "removed", true);
    if (owner == geteuid())
        return 0;

    json_object_set_new(*ret, "owner", json_integer(owner));
    if (!options->json && !slash)
        say("removed %s/%s", show_owner(*ret).text, reference);
    return 0;
}

int verb_snapshot_remove(const Options *options, Connection *connection, Error *error) {
    return run_for_each_operand(options, remove_snapshot, connection, error);
}

static int read_saved_sandbox(int snapshot, json_t **ret) {
    auto_free char *text = NULL;
    size_t size;

    int r = file_read(snapshot, part_names[PART_SANDBOX], SNAPSHOT_SANDBOX_MAX, &text, &size);
    if (r < 0)
        return r;
    return json_parse_object(text, size, ret);
}

/* Returns the snapshot's description, if the snapshot may be exported. */
static int read_exportable(const Options *options, int snapshot, json_t **ret_info, Error *error) {
    auto_json json_t *info = NULL, *sandbox = NULL;

    int r = snapshot_read(snapshot, &info, error);
    if (r < 0)
        return r;
    r = read_saved_sandbox(snapshot, &sandbox);
    if (r < 0)
        return verb_error(error, EBADMSG, "bad_snapshot", "its %s is damaged", part_names[PART_SANDBOX]);

    if (json_get_flag(sandbox, "has_secrets") && !options->copy_secrets)
        return verb_error(
            error, EPERM, "has_secrets",
            "the sandbox was given a secret, which may still be in its memory; add --copy-secrets if "
            "the secret may leave this host");
    if (!snapshot_has_uses_left(info))
        return verb_error(error, EMLINK, "spent", "it was made for one use, and has been used");
    *ret_info = TAKE(info);
    return 0;
}

static int sync_and_rename(int fd, const char *from, const char *to, Error *error) {
    if (fsync(fd) < 0)
        return error_system(error, errno, "cannot write it");
    if (rename(from, to) < 0)
        return error_system(error, errno, "cannot write it");
    return 0;
}

static int export_under_temporary_name(const char *path, const BundleSource *source, const Buffer *key,
                                       Error *error) {
    auto_free char *temporary = text_format("%s.XXXXXX", path);
    if (!temporary)
        return error_oom(error);
    auto_close int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return error_system(error, errno, "cannot write it");

    int r = bundle_write(source, key, fd, error);
    if (r < 0) {
        (void)unlink(temporary);
        return r;
    }
    r = sync_and_rename(fd, temporary, path, error);
    if (r < 0)
        (void)unlink(temporary);
    return r;
}

static int open_unnamed_beside(const char *path) {
    auto_free char *copy = strdup(path);

    if (!copy)
        return -ENOMEM;
    return posix_result(open(dirname(copy), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
}

/* A link cannot replace a file, so the new one has a temporary name for a moment. */
static int name_unnamed_file(int fd, const char *path) {
    char unnamed[32], suffix[RANDOM_NAME_LENGTH + 1];

    int r = text_random(suffix, sizeof suffix);
    if (r < 0)
        return r;
    auto_free char *temporary = text_format("%s.%s", path, suffix);
    if (!temporary)
        return -ENOMEM;
    if (fsync(fd) < 0)
        return -errno;
    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", fd);
    if (linkat(AT_FDCWD, unnamed, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    r = posix_result(rename(temporary, path));
    if (r < 0)
        (void)unlink(temporary);
    return r;
}

/* The bundle is written to a file without a name. So `path` appears only once it is complete, and an export
 * that is killed leaves nothing. */
static int export_to_file(const char *path, const BundleSource *source, const Buffer *key, Error *error) {
    struct stat st;

    /* The rename would replace a device such as /dev/null. */
    bool exists = stat(path, &st) == 0;
    if (exists && !S_ISREG(st.st_mode))
        return verb_error(error, EEXIST, "bad_request",
                          "it is not a plain file; name one, or - for standard output");

    auto_close int fd = open_unnamed_beside(path);
    /* Some file systems, such as NFS, have no files without a name. */
    if (fd == -EOPNOTSUPP)
        return export_under_temporary_name(path, source, key, error);
    if (fd < 0)
        return error_system(error, fd, "cannot write it");

    int r = bundle_write(source, key, fd, error);
    if (r < 0)
        return r;
    r = name_unnamed_file(fd, path);
    if (r < 0)
        return error_system(error, r, "cannot write it");
    return 0;
}

int verb_snapshot_export(const Options *options, Connection *connection, Error *error) {
    const char *name = options->operands[0];
    const char *path = options->operands[1];
    bool to_stdout = str_equal(path, "-");
    ON_EXIT(buffer_done) Buffer key = {0};
    ON_EXIT(saved_volumes_done) SavedVolumes volumes = {0};
    auto_json json_t *info = NULL;

    if (to_stdout && (options->json || isatty(STDOUT_FILENO)))
        return bad_usage(
            error,
            "- writes the snapshot to standard output, which must be a pipe or a file, with no --json");
    auto_close int snapshot = client_open_snapshot(name, SNAPSHOT_NAMED, error);
    if (snapshot < 0)
        return snapshot;
    int r = read_exportable(options, snapshot, &info, error);
    if (r < 0)
        return error_prefix(error, r, "%s", name);
    r = client_open_saved_volumes(snapshot, info, &volumes, error);
    if (r < 0)
        return error_prefix(error, r, "%s", name);
    r = key_file_read_or_create(options->key_file, &key, error);
    if (r < 0)
        return r;

    BundleSource source = {snapshot, info, volumes};
    if (to_stdout)
        r = bundle_write(&source, &key, STDOUT_FILENO, error);
    else
        r = export_to_file(path, &source, &key, error);
    if (r < 0)
        return error_prefix(error, r, "%s", path);
    return print_if_json(options, info);
}

static int open_input(const char *path) {
    if (str_equal(path, "-"))
        return posix_result(dup(STDIN_FILENO));
    return posix_result(open(path, O_RDONLY | O_CLOEXEC));
}

int verb_snapshot_import(const Options *options, Connection *connection, Error *error) {
    const char *path = options->operands[0];
    const char *name = options->operand_count > 1 ? options->operands[1] : NULL;
    ON_EXIT(buffer_done) Buffer key = {0};
    auto_json json_t *contents = NULL;

    int r = key_file_read(options->key_file, &key, error);
    if (r < 0)
        return r;
    if (name) {
        r = check_name_is_free(name, error);
        if (r < 0)
            return r;
    }
    auto_close int from = open_input(path);
    if (from < 0)
        return bad_usage(error, "%s: %s", path, strerror(-from));

    /* The parts go into a file without a name, so that sbx-launch sees nothing before the last byte has been
     * authenticated. */
    auto_close int parts = client_temporary_file(error);
    if (parts < 0)
        return error_prefix(error, parts, "%s", path);
    r = bundle_read(from, &key, parts, &contents, error);
    if (r < 0)
        return error_prefix(error, r, "%s", path);

    if (!name)
        name = json_get_text(contents, "name", "");
    r = client_import_snapshot(name, contents, parts, error);
    if (r < 0)
        return r;
    return print_new_snapshot(options, name, error);
}
