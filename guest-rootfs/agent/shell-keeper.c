/* Turns each call from the agent into lines for bash, and answers once bash has reported. */
#include "shell-keeper.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>

#include "agent-paths.h"
#include "call-packet.h"
#include "file.h"
#include "text.h"

#define FD(name) (KEEPER_FIRST_FD + (name))
/* The place of the text's file among the descriptors of a call. */
#define TEXT_FILE STDIO_COUNT

static struct {
    pid_t pid;
    Buffer unsent; /* What bash has not read yet. */
    ReportReader reader;

    bool needs_seed;
    bool in_call;
    int call_fds[STDIO_COUNT + 1];

    /* What bash was last told. In a clone, the last two may differ from what the sandbox has now. */
    bool had_call;
    int last_status;
    char **variables;
    char **environment;
    char hostname[HOST_NAME_MAX + 1];
} keeper = {.call_fds = {-1, -1, -1, -1}};

typedef struct FdPath {
    char text[48];
} FdPath;

static FdPath path_for_bash(int fd) {
    FdPath path;

    snprintf(path.text, sizeof path.text, "/proc/%d/fd/%d", keeper.pid, fd);
    return path;
}

static int answer(const KeeperAnswer *answer) {
    /* Close the streams first, so that the agent can tell whether a background job has them. */
    for (size_t i = 0; i < COUNT_OF(keeper.call_fds); i++)
        fd_close(&keeper.call_fds[i]);
    keeper.in_call = false;
    return write_all(FD(KEEPER_CONTROL), answer, sizeof *answer);
}

/* Returns a file that holds the words with spaces between them. It ends with a newline, because bash does not
 * see the end of a here-document on a last line that has none. */
