/* Reaches a volume's files through a sandbox, so that the host neither mounts nor parses the volume. */
#include "client-volume.h"

#include "client-claim.h"
#include "client-launch.h"

int client_volume_settings(const char *name, bool read_only, Settings *settings, Error *error) {
    char mount[NAME_LENGTH_MAX + sizeof VOLUME_ACCESS_FOLDER + 4];

    int r = volume_name_check(name, error);
    if (r < 0)
        return r;
    snprintf(mount, sizeof mount, "%s:" VOLUME_ACCESS_FOLDER ":%s", name, read_only ? "ro" : "rw");

    /* Root can read every file. What the sandbox's user writes is the next user's, even if that was root. */
    const struct {
        Key key;
        const char *text;
    } choices[] = {
        {KEY_VOLUME, mount},  {KEY_USER, "0"},       {KEY_WORKING_DIRECTORY, VOLUME_ACCESS_FOLDER},
        {KEY_ON_TTL, "stop"}, {KEY_ON_IDLE, "stop"}, {KEY_NETWORK, "none"},
    };
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        r = settings_set(settings, choices[i].key, choices[i].text, "the copy", error);
        if (r < 0)
            return r;
    }
    return 0;
}

int client_open_volume(Connection *connection, const char *name, bool read_only, Error *error) {
    ON_EXIT(settings_done) Settings settings = {0};

    int r = client_volume_settings(name, read_only, &settings, error);
    if (r < 0)
        return r;
    r = client_launch(connection, NULL, &settings, /* forked= */ false, error);
    if (r < 0)
        return r;
    return client_claim(connection, &(Claim){.settings = &settings, .for_one_command = true}, NULL, error);
}

int client_volume_path(const char *path, char **ret, Error *error) {
    auto_free char *whole = text_format(VOLUME_ACCESS_FOLDER "/%s", path + strspn(path, "/"));
    if (!whole)
        return error_oom(error);
    if (strstr(whole, "/../") || text_suffix(whole, "/..")) {
        error_set(error, EINVAL, "write a path in a volume without ..");
        return error_reason(error, EINVAL, "bad_path");
    }
    /* The top stands for its contents, because the folder's own name is no part of the volume. */
    if (str_equal(whole, VOLUME_ACCESS_FOLDER "/"))
        return client_volume_path(".", ret, error);
    *ret = TAKE(whole);
    return 0;
}

int client_await_volumes(Connection *connection, Error *error) {
    auto_json json_t *sandbox = NULL;

    int r = client_read_run(connection, /* ended= */ true, &sandbox, error);
    if (r < 0)
        return r;
    const json_t *flushed = json_object_get(sandbox, "volumes_flushed");
    /* A supervisor that was killed has recorded nothing. */
    bool is_unknown = !json_object_get(sandbox, "vmm");
    if (!json_is_false(flushed) && !is_unknown)
        return 0;
    error_set(error, EIO, "the sandbox did not finish writing to its volumes, which keep what it had synced");
    return error_reason(error, EIO, "volume_not_flushed");
}

int client_close_volume(Connection *connection, Error *error) {
    int r = client_stop(connection, error);
    if (r < 0)
        return r;
    return client_await_volumes(connection, error);
}

int client_send_tree_to_volume(Connection *connection, const char *name, const char *to, TreeProducer produce,
                               void *userdata, json_t **ret_report, Error *error) {
    auto_json json_t *report = NULL;
    auto_free char *path = NULL;

    int r = client_volume_path(to, &path, error);
    if (r < 0)
        return r;
    r = client_open_volume(connection, name, /* read_only= */ false, error);
    if (r < 0)
        return r;
    r = client_send_tree(connection, path, NULL, produce, userdata, &report, error);
    if (r < 0) {
        (void)client_stop(connection, &(Error){0});
        return r;
    }
    r = client_close_volume(connection, error);
    if (r < 0)
        return r;
    *ret_report = TAKE(report);
    return 0;
}
