/* Gives the blocks of the guest's deleted files back to the host: before a save, from time to time,
 * and for a volume also as the sandbox ends.
 *
 * A pass takes the disks in turn. It asks the agent for the free blocks, and counts those that the host's
 * file still has. If they are worth it, it asks again with the guest's file system held frozen, punches them
 * out, and releases the file system. So a guest with nothing to give back is never held up. In the last
 * pass nothing waits for the volumes any more, so that one punches at once, with no count.
 *
 * A guest that lies about its free blocks destroys only its own files. */
#include "disk-trim.h"

#include "agent-features.h"
#include "agent-link.h"
#include "blocking-work.h"
#include "file.h"
#include "free-blocks.h"
#include "guest-volumes.h"
#include "lifecycle.h"
#include "sandbox-spec.h"
#include "save-disks.h"
#include "volume.h"

/* How much a disk must have to give back, before a save and at other times. */
#define LEAST_FOR_SAVE MIB
#define LEAST_OTHERWISE (8 * MIB)
#define PASS_INTERVAL (10 * SECOND)
/* Passes take no more than about this share of a guest's time. */
#define REST_FACTOR 10
/* After punching for this long, the guest's writers get a turn. */
#define HOLD_TIME (250 * MSEC)
#define PUNCH_MAX (64 * MIB)
/* The disks are numbered as in GuestDisk, and the volumes follow. */
#define DISKS_MAX (GUEST_DISK_COUNT + VOLUME_MOUNTS_MAX)

typedef enum TrimOccasion {
    TRIM_BY_THE_CLOCK,
    TRIM_FOR_SAVE,
    TRIM_AT_THE_END,
} TrimOccasion;

typedef enum TrimPhase {
    TRIM_RESTING,
    TRIM_ASKING,
    TRIM_WORKING, /* A child counts or punches. */
} TrimPhase;

typedef struct Trim {
    TrimPhase phase;
    usec_t began, next_pass;
    TrimOccasion occasion;
    /* This is set from when the last pass is asked for. */
    void (*on_last_pass_done)(void);

    unsigned disk;
    uint64_t from;
    bool holds;
    /* This stays set after a pass that gave up waiting, so that a late answer is not taken for a later one.
     */
    bool awaits_answer;
    Buffer ranges;

    /* When each disk had last been written, as its turn began in this pass and in the last whole one. */
    struct timespec written, trimmed[DISKS_MAX];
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
    return trim.occasion == TRIM_FOR_SAVE ? LEAST_FOR_SAVE : LEAST_OTHERWISE;
}

static usec_t pass_deadline(void) {
    if (trim.occasion == TRIM_AT_THE_END)
        return lifecycle_deadline();
    return trim.began + setting_number(KEY_AGENT_TIMEOUT);
}

/* The disks */

/* Returns NULL for a disk that is no volume. */
static const json_t *attachment_of(unsigned disk) {
    return disk < GUEST_DISK_COUNT ? NULL : json_array_get(sandbox_spec()->volumes, disk - GUEST_DISK_COUNT);
}

/* Returns -1 for a disk that the sandbox does not have, or cannot delete files from. */
static int descriptor_of(unsigned disk) {
    const json_t *attachment = attachment_of(disk);

    if (disk < GUEST_DISK_COUNT)
        return sandbox_files()->punchable[disk];
    if (!attachment || json_get_flag(attachment, "read_only"))
        return -1;
    return sandbox_files()->volumes[disk - GUEST_DISK_COUNT];
}

/* To its guest, a volume's drive may be as large as any volume. */
static uint64_t capacity_of(unsigned disk) {
    return disk < GUEST_DISK_COUNT ? sandbox_disk_size() : VOLUME_SIZE_MAX;
}

