/* Writes a new seed for $RANDOM into the memory of a frozen bash.
 *
 * bash could assign to RANDOM in a trap, but only a shell that sbx has started would have that trap, and a
 * trapped signal makes `wait` return early. The seed's variable has no symbol. So the agent has a new bash
 * set a known seed, and looks for that number in its data. Every process of that program has it at the same
 * place.
 */
#include "reseed-bash.h"

#include <sys/random.h>
#include <sys/wait.h>

#include "child.h"
#include "file.h"
#include "process.h"

/* Only the image's own bash is run. A process of the workload could have any program under that name. */
#define BASH_PATH "/bin/bash"
#define NOBODY "65534"
#define KNOWN_SEED 1530567793
#define DATA_SIZE_MAX (4 * MIB)
#define STAT_SIZE_MAX (4 * KIB)
/* The number of start_data among the fields of /proc/PID/stat. end_data follows it. */
#define START_DATA_FIELD 45

typedef struct DataSegment {
    uint64_t start, end;
} DataSegment;

bool process_runs_program(pid_t pid, const char *path) {
    struct stat running, program;
    char link[64];

    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    if (stat(link, &running) < 0 || stat(path, &program) < 0)
        return false;
    return running.st_dev == program.st_dev && running.st_ino == program.st_ino;
}

static int find_data_segment(pid_t pid, DataSegment *ret) {
    auto_free char *text = NULL;
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int r = file_read(AT_FDCWD, path, STAT_SIZE_MAX, &text, NULL);
    if (r < 0)
        return r;

    /* The second field is the name in parentheses, which may hold spaces. */
    char *field = strrchr(text, ')');
    for (int number = 2; field && number < START_DATA_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (!field)
        return -EPROTO;

    uint64_t start = strtoull(field, &field, 10);
    uint64_t end = strtoull(field, NULL, 10);
    if (start == 0 || end <= start || end - start > DATA_SIZE_MAX)
        return -ERANGE;
    *ret = (DataSegment){start, end};
    return 0;
}

static int open_memory(pid_t pid) {
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    return posix_result(open(path, O_RDWR | O_CLOEXEC));
}

/* The number must be there exactly once, or a write might hit another variable. */
static int find_known_seed(pid_t pid, uint64_t *ret_offset) {
    const uint32_t seed = KNOWN_SEED;
    DataSegment segment;

    int r = find_data_segment(pid, &segment);
    if (r < 0)
        return r;
    auto_close int memory = open_memory(pid);
    if (memory < 0)
        return memory;
    size_t size = segment.end - segment.start;
    auto_free char *data = malloc(size);
    if (!data)
        return -ENOMEM;
    if (pread(memory, data, size, (off_t)segment.start) != (ssize_t)size)
        return -EIO;

    const char *found = memmem(data, size, &seed, sizeof seed);
    if (!found)
        return -ENOENT;
    size_t offset = (size_t)(found - data);
    if (memmem(found + 1, size - offset - 1, &seed, sizeof seed))
        return -ENOTUNIQ;
    *ret_offset = offset;
    return 0;
}

/* Returns the pid of a bash that sets the known seed, and then stops itself. */
static int start_sample(Cgroup *cgroup) {
    ON_EXIT(fields_done) Fields start = {0};
    char script[64];

    int r = cgroup_acquire(CGROUP_THAWED, cgroup);
    if (r < 0)
        return r;

    snprintf(script, sizeof script, "RANDOM=%d; kill -STOP $$", KNOWN_SEED);
    fields_add(&start, "arg", BASH_PATH);
    fields_add(&start, "arg", "-c");
    fields_add(&start, "arg", script);
    fields_add(&start, "env", "LANG=C");
    fields_add(&start, "cwd", "/");
    fields_add(&start, "user", NOBODY);
    return child_start_own(&start, NULL, NULL, cgroup, NULL);
}

static int seek_seed(uint64_t *ret_offset) {
    ON_EXIT(cgroup_release) Cgroup cgroup = {.fd = -1};
    siginfo_t info = {0};

    int pid = start_sample(&cgroup);
    if (pid < 0)
        return pid;
    (void)waitid(P_PID, (id_t)pid, &info, WSTOPPED | WEXITED | WNOWAIT);

    int r = -ESRCH;
    if (info.si_code == CLD_STOPPED && process_runs_program(pid, BASH_PATH))
        r = find_known_seed(pid, ret_offset);
    cgroup_kill(&cgroup);
    (void)process_wait(pid);
    return r;
}

static int write_new_seed(pid_t pid, uint64_t offset) {
    DataSegment segment;
    uint32_t seed;

    if (getrandom(&seed, sizeof seed, 0) != sizeof seed)
        return -EIO;
    /* bash's generator works modulo 2^31 - 1. */
    seed %= INT32_MAX;

    int r = find_data_segment(pid, &segment);
    if (r < 0)
        return r;
    auto_close int memory = open_memory(pid);
    if (memory < 0)
        return memory;
    return pwrite_all(memory, &seed, sizeof seed, segment.start + offset);
}

bool bash_reseed(BashSeedPlace *place, pid_t pid) {
    if (!process_runs_program(pid, BASH_PATH))
        return false;
    if (!place->was_sought) {
        place->was_sought = true;
        place->is_known = seek_seed(&place->offset) >= 0;
    }
    return place->is_known && write_new_seed(pid, place->offset) >= 0;
}
