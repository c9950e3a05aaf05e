/* Runs as root: opens the files that a guest's memory is restored from, and starts the opener.
 *
 * A descriptor of /proc/PID/mem belongs to the program that the process ran when it was opened. The
 * supervisor has given root up before the jailer becomes Firecracker, so a child opens the files for it. That
 * child has the VMM's uid, and CAP_SYS_PTRACE because Yama would otherwise admit only the VMM's ancestors. It
 * reads nothing, and has exited before the supervisor reads its first byte from the guest. */
#include "memory-opener.h"

#include <sys/socket.h>

#include "confine.h"
#include "file.h"
#include "paths.h"
#include "process.h"
#include "snapshot.h"
#include "vmm-memory.h"

typedef struct Opener {
    uid_t uid;
    bool writes_changes;
} Opener;

int memory_files_open(const char *job, MemoryFiles *files, Error *error) {
    JobPath base = job_path(SBX_JAILS_DIR, job, part_names[PART_MEMORY]);
    JobPath changes = job_path(SBX_JAILS_DIR, job, SNAPSHOT_CHANGES);
    struct stat st;

    files->changes = open(changes.text, O_RDONLY | O_CLOEXEC);
    if (files->changes < 0 && errno != ENOENT)
        return error_system(error, errno, "cannot open %s", changes.text);
    files->base = open(base.text, O_RDONLY | O_CLOEXEC);
    if (files->base < 0 || lstat(base.text, &st) < 0)
        return error_system(error, errno, "cannot open %s", base.text);
    files->base_is_linked = S_ISREG(st.st_mode);
    return 0;
}

static int run_opener(void *userdata) {
    const Opener *opener = userdata;

    if (close_range(STDERR_FILENO, ~0U, 0) < 0)
        return EXIT_FAILURE;
    if (confine_user_with_capabilities(opener->uid, opener->uid, CAPABILITY(CAP_SYS_PTRACE)) < 0)
        return EXIT_FAILURE;
    return vmm_memory_send_descriptors(STDIN_FILENO, STDOUT_FILENO, opener->writes_changes);
}

int memory_opener_spawn(const Spec *spec, pid_t vmm, MemoryFiles *files) {
    char path[sizeof "/proc/" + 16];
    int ends[2];

    /* The VMM is a child that has not been waited for, so its pid cannot be another process's yet. */
    snprintf(path, sizeof path, "/proc/%d", vmm);
    auto_close int process = dir_open(AT_FDCWD, path);
    if (process < 0)
        return process;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    files->opener = ends[0];
    auto_close int theirs = ends[1];

    files->opener_pid = process_spawn(&(Spawn){
        .function = run_opener,
        .userdata = &(Opener){spec->slot.vmm_uid, files->changes >= 0 && !spec->vmm->maps_changes},
        .stdio = (int[]){theirs, process, STDIO_CLOSED},
    });
    return files->opener_pid;
}
