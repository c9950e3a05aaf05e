/* Runs one step of an import in a confined child. The header describes the threat. */
#include "confined-step.h"

#include <libgen.h>
#include <limits.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "arch.h"
#include "confine.h"
#include "external-tool.h"
#include "file.h"
#include "isolated-step.h"
#include "syscall-filter.h"
#include "text.h"
#include "tree-usage.h"
#include "work-folder.h"

/* An empty folder in the draft. A step's root is assembled on a tmpfs that is mounted there. */
#define STAGE "stage"
/* The descriptor on which the child writes its answer. */
#define ANSWER_FD 3
#define STEP_MEMORY_MAX (4 * GIB)
#define WORK_ENTRIES_MAX 8

#define MOUNT_DATA (MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC)
#define MOUNT_READ_ONLY_DATA (MOUNT_DATA | MOUNT_ATTR_RDONLY)
#define MOUNT_READ_ONLY_PROGRAMS (MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY)
#define MOUNT_READ_ONLY_DEVICE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY)
#define STAGE_FLAGS (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* These let a step set any owner, mode and file capabilities. CAP_MKNOD is among them because umoci and cp
 * fail on a device node that they cannot create. */
#define STEP_CAPABILITIES                                                                                    \
    (CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER) |                         \
     CAPABILITY(CAP_FSETID) | CAPABILITY(CAP_MKNOD) | CAPABILITY(CAP_SETFCAP))

/* Dropping capabilities does not stop these calls: uid 0 can use them with no capability, or with the
 * capabilities that it would get in a new user namespace. */
#define REFUSED_CALLS                                                                                        \
    "add_key bpf chroot fsopen io_uring_setup keyctl mount mount_setattr move_mount open_tree "              \
    "perf_event_open pivot_root process_vm_writev ptrace request_key setns syslog umount2 unshare "          \
    "userfaultfd"

/* One run of a step. */
typedef struct StepRun {
    const ConfinedStep *step;
    const ImageDraft *draft;
    uint64_t bytes_max;
    int answer; /* A memory file that the child writes and the parent reads. */
} StepRun;

/* The host's settings that skopeo needs to reach a registry. */
static const char *const network_settings[] = {
    "/etc/containers",    "/etc/docker/certs.d", "/etc/hosts",
    "/etc/nsswitch.conf", "/etc/resolv.conf",    "/etc/ssl/certs",
};

int confined_steps_prepare(const ImageDraft *draft, Error *error) {
    static const char *const folders[] = {STAGE, WORK_DIR, WORK_DIR "/" WORK_TMP, WORK_DIR "/" WORK_VERSION};

    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (mkdirat(draft->dir, folders[i], 0755) < 0)
            return error_system(error, errno, "cannot set up %s", draft->path);

    int work = dir_open(draft->dir, WORK_DIR);
    if (work < 0)
        return error_system(error, work, "cannot set up %s", draft->path);
    return work;
}

static int make_mount_point(const char *path, bool is_folder) {
    if (is_folder)
        return dir_make(path, 0755);

    auto_free char *copy = strdup(path);
    if (!copy)
        return -ENOMEM;
    int r = dir_make(dirname(copy), 0755);
    if (r < 0)
        return r;
    return posix_result(mknod(path, S_IFREG, 0));
}

/* Mounts the host's `source` at `target` in the step's root. Mounts below `source` are left out. */
static int bind_into_stage(const char *source, const char *target, uint64_t attributes) {
    struct mount_attr change = {.attr_set = attributes};
    char mount_point[PATH_MAX];
    struct stat st;

    auto_close int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0)
        return -errno;
    if (fstat(tree, &st) < 0)
        return -errno;
    if (mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof change) < 0)
        return -errno;

    snprintf(mount_point, sizeof mount_point, STAGE "%s", target);
    int r = make_mount_point(mount_point, S_ISDIR(st.st_mode));
    if (r < 0)
        return r;
    return posix_result(move_mount(tree, "", AT_FDCWD, mount_point, MOVE_MOUNT_F_EMPTY_PATH));
}

