#include "mcp-temporary.h"

#include <fcntl.h>

#include "client-launch.h"
#include "client-listen.h"
#include "client-snapshot.h"
#include "mcp-checkpoints.h"
#include "paths.h"

#define PREFIX "mcp-tmp-"
#define PREFIX_WITH_RESULTS "mcp-out-"
/* The random part, read as a number in base 36, fits in an off_t. */
#define RANDOM_LENGTH 12
#define RANDOM_BASE 36
/* sbx-launch adds only 10 random characters to a prefix. */
#define MEMBER_PADDING "00"
#define NAME_LENGTH (sizeof PREFIX - 1 + RANDOM_LENGTH)
/* A sandbox that is falling asleep may be stored just after it was looked for. */
#define REMOVAL_TRIES 3

bool temporary_name_is_reserved(const char *name) {
    return text_after(name, PREFIX) || text_after(name, PREFIX_WITH_RESULTS);
}

static struct flock lock_of(const char *name, short type) {
    off_t offset = strtoll(name + strlen(PREFIX), NULL, RANDOM_BASE);

    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

static int open_folder_of_locks(void) {
    return posix_result(open(SBX_JOBS_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

TemporaryName temporary_name_prefix_of_members(const char *name) {
    TemporaryName prefix;

    snprintf(prefix.text, sizeof prefix.text, "%.*s" MEMBER_PADDING, (int)strlen(PREFIX), name);
    return prefix;
}

int temporary_name_hold(int folder, const char *name, Error *error) {
    struct flock lock = lock_of(name, F_RDLCK);

    if (fcntl(folder, F_OFD_SETLK, &lock) < 0)
        return error_system(error, errno, "cannot lock " SBX_JOBS_DIR);
    return 0;
}

int temporary_name_take(bool has_results, TemporaryName *ret, int *ret_lock, Error *error) {
    char random[RANDOM_LENGTH + 1];

    int r = text_random(random, sizeof random);
    if (r < 0)
        return error_system(error, r, "cannot name the sandbox");
    snprintf(ret->text, sizeof ret->text, "%s%s", has_results ? PREFIX_WITH_RESULTS : PREFIX, random);

    auto_close int folder = open_folder_of_locks();
    if (folder == -ENOENT)
        return 0;
    if (folder < 0)
        return error_system(error, folder, "cannot open " SBX_JOBS_DIR);
    r = temporary_name_hold(folder, ret->text, error);
    if (r < 0)
        return r;
    *ret_lock = take_fd(&folder);
    return 0;
}

int temporary_sandbox_remove(const char *name, Error *error) {
    for (unsigned tries = 0; tries < REMOVAL_TRIES; tries++) {
        auto_connection Connection connection = CONNECTION_NONE;
        auto_json json_t *machine = NULL;
        Error failure = {0};

        int r = client_name(&connection, name, error);
        if (r < 0)
            return r;
        r = client_discard(&connection, DISCARD_UNTIL_ENDED, &failure);
        if (r < 0 && !str_equal(failure.reason, "no_sandbox")) {
            *error = failure;
            return r;
        }
        if (client_read_machine(name, &machine) < 0)
            return 0;
    }
    return error_set(error, EBUSY, "%s is still there; remove it with sbxctl stop", name);
}

/* `entry` is the name of a sandbox, or of one of its checkpoints. */
static bool is_abandoned(int folder, const char *entry) {
    if (!text_after(entry, PREFIX) || strcspn(entry, ".") != NAME_LENGTH)
        return false;

    struct flock lock = lock_of(entry, F_WRLCK);
    if (fcntl(folder, F_OFD_GETLK, &lock) < 0)
        return false;
    return lock.l_type == F_UNLCK;
}

static void remove_if_abandoned(int folder, const char *name) {
    if (strlen(name) == NAME_LENGTH && is_abandoned(folder, name))
        (void)temporary_sandbox_remove(name, &(Error){0});
}

/* A member of the pool is handed out before its name can be held, and claimed only after that. */
static bool may_be_just_handed_out(const char *name) {
    auto_connection Connection connection = CONNECTION_NONE;
    auto_json json_t *status = json_object();

    if (client_name(&connection, name, &(Error){0}) < 0)
        return false;
    if (client_add_state(&connection, status) == -EACCES)
        return true;
    return str_equal(json_get_text(status, "state", ""), "starting");
}

static void sweep_sandboxes(int folder) {
    auto_json json_t *sleepers = json_array();
    auto_free Slot *slots = NULL;
    const json_t *sleeper;
    size_t i;

    int count = slot_list(&slots);
    for (const Slot *slot = slots; count > 0; slot++, count--) {
        if (slot_present_owner(slot) != geteuid() || !is_abandoned(folder, slot->name))
            continue;
        if (!may_be_just_handed_out(slot->name))
            remove_if_abandoned(folder, slot->name);
    }

    (void)list_own_snapshots(SNAPSHOT_PAUSED, sleepers, &(Error){0});
    json_array_foreach (sleepers, i, sleeper)
        remove_if_abandoned(folder, json_get_text(sleeper, "name", ""));
}

static void sweep_checkpoints(int folder) {
    auto_json json_t *snapshots = json_array();
    const json_t *snapshot;
    size_t i;

    (void)list_own_snapshots(SNAPSHOT_NAMED, snapshots, &(Error){0});
    json_array_foreach (snapshots, i, snapshot) {
        const char *name = json_get_text(snapshot, "name", "");
        if (is_abandoned(folder, name) && text_after(name + NAME_LENGTH, ".mcp."))
            (void)client_remove_snapshot(name, &(Error){0});
    }
}

void temporary_sandboxes_sweep(void) {
    auto_close int folder = open_folder_of_locks();
    if (folder < 0)
        return;
    sweep_sandboxes(folder);
    sweep_checkpoints(folder);
}
