/* Makes, freezes, kills and removes the guest's cgroups. */
#include "cgroup.h"

#include "file.h"
#include "wait-for.h"

#define TRANSFER_CGROUP CGROUP_ROOT "/transfer"
#define THAWED_CGROUP CGROUP_ROOT "/thawed"

/* The workload cannot take this much memory from the agent, the transfers and the kernel. */
#define MEMORY_HELD_BACK (12 * MIB)
/* Processes that have enough memory never read a file a second time. */
#define REREAD_BYTES_MAX (128 * MIB)
/* The limit on tasks follows from this, so that a fork bomb meets that limit before the one on memory. */
#define MEMORY_FOR_EACH_TASK (384 * KIB)
#define TASKS_MAX 30000
#define LINGERING_MAX 4096
#define SMALL_PEAK_MAX (2 * MIB)

static const char *const parents[] = {
    [CGROUP_WORKLOAD] = WORKLOAD_CGROUP,
    [CGROUP_TRANSFER] = TRANSFER_CGROUP,
    [CGROUP_THAWED] = THAWED_CGROUP,
};

static bool frozen;
static uint64_t next_id = 1;

/* Making and removing a cgroup costs more than a fork, so one that was left empty is kept for the next
 * command.
 */
static Cgroup spare = {.fd = -1};

/* The workload cgroups that could not be removed yet, because a background process was still in them. */
static struct {
    uint64_t ids[LINGERING_MAX];
    size_t count;
    size_t cursor;
} lingering;

static int write_number(const char *path, uint64_t value) {
    char text[24];

    snprintf(text, sizeof text, "%" PRIu64, value);
    return file_write(AT_FDCWD, path, text);
}

static int make_parents(uint64_t workload_memory) {
    int r = file_write(AT_FDCWD, CGROUP_ROOT "/cgroup.subtree_control", "+cpu +memory +pids");
    if (r < 0)
        return r;
    for (size_t i = 0; i < COUNT_OF(parents); i++)
        if (mkdir(parents[i], 0755) < 0)
            return -errno;

    r = write_number(WORKLOAD_CGROUP "/memory.max", workload_memory);
    if (r < 0)
        return r;
    r = write_number(WORKLOAD_CGROUP "/pids.max", MIN(workload_memory / MEMORY_FOR_EACH_TASK, TASKS_MAX));
    if (r < 0)
        return r;

    /* With the cpu controller, a command with a thousand busy processes gets no more time than one with one.
     */
    return file_write(AT_FDCWD, WORKLOAD_CGROUP "/cgroup.subtree_control", "+cpu +memory");
}

int cgroup_set_up(Error *error) {
    uint64_t available_kib = 0;

    int r = file_read_counter(AT_FDCWD, "/proc/meminfo", "MemAvailable:", &available_kib);
    if (r < 0)
        return error_system(error, r, "cannot read /proc/meminfo");
    if (available_kib * KIB < 2 * MEMORY_HELD_BACK)
        return error_set(error, ENOMEM, "the kernel leaves too little memory for a workload; raise Memory=");

    r = make_parents(available_kib * KIB - MEMORY_HELD_BACK);
    if (r < 0)
        return error_system(error, r, "cannot set up the workload's cgroup");
    return 0;
}

/* The result is valid until the next call. */
static const char *cgroup_path(CgroupKind kind, uint64_t id) {
    static char path[64];

    snprintf(path, sizeof path, "%s/%" PRIu64, parents[kind], id);
    return path;
}

/* Waits until the cgroup's file cgroup.events has a line such as "frozen 1". */
static int wait_for_event(int cgroup, const char *line, usec_t deadline) {
    auto_close int events = openat(cgroup, "cgroup.events", O_RDONLY | O_CLOEXEC);
    if (events < 0)
        return -errno;

    for (;;) {
        char text[128] = "";

        if (pread(events, text, sizeof text - 1, 0) < 0)
            return -errno;
        if (strstr(text, line))
            return 0;
        if (!wait_until(events, POLLPRI, deadline))
            return -ETIMEDOUT;
    }
}

static int freeze(int cgroup, usec_t deadline) {
    int r = file_write(cgroup, "cgroup.freeze", "1");
    if (r < 0)
        return r;
    return wait_for_event(cgroup, "frozen 1", deadline);
}

int cgroup_freeze(const Cgroup *cgroup, usec_t deadline) {
    return freeze(cgroup->fd, deadline);
}

static int freeze_parent(CgroupKind kind, usec_t deadline) {
    auto_close int parent = dir_open(AT_FDCWD, parents[kind]);
    if (parent < 0)
        return parent;
    return freeze(parent, deadline);
}

int cgroup_freeze_all(usec_t deadline) {
    /* Set this first, so that THAW also undoes a freeze that failed halfway. */
    frozen = true;

    int r = freeze_parent(CGROUP_WORKLOAD, deadline);
    if (r < 0)
        return r;
    return freeze_parent(CGROUP_TRANSFER, deadline);
}

int cgroup_thaw_all(void) {
    if (!frozen)
        return 0;
    frozen = false;

    int r = file_write(AT_FDCWD, WORKLOAD_CGROUP "/cgroup.freeze", "0");
    if (r < 0)
        return r;
    return file_write(AT_FDCWD, TRANSFER_CGROUP "/cgroup.freeze", "0");
}

