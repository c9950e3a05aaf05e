/* Writes the parts of a snapshot that come from the supervisor; sbx.snapshot(5) is their format. */
#include "save-parts.h"

#include <sys/statvfs.h>

#include "blocking-work.h"
#include "file.h"
#include "format.h"
#include "guest-volumes.h"
#include "memory-save.h"
#include "paths.h"
#include "sandbox-spec.h"
#include "save-disks.h"
#include "saved-state.h"
#include "vmm-memory.h"
#include "vmm-process.h"

/* The state has this name until the save is complete. sbx-launch takes the state first, so a client that asks
 * too early cannot have files stored, and counted, that are still growing. */
#define UNFINISHED_STATE "state.unfinished"

/* Finds how much of the host's disk a save may use. */
static int measure_room(uint64_t *ret) {
    uint64_t keep_free = setting_number(KEY_KEEP_FREE);
    struct statvfs fs;

    if (fstatvfs(sandbox_files()->saves, &fs) < 0)
        return -errno;
    uint64_t available = (uint64_t)fs.f_bavail * fs.f_frsize;
    bool is_unlimited = setting_number(KEY_DISK_OVERCOMMIT) == FOREVER;
    *ret = is_unlimited ? UINT64_MAX : available - MIN(available, keep_free);
    return 0;
}

static int measure_space(const SaveOrder *order, uint64_t *ret_disks, uint64_t *ret_room, Error *error) {
    int r = measure_room(ret_room);

    *ret_disks = save_disks_bytes_needed() + guest_volumes_save_size(order->kind);
    return r < 0 ? error_system(error, r, "cannot look at " SBX_STATE_DIR) : 0;
}

/* A save that cannot succeed must not fill the disk under other jobs. The memory is checked again once the
 * guest has stopped, and its changes are known. */
int save_parts_check_room(const SaveOrder *order, Error *error) {
    uint64_t needed = 0, room = 0;

    int r = measure_space(order, &needed, &room, error);
    if (r < 0)
        return r;
    if (!order->disks_only)
        needed += memory_save_worst_case();
    if (needed <= room)
        return 0;
    error_set(error, ENOSPC,
              "the sandbox was not saved, and goes on as it was: that may take %s, and the host's disk has "
              "%s above KeepFree=; free some space under " SBX_STATE_DIR,
              format_size(needed).text, format_size(room).text);
    return error_reason(error, ENOSPC, "no_space");
}

static int create_file(const char *name) {
    int fd = openat(sandbox_files()->saves, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

    return fd < 0 ? -errno : fd;
}

static int write_machine(const SaveOrder *order, Error *error) {
    uint64_t disks = 0, room = 0;

    auto_close int state = create_file(UNFINISHED_STATE);
    if (state < 0)
        return error_system(error, state, "cannot write to " SBX_STATE_DIR);
    if (order->disks_only) {
        auto_close int memory = create_file(part_names[PART_MEMORY]);
        if (memory < 0)
            return error_system(error, memory, "cannot write to " SBX_STATE_DIR);
        return vmm_process_stop(error);
    }

    int r = measure_space(order, &disks, &room, error);
    if (r < 0)
        return r;
    MemorySave save = {sandbox_files()->saves, room - MIN(room, disks), order->keeps_changes,
                       order->for_rollback};
    return memory_save_write(&save, state, error);
}

static int write_supervisor_state(SnapshotKind kind, usec_t frozen_at) {
    auto_close int sandbox = create_file(part_names[PART_SANDBOX]);
    if (sandbox < 0)
        return sandbox;
    auto_close int executions = create_file(part_names[PART_EXECUTIONS]);
    if (executions < 0)
        return executions;
    return saved_state_write(kind, frozen_at, sandbox, executions);
}

int save_parts_write(const SaveOrder *order, usec_t frozen_at, Error *error) {
    /* This comes first because it stops the guest, so that the disks do not change while they are copied. */
    int r = write_machine(order, error);
    if (r < 0)
        return r;
    r = save_disks_write();
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_STATE_DIR);
    r = write_supervisor_state(order->kind, frozen_at);
    if (r == -EFBIG)
        return error_set(error, r,
                         "the outputs of its executions pass the limit of %s; let some of them end first",
                         format_size(SNAPSHOT_EXECUTIONS_MAX).text);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_STATE_DIR);
    return 0;
}

bool save_parts_are_unfinished(void) {
    return memory_save_is_unfinished(sandbox_files()->saves);
}

int save_parts_finish(const SaveOrder *order, Error *error) {
    const int needed[] = {sandbox_files()->saves, vmm_memory_files()->base, vmm_memory_files()->changes};
    MemorySave save = {
        .folder = sandbox_files()->saves, .is_short_lived = order->for_rollback, .clones = order->clones};

    int r = blocking_work_keep_only(needed, COUNT_OF(needed));
    if (r >= 0)
        r = measure_room(&save.room);
    if (r < 0)
        return error_system(error, r, "cannot look at " SBX_STATE_DIR);
    r = memory_save_finish(&save, error);
    if (r < 0)
        return r;
    return save_parts_offer(error);
}

int save_parts_offer(Error *error) {
    int saves = sandbox_files()->saves;

    if (renameat(saves, UNFINISHED_STATE, saves, part_names[PART_STATE]) < 0)
        return error_system(error, errno, "cannot write to " SBX_STATE_DIR);
    return 0;
}

void save_parts_remove(void) {
    PART_EACH (part, PARTS_OF_SUPERVISOR)
        (void)unlinkat(sandbox_files()->saves, part_names[part], 0);
    (void)unlinkat(sandbox_files()->saves, SNAPSHOT_CHANGES, 0);
    (void)unlinkat(sandbox_files()->saves, UNFINISHED_STATE, 0);
}
