/* Saves and resumes sandboxes, and manages snapshots. */
#include "client-snapshot.h"

#include <poll.h>
#include <sys/socket.h>

#include "client-ask.h"
#include "client-launch.h"
#include "file.h"
#include "paths.h"
#include "volume.h"

/* A save goes at the speed of the host's disk once its page cache has reached the unit's MemoryHigh=. */
#define SAVE_TIMEOUT (30 * MINUTE)
/* How long a resume waits for another request's resume or pause of the same sandbox. */
#define OTHER_RESUME_TIMEOUT (5 * MINUTE)
#define RESUME_POLL_FIRST (10 * MSEC)
#define RESUME_POLL_LONGEST (250 * MSEC)

/* Returns whether the pool had members, which are gone now. */
static bool drain_pool(void) {
    auto_connection Connection unnamed = CONNECTION_NONE;
    auto_free Slot *slots = NULL;

    int count = slot_list(&slots);
    for (int i = 0; i < count; i++)
        if (slots[i].pooled)
            return client_ask(&unnamed, &(LaunchRequest){.verb = "drain_pool"}, &(Error){0}) >= 0;
    return false;
}

/* The pool's members give way to a save that lacks space. */
static int ask_to_save(Connection *connection, json_t *arguments, json_t **ret_reply, Error *error) {
    int r = client_call(connection, "save", json_incref(arguments), SAVE_TIMEOUT, ret_reply, error);
    if (r >= 0 || !str_equal(error->reason, "no_space") || !drain_pool())
        return r;

    *error = (Error){0};
    return client_call(connection, "save", json_incref(arguments), SAVE_TIMEOUT, ret_reply, error);
}

/* The supervisor writes the files, and then sbx-launch takes them into the snapshot store. */
static int save_and_keep(Connection *connection, const SaveRequest *save, json_t *arguments, int *ret_hold,
                         Error *error) {
    auto_json json_t *reply = NULL;

    int r = ask_to_save(connection, arguments, &reply, error);
    if (r < 0)
        return r;
    /* A supervisor of release 0.1.0 ignores the flag. Its guest goes on, because the files are not kept. */
    if (save->disks_only && !json_get_flag(reply, "disks_only")) {
        error_set(error, EREMOTE,
                  "the sandbox was started by an older version of sbx, which cannot save its disks "
                  "alone; pause and resume it first");
        return error_reason(error, EREMOTE, "old_agent");
    }
    if (save->before_keep) {
        r = save->before_keep(save->userdata, arguments, error);
        if (r < 0)
            return r;
    }

    const char *verb = save->for_supervisor ? "sleep" : "keep";
    LaunchRequest keep = {.verb = verb, .arguments = json_incref(arguments), .ret_socket = ret_hold};
    r = client_ask(connection, &keep, error);

    /* If the sandbox has died meanwhile, its teardown took the files away from under sbx-launch. */
    struct pollfd supervisor = {.fd = connection->link.fd, .events = POLLRDHUP};
    if (r < 0 && str_equal(error->reason, "host_error") && poll(&supervisor, 1, 0) > 0) {
        *error = (Error){0};
        return client_gone(error);
    }
    return r;
}

int client_save(Connection *connection, const SaveRequest *save, int *ret_hold, Error *error) {
    bool keeps_changes = access(SBX_LAUNCH_KEEPS_CHANGES, F_OK) == 0;
    auto_json json_t *arguments = json_pack(
        "{s:s,s:s*,s:b,s:b,s:I,s:b,s:b,s:b}", "kind", snapshot_kind_name(save->kind), "snapshot", save->name,
        "once", save->once, "copy_secrets", save->copy_secrets, "count", (json_int_t)save->count,
        "disks_only", save->disks_only, "for_rollback", save->for_rollback, "keeps_changes", keeps_changes);

    int r = save_and_keep(connection, save, arguments, ret_hold, error);
    /* Until the link closes, the supervisor keeps the files, and for a pause it keeps the guest stopped. */
    link_done(&connection->link);
    return r;
}

int client_save_with(Saver saver, Connection *connection, const SaveRequest *save, int *ret_hold,
                     Error *error) {
    if (saver.save)
        return saver.save(saver.userdata, save, ret_hold, error);
    return client_save(connection, save, ret_hold, error);
}

void client_release_fork(int *hold) {
    if (*hold < 0)
        return;

    /* sbx-launch closes its end once it has deleted the state. */
    if (shutdown(*hold, SHUT_WR) == 0)
        (void)poll(&(struct pollfd){.fd = *hold, .events = POLLIN}, 1, CALL_TIMEOUT / MSEC);
    fd_close(hold);
}

static int ask_to_resume(Connection *connection, Error *error) {
    /* An earlier look may have found a run that has ended since. */
    connection->invocation[0] = '\0';
    connection->started_it = false;
    *error = (Error){0};

    int r = client_ask(connection, &(LaunchRequest){.verb = "resume"}, error);
    if (r < 0)
        return r;
    connection->started_it = true;
    return client_connect(connection, error);
}

/* Returns 0 if the sandbox runs, -EINPROGRESS if it is starting or stopping, and -ESHUTDOWN if it has no
 * unit. */
static int check_running(Connection *connection, Error *error) {
    auto_json json_t *status = NULL;

    *error = (Error){0};
    int r = client_connect(connection, error);
    if (r >= 0)
        r = client_call(connection, "status", NULL, CALL_TIMEOUT, &status, error);
    if (r == -EAGAIN || (r == -ESHUTDOWN && client_run_has_slot(connection)))
        return -EINPROGRESS;
    if (r < 0)
        return r;
    return str_equal(json_get_text(status, "state", ""), "running") ? 0 : -EINPROGRESS;
}

