/* Tells the host which blocks of a disk are free, so that it can drop them.
 *
 * Firecracker's disks take no discard requests, so the supervisor punches the holes. A block that is free
 * now could be written a moment later, and the hole would then destroy data. So for a question with hold=1,
 * the file system stays frozen from before the list is made until the host sends release=1.
 *
 * Freezing waits for every write that has begun, which can take long, so a child does it and makes the list.
 * The agent's own work may touch the frozen file system, and would then never read the host's release. So
 * the agent does nothing else while it holds a file system. And if it is already stuck when the child is
 * ready, the child thaws again: the child puts one byte in a pipe, and whoever reads that has to thaw. */
#include "free-space.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#include <linux/fs.h>
#include <linux/fsmap.h>

#include "agent-paths.h"
#include "boot.h"
#include "file.h"
#include "free-blocks.h"
#include "process.h"
#include "shared-memory.h"
#include "volumes.h"
#include "wait-for.h"

#define RECORDS_AT_ONCE 512

/* The agent and its child share this. */
typedef struct Listing {
    bool may_be_frozen;
    size_t count;
    FreeRange ranges[FREE_RANGES_MAX];
} Listing;

typedef struct Question {
    int file_system;
    uint64_t from; /* in bytes */
    bool holds, flushes, is_cancelled;
    bool is_frozen_already; /* It is a volume of a sandbox that is ending. */
    usec_t patience;

    pid_t child;
    int handover[2];
    Listing *listing;
} Question;

#define NO_QUESTION ((Question){.file_system = -1, .handover = {-1, -1}})

static Question question = NO_QUESTION;

/* The child */

static void add_range(Listing *listing, uint64_t start, uint64_t end) {
    /* The workload may have made a file system with smaller blocks. */
    uint64_t first = howmany(start, FREE_BLOCK_SIZE);
    uint64_t stop = MIN(end / FREE_BLOCK_SIZE, UINT32_MAX);

    if (first >= stop)
        return;
    listing->ranges[listing->count] =
        (FreeRange){htole32((uint32_t)first), htole32((uint32_t)(stop - first))};
    listing->count++;
}

static int list_free_ranges(int file_system, uint64_t from, Listing *listing) {
    auto_free struct fsmap_head *head = calloc(1, fsmap_sizeof(RECORDS_AT_ONCE));
    uint64_t listed = from;
    struct stat st;

    if (!head)
        return -ENOMEM;
    if (fstat(file_system, &st) < 0)
        return -errno;
    head->fmh_count = RECORDS_AT_ONCE;
    head->fmh_keys[0] = (struct fsmap){.fmr_device = (uint32_t)st.st_dev, .fmr_physical = from};
    head->fmh_keys[1] = (struct fsmap){.fmr_device = (uint32_t)st.st_dev,
                                       .fmr_flags = UINT32_MAX,
                                       .fmr_physical = UINT64_MAX,
                                       .fmr_owner = UINT64_MAX,
                                       .fmr_offset = UINT64_MAX};
    for (;;) {
        if (ioctl(file_system, FS_IOC_GETFSMAP, head) < 0)
            return -errno;
        if (head->fmh_entries == 0)
            return 0;

        for (size_t i = 0; i < head->fmh_entries; i++) {
            const struct fsmap *record = &head->fmh_recs[i];
            uint64_t end = record->fmr_physical + record->fmr_length;

            if (!(record->fmr_flags & FMR_OF_SPECIAL_OWNER) || record->fmr_owner != FMR_OWN_FREE)
                continue;
            /* The host refuses ranges that overlap, which a file system in use could give. */
            add_range(listing, MAX(record->fmr_physical, listed), end);
            listed = MAX(listed, end);
            if (listing->count == FREE_RANGES_MAX)
                return 0;
        }
        if (head->fmh_recs[head->fmh_entries - 1].fmr_flags & FMR_OF_LAST)
            return 0;
        fsmap_advance(head);
    }
}

static void thaw(void) {
    if (question.listing->may_be_frozen)
        (void)ioctl(question.file_system, FITHAW, 0);
    question.listing->may_be_frozen = false;
}

static int freeze(void) {
    /* This is set first, because a signal that kills the child takes effect as the call returns. */
    question.listing->may_be_frozen = true;
    if (ioctl(question.file_system, FIFREEZE, 0) == 0)
        return 0;
    question.listing->may_be_frozen = false;
    return -errno;
}

/* Some kernels make a file system read-only when its journal fails, and then let a freeze succeed. Blocks
 * whose release never reached the disk are free in their memory, and still hold a file for the next guest. */
static bool is_writable(int file_system) {
    struct statvfs fs;

    if (fstatvfs(file_system, &fs) < 0)
        return false;
    return !(fs.f_flag & ST_RDONLY);
}

static int run_child(void *userdata) {
    const int kept[] = {question.file_system, question.handover[0], question.handover[1]};
    char token = 0;

    /* A copy of a channel's pipe would keep its command from seeing the end of its input. */
    if (process_close_all_except(kept, COUNT_OF(kept)) < 0)
        return EXIT_FAILURE;
    if (question.flushes)
        (void)syncfs(question.file_system);
    if (question.holds && !question.is_frozen_already && freeze() < 0)
        return EXIT_FAILURE;
    if (!is_writable(question.file_system))
        return EXIT_FAILURE;
    /* What was listed before a failure is still right. */
    (void)list_free_ranges(question.file_system, question.from, question.listing);

    if (write(question.handover[1], &token, 1) != 1 || !question.holds)
        return EXIT_SUCCESS;
    (void)poll(NULL, 0, (int)(question.patience / MSEC));
    if (read(question.handover[0], &token, 1) == 1)
        thaw();
    return EXIT_SUCCESS;
}