/* Adds what the host's programs need in order to run: /usr, temporary folders and /proc. */
static int add_tools(void) {
    int r = bind_into_stage("/usr", "/usr", MOUNT_READ_ONLY_PROGRAMS);
    if (r < 0)
        return r;
    STRV_EACH (name, ARGV(ARCH_MERGED_USR_FOLDERS)) {
        char link[64], target[64];
        snprintf(link, sizeof link, STAGE "/%s", *name);
        snprintf(target, sizeof target, "usr/%s", *name);
        if (symlink(target, link) < 0)
            return -errno;
    }

    if (mkdir(STAGE "/var", 0755) < 0)
        return -errno;
    if (symlink("/" WORK_DIR "/" WORK_TMP, STAGE "/var/tmp") < 0)
        return -errno;
    if (symlink("/" WORK_DIR "/" WORK_TMP, STAGE "/tmp") < 0)
        return -errno;

    if (mkdir(STAGE "/proc", 0555) < 0)
        return -errno;
    /* subset=pid shows only processes. It hides /proc/sys, which uid 0 can change without any capability. */
    return posix_result(mount("proc", STAGE "/proc", "proc", MS_RDONLY | STAGE_FLAGS, "subset=pid"));
}

static int add_network_settings(void) {
    for (size_t i = 0; i < COUNT_OF(network_settings); i++) {
        const char *path = network_settings[i];
        if (access(path, F_OK) < 0)
            continue;
        int r = bind_into_stage(path, path, MOUNT_READ_ONLY_DATA);
        if (r < 0)
            return r;
    }
    return 0;
}

static int assemble_root(const StepRun *run) {
    const ConfinedStep *step = run->step;

    if (chdir(run->draft->path) < 0)
        return -errno;
    if (mount("stage", STAGE, "tmpfs", STAGE_FLAGS, "mode=755") < 0)
        return -errno;
    int r = bind_into_stage(WORK_DIR, "/" WORK_DIR, MOUNT_DATA);
    if (r < 0)
        return r;
    r = bind_into_stage("/dev/null", "/dev/null", MOUNT_READ_ONLY_DEVICE);
    if (r < 0)
        return r;
    if (step->input) {
        r = bind_into_stage(step->input, STEP_INPUT, MOUNT_READ_ONLY_DATA);
        if (r < 0)
            return r;
    }

    if (step->view == VIEW_TREE)
        return 0;
    r = add_tools();
    if (r < 0)
        return r;
    if (step->view == VIEW_ONLINE)
        return add_network_settings();
    return 0;
}

static int switch_root(void) {
    if (mount(NULL, STAGE, NULL, MS_REMOUNT | MS_RDONLY | STAGE_FLAGS, NULL) < 0)
        return -errno;
    if (chdir(STAGE) < 0)
        return -errno;
    /* With "." for both arguments, pivot_root() mounts the old root over the new one. umount2() removes it.
     */
    if (syscall(SYS_pivot_root, ".", ".") < 0)
        return -errno;
    if (umount2(".", MNT_DETACH) < 0)
        return -errno;
    return posix_result(chdir("/" WORK_DIR));
}

/* Closes every inherited descriptor but the answer, because they lead to the caller's terminal and to the
 * image store. The new ones are opened through the step's read-only mounts. Otherwise the step could use them
 * to change the mode and the owner of the host's files. */
static int replace_descriptors(const char *standard_input, int answer) {
    /* close_range() closes these three. After a failure the process exits. */
    int in = open(standard_input, O_RDONLY | O_CLOEXEC);
    if (in < 0)
        return -errno;
    int out = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (out < 0)
        return -errno;
    int answer_copy = fcntl(answer, F_DUPFD_CLOEXEC, ANSWER_FD + 1);
    if (answer_copy < 0)
        return -errno;

    if (dup2(in, STDIN_FILENO) < 0)
        return -errno;
    if (dup2(out, STDOUT_FILENO) < 0)
        return -errno;
    if (dup2(out, STDERR_FILENO) < 0)
        return -errno;
    if (dup3(answer_copy, ANSWER_FD, O_CLOEXEC) < 0)
        return -errno;
    return posix_result(close_range(ANSWER_FD + 1, ~0U, 0));
}

