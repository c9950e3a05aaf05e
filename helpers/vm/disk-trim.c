/* Gives the blocks of the guest's deleted files back to the host: before a save, and from time to time.
 *
 * A pass takes the disks in turn. It asks the agent for the free blocks, and counts those that the host's
 * file still has. If they are worth it, it asks again with the guest's file system held frozen, punches them
 * out, and releases the file system. So a guest with nothing to give back is never held up.
 *
 * A guest that lies about its free blocks destroys only its own files. */
#include "disk-trim.h"

#include "agent-features.h"
#include "agent-link.h"
#include "blocking-work.h"
#include "file.h"
#include "free-blocks.h"
#include "lifecycle.h"
#include "sandbox-spec.h"
#include "save-disks.h"

/* How much a disk must have to give back, before a save and at other times. */
#define LEAST_FOR_SAVE MIB
#define LEAST_OTHERWISE (8 * MIB)
#define PASS_INTERVAL (10 * SECOND)
/* Passes take no more than about this share of a guest's time. */
#define REST_FACTOR 10
/* After punching for this long, the guest's writers get a turn. */
#define HOLD_TIME (250 * MSEC)
#define PUNCH_MAX (64 * MIB)

typedef enum TrimPhase {
    TRIM_RESTING,
    TRIM_ASKING,
    TRIM_WORKING, /* A child counts or punches. */
} TrimPhase;

typedef struct Trim {
    TrimPhase phase;
    usec_t began, next_pass;
    bool is_for_save;

    GuestDisk disk;
    uint64_t from;
    bool holds;
    /* This stays set after a pass that gave up waiting, so that a late answer is not taken for a later one.
     */
    bool awaits_answer;
    Buffer ranges;

    /* When each disk had last been written, as its turn began in this pass and in the last whole one. */
    struct timespec written, trimmed[GUEST_DISK_COUNT];
} Trim;

static Trim trim;

bool disk_trim_is_running(void) {
    return trim.phase != TRIM_RESTING;
}

static size_t range_count(void) {
    return buffer_size(&trim.ranges) / sizeof(FreeRange);
}

static FreeRange range_at(size_t index) {
    FreeRange range;

    memcpy(&range, buffer_data(&trim.ranges) + index * sizeof range, sizeof range);
    return range;
}

static uint64_t least_worthwhile(void) {
    return trim.is_for_save ? LEAST_FOR_SAVE : LEAST_OTHERWISE;
}

static usec_t pass_deadline(void) {
    return trim.began + setting_number(KEY_AGENT_TIMEOUT);
}

/* The work in a child */

/* Walks over the bytes that are free in the guest, and are data in the host's file. */
typedef struct Walk {
    int disk;
    size_t index;
    uint64_t at, data_end;
} Walk;

/* Returns 1 with the next piece, or 0 at the end. */
static int walk_next(Walk *walk, uint64_t *ret_start, uint64_t *ret_size) {
    while (walk->index < range_count()) {
        FreeRange range = range_at(walk->index);
        uint64_t size;

        walk->at = MAX(walk->at, free_range_start(range));
        if (walk->at >= free_range_end(range)) {
            walk->index++;
        } else if (walk->at >= walk->data_end) {
            int r = file_next_extent(walk->disk, &walk->at, &size);
            if (r <= 0)
                return r;
            walk->data_end = walk->at + size;
        } else {
            *ret_start = walk->at;
            *ret_size = MIN(MIN(walk->data_end, free_range_end(range)) - walk->at, PUNCH_MAX);
            walk->at += *ret_size;
            return 1;
        }
    }
    return 0;
}

static Walk walk_begin(void) {
    return (Walk){.disk = sandbox_files()->punchable[trim.disk]};
}

/* Returns 1 if there is enough to give back. */
static int count_blocks(Error *error) {
    Walk walk = walk_begin();
    uint64_t start = 0, size = 0;

    for (uint64_t total = 0; total < least_worthwhile(); total += size) {
        int r = walk_next(&walk, &start, &size);
        if (r <= 0)
            return r;
    }
    return 1;
}

/* Returns 1 if the time was up before the end. */
static int punch_blocks(Error *error) {
    usec_t deadline = now(CLOCK_MONOTONIC) + HOLD_TIME;
    Walk walk = walk_begin();
    uint64_t start = 0, size = 0;

    do {
        int r = walk_next(&walk, &start, &size);
        if (r <= 0)
            return r;
        if (fallocate(walk.disk, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)size) < 0)
            return -errno;
    } while (now(CLOCK_MONOTONIC) < deadline);
    return 1;
}

/* A pass */

static void end_pass(void) {
    usec_t current = now(CLOCK_MONOTONIC);

    trim.phase = TRIM_RESTING;
    trim.next_pass = current + MAX(PASS_INTERVAL, REST_FACTOR * (current - trim.began));
    buffer_done(&trim.ranges);
}

static void release(void) {
    Fields order = {0};

    fields_add_number(&order, "release", 1);
    agent_send_fields(FRAME_TRIM, 0, &order);
}

