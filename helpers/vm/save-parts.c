/* Writes the parts of a snapshot that come from the supervisor; sbx.snapshot(5) is their format. */
#include "save-parts.h"

#include <sys/statvfs.h>

#include "file.h"
#include "format.h"
#include "paths.h"
#include "sandbox-spec.h"
#include "saved-state.h"
#include "vmm-process.h"

#define STAT_BLOCK_SIZE 512

/* Finds the most that a save may take, and the free space. */
static int measure_space(bool disks_only, uint64_t *ret_needed, uint64_t *ret_available) {
    const JobFiles *files = sandbox_files();
    struct stat scratch, workspace;
    struct statvfs fs;

    if (fstat(files->scratch, &scratch) < 0)
        return -errno;
    if (fstat(files->workspace, &workspace) < 0)
        return -errno;
    if (fstatvfs(files->saves, &fs) < 0)
        return -errno;

    /* A VMM that needs a dump writes the memory to that first. */
    uint64_t memory_copies = sandbox_spec()->vmm->needs_dump ? 2 : 1;
    if (disks_only)
        memory_copies = 0;
    uint64_t disk_blocks = (uint64_t)(scratch.st_blocks + workspace.st_blocks);
    *ret_needed = memory_copies * sandbox_machine()->memory + disk_blocks * STAT_BLOCK_SIZE;
    *ret_available = (uint64_t)fs.f_bavail * fs.f_frsize;
    return 0;
}

/* This assumes the worst case, so that a save that cannot succeed does not fill the disk under other jobs. */
int save_parts_check_space(bool disks_only, Error *error) {
    uint64_t keep_free = setting_number(KEY_KEEP_FREE), needed = 0, available = 0;

    int r = measure_space(disks_only, &needed, &available);
    if (r < 0)
        return error_system(error, r, "cannot look at " SBX_STATE_DIR);
    uint64_t room = available > keep_free ? available - keep_free : 0;
    if (needed <= room || setting_number(KEY_DISK_OVERCOMMIT) == FOREVER)
        return 0;
    error_set(error, ENOSPC,
              "the sandbox was not saved, and goes on as it was: that may take %s, and the host's disk has "
              "%s above KeepFree=; free some space under " SBX_STATE_DIR,
              format_size(needed).text, format_size(room).text);
    return error_reason(error, ENOSPC, "no_space");
}

/* Returns a descriptor of a new file that is one hole of that size. */
static int create_part(Part part, uint64_t size) {
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;

    auto_close int fd = openat(sandbox_files()->saves, part_names[part], flags, 0644);
    if (fd < 0)
        return -errno;
    if (ftruncate(fd, (off_t)size) < 0)
        return -errno;
    return take_fd(&fd);
}

static int write_machine(bool disks_only, Error *error) {
    auto_close int state = create_part(PART_STATE, 0);
    if (state < 0)
        return error_system(error, state, "cannot write to " SBX_STATE_DIR);
    auto_close int memory = create_part(PART_MEMORY, disks_only ? 0 : sandbox_machine()->memory);
    if (memory < 0)
        return error_system(error, memory, "cannot write to " SBX_STATE_DIR);
    if (disks_only)
        return vmm_process_stop(error);
    return vmm_process_save(state, memory, error);
}

static int write_disk(int disk, Part part) {
    uint64_t size = sandbox_disk_size();

    auto_close int fd = create_part(part, size);
    if (fd < 0)
        return fd;
    return file_copy_range(disk, 0, size, fd, 0);
}

static int write_supervisor_state(SnapshotKind kind, usec_t frozen_at) {
    auto_close int sandbox = create_part(PART_SANDBOX, 0);
    if (sandbox < 0)
        return sandbox;
    auto_close int executions = create_part(PART_EXECUTIONS, 0);
    if (executions < 0)
        return executions;
    return saved_state_write(kind, frozen_at, sandbox, executions);
}

int save_parts_write(const SaveOrder *order, usec_t frozen_at, Error *error) {
    /* This comes first because it stops the guest, so that the disks do not change while they are copied. */
    int r = write_machine(order->disks_only, error);
    if (r < 0)
        return r;
    r = write_disk(sandbox_files()->scratch, PART_SCRATCH);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_STATE_DIR);
    r = write_disk(sandbox_files()->workspace, PART_WORKSPACE);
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

void save_parts_remove(void) {
    PART_EACH (part, PARTS_OF_SUPERVISOR)
        (void)unlinkat(sandbox_files()->saves, part_names[part], 0);
}
