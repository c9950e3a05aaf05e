/* Starts a child of the agent, turns it into a process of the requested user, and hands it to the code for
 * its kind of work: child-command.c, child-copy.c or child-query.c. */
#include "child.h"

#include <sys/ioctl.h>
#include <sys/resource.h>

#include "account.h"
#include "child-command.h"
#include "child-copy.h"
#include "child-query.h"
#include "child-results.h"
#include "file.h"
#include "process.h"

typedef struct Child {
    const Frame *start;
    bool own_stdio; /* Its streams are pipes or a terminal of its own, and not /dev/null. */
    int failure_fd; /* It is -1 for the agent's own commands. */
    TreePartNote *note;
    int (*prepare)(void *userdata);
    void *userdata;
} Child;

ChildKind child_kind(const Frame *start) {
    if (frame_field(start, "send", NULL) || frame_field(start, "receive", NULL))
        return CHILD_COPY;
    if (frame_field(start, "query", NULL))
        return CHILD_QUERY;
    return CHILD_COMMAND;
}

static bool has_terminal(const Frame *start) {
    return frame_number(start, "rows", 0) > 0;
}

static int start_session(const Child *child, const Account *account) {
    if (setsid() < 0)
        return -errno;
    if (!child->own_stdio)
        return 0;

    /* The user must own the streams, or opening /dev/stdout would be refused. */
    for (int fd = 0; fd < STDIO_COUNT; fd++)
        if (fchown(fd, account->uid, (gid_t)-1) < 0)
            return -errno;
    if (has_terminal(child->start))
        return posix_result(ioctl(STDIN_FILENO, TIOCSCTTY, 0));
    return 0;
}

/* putenv() keeps the pointers, so the frame's payload must not be freed afterwards. */
static int put_variables(const Frame *frame) {
    const char *assignment = NULL;

    while ((assignment = frame_field(frame, "env", assignment)))
        if (putenv((char *)assignment) != 0)
            return -ENOMEM;
    return 0;
}

static int set_environment(const Frame *start, const Account *account) {
    static Fields defaults;

    account_add_environment(account, &defaults);
    if (has_terminal(start))
        fields_add(&defaults, "env", "TERM=xterm");
    if (defaults.failed)
        return -ENOMEM;
    if (clearenv() != 0)
        return -ENOMEM;

    /* The host's variables come second, so that they replace the defaults. */
    Frame defaults_frame = fields_as_frame(&defaults);
    int r = put_variables(&defaults_frame);
    if (r < 0)
        return r;
    return put_variables(start);
}

static int become_user(const Child *child, const Account *account) {
    /* A query runs no program, so it is spared the cost of a session and an environment. */
    if (child_kind(child->start) == CHILD_QUERY)
        return account_become(account);

    int r = start_session(child, account);
    if (r < 0)
        return r;
    r = account_become(account);
    if (r < 0)
        return r;
    return set_environment(child->start, account);
}

static int enter_folder(const char *folder, Error *error) {
    int r = posix_result(chdir(folder));
    if (r < 0) {
        error_system(error, r, "cannot enter %s", folder);
        return error_reason(error, r, "bad_directory");
    }
    return 0;
}

static int enter_working_folder(const Frame *start, const Account *account, Error *error) {
    const char *folder = frame_field(start, "cwd", NULL) ?: WORKSPACE;

    if (folder[0] != '/') {
        int r = enter_folder(frame_number(start, "from_home", 0) ? account->home : WORKSPACE, error);
        if (r < 0)
            return r;
    }
    return enter_folder(folder, error);
}

/* A child that does not exec must call this. The agent's descriptors would keep other commands' pipes open.
 */
static void close_agent_descriptors(int kept_fd) {
    (void)close_range(STDIO_COUNT, (unsigned)kept_fd - 1, 0);
    (void)close_range((unsigned)kept_fd + 1, ~0U, 0);
}

static int do_work(const Child *child, Error *error) {
    const Frame *start = child->start;
    Account account;

    int r = account_find(frame_field(start, "user", NULL) ?: "", &account, error);
    if (r < 0)
        return r;
    r = become_user(child, &account);
    if (r < 0)
        return error_system(error, r, "cannot prepare the process");
    r = enter_working_folder(start, &account, error);
    if (r < 0)
        return r;

    switch (child_kind(start)) {
    case CHILD_COPY:
        close_agent_descriptors(child->failure_fd);
        if (child_wants_chosen_results(start))
            return child_send_results(start, error);
        return child_copy(start, child->note, error);
    case CHILD_QUERY:
        close_agent_descriptors(child->failure_fd);
        return child_query(start, child->note, error);
    case CHILD_COMMAND:
        break;
    }
    return child_exec_command(start, error);
}

static int child_main(void *userdata) {
    const Child *child = userdata;
    ChildFailure failure = {0};

    if (child->prepare && child->prepare(child->userdata) < 0)
        return EXIT_FAILURE;

    /* Undo what the agent has set for itself. */
    (void)signal(SIGPIPE, SIG_DFL);
    (void)setpriority(PRIO_PROCESS, 0, 0);
    umask(022);

    failure.code = do_work(child, &failure.error);
    if (failure.code >= 0)
        return EXIT_SUCCESS;
    if (child->failure_fd >= 0)
        (void)write_all(child->failure_fd, &failure, sizeof failure);
    return EXIT_FAILURE;
}

static int spawn(Child *child, const int stdio[static STDIO_COUNT], const Cgroup *cgroup, int *ret_pidfd) {
    return process_spawn(&(Spawn){
        .function = child_main,
        .userdata = child,
        .stdio = stdio,
        .cgroup = &cgroup->fd,
        .ret_pidfd = ret_pidfd,
    });
}

int child_start(const Frame *start, const int stdio[static STDIO_COUNT], int failure_fd, TreePartNote *note,
                const Cgroup *cgroup, int *ret_pidfd) {
    Child child = {.start = start, .own_stdio = true, .failure_fd = failure_fd, .note = note};

    return spawn(&child, stdio, cgroup, ret_pidfd);
}

int child_start_own(const Fields *start, int (*prepare)(void *userdata), void *userdata, const Cgroup *cgroup,
                    int *ret_pidfd) {
    Frame frame = fields_as_frame(start);
    Child child = {.start = &frame, .failure_fd = -1, .prepare = prepare, .userdata = userdata};

    if (start->failed)
        return -ENOMEM;
    auto_close int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return -errno;
    return spawn(&child, (int[]){null, null, null}, cgroup, ret_pidfd);
}

bool child_read_failure(int failure_pipe, ChildFailure *ret) {
    if (read(failure_pipe, ret, sizeof *ret) != sizeof *ret)
        return false;
    /* The child ran as the workload's user, so do not rely on what it wrote. */
    ret->error.reason[sizeof ret->error.reason - 1] = '\0';
    ret->error.message[sizeof ret->error.message - 1] = '\0';
    return true;
}

void child_add_failure(const ChildFailure *failure, Fields *exit) {
    fields_add(exit, "reason", failure->error.reason);
    fields_add(exit, "error", failure->error.message);
    fields_add_number(exit, "errno", (uint64_t)-failure->code);
}

void child_add_exit_status(const siginfo_t *info, Fields *exit) {
    const char *key = info->si_code == CLD_EXITED ? "code" : "signal";

    fields_add_number(exit, key, (uint64_t)info->si_status);
}