static void ask(bool holds) {
    Fields order = {0};

    if (now(CLOCK_MONOTONIC) >= pass_deadline()) {
        end_pass();
        return;
    }
    trim.phase = TRIM_ASKING;
    trim.holds = holds;
    trim.awaits_answer = true;

    fields_add(&order, "disk", trim.disk == GUEST_DISK_SCRATCH ? "scratch" : "workspace");
    fields_add_number(&order, "from", trim.from);
    fields_add_number(&order, "hold", holds);
    /* What the guest writes out now, it need not write while it stands still. */
    fields_add_number(&order, "flush", trim.is_for_save && !holds && trim.from == 0);
    fields_add_number(&order, "patience", setting_number(KEY_AGENT_TIMEOUT) / 4);
    agent_send_fields(FRAME_TRIM, 0, &order);
}

static bool disk_needs_a_look(GuestDisk disk) {
    struct stat st;

    if (fstat(sandbox_files()->punchable[disk], &st) < 0)
        return false;
    if ((uint64_t)st.st_blocks * S_BLKSIZE < least_worthwhile())
        return false;
    trim.written = st.st_mtim;
    /* A deletion takes a moment to reach the disk, and a save cannot wait for that. */
    return trim.is_for_save || !timespec_equal(st.st_mtim, trim.trimmed[disk]);
}

static void go_to_disk(GuestDisk disk) {
    while (disk < GUEST_DISK_COUNT && !disk_needs_a_look(disk))
        disk++;
    if (disk == GUEST_DISK_COUNT) {
        end_pass();
        return;
    }
    trim.disk = disk;
    trim.from = 0;
    ask(/* holds= */ false);
}

static void go_past_ranges(void) {
    if (range_count() == FREE_RANGES_MAX) {
        trim.from = free_range_end(range_at(FREE_RANGES_MAX - 1));
        ask(/* holds= */ false);
        return;
    }
    /* An empty list may mean that the agent failed, so the next pass tries again. */
    if (range_count() > 0)
        trim.trimmed[trim.disk] = trim.written;
    go_to_disk(trim.disk + 1);
}

/* After a failure, the blocks only stay where they are. */
static void on_work_done(int result, Error *error) {
    if (trim.holds)
        release();
    if (result > 0)
        ask(/* holds= */ true);
    else
        go_past_ranges();
}

static void begin_pass(bool is_for_save) {
    trim.began = now(CLOCK_MONOTONIC);
    trim.is_for_save = is_for_save;
    if (agent_has_feature(LINK_FEATURE_TRIM) && !trim.awaits_answer)
        go_to_disk(GUEST_DISK_SCRATCH);
    else
        end_pass();
}

void disk_trim_begin_for_save(void) {
    begin_pass(/* is_for_save= */ true);
}

static bool ranges_are_valid(void) {
    uint64_t earliest = trim.from;

    if (buffer_size(&trim.ranges) % sizeof(FreeRange) != 0)
        return false;
    for (size_t i = 0; i < range_count(); i++) {
        uint64_t start = free_range_start(range_at(i)), end = free_range_end(range_at(i));

        if (start < earliest || end == start || end > sandbox_disk_size())
            return false;
        earliest = end;
    }
    return true;
}

int disk_trim_on_frame(const Frame *frame) {
    if (!trim.awaits_answer || frame->channel != 0)
        return -EPROTO;
    trim.awaits_answer = false;
    if (trim.phase != TRIM_ASKING)
        return 0;

    buffer_done(&trim.ranges);
    int r = buffer_append(&trim.ranges, frame->payload, frame->size);
    if (r >= 0 && !ranges_are_valid())
        return -EPROTO;
    if (r < 0 || lifecycle_is_ending() || blocking_work_is_running()) {
        release();
        end_pass();
        return 0;
    }

    /* With an empty list, the agent holds nothing. */
    if (range_count() == 0) {
        go_past_ranges();
        return 0;
    }
    trim.phase = TRIM_WORKING;
    blocking_work_start(trim.holds ? punch_blocks : count_blocks, on_work_done);
    return 0;
}

usec_t disk_trim_settle(usec_t current, bool may_begin) {
    /* A sandbox that is ending does not report the end of its work, but its agent may have a last order. */
    if (trim.phase == TRIM_WORKING && !blocking_work_is_running()) {
        release();
        agent_link_flush();
        end_pass();
    }
    if (lifecycle_state() != STATE_RUNNING)
        return FOREVER;

    /* A guest's file system must stay frozen for as long as a child punches, so only a question is given up.
     * A save may be waiting for the pass, so the loop must settle again at once. */
    if (trim.phase == TRIM_ASKING && current >= pass_deadline()) {
        release();
        end_pass();
        return current;
    }
    if (trim.next_pass == 0)
        trim.next_pass = current + PASS_INTERVAL;
    if (trim.phase == TRIM_RESTING && may_begin && current >= trim.next_pass)
        begin_pass(/* is_for_save= */ false);

    if (trim.phase == TRIM_ASKING)
        return pass_deadline();
    return trim.phase == TRIM_RESTING && may_begin ? trim.next_pass : FOREVER;
}

void disk_trim_done(void) {
    buffer_done(&trim.ranges);
    trim = (Trim){0};
}
