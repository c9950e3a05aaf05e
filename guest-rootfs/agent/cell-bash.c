/* Runs cells of bash. Each is a call to a shell's keeper (shell-keeper.h), for which this file stands in for
 * the agent. So a cell behaves as a call in a kept shell does. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "call-packet.h"
#include "cell-keeper.h"
#include "extra-descriptors.h"
#include "file.h"
#include "process.h"
#include "shell-keeper.h"
#include "text.h"

static struct {
    pid_t pid;
    ino_t input_inode;
    int control; /* The socket to the shell's keeper. */
    int streams[STREAM_COUNT];
    uint64_t cell_count;
} bash;

/* Runs in the child. bash leaves the runner's process group, so that interrupt() chooses when it is
 * signalled. */
static int exec_bash(void *userdata) {
    (void)setpgid(0, 0);
    process_reset_signals();
    execlp("bash", "bash", "--norc", "--noprofile", "--noediting", "+m", "-i", NULL);
    return EXIT_FAILURE;
}

/* Runs in the child. */
static int run_shell_keeper(void *userdata) {
    if (extra_descriptors_place(userdata, KEEPER_FD_COUNT) >= 0)
        (void)shell_keeper_run();
    return EXIT_FAILURE;
}

static int start_shell_keeper(int bash_input, int bash_output) {
    int ends[2];

    auto_close int pidfd = (int)syscall(SYS_pidfd_open, bash.pid, 0);
    if (pidfd < 0)
        return -errno;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    bash.control = ends[0];
    auto_close int childs_end = ends[1];

    int fds[KEEPER_FD_COUNT] = {
        [KEEPER_CONTROL] = childs_end,
        [KEEPER_BASH_INPUT] = bash_input,
        [KEEPER_BASH_OUTPUT] = bash_output,
        [KEEPER_BASH_PIDFD] = pidfd,
    };
    int no_streams[STDIO_COUNT] = {STDIN_FILENO, STDOUT_FILENO, STDOUT_FILENO};
    return process_spawn(&(Spawn){.function = run_shell_keeper, .userdata = fds, .stdio = no_streams});
}

static int start(const int streams[static STREAM_COUNT], int *ret_end_fd) {
    int input[2], output[2];
    struct stat st;

    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return -errno;
    auto_close int bash_reads = input[0], keeper_writes = input[1];
    auto_close int keeper_reads = output[0], bash_writes = output[1];
    if (fstat(bash_reads, &st) < 0)
        return -errno;
    bash.input_inode = st.st_ino;
    memcpy(bash.streams, streams, sizeof bash.streams);

    int own_streams[STDIO_COUNT] = {bash_reads, bash_writes, bash_writes};
    bash.pid = process_spawn(&(Spawn){.function = exec_bash, .stdio = own_streams});
    if (bash.pid < 0)
        return bash.pid;
    int r = start_shell_keeper(keeper_writes, keeper_reads);
    if (r < 0)
        return r;
    *ret_end_fd = bash.control;
    return bash.pid;
}

static int begin_cell(const Frame *call, const char *source_path) {
    static const char *const passed_on[] = {"env", "call_env"};
    ON_EXIT(fields_done) Fields fields = {0};

    fields_add(&fields, "arg", "\\builtin source");
    fields_add(&fields, "arg", source_path);
    /* Under `set -e`, this keeps the cell's own status from ending the shell. */
    fields_add(&fields, "arg", "&& ((1))");
    fields_add_number(&fields, "pid", (uint64_t)bash.pid);
    fields_add(&fields, "call_cwd", frame_field(call, "folder", NULL));
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        const char *assignment = NULL;

        while ((assignment = frame_field(call, passed_on[i], assignment)))
            fields_add(&fields, passed_on[i], assignment);
    }
    return call_packet_send(bash.control, bash.streams, STDIO_COUNT, &fields, &(Frame){0});
}

static int finish_cell(void) {
    KeeperAnswer answer;
    char summary[96];

    if (read(bash.control, &answer, sizeof answer) != sizeof answer || !answer.report.is_usable)
        return -ECHILD;

    bash.cell_count++;
    snprintf(summary, sizeof summary, "{\"execution_count\":%" PRIu64 ",\"value\":null,\"traceback\":null}",
             bash.cell_count);
    (void)write_all(bash.streams[STREAM_REPORT], summary, strlen(summary));
    if (answer.folder_errno == 0)
        return answer.report.status;
    (void)dprintf(bash.streams[STREAM_ERR], "cannot enter the folder: %s\n", strerror(answer.folder_errno));
    return EXIT_FAILURE;
}

/* While a cell runs, its input has taken the place of bash's own. */
static bool is_within_cell(void) {
    struct stat st;
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/0", bash.pid);
    return stat(path, &st) < 0 || !S_ISFIFO(st.st_mode) || st.st_ino != bash.input_inode;
}

/* A command that was being forked misses a signal. bash then gives up the cell, and still waits for it. */
static void interrupt_commands_left_behind(void) {
    auto_closedir DIR *processes = opendir("/proc");
    uint64_t number;

    DIR_EACH (entry, processes) {
        if (!text_to_number(entry->d_name, &number))
            continue;
        pid_t pid = (pid_t)number;
        if (pid != bash.pid && getpgid(pid) == bash.pid)
            (void)kill(pid, SIGINT);
    }
}

/* Outside a cell, SIGINT would make bash drop a part of its keeper's lines. So bash is stopped while this
 * looks. An interrupt that comes too early is repeated by the supervisor. */
static void interrupt(void) {
    siginfo_t info;

    (void)kill(bash.pid, SIGSTOP);
    (void)waitid(P_PID, (id_t)bash.pid, &info, WSTOPPED | WEXITED | WNOWAIT);
    if (is_within_cell()) {
        (void)kill(bash.pid, SHELL_STOP_SIGNAL);
        (void)kill(-bash.pid, SIGINT);
    } else
        interrupt_commands_left_behind();
    (void)kill(bash.pid, SIGCONT);
}

const CellEngine bash_engine = {"bash", "bash", start, begin_cell, finish_cell, interrupt};