int cgroup_kill_workload(usec_t deadline) {
    auto_close int workload = dir_open(AT_FDCWD, WORKLOAD_CGROUP);
    if (workload < 0)
        return workload;

    int r = file_write(workload, "cgroup.kill", "1");
    if (r < 0)
        return r;
    return wait_for_event(workload, "populated 0", deadline);
}

static int open_new_cgroup(const char *path, CgroupKind kind) {
    auto_close int fd = dir_open(AT_FDCWD, path);
    if (fd < 0)
        return fd;

    /* When one process of a command is killed for memory, kill them all. Otherwise a shell would carry on,
     * and might exit with 0. */
    if (kind == CGROUP_WORKLOAD) {
        int r = file_write(fd, "memory.oom.group", "1");
        if (r < 0)
            return r;
    }
    return take_fd(&fd);
}

static int make_cgroup(CgroupKind kind, Cgroup *ret) {
    uint64_t id = next_id++;
    const char *path = cgroup_path(kind, id);
    if (mkdir(path, 0755) < 0)
        return -errno;

    int fd = open_new_cgroup(path, kind);
    if (fd < 0) {
        (void)rmdir(path);
        return fd;
    }
    *ret = (Cgroup){.fd = fd, .id = id, .kind = kind};
    return 0;
}

int cgroup_acquire(CgroupKind kind, Cgroup *ret) {
    if (kind != CGROUP_WORKLOAD || spare.fd < 0)
        return make_cgroup(kind, ret);
    *ret = spare;
    spare.fd = -1;
    return 0;
}

void cgroup_kill(Cgroup *cgroup) {
    cgroup->saw_kill = true;
    (void)file_write(cgroup->fd, "cgroup.kill", "1");
}

bool cgroup_is_thrashing(const Cgroup *cgroup) {
    uint64_t pages;

    if (file_read_counter(cgroup->fd, "memory.stat", "workingset_refault_file ", &pages) < 0)
        return false;
    return pages * (uint64_t)getpagesize() > REREAD_BYTES_MAX;
}

bool cgroup_ran_out_of_memory(Cgroup *cgroup) {
    uint64_t kills = 0;

    (void)file_read_counter(cgroup->fd, "memory.events", "oom_kill ", &kills);
    if (kills == 0)
        return false;
    cgroup->saw_kill = true;
    return true;
}

void cgroup_mark_usage(Cgroup *cgroup) {
    (void)file_read_counter(cgroup->fd, "cpu.stat", "usage_usec ", &cgroup->cpu_mark);
}

void cgroup_add_usage(Cgroup *cgroup, Fields *exit) {
    usec_t before = cgroup->cpu_mark;
    uint64_t peak;

    cgroup_mark_usage(cgroup);
    fields_add_number(exit, "cpu_usec", cgroup->cpu_mark - before);
    /* Linux has this file since 5.19. */
    if (file_read_counter(cgroup->fd, "memory.peak", "", &peak) >= 0)
        fields_add_number(exit, "memory_peak", peak);
}

bool cgroup_peak_is_small(const Cgroup *cgroup) {
    uint64_t peak = 0;

    (void)file_read_counter(cgroup->fd, "memory.peak", "", &peak);
    return peak <= SMALL_PEAK_MAX;
}

static bool can_be_reused(const Cgroup *cgroup) {
    uint64_t populated;

    if (cgroup->kind != CGROUP_WORKLOAD || cgroup->saw_kill)
        return false;
    if (file_read_counter(cgroup->fd, "cgroup.events", "populated ", &populated) < 0)
        return false;
    return populated == 0 && cgroup_peak_is_small(cgroup);
}

/* Tries to remove the next lingering cgroup in turn. */
static void retry_lingering(void) {
    if (lingering.count == 0)
        return;

    lingering.cursor = (lingering.cursor + 1) % lingering.count;
    int r = posix_result(rmdir(cgroup_path(CGROUP_WORKLOAD, lingering.ids[lingering.cursor])));
    if (r == -EBUSY)
        return;
    lingering.count--;
    lingering.ids[lingering.cursor] = lingering.ids[lingering.count];
}

void cgroup_release(Cgroup *cgroup) {
    if (cgroup->fd < 0)
        return;
    if (spare.fd < 0 && can_be_reused(cgroup)) {
        spare = *cgroup;
        cgroup_mark_usage(&spare);
        cgroup->fd = -1;
        return;
    }
    fd_close(&cgroup->fd);

    /* Two retries for each cgroup that may be added keep the list short, without ever walking all of it.
     * Other kinds are released during a reseed, when a cgroup is empty only until its process is moved back.
     */
    if (cgroup->kind == CGROUP_WORKLOAD) {
        retry_lingering();
        retry_lingering();
    }

    int r = rmdir(cgroup_path(cgroup->kind, cgroup->id));
    if (r < 0 && cgroup->kind == CGROUP_WORKLOAD && lingering.count < LINGERING_MAX)
        lingering.ids[lingering.count++] = cgroup->id;

    /* Make the next command's cgroup now, while nobody waits for it. */
    if (cgroup->kind == CGROUP_WORKLOAD && spare.fd < 0)
        (void)make_cgroup(CGROUP_WORKLOAD, &spare);
}
