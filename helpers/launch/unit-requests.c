#include "unit-requests.h"

#include <sys/file.h>

#include <systemd/sd-id128.h>

#include "ask-config.h"
#include "file.h"
#include "held-files.h"
#include "job-relay.h"
#include "message.h"
#include "paths.h"
#include "pool.h"
#include "run-store.h"
#include "snapshot-store.h"
#include "unit.h"

static int name_in_use(const Request *request, Error *error) {
    error_set(error, EEXIST, "a sandbox named %s exists already; stop it, or choose another name",
              request->name);
    return error_reason(error, EEXIST, "name_in_use");
}

/* A request that nobody has locked was left by a request process that died. */
static void remove_stale_request(const char *path) {
    auto_close int earlier = open(path, O_RDONLY | O_CLOEXEC);

    if (earlier >= 0 && flock(earlier, LOCK_SH | LOCK_NB) == 0)
        (void)unlink(path);
}

/* Leaves the request for sbx-disk. The file appears whole and locked, and stays locked while this process
 * lives. */
static int post_request(const Request *request, const char *path) {
    const json_t *settings = request->resuming ? NULL : json_object_get(request->body, "settings");
    auto_json json_t *content =
        json_pack("{s:I,s:O*,s:b,s:b,s:b,s:O*}", "owner", (json_int_t)request->caller, "settings", settings,
                  "fork", json_get_flag(request->body, "fork"), "resume", request->resuming, "pooled",
                  request->for_pool, "rollback_to", json_object_get(request->body, "rollback_to"));
    char unnamed[32];

    auto_close int folder = dir_open(AT_FDCWD, SBX_REQUESTS_DIR);
    auto_close int fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) < 0)
        return -errno;
    if (json_dumpfd(content, fd, JSON_COMPACT) < 0)
        return -errno;

    /* The folder's lock makes one step of finding a request stale and replacing it. */
    if (flock(folder, LOCK_EX) < 0)
        return -errno;
    remove_stale_request(path);
    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", fd);
    if (linkat(AT_FDCWD, unnamed, AT_FDCWD, path, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    return take_fd(&fd);
}

static void withdraw_request(int fd, const char *path) {
    struct stat st;
    if (fstat(fd, &st) == 0 && st.st_nlink > 0)
        (void)unlink(path);
}

/* sbx-disk replaces the request with the run's invocation, and with an error if it refuses the start. */
static json_t *read_answer(int posted) {
    if (lseek(posted, 0, SEEK_SET) < 0)
        return NULL;
    return json_loadfd(posted, 0, NULL);
}

/* Even if its caller has gone, this process waits until sbx-disk has taken the request. Only then does it
 * know which run to stop. */
static bool request_was_taken(void *posted) {
    auto_json json_t *answer = read_answer(*(int *)posted);
    return json_object_get(answer, "invocation") != NULL;
}

static bool is_current_run(sd_bus *bus, const char *unit, const char *invocation) {
    ON_EXIT(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    sd_id128_t wanted;
    const void *bytes;
    size_t size;

    if (sd_id128_from_string(invocation, &wanted) < 0)
        return false;
    if (unit_property(bus, unit, "Unit", "InvocationID", "ay", &reply, &(Error){0}) < 0)
        return false;
    if (sd_bus_message_read_array(reply, 'y', &bytes, &size) < 0)
        return false;
    return size == sizeof wanted && memcmp(bytes, &wanted, size) == 0;
}

int stop_run(const char *name, const char *invocation, Error *error) {
    JobPath unit = job_unit(name);
    auto_bus sd_bus *bus = NULL, *reopened = NULL;
    Error ignored = {0};

    int r = manager_connect(&bus, error);
    if (r < 0)
        return r;
    if (!is_current_run(bus, unit.text, invocation))
        return 0;
    r = unit_run_job(bus, relay_for_next_job(), "StopUnit", unit.text, NULL, error);
    if (r < 0)
        return r;

    /* The caller gets the outcome, so only a job file's unit needs to stay failed for the admin to see. */
    if (access(job_file(name).text, F_OK) == 0)
        return 0;
    if (sd_bus_is_open(bus) <= 0)
        (void)manager_connect(&reopened, &ignored);
    (void)manager_call(reopened ?: bus, "ResetFailedUnit", NULL, &ignored, "s", unit.text);
    return 0;
}

int request_start_unit(Request *request, Error *error) {
    JobPath path = job_path(SBX_REQUESTS_DIR, request->name, "");
    JobPath unit = job_unit(request->name);
    auto_bus sd_bus *bus = NULL;

    int r = manager_connect(&bus, error);
    if (r < 0)
        return r;
    auto_close int posted = post_request(request, path.text);
    if (posted == -EEXIST)
        return name_in_use(request, error);
    if (posted < 0)
        return error_system(error, posted, "cannot write to " SBX_REQUESTS_DIR);

    /* A resume goes on even if its caller leaves, because a stop could lose a sandbox that has just thawed.
     */
    Hangup hangup = {request->resuming ? -1 : request->connection, request_was_taken, &posted};
    int started = unit_run_job(bus, relay_for_next_job(), "StartUnit", unit.text, &hangup, error);
    /* If the job was lost track of, the unit may yet start. The request stays, so that the start is refused.
     */
    if (started != -ENOLINK)
        withdraw_request(posted, path.text);
    auto_json json_t *answer = read_answer(posted);
    snprintf(request->invocation, sizeof request->invocation, "%s", json_get_text(answer, "invocation", ""));
    if (started <= 0)
        (void)stop_run(request->name, request->invocation, &(Error){0});

    /* systemd gives EDEADLK if the unit is being stopped. */
    if (started == -EDEADLK)
        return name_in_use(request, error);
    r = message_to_error(answer, error);
    if (r < 0)
        return r;
    if (started < 0 || request->invocation[0])
        return started;
    /* Nobody took the request. Either the unit was running already, or it failed before its first command. */
    if (started)
        return name_in_use(request, error);
    return error_set(error, EIO, "%s did not start; see journalctl -u %s", unit.text, unit.text);
}

/* This succeeds for a guest that did not boot, too. The caller reads the reason in the run's record, which
 * the supervisor wrote and root therefore does not read. */
int request_start(Request *request, Error *error) {
    auto_json json_t *config = NULL;

    /* sbx-disk checks the settings again. Checking them here means that a typing mistake costs no unit. */
    int r = ask_config("start", request->body, &config, error);
    if (r < 0)
        return r;

    auto_close int name_lock = pool_lock_name(config, F_OFD_SETLKW);
    if (!pool_take(request, config)) {
        r = request_start_unit(request, error);
        if (r < 0)
            return r;
    }
    return request_open_run(request, error);
}

int request_resume(Request *request, Error *error) {
    uid_t owner;

    if (!request_names_paused(request, &owner))
        return snapshot_missing(request->name, SNAPSHOT_PAUSED, error);
    request->resuming = true;
    int r = request_start_unit(request, error);
    if (r < 0 && str_equal(error->reason, "name_in_use"))
        return error_set(error, r, "%s is being resumed or paused by another request", request->name);
    if (r < 0)
        return r;
    return request_open_run(request, error);
}

/* A caller may name the run that was paused, or a later attempt to resume it, which is the name's newest run.
 * Any other run belongs to an earlier sandbox that had the same name. */
static bool means_paused_sandbox(const Request *request) {
    const char *invocation = json_get_text(request->body, "invocation", NULL);
    auto_json json_t *paused = NULL, *newest = NULL;

    if (!invocation)
        return true;
    auto_close int snapshot = paused_open(request->name, &paused);
    auto_close int run = run_find(request->name, NULL, request->caller, &newest);
    return str_equal(invocation, json_get_text(paused, "invocation", "")) ||
           str_equal(invocation, json_get_text(newest, "invocation", ""));
}

/* A paused sandbox is removed only if the caller asks for that with "discard". */
int request_stop(Request *request, Error *error) {
    bool frees_later = json_get_flag(request->body, "free_later");
    uid_t owner;

    int r = request_open_run(request, error);
    if (r >= 0 && frees_later && slot_is_current(request->name, request->invocation))
        held_files_add(job_path(SBX_JAILS_DIR, request->name, "").text);
    if (r >= 0)
        r = stop_run(request->name, request->invocation, error);
    if (!json_get_flag(request->body, "discard") || !request_names_paused(request, &owner))
        return r;
    if (!means_paused_sandbox(request))
        return r;
    if (frees_later)
        held_files_add(snapshot_path(owner, request->name, SNAPSHOT_PAUSED).text);
    r = snapshot_remove(owner, request->name, SNAPSHOT_PAUSED);
    if (r < 0)
        return error_system(error, r, "cannot remove the paused sandbox");
    return 0;
}

int request_room(Request *request, Error *error) {
    auto_bus sd_bus *bus = NULL;

    int r = manager_connect(&bus, error);
    if (r < 0)
        return r;
    return slice_memory_max(bus, &request->host_memory, error);
}
