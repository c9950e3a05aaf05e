/* Saves the guest's disks, with as little as possible left to do while the guest stands still.
 *
 * Before the workload is frozen, the blocks of deleted files are dropped. Then each large disk is dealt with
 * ahead of the stop. On ext4 it is copied, and the stop only corrects what has changed since. A file system
 * with reflinks shares the blocks at the stop, but has to write them out first, so that is done ahead. A VMM
 * that syncs the disks at the stop needs that on ext4 too. */
#include "save-disks.h"

#include <poll.h>
#include <sys/statfs.h>

#include <linux/magic.h>

#include "blocking-work.h"
#include "disk-trim.h"
#include "early-writeback.h"
#include "file.h"
#include "lifecycle.h"
#include "sandbox-spec.h"
#include "save-parts.h"
#include "vmm-control.h"

/* A smaller disk is copied in about the time that it takes to start a process for that. */
#define LARGE_DISK (8 * MIB)
/* The kernel stamps files with a clock that ticks at least 100 times a second. */
#define STAMP_TICK_MS 20
#define COMPARE_SIZE (128 * KIB)

typedef enum Step {
    STEP_NONE,
    STEP_TRIMMING,
    STEP_WORKING_AHEAD,
} Step;

/* What was done for one disk ahead of the stop. */
typedef struct Ahead {
    bool is_flushed, is_copied;
    /* For a copy, the disk as it was just before. */
    struct timespec written;
    uint64_t bytes;
} Ahead;

static struct {
    const Client *client;
    Step step;
    Ahead ahead[GUEST_DISK_COUNT];
} preparation;

static const Part part_of[GUEST_DISK_COUNT] = {
    [GUEST_DISK_SCRATCH] = PART_SCRATCH,
    [GUEST_DISK_WORKSPACE] = PART_WORKSPACE,
};

static int descriptor_of(GuestDisk disk) {
    return disk == GUEST_DISK_SCRATCH ? sandbox_files()->scratch : sandbox_files()->workspace;
}

/* Copying */