/* The agent */

/* The workload may have mounted something else there, whose free blocks say nothing about the disk. */
static int open_file_system(const char *disk, bool *ret_is_frozen) {
    bool is_scratch = str_equal(disk, "scratch");
    struct stat folder, device;

    if (!is_scratch && !str_equal(disk, "workspace"))
        return volumes_open_writable(disk, ret_is_frozen);
    auto_close int fd = is_scratch ? dir_open(boot_scratch_fd(), ".") : dir_open(AT_FDCWD, WORKSPACE);
    if (fd < 0)
        return fd;
    if (fstat(fd, &folder) < 0)
        return -errno;
    if (stat(is_scratch ? SCRATCH_DISK : WORKSPACE_DISK, &device) < 0)
        return -errno;
    if (folder.st_dev != device.st_rdev)
        return -ENODEV;
    return take_fd(&fd);
}

static int start_child(const Frame *frame) {
    question.from = frame_number(frame, "from", 0);
    question.holds = frame_number(frame, "hold", 0);
    question.flushes = frame_number(frame, "flush", 0);
    question.patience = frame_number(frame, "patience", SECOND);
    question.file_system =
        open_file_system(frame_field(frame, "disk", NULL) ?: "", &question.is_frozen_already);
    if (question.file_system < 0)
        return question.file_system;

    question.listing = shared_memory_new(sizeof *question.listing);
    if (!question.listing)
        return -ENOMEM;
    if (pipe2(question.handover, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;

    int pid = process_spawn(&(Spawn){.function = run_child});
    if (pid < 0)
        return pid;
    question.child = pid;
    /* The pipe then ends when the child does. */
    fd_close(&question.handover[1]);
    return 0;
}

static void end_question(void) {
    if (question.child > 0) {
        (void)kill(question.child, SIGKILL);
        (void)process_wait(question.child);
    }
    if (question.listing) {
        thaw();
        shared_memory_free(question.listing, sizeof *question.listing);
    }
    fd_close(&question.file_system);
    fd_close(&question.handover[0]);
    fd_close(&question.handover[1]);
    question = NO_QUESTION;
}

static void answer_with_nothing(Link *link) {
    end_question();
    link_send(link, FRAME_TRIM, 0, 0, NULL, 0);
}

void free_space_stop(Link *link) {
    if (question.child > 0)
        answer_with_nothing(link);
}

static bool is_release(const Frame *frame) {
    return frame->type == FRAME_TRIM && frame_number(frame, "release", 0);
}

void free_space_handle_frame(Link *link, const Frame *frame) {
    if (is_release(frame)) {
        /* The host has stopped waiting for the answer. A child that is freezing dies only once it is done. */
        question.is_cancelled = question.child > 0;
        if (question.is_cancelled)
            (void)kill(question.child, SIGKILL);
        return;
    }
    if (start_child(frame) < 0)
        answer_with_nothing(link);
}

struct pollfd free_space_prepare_poll(void) {
    return (struct pollfd){.fd = question.handover[0], .events = POLLIN};
}

/* Answers pings, and queues every other frame in `deferred`. */
static int await_release(Link *link, Link *deferred) {
    for (;;) {
        Frame frame;

        int r = link_next(link, &frame);
        if (r < 0)
            return r;
        if (r > 0 && is_release(&frame))
            return 0;
        if (r > 0 && frame.type == FRAME_PING)
            link_send(link, FRAME_PONG, 0, 0, NULL, 0);
        else if (r > 0)
            link_send(deferred, frame.type, frame.channel, frame.stream, frame.payload, frame.size);
        if (r > 0)
            continue;

        r = link_flush(link);
        if (r < 0)
            return r;
        (void)wait_for(link->fd, link_pending(link) ? POLLIN | POLLOUT : POLLIN, HOUR);
        r = link_fill(link);
        if (r < 0)
            return r;
    }
}

static int hold_until_released(Link *link) {
    ON_EXIT(link_done) Link deferred = {.fd = -1};

    int r = await_release(link, &deferred);
    if (r < 0)
        return r;
    if (deferred.overflowed)
        return -ENOBUFS;

    /* The deferred frames go back in front of what has been read since. */
    r = buffer_append(&deferred.out, buffer_data(&link->in), buffer_size(&link->in));
    if (r < 0)
        return r;
    buffer_done(&link->in);
    link->in = deferred.out;
    deferred.out = (Buffer){0};
    return 0;
}

int free_space_dispatch(Link *link) {
    char token;

    ssize_t n = read(question.handover[0], &token, 1);
    /* The child has taken the byte back, and is about to end. */
    if (n < 0 && errno == EAGAIN)
        return 0;
    if (n != 1 || question.is_cancelled || question.listing->count == 0) {
        answer_with_nothing(link);
        return 0;
    }

    const Listing *listing = question.listing;
    link_send(link, FRAME_TRIM, 0, 0, listing->ranges, listing->count * sizeof(FreeRange));
    int r = question.holds ? hold_until_released(link) : 0;
    /* If the link has failed, the host may still be making holes, so the file system must stay frozen. */
    if (r < 0)
        return r;
    end_question();
    return 0;
}