static void add_disk_name(Fields *order, unsigned disk) {
    if (disk >= GUEST_DISK_COUNT)
        fields_add(order, "disk", volume_drive_name(disk - GUEST_DISK_COUNT).text);
    else
        fields_add(order, "disk", disk == GUEST_DISK_SCRATCH ? "scratch" : "workspace");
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
    return (Walk){.disk = descriptor_of(trim.disk)};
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
    usec_t deadline = trim.occasion == TRIM_AT_THE_END ? pass_deadline() : now(CLOCK_MONOTONIC) + HOLD_TIME;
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
    if (trim.occasion == TRIM_AT_THE_END && guest_volumes_are_flushing())
        trim.on_last_pass_done();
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
    trim.holds = holds || trim.occasion == TRIM_AT_THE_END;
    trim.awaits_answer = true;

    add_disk_name(&order, trim.disk);
    fields_add_number(&order, "from", trim.from);
    fields_add_number(&order, "hold", trim.holds);
    /* What the guest writes out now, it need not write while it stands still. */
    fields_add_number(&order, "flush", trim.occasion == TRIM_FOR_SAVE && !holds && trim.from == 0);
    fields_add_number(&order, "patience", setting_number(KEY_AGENT_TIMEOUT) / 4);
    agent_send_fields(FRAME_TRIM, 0, &order);
}

static bool outlives_sandbox(unsigned disk) {
    return attachment_of(disk) && attachment_writes_volume(attachment_of(disk));
}

static bool disk_needs_a_look(unsigned disk) {
    struct stat st;

    if (trim.occasion == TRIM_AT_THE_END && !outlives_sandbox(disk))
        return false;
    if (descriptor_of(disk) < 0 || fstat(descriptor_of(disk), &st) < 0)
        return false;
    if ((uint64_t)st.st_blocks * S_BLKSIZE < least_worthwhile())
        return false;
    trim.written = st.st_mtim;
    /* A deletion takes a moment to reach the disk, and only a pass by the clock can wait for that. */
    return trim.occasion != TRIM_BY_THE_CLOCK || !timespec_equal(trim.written, trim.trimmed[disk]);
}

static void go_to_disk(unsigned disk) {
    while (disk < DISKS_MAX && !disk_needs_a_look(disk))
        disk++;
    if (disk == DISKS_MAX) {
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

static void begin_pass(TrimOccasion occasion) {
    trim.began = now(CLOCK_MONOTONIC);
    trim.occasion = occasion;
    if (agent_has_feature(LINK_FEATURE_TRIM) && !trim.awaits_answer)
        go_to_disk(GUEST_DISK_SCRATCH);
    else
        end_pass();
}

void disk_trim_begin_for_save(void) {
    begin_pass(TRIM_FOR_SAVE);
}

bool disk_trim_begin_last(void (*on_done)(void)) {
    /* A save quiesces the link, so no question would reach the agent. */
    if (save_is_in_progress())
        return false;
    trim.on_last_pass_done = on_done;
    return true;
}

static bool is_in_last_pass(void) {
    return trim.occasion == TRIM_AT_THE_END && guest_volumes_are_flushing();
}

static bool ranges_are_valid(void) {
    uint64_t earliest = trim.from;

    if (buffer_size(&trim.ranges) % sizeof(FreeRange) != 0)
        return false;
    for (size_t i = 0; i < range_count(); i++) {
        uint64_t start = free_range_start(range_at(i)), end = free_range_end(range_at(i));

        if (start < earliest || end == start || end > capacity_of(trim.disk))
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
    bool is_too_late = lifecycle_is_ending() && !is_in_last_pass();
    if (r < 0 || is_too_late || blocking_work_is_running()) {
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

static void settle_while_ending(void) {
    /* A sandbox that is ending does not report the end of its work, but its agent may have a last order. */
    if (trim.phase == TRIM_WORKING && !blocking_work_is_running()) {
        release();
        if (is_in_last_pass())
            go_past_ranges();
        else
            end_pass();
    }
    /* A child may have been at work when the last pass was asked for. */
    if (trim.on_last_pass_done && trim.occasion != TRIM_AT_THE_END && !blocking_work_is_running())
        begin_pass(TRIM_AT_THE_END);
}

usec_t disk_trim_settle(usec_t current, bool may_begin) {
    if (guest_volumes_are_flushing())
        settle_while_ending();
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
        begin_pass(TRIM_BY_THE_CLOCK);

    if (trim.phase == TRIM_ASKING)
        return pass_deadline();
    return trim.phase == TRIM_RESTING && may_begin ? trim.next_pass : FOREVER;
}

void disk_trim_done(void) {
    buffer_done(&trim.ranges);
    trim = (Trim){0};
}
