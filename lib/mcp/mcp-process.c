/* The child process in which one call of a tool runs.
 *
 * The child writes lines of JSON to its channel. A string tells of its progress, and an object is its result.
 * The server writes nothing, so the channel becomes readable for the child only when the server closes it. */
#include "mcp-process.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "client.h"
#include "file.h"
#include "mcp-message.h"
#include "process.h"
#include "text.h"

#define READ_SIZE (64 * KIB)

typedef struct Child {
    const McpJob *job;
    int channel, servers_end;
} Child;

static int write_line(int channel, const json_t *value) {
    ON_EXIT(buffer_done) Buffer line = {0};

    int r = mcp_append_line(&line, value);
    if (r < 0)
        return r;
    return write_all(channel, buffer_data(&line), buffer_size(&line));
}

void mcp_call_progress(const McpCall *call, const char *text) {
    auto_json json_t *line = json_lossy(text, strnlen(text, MCP_PROGRESS_MAX));

    (void)write_line(call->channel, line);
}

static int run_call(void *userdata) {
    const Child *child = userdata;
    const McpJob *job = child->job;

    close(child->servers_end);
    for (size_t i = 0; i < job->other_count; i++)
        close(job->other_channels[i]);
    /* A signal for the server's whole process group must not keep a call from stopping its work in the guest.
     * The call hears of the server's end through its channel. */
    (void)signal(SIGHUP, SIG_IGN);
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    client_set_interrupt(child->channel);

    McpCall call = {.tool = job->tool, .arguments = job->arguments, .channel = child->channel};
    auto_json json_t *result = job->toolbox->call(&call, job->toolbox->userdata);
    return write_line(child->channel, result) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int mcp_process_start(McpProcess *process, const McpJob *job) {
    int ends[2];

    /* The server's standard input and output may be the client's connection, which the child must not touch.
     */
    auto_close int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return -errno;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    auto_close int servers_end = ends[0], childs_end = ends[1];

    int pid = process_spawn(&(Spawn){
        .function = run_call,
        .userdata = &(Child){.job = job, .channel = childs_end, .servers_end = servers_end},
        .stdio = (int[]){null, null, STDERR_FILENO},
    });
    if (pid < 0)
        return pid;
    int pidfd = posix_result(pidfd_open(pid, 0));
    if (pidfd < 0) {
        (void)kill(pid, SIGKILL);
        (void)process_wait(pid);
        return pidfd;
    }
    *process = (McpProcess){.pid = pid, .pidfd = pidfd, .channel = take_fd(&servers_end)};
    return 0;
}

static void take_line(McpProcess *process, size_t length) {
    /* A command's output may hold NULs. */
    auto_json json_t *value = json_loadb((const char *)buffer_data(&process->input), length,
                                         JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

    buffer_consume(&process->input, length + 1);
    if (json_is_string(value)) {
        text_escape(process->progress, sizeof process->progress, json_string_value(value),
                    json_string_length(value));
        return;
    }
    if (json_is_object(value))
        process->result = TAKE(value);
    fd_close(&process->channel);
}

/* Only the last `fresh` bytes of the input can hold a newline. */
static void take_lines(McpProcess *process, size_t fresh) {
    const Buffer *input = &process->input;

    while (process->channel >= 0) {
        const uint8_t *newline = memchr(buffer_data(input) + buffer_size(input) - fresh, '\n', fresh);
        if (!newline)
            return;
        take_line(process, (size_t)(newline - buffer_data(input)));
        fresh = buffer_size(input);
    }
}

void mcp_process_read(McpProcess *process) {
    Buffer *input = &process->input;

    while (process->channel >= 0) {
        if (buffer_size(input) > MCP_MESSAGE_MAX || buffer_reserve(input, READ_SIZE) < 0)
            break;
        ssize_t n = recv(process->channel, input->memory + input->end, READ_SIZE, MSG_DONTWAIT);
        if (n < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (n <= 0)
            break;
        input->end += (size_t)n;
        take_lines(process, (size_t)n);
    }
    mcp_process_cancel(process);
}

void mcp_process_cancel(McpProcess *process) {
    fd_close(&process->channel);
    buffer_done(&process->input);
}

void mcp_process_done(McpProcess *process) {
    mcp_process_cancel(process);
    json_decref(process->result);
    if (process->pidfd >= 0) {
        (void)process_signal(process->pidfd, SIGKILL);
        (void)process_wait(process->pid);
        close(process->pidfd);
    }
    *process = MCP_PROCESS_NONE;
}