static int write_text_file(const Frame *call) {
    ON_EXIT(buffer_done) Buffer text = {0};
    const char *word = frame_field(call, "arg", NULL);

    while (word) {
        const char *next = frame_field(call, "arg", word);

        if (buffer_append(&text, word, strlen(word)) < 0 || buffer_append(&text, next ? " " : "\n", 1) < 0)
            return -ENOMEM;
        word = next;
    }

    auto_close int fd = memfd_create("text", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    int r = write_all(fd, buffer_data(&text), buffer_size(&text));
    if (r < 0)
        return r;
    return take_fd(&fd);
}

static int collect_fields(const Frame *call, const char *key, char ***list) {
    const char *value = NULL;

    while ((value = frame_field(call, key, value)))
        if (strv_add(list, value) < 0)
            return -ENOMEM;
    return 0;
}

/* Lists the sandbox's variables that bash has not been given yet. It was started with the first call's. */
static int collect_new_environment(const Frame *call, char ***news) {
    auto_strv char **environment = NULL;

    int r = collect_fields(call, "env", &environment);
    if (r < 0)
        return r;
    STRV_EACH (assignment, environment) {
        if (!keeper.had_call || strv_contains(keeper.environment, *assignment))
            continue;
        if (strv_add(news, *assignment) < 0)
            return -ENOMEM;
    }
    strv_clear(&keeper.environment);
    keeper.environment = TAKE(environment);
    return 0;
}

/* Returns NULL if the name is the same as at the last look. */
static const char *changed_hostname(void) {
    char current[sizeof keeper.hostname] = "";

    (void)gethostname(current, sizeof current - 1);
    if (str_equal(current, keeper.hostname))
        return NULL;
    memcpy(keeper.hostname, current, sizeof current);
    return keeper.hostname;
}

static int queue_call(const Frame *call, const char *folder) {
    auto_strv char **variables = NULL, **exported = NULL;
    uint32_t seed = 0;

    if (keeper.needs_seed && getrandom(&seed, sizeof seed, 0) != sizeof seed)
        return -EIO;
    int r = collect_fields(call, "call_env", &variables);
    if (r < 0)
        return r;
    r = collect_new_environment(call, &exported);
    if (r < 0)
        return r;

    FdPath text = path_for_bash(keeper.call_fds[TEXT_FILE]), in = path_for_bash(keeper.call_fds[STREAM_IN]);
    FdPath out = path_for_bash(keeper.call_fds[STREAM_OUT]), err = path_for_bash(keeper.call_fds[STREAM_ERR]);
    ShellCall lines = {
        .text = text.text,
        .in = in.text,
        .out = out.text,
        .err = err.text,
        .variables = variables,
        .expired = keeper.variables,
        .exported = exported,
        .folder = folder,
        .hostname = changed_hostname(),
        .seed = keeper.needs_seed ? &seed : NULL,
        .last_status = keeper.last_status,
        .pid = (pid_t)frame_number(call, "pid", 0),
    };
    r = shell_script_add_call(&keeper.unsent, &lines);
    if (r < 0)
        return r;

    strv_clear(&keeper.variables);
    keeper.variables = TAKE(variables);
    keeper.had_call = true;
    keeper.needs_seed = false;
    keeper.in_call = true;
    return 0;
}

/* Gives the folder's absolute path, if the user may enter it. A relative one starts from the workspace. */
static int check_folder(const char *asked, char **ret_path) {
    auto_free char *path = text_format("%s%s", asked[0] == '/' ? "" : WORKSPACE "/", asked);
    if (!path)
        return -ENOMEM;

    if (chdir(path) < 0 || chdir("/") < 0)
        return -errno;
    *ret_path = TAKE(path);
    return 0;
}

static int begin_call(void) {
    ON_EXIT(fields_done) Fields fields = {0};
    auto_free char *folder = NULL;

    int r = call_packet_receive(FD(KEEPER_CONTROL), keeper.call_fds, STDIO_COUNT, &fields.buffer);
    if (r < 0)
        return r;
    Frame call = fields_as_frame(&fields);
    if (frame_number(&call, "reseed", 0))
        keeper.needs_seed = true;

    const char *asked_folder = frame_field(&call, "call_cwd", NULL);
    if (asked_folder) {
        r = check_folder(asked_folder, &folder);
        if (r < 0)
            return answer(&(KeeperAnswer){.folder_errno = -r, .report.is_usable = true});
    }
    r = write_text_file(&call);
    if (r < 0)
        return r;
    keeper.call_fds[TEXT_FILE] = r;
    return queue_call(&call, folder);
}

static int read_from_bash(void) {
    char bytes[4 * KIB];

    ssize_t n = read(FD(KEEPER_BASH_OUTPUT), bytes, sizeof bytes);
    if (n < 0)
        return -errno;

    for (ssize_t i = 0; i < n; i++) {
        KeeperAnswer done = {0};

        if (!shell_report_read(&keeper.reader, bytes[i], &done.report) || !keeper.in_call)
            continue;
        keeper.last_status = done.report.status;
        int r = answer(&done);
        if (r < 0)
            return r;
    }
    return (int)n;
}

/* If a pipe fails, bash has exited or has replaced itself with another program. The call goes on until that
 * program has ended, so the keeper only stops using the pipe. */
static int serve_once(bool *output_is_open) {
    if (buffer_size(&keeper.unsent) > 0 && buffer_write(&keeper.unsent, FD(KEEPER_BASH_INPUT)) < 0)
        buffer_done(&keeper.unsent);

    struct pollfd fds[KEEPER_FD_COUNT] = {
        [KEEPER_CONTROL] = {keeper.in_call ? -1 : FD(KEEPER_CONTROL), POLLIN, 0},
        [KEEPER_BASH_INPUT] = {buffer_size(&keeper.unsent) > 0 ? FD(KEEPER_BASH_INPUT) : -1, POLLOUT, 0},
        [KEEPER_BASH_OUTPUT] = {*output_is_open ? FD(KEEPER_BASH_OUTPUT) : -1, POLLIN, 0},
        [KEEPER_BASH_PIDFD] = {FD(KEEPER_BASH_PIDFD), POLLIN, 0},
    };
    if (poll(fds, COUNT_OF(fds), -1) < 0)
        return errno == EINTR ? 0 : -errno;

    if (fds[KEEPER_BASH_PIDFD].revents)
        return -ECHILD;
    if (fds[KEEPER_BASH_OUTPUT].revents) {
        int r = read_from_bash();
        if (r < 0)
            return r;
        *output_is_open = r > 0;
    }
    if (fds[KEEPER_CONTROL].revents)
        return begin_call();
    return 0;
}

int shell_keeper_run(void) {
    bool output_is_open = true;

    (void)prctl(PR_SET_NAME, "sbx-shell");
    /* bash ignores SIGTERM too, so a careless pkill ends neither. */
    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    keeper.pid = getpid();
    (void)changed_hostname();

    /* Under `set -v`, bash echoes what it reads. A blocking write could then wait for ever. */
    if (fcntl(FD(KEEPER_BASH_INPUT), F_SETFL, O_NONBLOCK) < 0)
        return -errno;
    int r = shell_script_add_setup(&keeper.unsent);
    while (r >= 0)
        r = serve_once(&output_is_open);
    return r;
}
