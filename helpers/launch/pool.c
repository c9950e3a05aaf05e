#include "pool.h"

#include <sys/socket.h>

#include "ask-config.h"
#include "file.h"
#include "length-counter.h"
#include "lock-file.h"
#include "paths.h"
#include "pool-link.h"
#include "run-store.h"
#include "unit-requests.h"
#include "unix-socket.h"

/* The processes that follow a start share this lock, so that a fill or a drain can wait for them. The
 * names' locks are on single bytes of the same file. */
#define FILL_LOCK SBX_REQUESTS_DIR "/pool.lock"
/* Enough to replace the largest pool twice. The next start that uses the pool goes on from there. */
#define ADJUSTMENTS_MAX 4096

int pool_lock_name(const json_t *answer, int command) {
    const json_t *number = json_object_get(answer, "name_lock");
    struct flock lock = {.l_type = F_WRLCK, .l_start = json_integer_value(number), .l_len = 1};

    if (!number)
        return -ENOENT;
    auto_close int fd = open(FILL_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || fcntl(fd, command, &lock) < 0)
        return -errno;
    return take_fd(&fd);
}

/* A snapshot's member counts as a use of it only now, and gets its number among the clones. */
static int take_use(Slot *member, uint64_t most) {
    JobPath counter = job_path(SBX_JAILS_DIR, member->name, JAIL_DEFERRED_USES);

    if (faccessat(AT_FDCWD, counter.text, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    int64_t earlier = counter_take(AT_FDCWD, counter.text, 1, most, /* durable= */ false);
    if (earlier < 0)
        return (int)earlier;
    member->ordinal = (uint64_t)earlier + 1;
    return 0;
}

static int hand_over(Slot *member, const Request *request, uint64_t max_uses) {
    JobPath control = job_path(SBX_JOBS_DIR, member->name, JOB_CONTROL);

    if (member->owner != request->caller && !member->for_anyone)
        return -EPERM;
    int r = take_use(member, max_uses);
    if (r < 0)
        return r;
    member->owner = request->caller;
    member->pooled = false;
    r = run_hand_over(member);
    if (r < 0)
        return r;
    r = slot_write(member);
    if (r < 0)
        return r;
    /* A connection makes the supervisor read its slot again. It then waits only a limited time to be claimed.
     */
    auto_close int connection = socket_connect(control.text, SOCK_STREAM, SECOND);
    if (connection < 0)
        return connection;
    return posix_result(lchown(control.text, member->owner, (gid_t)-1));
}

/* Returns 1 with a member, or 0 if there is none. After an error, *ret is a member that has to be stopped. */
static int take_member(const Request *request, const char *stamp, Slot *ret) {
    auto_json json_t *question = json_pack("{s:I,s:s,s:s}", "caller", (json_int_t)request->caller, "name",
                                           request->name, "pool_stamp", stamp);
    auto_json json_t *answer = NULL;

    auto_close int lock = slot_lock();
    if (lock < 0)
        return 0;
    if (ask_config("member", question, &answer, &(Error){0}) < 0)
        return 0;
    int r = pool_withdraw(json_get_text(answer, "member", ""), ret);
    if (r < 0)
        return 0;
    if (r == 0 || json_get_flag(answer, "gives_way"))
        return -ESTALE;
    r = hand_over(ret, request, json_get_limit(answer, "max_uses", 0));
    return r < 0 ? r : 1;
}

bool pool_take(Request *request, const json_t *config) {
    const char *stamp = json_get_text(config, "pool_stamp", NULL);
    Slot member;

    request->refill_pool = json_get_flag(config, "pool_in_use");
    int r = stamp ? take_member(request, stamp, &member) : 0;
    if (r < 0)
        (void)stop_run(member.name, member.invocation, &(Error){0});
    if (r <= 0)
        return false;
    memcpy(request->name, member.name, sizeof request->name);
    memcpy(request->invocation, member.invocation, sizeof request->invocation);
    return true;
}

/* Returns 0 if the member's link is gone, because its room was needed meanwhile or it went out of date. */
static int start_member(Request *member, Error *error) {
    JobPath starting = pool_starting_link(member->name);

    if (faccessat(AT_FDCWD, starting.text, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    int r = request_start_unit(member, error);
    if (r > 0 && rename(starting.text, pool_ready_link(member->name).text) == 0)
        return 1;
    (void)stop_run(member->name, member->invocation, &(Error){0});
    if (unlink(starting.text) < 0)
        return 0;
    if (r < 0)
        return r;
    return error_set(error, EIO, "a member did not start; see journalctl -u %s", job_unit(member->name).text);
}

/* The link is made before `lock` is released, so that the next decision counts this member. */
static int add_member(const Request *start, const json_t *answer, int *lock, Error *error) {
    Request member = REQUEST_NONE;

    member.for_pool = true;
    if (!json_get_flag(answer, "for_anyone")) {
        member.caller = start->caller;
        member.body = start->body;
    }
    int r = request_set_name(&member, json_get_text(answer, "name", ""), error);
    if (r < 0)
        return r;
    auto_close int name_lock = pool_lock_name(answer, F_OFD_SETLK);
    if (name_lock == -EAGAIN)
        return 1;
    if (symlink(json_get_text(answer, "link", ""), pool_starting_link(member.name).text) < 0)
        return error_system(error, errno, "cannot write to " SBX_POOL_DIR);
    fd_close(lock);

    (void)usleep((useconds_t)MIN(json_get_number(answer, "delay_usec", 0), SECOND));
    usec_t begun = now(CLOCK_MONOTONIC);
    r = start_member(&member, error);
    usec_t duration = r < 0 ? 0 : now(CLOCK_MONOTONIC) - begun;
    json_object_set_new(start->body, "member_usec", json_integer((json_int_t)duration));
    return r;
}

/* Starts or stops one member. Returns 0 once the pool is as it should be. */
static int adjust_pool(const Request *start, Error *error) {
    auto_json json_t *answer = NULL;
    Slot slot;

    auto_close int lock = slot_lock();
    if (lock < 0)
        return error_system(error, lock, "cannot count the running jobs");
    int r = ask_config("pool", start->body, &answer, error);
    if (r < 0)
        return r;
    if (json_object_get(answer, "link"))
        return add_member(start, answer, &lock, error);
    const char *surplus = json_get_text(answer, "surplus", NULL);
    if (!surplus)
        return 0;

    bool has_unit = pool_withdraw(surplus, &slot) >= 0;
    fd_close(&lock);
    r = has_unit ? stop_run(slot.name, slot.invocation, error) : 0;
    return r < 0 ? r : 1;
}

static int adjust_until_done(const Request *start, Error *error) {
    int r = 1;

    for (unsigned i = 0; i < ADJUSTMENTS_MAX && r > 0; i++)
        r = adjust_pool(start, error);
    return r;
}

void pool_refill(const Request *start) {
    Error error = {0};

    auto_close int lock = lock_file_open(AT_FDCWD, FILL_LOCK, LOCK_SH | LOCK_NB);
    if (lock < 0)
        return;
    json_object_del(start->body, "member_usec");
    json_object_set_new(start->body, "started", json_string(start->name));
    if (adjust_until_done(start, &error) >= 0)
        return;
    if (!str_equal(error.reason, "capacity"))
        say("cannot fill the pool: %s", error.message);
    /* This tells sbx-launch-config of the failure. */
    (void)adjust_pool(start, &error);
}

void pool_trim(const json_t *body) {
    auto_json json_t *question =
        json_pack("{s:b,s:O*,s:O*}", "only_trim", true, "caller", json_object_get(body, "caller"), "unwanted",
                  json_object_get(body, "unwanted"));

    (void)adjust_until_done(&(Request){.body = question}, &(Error){0});
}

int pool_fill(Error *error) {
    auto_json json_t *body = json_object();

    auto_close int lock = lock_file_open(AT_FDCWD, FILL_LOCK, LOCK_EX);
    if (lock < 0)
        return error_system(error, lock, "cannot lock " FILL_LOCK);
    return adjust_until_done(&(Request){.body = body}, error);
}

/* This runs during a shutdown, when sbx-launch-config.service can no longer be started, so it asks nothing.
 */
int pool_drain(Error *error) {
    auto_closedir DIR *links = dir_stream(AT_FDCWD, SBX_POOL_DIR);
    char name[NAME_LENGTH_MAX + 1];
    Slot member;

    (void)counter_take(AT_FDCWD, SBX_POOL_DRAINS, 1, UINT64_MAX, /* durable= */ false);
    DIR_EACH (entry, links)
        (void)unlinkat(dirfd(links), entry->d_name, 0);
    auto_close int fill_lock = lock_file_open(AT_FDCWD, FILL_LOCK, LOCK_EX);
    auto_closedir DIR *jobs = dir_stream(AT_FDCWD, SBX_JOBS_DIR);

    DIR_EACH (entry, jobs) {
        if (!job_name_from_entry(entry->d_name, JOB_SUFFIX, name))
            continue;
        auto_close int lock = slot_lock();
        if (lock < 0)
            return error_system(error, lock, "cannot count the running jobs");
        int r = pool_withdraw(name, &member);
        fd_close(&lock);
        if (r < 0)
            continue;
        r = stop_run(name, member.invocation, error);
        if (r < 0)
            return r;
    }
    return 0;
}
