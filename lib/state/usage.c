/* Reads a unit's counters, and adds up the figures of several runs. */
#include "usage.h"

#include "file.h"
#include "slot.h"

#define SLICE_CGROUP "/sys/fs/cgroup/microvm.slice"
#define VMM_PROCESSES "vmm/cgroup.procs"

const UsageFigure usage_figures[USAGE_KIND_COUNT] = {
    [USAGE_CPU] = {"cpu_usec", "cpu.stat", "usage_usec ", "SBX_CPU_USEC"},
    [USAGE_MEMORY_PEAK] = {"memory_peak_bytes", "memory.peak", "", "SBX_MEMORY_PEAK_BYTES"},
    [USAGE_READ] = {"io_read_bytes", "io.stat", "rbytes=", "SBX_IO_READ_BYTES"},
    [USAGE_WRITTEN] = {"io_written_bytes", "io.stat", "wbytes=", "SBX_IO_WRITTEN_BYTES"},
    [USAGE_RUNNING_TIME] = {"running_usec"},
};

void usage_add(Usage *total, const Usage *run) {
    for (UsageKind kind = 0; kind < USAGE_KIND_COUNT; kind++) {
        if (kind == USAGE_MEMORY_PEAK)
            total->of[kind] = MAX(total->of[kind], run->of[kind]);
        else
            total->of[kind] = MIN(total->of[kind] + run->of[kind], INT64_MAX);
    }
}

void usage_raise(Usage *total, const Usage *other) {
    for (UsageKind kind = 0; kind < USAGE_KIND_COUNT; kind++)
        total->of[kind] = MAX(total->of[kind], other->of[kind]);
}

json_t *usage_to_json(const Usage *usage) {
    auto_json json_t *object = json_object();

    for (UsageKind kind = 0; kind < USAGE_KIND_COUNT; kind++) {
        json_t *figure = json_integer((json_int_t)usage->of[kind]);
        if (json_object_set_new(object, usage_figures[kind].member, figure) < 0)
            return NULL;
    }
    return TAKE(object);
}

Usage usage_from_json(const json_t *object) {
    Usage usage;

    for (UsageKind kind = 0; kind < USAGE_KIND_COUNT; kind++) {
        json_int_t figure = json_integer_value(json_object_get(object, usage_figures[kind].member));
        usage.of[kind] = (uint64_t)MAX(figure, 0);
    }
    return usage;
}

int usage_open_cgroup(const char *job) {
    char path[sizeof SLICE_CGROUP + sizeof(JobPath)];

    snprintf(path, sizeof path, SLICE_CGROUP "/%s", job_unit(job).text);
    return dir_open(AT_FDCWD, path);
}

/* The clock may have been set back since. */
static usec_t time_since_start(const json_t *record, usec_t end) {
    usec_t start = json_get_number(record, "created_usec", end);

    return end - MIN(start, end);
}

int usage_read_counter(int cgroup, const json_t *record, UsageKind kind, uint64_t *ret) {
    uint64_t before = kind == USAGE_CPU ? json_get_number(record, USAGE_CPU_IN_POOL, 0) : 0;
    uint64_t value = 0;

    int r = file_read_counter(cgroup, usage_figures[kind].file, usage_figures[kind].key, &value);
    if (r < 0)
        return r;
    *ret = value - MIN(value, before);
    return 0;
}

Usage usage_of_live_run(int cgroup, const json_t *record) {
    Usage usage = {0};

    for (UsageKind kind = 0; kind < USAGE_COUNTER_COUNT; kind++) {
        uint64_t value;
        if (usage_read_counter(cgroup, record, kind, &value) >= 0)
            usage.of[kind] = MIN(value, INT64_MAX);
    }
    usage.of[USAGE_RUNNING_TIME] = time_since_start(record, now(CLOCK_REALTIME));
    return usage;
}

Usage usage_of_ended_run(const json_t *record) {
    Usage usage = usage_from_json(record);

    usage.of[USAGE_RUNNING_TIME] = time_since_start(record, json_get_number(record, "ended_usec", 0));
    return usage;
}

/* The second number in statm is the count of resident pages. */
static int read_resident_size(const char *pid, uint64_t *ret) {
    auto_free char *text = NULL;
    char path[48];

    snprintf(path, sizeof path, "/proc/%.20s/statm", pid);
    int r = file_read(AT_FDCWD, path, KIB, &text, NULL);
    if (r < 0)
        return r;
    const char *second = strchr(text, ' ');
    if (!second)
        return -EBADMSG;
    *ret = strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
    return 0;
}

/* Without the memory controller, the VMM's resident size is the nearest figure. The cgroup may also hold
 * small processes that started the VMM. */
static int read_memory_of_vmm(int cgroup, uint64_t *ret) {
    auto_free char *pids = NULL;
    uint64_t total = 0;
    char *rest;

    int r = file_read(cgroup, VMM_PROCESSES, 64 * KIB, &pids, NULL);
    if (r < 0)
        return r;
    for (char *pid = strtok_r(pids, "\n", &rest); pid; pid = strtok_r(NULL, "\n", &rest)) {
        uint64_t size = 0;
        r = read_resident_size(pid, &size);
        if (r < 0)
            return r;
        total += size;
    }
    *ret = total;
    return 0;
}

int usage_read_memory(int cgroup, uint64_t *ret) {
    int r = file_read_counter(cgroup, "memory.current", "", ret);
    if (r == -ENOENT)
        return read_memory_of_vmm(cgroup, ret);
    return r;
}
