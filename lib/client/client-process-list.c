/* A running sandbox's lists come from its supervisor, and a paused one's from the saved supervisor state. */
#include "client-process-list.h"

#include "client-feature.h"
#include "client-wake.h"
#include "file.h"
#include "snapshot.h"

typedef struct ListKind {
    const char *request; /* The reply has one member, of the same name. */
    LinkFeature feature;
    int (*from_saved_state)(const json_t *saved, json_t *list);
} ListKind;

static int insert_by_start(json_t *list, json_t *process) {
    uint64_t started = json_get_number(process, "started_usec", 0);
    size_t at = json_array_size(list);

    while (at > 0 && json_get_number(json_array_get(list, at - 1), "started_usec", 0) > started)
        at--;
    return json_array_insert_new(list, at, process) < 0 ? -ENOMEM : 0;
}

static int saved_processes(const json_t *saved, json_t *list) {
    const json_t *channel;
    size_t i;

    json_array_foreach (json_object_get(saved, "channels"), i, channel) {
        json_t *record = json_object_get(channel, "record");
        if (!json_is_object(record) || json_get_flag(channel, "exited"))
            continue;

        json_t *process = json_copy(record);
        (void)json_object_update(process, json_object_get(channel, "details"));
        int r = insert_by_start(list, process);
        if (r < 0)
            return r;
    }
    return 0;
}

static json_t *find_saved_call(const json_t *saved, const char *shell) {
    const json_t *channel;
    size_t i;

    json_array_foreach (json_object_get(saved, "channels"), i, channel) {
        const json_t *record = json_object_get(channel, "record");
        const char *name = json_get_text(record, "shell", NULL);

        if (name && str_equal(name, shell))
            return json_object_get(record, "id");
    }
    return NULL;
}

static int saved_shells(const json_t *saved, json_t *list) {
    const json_t *shell;
    size_t i;

    json_array_foreach (json_object_get(saved, "shells"), i, shell) {
        if (json_get_flag(shell, "is_gone"))
            continue;
        const char *name = json_get_text(shell, "name", "");
        json_t *entry = json_pack(
            "{s:s,s:s,s:I,s:O?}", "name", name, "user", json_get_text(shell, "user", ""), "started_usec",
            (json_int_t)json_get_number(shell, "started_usec", 0), "execution", find_saved_call(saved, name));
        if (json_array_append_new(list, entry) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int read_saved_list(int pause, const ListKind *kind, json_t *list) {
    auto_json json_t *saved = NULL;
    auto_free char *text = NULL;
    size_t size;

    /* No process outlives a save of the disks alone. */
    if (snapshot_is_disks_only(pause))
        return 0;
    auto_close int fd = openat(pause, part_names[PART_SANDBOX], O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int r = fd_read_all(fd, SNAPSHOT_SANDBOX_MAX, &text, &size);
    if (r < 0)
        return r;
    r = json_parse_object(text, size, &saved);
    if (r < 0)
        return r;
    return kind->from_saved_state(saved, list);
}

static int ask_supervisor(Connection *connection, const ListKind *kind, json_t **ret, Error *error) {
    auto_json json_t *reply = NULL;

    int r = client_connect(connection, error);
    if (r < 0)
        return r;
    r = client_call_with_feature(connection, kind->feature, kind->request, NULL, CALL_TIMEOUT, &reply, error);
    if (r < 0)
        return r;
    json_t *list = json_object_get(reply, kind->request);
    if (!json_is_array(list))
        return error_set(error, EBADMSG, "the supervisor's reply is malformed");
    *ret = json_incref(list);
    return 0;
}

static int list_of_kind(Connection *connection, const ListKind *kind, json_t **ret, Error *error) {
    int asked = ask_supervisor(connection, kind, ret, error);
    if (asked >= 0)
        return 0;
    bool is_starting = asked == -EAGAIN || str_equal(error->reason, "not_ready");
    if (asked != -ESHUTDOWN && !is_starting)
        return asked;

    auto_close int pause = client_open_current_pause(connection, is_starting);
    if (pause < 0)
        return asked;
    *error = (Error){0};

    auto_json json_t *list = json_array();
    if (!list)
        return error_oom(error);
    int r = read_saved_list(pause, kind, list);
    if (r < 0)
        return error_system(error, r, "cannot read the saved state of %s", connection->name);
    *ret = TAKE(list);
    return 0;
}

int client_list_processes(Connection *connection, json_t **ret, Error *error) {
    static const ListKind processes = {"processes", LINK_FEATURE_PROCESS, saved_processes};

    return list_of_kind(connection, &processes, ret, error);
}

int client_list_shells(Connection *connection, json_t **ret, Error *error) {
    static const ListKind shells = {"shells", LINK_FEATURE_SHELL, saved_shells};

    return list_of_kind(connection, &shells, ret, error);
}
