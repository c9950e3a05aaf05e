/* Counts full disks and failed writes with kprobes.
 *
 * Checking the free space when a command ends would miss the usual case, in which a program gets ENOSPC,
 * removes its temporary files and goes on. ext4 calls ext4_should_retry_alloc() each time that it is about to
 * return ENOSPC, and at no other time. So a counter on that function sees every refusal, and costs nothing in
 * between. On a kernel that has no kprobes, the agent falls back on checking the free space.
 *
 * The host's disk can also run full for a while. The guest sees that as a failure to write pages back, which
 * its kernel records with __filemap_set_wb_err().
 *
 * A failed write to a volume's journal takes another way. The block layer logs it, for which it calls
 * blk_status_to_str(), and ext4 then calls jbd2_journal_abort(). The volume takes no more writes until
 * another guest mounts it. */
#include "disk-space.h"

#include <sys/statfs.h>
#include <sys/syscall.h>

#include <linux/perf_event.h>

#include "agent-paths.h"
#include "file.h"

#define CPUS_MAX 32
/* A file system with fewer free blocks than this counts as full. */
#define FREE_BLOCKS_MIN 16

/* Counts the calls of a kernel function. It needs one counter for each CPU. */
typedef struct Probe {
    const char *function;
    int counters[CPUS_MAX];
    size_t counter_count;
} Probe;

static Probe refusals = {.function = "ext4_should_retry_alloc"};
static Probe failed_writes = {.function = "__filemap_set_wb_err"};
static Probe disk_errors = {.function = "blk_status_to_str"};
static Probe aborted_journals = {.function = "jbd2_journal_abort"};
/* How many of the failed writes some command's ending has reported. */
static uint64_t reported_failures;

static void probe_open(Probe *probe, uint32_t kprobe_type) {
    struct perf_event_attr event = {
        .type = kprobe_type,
        .size = sizeof event,
        .kprobe_func = (uintptr_t)probe->function,
    };
    long cpu_count = sysconf(_SC_NPROCESSORS_ONLN);

    for (int cpu = 0; cpu < MIN(cpu_count, CPUS_MAX); cpu++) {
        int fd = (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd >= 0)
            probe->counters[probe->counter_count++] = fd;
    }
}

static uint64_t probe_read(const Probe *probe) {
    uint64_t sum = 0;

    for (size_t i = 0; i < probe->counter_count; i++) {
        uint64_t count;

        if (read(probe->counters[i], &count, sizeof count) == sizeof count)
            sum += count;
    }
    return sum;
}

static bool has_volume_drive(void) {
    char device[16];

    snprintf(device, sizeof device, DISK_PREFIX "%c", FIRST_VOLUME_LETTER);
    return access(device, F_OK) == 0;
}

void space_watch(void) {
    uint64_t kprobe_type;

    if (file_read_counter(AT_FDCWD, "/sys/bus/event_source/devices/kprobe/type", "", &kprobe_type) < 0)
        return;
    probe_open(&refusals, (uint32_t)kprobe_type);
    probe_open(&failed_writes, (uint32_t)kprobe_type);
    if (!has_volume_drive())
        return;
    probe_open(&disk_errors, (uint32_t)kprobe_type);
    probe_open(&aborted_journals, (uint32_t)kprobe_type);
}

static bool is_full(const char *path) {
    struct statfs fs;

    if (statfs(path, &fs) < 0)
        return false;
    return fs.f_bavail < FREE_BLOCKS_MIN || fs.f_ffree == 0;
}

static bool any_disk_is_full(void) {
    if (is_full("/"))
        return true;
    return is_full(WORKSPACE);
}

static SpaceMark current_state(void) {
    SpaceMark mark = {.refusals = probe_read(&refusals), .failed_writes = probe_read(&failed_writes)};

    if (refusals.counter_count == 0)
        mark.full = any_disk_is_full();
    return mark;
}

SpaceMark space_mark(bool for_command) {
    SpaceMark mark = current_state();

    /* The kernel also writes pages back while no command runs. Nobody else would report those failures. */
    mark.for_command = for_command;
    if (for_command)
        mark.failed_writes = reported_failures;
    return mark;
}

void space_report(SpaceMark mark, Fields *exit) {
    SpaceMark current = current_state();

    if (mark.for_command)
        reported_failures = current.failed_writes;
    fields_add_number(exit, "disk_full", current.full || current.refusals > mark.refusals);
    fields_add_number(exit, "write_failed", current.failed_writes > mark.failed_writes);
    /* Damage on the volume also aborts its journal, but that is not the host's fault. */
    if (mark.for_command && probe_read(&disk_errors) > 0 && probe_read(&aborted_journals) > 0)
        fields_add_number(exit, "volume_failed", 1);
}
