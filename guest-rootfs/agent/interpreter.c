/* The agent's side of the interpreters. The other side of each is a runner (runner.h).
 *
 * The two talk over a socket pair. A call is one packet with five descriptors: the channel's four streams,
 * and a file of fields that describes the call. The runner answers with one byte, which is the exit code. */
#include "interpreter.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "account.h"
#include "call-packet.h"
#include "cgroup-processes.h"
#include "child.h"
#include "process.h"
#include "runner.h"
#include "text.h"
#include "wait-for.h"
#include "warm-python.h"

/* The supervisor allows half as many contexts. A removed one keeps its place until its last call has ended.
 */
#define INTERPRETERS_MAX 64

#define SHARED_SEED_LENGTH 40

typedef struct Process {
    pid_t pid;
    int pidfd;
    int control;
    Cgroup cgroup;
    /* Only the template's Python can have this. See interpreter_share_seed(). */
    char shared_seed[SHARED_SEED_LENGTH + 1];
} Process;

#define NO_PROCESS ((Process){.pidfd = -1, .control = -1, .cgroup.fd = -1})

struct Interpreter {
    char context[NAME_LENGTH_MAX + 1]; /* It is empty while this place is free. */
    char language[NAME_LENGTH_MAX + 1];
    Process process;
    uid_t uid;
    bool is_in_call;
    bool is_closed;   /* It was killed during a call, and is stopped when that call is finished. */
    bool lost_before; /* The supervisor expected this call to find variables, and the process is new. */
};

static Interpreter interpreters[INTERPRETERS_MAX];
/* The template's Python, until a context takes it. */
static Process warm = {.pidfd = -1, .control = -1, .cgroup.fd = -1};

/* Processes */

/* Gives the process a cgroup and a socket, and returns the other end of the socket. */
static int prepare_process(Process *process) {
    int ends[2];

    int r = cgroup_acquire(CGROUP_WORKLOAD, &process->cgroup);
    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    process->control = ends[0];
    return ends[1];
}

/* Ends the process, if there is one, and frees what belongs to it. Returns the result of waitid(), which says
 * how the process ended if it had already done so by itself. */
static siginfo_t stop_process(Process *process) {
    siginfo_t info = {0};

    cgroup_kill(&process->cgroup);
    if (process->pidfd >= 0) {
        int r = process_signal(process->pidfd, SIGKILL);
        if (r >= 0)
            (void)waitid(P_PIDFD, (id_t)process->pidfd, &info, WEXITED);
    }
    fd_close(&process->pidfd);
    fd_close(&process->control);
    cgroup_release(&process->cgroup);
    return info;
}

static bool is_running(const Process *process) {
    if (process->pidfd < 0)
        return false;
    return !wait_for(process->pidfd, POLLIN, 0);
}

/* The template's Python */

static int start_warm_process(void) {
    auto_close int childs_end = prepare_process(&warm);
    if (childs_end < 0)
        return childs_end;

    int pid = warm_python_start(childs_end, &warm.cgroup, &warm.pidfd);
    if (pid < 0)
        return pid;
    warm.pid = pid;
    return 0;
}

int interpreter_warm(usec_t timeout, Error *error) {
    if (!warm_python_is_possible())
        return 0;
    if (start_warm_process() >= 0 && warm_python_await(warm.control, &warm.cgroup, timeout))
        return 0;

    bool out_of_memory = cgroup_ran_out_of_memory(&warm.cgroup) || cgroup_is_thrashing(&warm.cgroup);
    (void)stop_process(&warm);
    if (out_of_memory)
        return error_set(error, ENOMEM, "it does not fit in the guest's memory");
    return error_set(error, EIO, "it did not get ready in time");
}

int interpreter_share_seed(void) {
    if (warm.pidfd < 0 || warm.shared_seed[0] != '\0')
        return 0;
    return text_random(warm.shared_seed, sizeof warm.shared_seed);
}

pid_t interpreter_unshare_seed(void) {
    explicit_bzero(warm.shared_seed, sizeof warm.shared_seed);
    return is_running(&warm) ? warm.pid : 0;
}