/* Leaves the host's other namespaces, and the caller's terminal and environment. */
static int detach_from_host(bool online) {
    int namespaces = CLONE_NEWIPC | CLONE_NEWUTS;
    if (!online)
        namespaces |= CLONE_NEWNET;
    if (unshare(namespaces) < 0)
        return -errno;
    if (setsid() < 0)
        return -errno;

    int r = tool_reset_environment(online ? ARGV(TOOL_PROXY_VARIABLES) : ARGV(NULL));
    if (r < 0)
        return r;
    return posix_result(setenv("HOME", "/tmp", true));
}

static int enter_root(const StepRun *run) {
    bool in_tree = run->step->view == VIEW_TREE;

    int r = assemble_root(run);
    if (r < 0)
        return r;
    r = switch_root();
    if (r < 0)
        return r;
    const char *standard_input = in_tree && run->step->input ? STEP_INPUT : "/dev/null";
    r = replace_descriptors(standard_input, run->answer);
    if (r < 0)
        return r;

    if (!in_tree)
        return 0;
    if (chroot(WORK_ROOT) < 0)
        return -errno;
    return posix_result(chdir("/"));
}

static int drop_privileges(bool online) {
    /* Without this, a tool that the step runs could reach this process's memory and program through /proc. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return -errno;
    if (setrlimit(RLIMIT_DATA, &(struct rlimit){STEP_MEMORY_MAX, STEP_MEMORY_MAX}) < 0)
        return -errno;
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0)
        return -errno;

    int r = confine_root(STEP_CAPABILITIES);
    if (r < 0)
        return r;
    return confine_refuse_system_calls(online ? REFUSED_CALLS : REFUSED_CALLS " socket");
}

static int confine_child(const StepRun *run) {
    bool online = run->step->view == VIEW_ONLINE;

    int r = detach_from_host(online);
    if (r < 0)
        return r;
    r = enter_root(run);
    if (r < 0)
        return r;
    return drop_privileges(online);
}

static int run_in_child(const void *userdata, Error *error) {
    const StepRun *run = userdata;

    auto_json json_t *answer = json_object();
    if (!answer)
        return error_oom(error);
    int r = confine_child(run);
    if (r < 0)
        return error_system(error, r, "cannot confine the unpacking");

    r = run->step->function(run->step->userdata, answer, error);
    if (r < 0)
        return r;
    if (json_dumpfd(answer, ANSWER_FD, JSON_COMPACT) < 0)
        return error_oom(error);
    return 0;
}

/* The parent measures the work folder, because the tools have no size limits and may have been taken over. */
static int check_disk_usage(const void *userdata, Error *error) {
    const StepRun *run = userdata;
    size_t count = 0;

    auto_closedir DIR *stream = dir_stream(run->draft->dir, WORK_DIR);
    if (!stream)
        return error_system(error, errno, "cannot measure %s", run->draft->path);

    DIR_EACH (entry, stream) {
        /* Each entry may reach the limit, so the number of entries needs a limit too. */
        count++;
        if (count > WORK_ENTRIES_MAX)
            return error_set(error, E2BIG, "the unpacking created unexpected files in its work folder");
        TreeUsage usage = {.bytes_max = run->bytes_max};
        int r = tree_usage_add_tree(&usage, dirfd(stream), entry->d_name, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_answer(int answer, json_t **ret) {
    auto_free char *text = NULL;
    size_t size = 0;

    if (lseek(answer, 0, SEEK_SET) < 0)
        return -errno;
    int r = fd_read_all(answer, JSON_FILE_MAX, &text, &size);
    if (r < 0)
        return r;
    return json_parse_object(text, size, ret);
}

int confined_step_run(const ConfinedStep *step, const ImageDraft *draft, uint64_t bytes_max,
                      json_t **ret_answer, Error *error) {
    auto_close int answer = memfd_create("answer", MFD_CLOEXEC);
    if (answer < 0)
        return error_system(error, errno, "cannot confine the unpacking");
    StepRun run = {.step = step, .draft = draft, .bytes_max = bytes_max, .answer = answer};

    int r = isolated_step_run_checked(run_in_child, check_disk_usage, &run, error);
    if (r < 0)
        return r;
    /* The step may have written more since the last periodic check. */
    r = check_disk_usage(&run, error);
    if (r < 0)
        return r;

    if (!ret_answer)
        return 0;
    r = read_answer(answer, ret_answer);
    if (r < 0)
        return error_system(error, r, "cannot read the result of the unpacking");
    return 0;
}
