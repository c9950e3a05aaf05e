/* Starts the writeback of the job's large files whenever its unit reaches MemoryHigh=.
 *
 * The page cache of those files is charged to the unit, and a dirty page cannot be reclaimed until it has
 * been written. With MGLRU, reclaim may neither start that write nor wait for it, and at MemoryMax= the
 * kernel then kills the VMM. MemoryHigh= makes the writers wait instead, and this file gives them something
 * to wait for.
 *
 * Below the limit this writes nothing, so the disks of a short job never reach the host's disk. Starting
 * a writeback blocks while that disk is busy, so it is done in a child. The child is started when the limit
 * is first reached, and stays until the supervisor exits. */
#include "writeback.h"

#include <poll.h>
#include <sys/prctl.h>

#include <systemd/sd-event.h>

#include "file.h"
#include "process.h"
#include "sandbox-spec.h"
#include "snapshot.h"

static sd_event_source *first_shortage;

/* The kernel reports a change of memory.events until the file is read. */
static int acknowledge(int memory_events) {
    char counters[256];

    return pread(memory_events, counters, sizeof counters, 0) < 0 ? -errno : 0;
}

/* This does not wait for the result. Waiting would consume a write error, which the fsync() that stores a
 * snapshot must see. */
static void start_writeback(int fd) {
    if (fd >= 0)
        (void)sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static void write_saved_file_back(const JobFiles *files, const char *name) {
    auto_close int fd = openat(files->saves, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    start_writeback(fd);
}

static void write_files_back(const JobFiles *files) {
    start_writeback(files->scratch);
    start_writeback(files->workspace);
    start_writeback(files->vmm_dump);
    for (unsigned i = 0; i < sandbox_machine()->volumes; i++) {
        auto_close int copy =
            openat(files->saves, volume_drive_name(i).text, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        start_writeback(files->volumes[i]);
        start_writeback(copy);
    }
    PART_EACH (part, PARTS_OF_SUPERVISOR)
        write_saved_file_back(files, part_names[part]);
    write_saved_file_back(files, SNAPSHOT_CHANGES);
}

/* The kernel reports at most 100 changes a second, which also limits the rate of this loop. */
static int run_child(void *userdata) {
    int memory_events = *(const int *)userdata;
    const JobFiles *files = sandbox_files();
    const int own[] = {memory_events, files->scratch, files->workspace, files->vmm_dump, files->saves};
    int kept[COUNT_OF(own) + VOLUME_MOUNTS_MAX];

    memcpy(kept, own, sizeof own);
    memcpy(kept + COUNT_OF(own), files->volumes, sizeof files->volumes);
    (void)prctl(PR_SET_NAME, "sbx-writeback");
    /* A connection that the supervisor closes would stay open for as long as the child had a copy of it. */
    if (process_close_all_except(kept, COUNT_OF(own) + sandbox_machine()->volumes) < 0)
        return EXIT_FAILURE;
    for (;;) {
        write_files_back(files);
        if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){memory_events, POLLPRI, 0}, 1, -1)) < 0)
            return EXIT_FAILURE;
        if (acknowledge(memory_events) < 0)
            return EXIT_FAILURE;
    }
}

static int on_first_shortage(sd_event_source *source, int memory_events, uint32_t events, void *userdata) {
    /* A failure here makes sd-event disable the source. */
    int r = acknowledge(memory_events);
    if (r < 0)
        return r;

    int pid =
        process_spawn(&(Spawn){.function = run_child, .userdata = &memory_events, .dies_with_parent = true});
    /* If the child could not be started, the next shortage tries again. */
    if (pid >= 0)
        writeback_done();
    return 0;
}

int writeback_watch(int memory_events) {
    if (memory_events < 0)
        return 0;
    /* A file that has never been read counts as changed. */
    int r = acknowledge(memory_events);
    if (r < 0)
        return r;
    return sd_event_add_io(SD_EVENT_DEFAULT, &first_shortage, memory_events, EPOLLPRI, on_first_shortage,
                           NULL);
}

void writeback_done(void) {
    first_shortage = sd_event_source_disable_unref(first_shortage);
}