/* One that does not suit the sandbox is stopped, because no later context could use it either. */
static bool take_warm_process(const Frame *call, Process *ret) {
    if (!is_running(&warm) || !warm_python_suits(call)) {
        (void)stop_process(&warm);
        return false;
    }
    *ret = warm;
    warm = NO_PROCESS;
    return true;
}

/* Contexts */

static Interpreter *find_interpreter(const char *context) {
    for (size_t i = 0; i < INTERPRETERS_MAX; i++)
        if (str_equal(interpreters[i].context, context) && !interpreters[i].is_closed)
            return &interpreters[i];
    return NULL;
}

static siginfo_t stop_interpreter(Interpreter *interpreter) {
    siginfo_t info = stop_process(&interpreter->process);

    *interpreter = (Interpreter){0};
    return info;
}

static int start_process(Interpreter *interpreter, const Frame *call, int error_stream, Error *error) {
    Process *process = &interpreter->process;

    if (str_equal(interpreter->language, "python") && take_warm_process(call, process))
        return 0;
    auto_close int childs_end = prepare_process(process);
    if (childs_end < 0)
        return childs_end;

    RunnerStart start = {
        .language = interpreter->language,
        .call = call,
        .control = childs_end,
        .error_stream = error_stream,
        .cgroup = &process->cgroup,
    };
    int pid = runner_start(&start, &process->pidfd, error);
    if (pid < 0)
        return pid;
    process->pid = pid;
    return 0;
}

static const char *context_of(const Frame *call) {
    return frame_field(call, "context", NULL) ?: "default";
}

static const char *language_of(const Frame *call) {
    return frame_field(call, "language", NULL) ?: "python";
}

/* Returns the context's interpreter, if it has one that can take the call. Any other is stopped. */
static Interpreter *find_usable_interpreter(const Frame *call, const Account *account) {
    Interpreter *interpreter = find_interpreter(context_of(call));
    if (!interpreter)
        return NULL;

    /* An interpreter cannot change its user, and a clone may have another user than its snapshot had. */
    bool suits = interpreter->uid == account->uid && str_equal(interpreter->language, language_of(call));
    if (suits && is_running(&interpreter->process))
        return interpreter;
    (void)stop_interpreter(interpreter);
    return NULL;
}

static int start_interpreter(const Frame *call, const Account *account, int error_stream, Interpreter **ret,
                             Error *error) {
    Interpreter *interpreter = find_interpreter("");
    if (!interpreter)
        return -EAGAIN;

    *interpreter = (Interpreter){
        .process = NO_PROCESS,
        .uid = account->uid,
        .lost_before = frame_number(call, "has_state", 0) != 0,
    };
    snprintf(interpreter->context, sizeof interpreter->context, "%s", context_of(call));
    snprintf(interpreter->language, sizeof interpreter->language, "%s", language_of(call));
    int r = start_process(interpreter, call, error_stream, error);
    if (r < 0) {
        (void)stop_interpreter(interpreter);
        return r;
    }
    *ret = interpreter;
    return 0;
}

void interpreter_close(const char *context) {
    Interpreter *interpreter = context[0] != '\0' ? find_interpreter(context) : NULL;
    if (!interpreter)
        return;

    if (interpreter->is_in_call) {
        interpreter_kill(interpreter);
        interpreter->is_closed = true;
        return;
    }
    (void)stop_interpreter(interpreter);
}

/* Calls */

/* Returns the folder that the runner must enter for the call, or NULL if it is to stay where it is. */
static const char *choose_folder(const Frame *call, bool is_new) {
    const char *of_call = frame_field(call, "call_cwd", NULL);

    if (of_call)
        return of_call;
    if (!is_new && frame_number(call, "keeps_folder", 0))
        return NULL;
    return frame_field(call, "context_cwd", NULL) ?: frame_field(call, "cwd", NULL);
}