/* Returns a ResumeResult, or -EINPROGRESS while another request is at work on the sandbox. */
static int try_to_resume(Connection *connection, Error *error) {
    Error cause = {0};

    int r = ask_to_resume(connection, error);
    if (r >= 0)
        return RESUME_DONE;
    bool is_contended = str_equal(error->reason, "name_in_use");
    if (!is_contended && !str_equal(error->reason, "no_sandbox"))
        return r;

    /* The paused state is used up as soon as a resume begins, which is long before the sandbox runs. */
    int running = check_running(connection, &cause);
    if (running == -ESHUTDOWN)
        return is_contended ? -EINPROGRESS : r;
    *error = cause;
    return running < 0 ? running : RESUME_NOT_NEEDED;
}

int client_resume(Connection *connection, Error *error) {
    usec_t deadline = now(CLOCK_MONOTONIC) + OTHER_RESUME_TIMEOUT;
    usec_t interval = RESUME_POLL_FIRST;

    int r = try_to_resume(connection, error);
    if (r != -EINPROGRESS)
        return r;

    /* Nothing announces that another request has finished. If it fails, this one takes over. */
    while (r == -EINPROGRESS && now(CLOCK_MONOTONIC) < deadline) {
        struct pollfd interrupt = {.fd = client_interrupt_fd(), .events = POLLIN};
        if (poll(&interrupt, 1, (int)(interval / MSEC)) > 0)
            return client_interrupted(error);
        interval = MIN(2 * interval, RESUME_POLL_LONGEST);
        r = try_to_resume(connection, error);
    }
    if (r != -EINPROGRESS)
        return r == RESUME_NOT_NEEDED ? RESUME_DONE_BY_OTHER : r;

    *error = (Error){0};
    error_set(error, EAGAIN, "%s is still being resumed or paused by another request", connection->name);
    return error_reason(error, EAGAIN, "not_ready");
}

/* Sends a request that is about the snapshot store, and not about a sandbox. ret_folder may be NULL. */
static int ask_store(const LaunchRequest *request, int *ret_folder, Error *error) {
    auto_connection Connection unnamed = CONNECTION_NONE;

    int r = client_ask(&unnamed, request, error);
    if (r < 0)
        return r;
    if (ret_folder)
        *ret_folder = take_fd(&unnamed.run);
    return 0;
}

/* The store has one folder for each user. */
static int list_for_all_users(int store, SnapshotKind kind, json_t *list) {
    auto_closedir DIR *users = dir_stream(store, ".");

    DIR_EACH (entry, users) {
        if (entry->d_name[0] == '.')
            continue;
        auto_close int folder = dir_open(store, entry->d_name);
        if (folder < 0)
            continue;
        size_t first = json_array_size(list);
        int r = snapshot_list(folder, kind, list);
        if (r < 0)
            return r;
        /* A damaged snapshot has no record to say whose it is. */
        for (size_t i = first; i < json_array_size(list); i++)
            json_object_set_new(json_array_get(list, i), "owner",
                                json_integer(strtoll(entry->d_name, NULL, 10)));
    }
    return 0;
}

int client_list_snapshots(SnapshotKind kind, json_t *list, Error *error) {
    bool all = geteuid() == 0;
    LaunchRequest request = {.verb = "snapshots", .arguments = json_pack("{s:b}", "all", all)};
    auto_close int folder = -1;

    int r = ask_store(&request, &folder, error);
    if (r < 0)
        return r;

    if (all)
        r = list_for_all_users(folder, kind, list);
    else
        r = snapshot_list(folder, kind, list);
    if (r < 0)
        return error_system(error, r, "cannot list the snapshots");
    return 0;
}

int client_open_snapshot(const char *name, SnapshotKind kind, Error *error) {
    auto_close int folder = -1;

    int r = snapshot_name_check(name, error);
    if (r < 0)
        return r;
    r = ask_store(&(LaunchRequest){.verb = "snapshots"}, &folder, error);
    if (r < 0)
        return r;

    int snapshot = dir_open(folder, snapshot_entry(name, kind).text);
    if (snapshot < 0)
        return snapshot_missing(name, kind, error);
    return snapshot;
}

int client_remove_snapshot(const char *name, Error *error) {
    int r = snapshot_name_check(name, error);
    if (r < 0)
        return r;

    LaunchRequest request = {.verb = "remove", .arguments = json_pack("{s:s}", "snapshot", name)};
    return ask_store(&request, NULL, error);
}

int client_import_snapshot(const char *name, const json_t *contents, int parts, Error *error) {
    json_t *arguments = json_copy((json_t *)contents);

    /* sbx-launch would take these members of the bundle for the sandbox that the request is about. */
    json_object_del(arguments, "name");
    json_object_del(arguments, "invocation");
    json_object_set_new(arguments, "snapshot", json_string(name));

    /* An older sbx-launch refuses this verb, where it would leave the volumes out. */
    bool has_volumes = json_object_get(json_object_get(contents, "machine"), MACHINE_VOLUMES) != NULL;
    const char *verb = has_volumes ? "import_with_volumes" : "import";
    LaunchRequest request = {.verb = verb, .arguments = arguments, .passed_fd = &parts};
    return ask_store(&request, NULL, error);
}
