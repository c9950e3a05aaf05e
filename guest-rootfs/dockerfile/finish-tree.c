/* finish-tree ROOT: adapts a built tree for sbx, as an import does. It runs in the builder's guest.
 *
 * It reads the output of `buildah inspect`, and prints the description that lib/client/build-result.c checks.
 * Warnings go to standard error, and so into the build's log. */
#include "adapt-tree.h"
#include "command-defaults.h"
#include "default-user.h"
#include "file.h"
#include "text.h"

#define INSPECTION_MAX (64 * MIB)
/* The script has moved the files of /workspace here. */
#define IMAGE_WORKSPACE "/.sbx-workspace"

static int read_inspection(json_t **ret, Error *error) {
    auto_free char *text = NULL;
    size_t size = 0;

    int r = fd_read_all(STDIN_FILENO, INSPECTION_MAX, &text, &size);
    if (r >= 0)
        r = json_parse_object(text, size, ret);
    if (r < 0)
        return error_system(error, r, "cannot read its configuration");
    return 0;
}

static json_t *join_command(const json_t *process) {
    json_t *command = json_array();

    /* Either may be missing. */
    (void)json_array_extend(command, json_object_get(process, "Entrypoint"));
    (void)json_array_extend(command, json_object_get(process, "Cmd"));
    return command;
}

static void warn_about_losses(const CommandDefaults *defaults, const json_t *answer) {
    if (defaults->dropped_variables > 0)
        say("warning: left out %zu of the variables, because a name may have only letters, digits and '_'",
            defaults->dropped_variables);
    if (defaults->dropped_working_directory && !json_object_get(answer, "working_directory"))
        say("warning: left out WORKDIR, because a sandbox mounts a file system of its own over that folder");
    if (json_get_flag(answer, "runs_nothing"))
        say("warning: the image has no program that a guest can run, so every command will fail");
}

/* The workspace's disk will hide /workspace, so a sandbox that has none of its own gets a copy of this. */
static int find_workspace(json_t *answer, Error *error) {
    if (json_object_set_new(answer, "has_workspace", json_boolean(access(IMAGE_WORKSPACE, F_OK) == 0)) < 0)
        return error_oom(error);
    return 0;
}

/* Docker makes these folders when it starts a container, so a Dockerfile need not. */
static void make_volumes(const json_t *process) {
    const char *path;
    json_t *unused;

    json_object_foreach (json_object_get(process, "Volumes"), path, unused)
        if (access(path, F_OK) < 0 && dir_make(path, 0755) < 0)
            say("warning: cannot make the folder of VOLUME %s", path);
}

/* An import drops such a folder, because its /workspace stays hidden. */
static const char *choose_working_directory(const CommandDefaults *defaults, const json_t *process) {
    const char *path = json_get_text(process, "WorkingDir", "");

    if (defaults->dropped_working_directory && text_after(path, "/workspace/"))
        return path;
    return defaults->working_directory;
}

static int give_to_default_user(const char *path, const json_t *answer) {
    const json_t *account;
    size_t i;

    json_array_foreach (json_object_get(answer, "accounts"), i, account) {
        if (!str_equal(json_get_text(account, "name", ""), json_get_text(answer, "user", "root")))
            continue;
        uid_t uid = (uid_t)json_get_number(account, "uid", 0);
        gid_t gid = (gid_t)json_get_number(account, "gid", 0);
        return posix_result(chown(path, uid, gid));
    }
    return 0;
}

/* buildah creates WORKDIR only for a later step that uses it. A folder that exists keeps the owner and the
 * mode that the Dockerfile chose. */
static int make_working_directory(const char *path, const json_t *answer, Error *error) {
    if (!path)
        return 0;
    const char *in_workspace = text_after(path, "/workspace/");
    auto_free char *stored = in_workspace ? text_format(IMAGE_WORKSPACE "/%s", in_workspace) : strdup(path);
    if (!stored)
        return error_oom(error);
    if (access(stored, F_OK) == 0)
        return 0;

    int r = dir_make(stored, 0755);
    if (r >= 0)
        r = give_to_default_user(stored, answer);
    if (r < 0)
        return error_system(error, r, "cannot make its working directory %s", path);
    return 0;
}

static int finish_tree(const char *root, json_t *answer, Error *error) {
    ON_EXIT(command_defaults_done) CommandDefaults defaults = {0};
    auto_json json_t *inspection = NULL;

    int r = read_inspection(&inspection, error);
    if (r < 0)
        return r;
    const json_t *config = json_object_get(inspection, "OCIv1");
    const json_t *process = json_object_get(config, "config");
    r = command_defaults_from_config(&defaults, config, error);
    if (r < 0)
        return r;

    /* The tree's links must lead into the tree, and not into the builder. */
    if (chroot(root) < 0 || chdir("/") < 0)
        return error_system(error, errno, "cannot enter it");
    r = adapt_tree(/* working_directory= */ NULL, answer, error);
    if (r < 0)
        return r;
    r = default_user_add("/etc", json_get_text(process, "User", ""), answer, error);
    if (r < 0)
        return r;
    const char *working_directory = choose_working_directory(&defaults, process);
    r = make_working_directory(working_directory, answer, error);
    if (r < 0)
        return r;
    make_volumes(process);
    r = find_workspace(answer, error);
    if (r < 0)
        return r;

    json_t *entrypoint = json_object_get(process, "Entrypoint");
    json_t *members = json_pack("{s:o, s:s*, s:o, s:O*}", "environment", json_from_strv(defaults.environment),
                                "working_directory", working_directory, "command", join_command(process),
                                "entrypoint", json_is_array(entrypoint) ? entrypoint : NULL);
    if (json_object_update_new(answer, members) < 0)
        return error_oom(error);
    warn_about_losses(&defaults, answer);
    return 0;
}

int main(int argc, char **argv) {
    auto_json json_t *answer = json_object();
    Error error = {0};

    if (argc != 2 || !answer)
        return EXIT_FAILURE;
    program_invocation_short_name = "sbx";
    if (finish_tree(argv[1], answer, &error) < 0) {
        say("the image cannot be used: %s", error.message);
        return EXIT_FAILURE;
    }
    return json_print(answer) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