/* The runner needs the account's fields as well as those of the START frame. */
static int send_call(const Process *process, const Frame *call, const Account *account, const char *folder,
                     const int streams[static STREAM_COUNT]) {
    ON_EXIT(fields_done) Fields fields = {0};
    gid_t groups[ACCOUNT_GROUPS_MAX];
    size_t group_count = account_groups(account, groups);

    if (folder) {
        auto_free char *path = text_format("%s%s", folder[0] == '/' ? "" : WORKSPACE "/", folder);
        if (!path)
            return -ENOMEM;
        fields_add(&fields, "folder", path);
    }
    fields_add_number(&fields, "uid", account->uid);
    if (process->shared_seed[0] != '\0')
        fields_add(&fields, "shared_seed", process->shared_seed);
    for (size_t i = 0; i < group_count; i++)
        fields_add_number(&fields, "group", groups[i]);
    account_add_environment(account, &fields);

    /* The user must own the streams, or opening /dev/stdout would be refused. */
    for (Stream stream = STREAM_OUT; stream <= STREAM_ERR; stream++)
        if (fchown(streams[stream], account->uid, (gid_t)-1) < 0)
            return -errno;
    return call_packet_send(process->control, streams, STREAM_COUNT, &fields, call);
}

int interpreter_call(const Frame *call, const int streams[static STREAM_COUNT], Interpreter **ret,
                     Error *error) {
    Account account;

    int r = account_find(frame_field(call, "user", NULL) ?: "", &account, error);
    if (r < 0)
        return r;
    Interpreter *interpreter = find_usable_interpreter(call, &account);
    bool is_new = !interpreter;
    if (is_new) {
        r = start_interpreter(call, &account, streams[STREAM_ERR], &interpreter, error);
        if (r < 0)
            return r;
    }

    Process *process = &interpreter->process;
    auto_close int end_of_call = posix_result(fcntl(process->control, F_DUPFD_CLOEXEC, STDIO_COUNT));
    if (end_of_call < 0)
        return end_of_call;
    cgroup_mark_usage(&process->cgroup);
    r = send_call(process, call, &account, choose_folder(call, is_new), streams);
    /* A runner that has died already is reported like one that dies during the call. */
    if (r < 0 && r != -EPIPE)
        return r;

    interpreter->is_in_call = true;
    *ret = interpreter;
    return take_fd(&end_of_call);
}

void interpreter_interrupt(const Interpreter *interpreter) {
    /* Signal the process group, so that what the code has started is interrupted too. */
    (void)kill(-interpreter->process.pid, SIGINT);
}

void interpreter_kill(Interpreter *interpreter) {
    cgroup_kill(&interpreter->process.cgroup);
    /* Signal the process too, because code that runs as root can leave its cgroup. */
    (void)process_signal(interpreter->process.pidfd, SIGKILL);
}

void interpreter_signal(Interpreter *interpreter, int signal, bool main_only) {
    Process *process = &interpreter->process;

    if (main_only)
        (void)process_signal(process->pidfd, signal);
    else
        cgroup_signal_all(&process->cgroup, process->pid, process->pidfd, signal);
}

pid_t interpreter_pid(const Interpreter *interpreter) {
    return interpreter->process.pid;
}

static void report_death(Interpreter *interpreter, Fields *exit) {
    /* The socket closes a moment before the process ends. Wait, so that the kill below does not hide the
     * cause. */
    (void)wait_for(interpreter->process.pidfd, POLLIN, SECOND);
    bool out_of_memory = cgroup_ran_out_of_memory(&interpreter->process.cgroup);
    siginfo_t info = stop_interpreter(interpreter);

    child_add_exit_status(&info, exit);
    fields_add_number(exit, "oom", out_of_memory);
    fields_add_number(exit, "lost", 1);
}

void interpreter_finish_call(Interpreter *interpreter, Fields *exit) {
    uint8_t code;

    cgroup_add_usage(&interpreter->process.cgroup, exit);
    fields_add_number(exit, "lost_before", interpreter->lost_before);
    interpreter->lost_before = false;
    interpreter->is_in_call = false;
    if (!interpreter->is_closed && read(interpreter->process.control, &code, 1) == 1)
        fields_add_number(exit, "code", code);
    else
        report_death(interpreter, exit);
}
