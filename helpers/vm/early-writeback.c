#include "early-writeback.h"

#include <sys/statfs.h>

#include <linux/magic.h>

#include "blocking-work.h"
#include "channel-table.h"
#include "file.h"
#include "lifecycle.h"
#include "owning-client.h"
#include "sandbox-spec.h"

/* Only growth counts, so a guest that rewrites its files causes no further writes on the host. */
#define GROWTH_MIN (32 * MIB)
#define LOOK_INTERVAL (500 * MSEC)
/* A guest writes its files to its disks within this time. After that, an idle supervisor need not wake. */
#define GUEST_WRITEBACK_DELAY (3 * SECOND)

static struct {
    bool has_begun, has_reflinks;
    usec_t next_look, last_look;
    uint64_t least_size; /* The least that the disks have taken since the last writeback. */
} early;

static uint64_t size_on_host(int disk) {
    struct stat st;

    if (fstat(disk, &st) < 0)
        return 0;
    return (uint64_t)st.st_blocks * S_BLKSIZE;
}

static uint64_t size_of_disks(void) {
    return size_on_host(sandbox_files()->scratch) + size_on_host(sandbox_files()->workspace);
}

static bool disks_have_reflinks(void) {
    struct statfs fs;

    if (fstatfs(sandbox_files()->scratch, &fs) < 0)
        return false;
    return fs.f_type == XFS_SUPER_MAGIC || fs.f_type == BTRFS_SUPER_MAGIC;
}

static bool any_channel_is_running(void) {
    CHANNEL_EACH (channel)
        if (channel->outcome.status == STATUS_RUNNING)
            return true;
    return false;
}

/* This does not wait for the result. Waiting would consume a write error, which a save must see. */
static int start_writeback(Error *error) {
    const int disks[] = {sandbox_files()->scratch, sandbox_files()->workspace};

    int r = blocking_work_keep_only(disks, COUNT_OF(disks));
    if (r < 0)
        return r;
    for (size_t i = 0; i < COUNT_OF(disks); i++)
        (void)sync_file_range(disks[i], 0, 0, SYNC_FILE_RANGE_WRITE);
    return 0;
}

/* After a failure, a save only takes longer. */
static void on_writeback_started(int result, Error *error) {
}

static void look_at_disks(void) {
    uint64_t size = size_of_disks();

    early.least_size = MIN(early.least_size, size);
    if (size - early.least_size < GROWTH_MIN)
        return;
    early.least_size = size;
    blocking_work_start(start_writeback, on_writeback_started);
}

usec_t early_writeback_settle(usec_t current, bool may_begin) {
    if (lifecycle_state() != STATE_RUNNING || sandbox_is_for_one_command())
        return FOREVER;
    if (!early.has_begun) {
        early.has_begun = true;
        early.has_reflinks = disks_have_reflinks();
        early.least_size = size_of_disks();
    }
    if (!early.has_reflinks)
        return FOREVER;

    if (any_channel_is_running())
        early.last_look = current + GUEST_WRITEBACK_DELAY;
    if (!may_begin)
        return FOREVER;
    if (current >= early.next_look) {
        early.next_look = current + LOOK_INTERVAL;
        look_at_disks();
    }
    return current < early.last_look ? early.next_look : FOREVER;
}

void early_writeback_done(void) {
    memset(&early, 0, sizeof early);
}