static int copy_disk(GuestDisk disk) {
    const char *name = part_names[part_of[disk]];
    uint64_t size = sandbox_disk_size();

    (void)unlinkat(sandbox_files()->saves, name, 0);
    auto_close int copy = openat(sandbox_files()->saves, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (copy < 0)
        return -errno;
    if (ftruncate(copy, (off_t)size) < 0)
        return -errno;
    return file_copy_range(descriptor_of(disk), 0, size, copy, 0);
}

static int correct_range(int from, int copy, uint64_t offset, uint64_t end) {
    static char current[COMPARE_SIZE], earlier[COMPARE_SIZE];

    for (; offset < end; offset += COMPARE_SIZE) {
        size_t size = MIN(end - offset, COMPARE_SIZE);

        if (pread(from, current, size, (off_t)offset) != (ssize_t)size)
            return -EIO;
        if (pread(copy, earlier, size, (off_t)offset) != (ssize_t)size)
            return -EIO;
        if (memcmp(current, earlier, size) == 0)
            continue;
        int r = pwrite_all(copy, current, size, offset);
        if (r < 0)
            return r;
    }
    return 0;
}

/* No hole has been punched since the copy was made, so only the disk's data needs a look. */
static int correct_copy(int from, int copy) {
    uint64_t disk_size = sandbox_disk_size(), offset = 0, size = 0;

    for (;; offset += size) {
        int r = file_next_extent(from, &offset, &size);
        if (r <= 0)
            return r;
        r = correct_range(from, copy, offset, MIN(offset + size, disk_size));
        if (r < 0)
            return r;
    }
}

static int write_disk(GuestDisk disk) {
    const Ahead *ahead = &preparation.ahead[disk];
    struct stat st;

    if (!ahead->is_copied)
        return copy_disk(disk);
    if (fstat(descriptor_of(disk), &st) < 0)
        return -errno;
    /* An ext4 with small inodes keeps only whole seconds, which cannot show that nothing was written. */
    if (timespec_equal(st.st_mtim, ahead->written) && st.st_mtim.tv_nsec != 0)
        return 0;

    auto_close int copy = openat(sandbox_files()->saves, part_names[part_of[disk]], O_RDWR | O_CLOEXEC);
    if (copy < 0)
        return -errno;
    return correct_copy(descriptor_of(disk), copy);
}

int save_disks_write(void) {
    for (GuestDisk disk = 0; disk < GUEST_DISK_COUNT; disk++) {
        int r = write_disk(disk);
        if (r < 0)
            return r;
    }
    return 0;
}

uint64_t save_disks_bytes_needed(void) {
    uint64_t total = 0;

    for (GuestDisk disk = 0; disk < GUEST_DISK_COUNT; disk++) {
        struct stat st = {0};

        (void)fstat(descriptor_of(disk), &st);
        uint64_t bytes = (uint64_t)st.st_blocks * S_BLKSIZE;
        total += bytes - MIN(bytes, preparation.ahead[disk].bytes);
    }
    return total;
}

/* Working ahead */

static int work_ahead_on(GuestDisk disk) {
    const Ahead *ahead = &preparation.ahead[disk];

    /* A failure shows again when the blocks are shared. */
    if (ahead->is_flushed)
        (void)sync_file_range(descriptor_of(disk), 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
    if (!ahead->is_copied)
        return 0;

    /* Any write that begins after this wait gets a later stamp. One that began before it holds the inode's
     * lock until it is complete, and the copy's first seek takes that lock. */
    (void)poll(NULL, 0, STAMP_TICK_MS);
    return copy_disk(disk);
}

static int work_ahead(Error *error) {
    const int needed[] = {sandbox_files()->saves, sandbox_files()->scratch, sandbox_files()->workspace};

    int r = blocking_work_keep_only(needed, COUNT_OF(needed));
    if (r < 0)
        return r;
    for (GuestDisk disk = 0; disk < GUEST_DISK_COUNT; disk++) {
        r = work_ahead_on(disk);
        if (r < 0)
            return r;
    }
    return 0;
}

static void drop_copies(void) {
    for (GuestDisk disk = 0; disk < GUEST_DISK_COUNT; disk++) {
        if (preparation.ahead[disk].is_copied)
            (void)unlinkat(sandbox_files()->saves, part_names[part_of[disk]], 0);
        preparation.ahead[disk] = (Ahead){0};
    }
}

/* The save then copies the disks itself, and reports the failure if that comes again. */
static void on_worked_ahead(int result, Error *error) {
    if (result < 0)
        drop_copies();
}

static bool plan_ahead(GuestDisk disk, const SaveOrder *order) {
    struct statfs fs;
    struct stat st;

    if (fstat(descriptor_of(disk), &st) < 0 || fstatfs(descriptor_of(disk), &fs) < 0)
        return false;
    uint64_t bytes = (uint64_t)st.st_blocks * S_BLKSIZE;
    if (bytes < LARGE_DISK)
        return false;
    if (fs.f_type == EXT4_SUPER_MAGIC)
        preparation.ahead[disk] = (Ahead){.is_copied = true, .written = st.st_mtim, .bytes = bytes};
    else
        preparation.ahead[disk] = (Ahead){.is_flushed = true};
    if (vmm_control_for(sandbox_spec()->vmm)->save_syncs_disks && !order->disks_only)
        preparation.ahead[disk].is_flushed = true;
    return true;
}

static void begin_working_ahead(const SaveOrder *order) {
    bool has_work = false;

    preparation.step = STEP_WORKING_AHEAD;
    /* A guest that is being paused has nothing to gain from a short stop. */
    if (order->kind == SNAPSHOT_PAUSED)
        return;
    if (save_parts_check_room(order, &(Error){0}) < 0)
        return;
    for (GuestDisk disk = 0; disk < GUEST_DISK_COUNT; disk++)
        has_work |= plan_ahead(disk, order);
    if (has_work)
        blocking_work_start(work_ahead, on_worked_ahead);
}

static bool is_anything_running(void) {
    return !save_can_begin() || disk_trim_is_running();
}

bool save_disks_prepare(const Client *client, const SaveOrder *order) {
    if (is_anything_running())
        return false;
    if (!preparation.client) {
        drop_copies();
        preparation.client = client;
        preparation.step = STEP_TRIMMING;
        disk_trim_begin_for_save();
    }
    if (preparation.client != client || is_anything_running())
        return false;
    if (preparation.step == STEP_TRIMMING)
        begin_working_ahead(order);
    if (is_anything_running())
        return false;

    save_disks_forget_client(client);
    return true;
}

void save_disks_forget_client(const Client *client) {
    if (preparation.client != client)
        return;
    preparation.client = NULL;
    preparation.step = STEP_NONE;
}

usec_t save_disks_settle(usec_t current) {
    bool is_idle = !preparation.client && save_can_begin();

    /* The save is over, or was refused, or its client has gone. */
    if (is_idle)
        drop_copies();
    usec_t next_trim = disk_trim_settle(current, is_idle);
    usec_t next_writeback = early_writeback_settle(current, is_idle && !disk_trim_is_running());
    return MIN(next_trim, next_writeback);
}

void save_disks_done(void) {
    disk_trim_done();
    early_writeback_done();
    memset(&preparation, 0, sizeof preparation);
}
