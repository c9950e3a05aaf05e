/* The stdio transport of the Model Context Protocol.
 *
 * The server must not block on either descriptor: a client may write a large request while a large response
 * is waiting, and a cancellation has to get through. Other programs may share the descriptors, so they are
 * not made non-blocking. Instead, no write is larger than what poll() promises room for. */
#include "mcp-stdio.h"

#include <limits.h>

#include "mcp-lines.h"

#define CALLS_AT_ONCE 32
#define READ_SIZE (64 * KIB)
/* No more requests are read while this much waits for the client to read it. */
#define OUTPUT_MAX (4 * MCP_MESSAGE_MAX)
/* After the input has ended, how long the client may take to read the next part of what it was sent. */
#define LAST_OUTPUT_TIMEOUT (5 * SECOND)

enum {
    POLL_INPUT,
    POLL_OUTPUT,
    POLL_INTERRUPT,
    POLL_COUNT
};

typedef struct Stdio {
    int input, output, interrupt;
    McpServer *server;
    McpLines lines;
    Buffer unsent;
} Stdio;

static void stdio_done(Stdio *stdio) {
    mcp_server_free(&stdio->server);
    mcp_lines_done(&stdio->lines);
    buffer_done(&stdio->unsent);
}

static int collect_output(Stdio *stdio) {
    for (;;) {
        auto_json json_t *message = mcp_server_next(stdio->server);
        if (!message)
            return 0;
        int r = mcp_append_line(&stdio->unsent, message);
        if (r < 0)
            return r;
    }
}

/* Writes for as long as there is room within the timeout. Returns -EPIPE if the client has gone. */
static int write_output(Stdio *stdio, usec_t timeout) {
    Buffer *unsent = &stdio->unsent;

    int r = collect_output(stdio);
    if (r < 0)
        return r;
    while (buffer_size(unsent) > 0) {
        if (poll(&(struct pollfd){.fd = stdio->output, .events = POLLOUT}, 1, (int)(timeout / MSEC)) <= 0)
            return 0;
        ssize_t n = write(stdio->output, buffer_data(unsent), MIN(buffer_size(unsent), PIPE_BUF));
        if (n < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : -errno;
        buffer_consume(unsent, (size_t)n);
    }
    return 0;
}

/* Returns 1, or 0 at the end of the input. */
static int read_input(Stdio *stdio) {
    char block[READ_SIZE];

    ssize_t n = read(stdio->input, block, sizeof block);
    if (n < 0)
        return errno == EAGAIN || errno == EINTR ? 1 : -errno;
    /* The last line may lack its newline. */
    if (n == 0)
        return mcp_lines_feed(&stdio->lines, "\n", 1, stdio->server);
    int r = mcp_lines_feed(&stdio->lines, block, (size_t)n, stdio->server);
    if (r < 0)
        return r;
    return 1;
}

static int serve(Stdio *stdio) {
    for (;;) {
        int r = write_output(stdio, 0);
        if (r < 0)
            return r;

        size_t unsent = buffer_size(&stdio->unsent);
        struct pollfd fds[POLL_COUNT] = {
            [POLL_INPUT] = {.fd = unsent < OUTPUT_MAX ? stdio->input : -1, .events = POLLIN},
            [POLL_OUTPUT] = {.fd = stdio->output, .events = unsent > 0 ? POLLOUT : 0},
            [POLL_INTERRUPT] = {.fd = stdio->interrupt, .events = POLLIN},
        };
        r = mcp_server_wait(stdio->server, fds, POLL_COUNT, FOREVER);
        if (r < 0)
            return r;
        if (fds[POLL_INTERRUPT].revents || (fds[POLL_OUTPUT].revents & ~POLLOUT))
            return 0;
        if (!fds[POLL_INPUT].revents)
            continue;

        r = read_input(stdio);
        if (r < 0)
            return r;
        if (r == 0)
            return write_output(stdio, LAST_OUTPUT_TIMEOUT);
    }
}

int mcp_serve_stdio(const McpToolbox *toolbox, int input, int output, int interrupt, Error *error) {
    ON_EXIT(stdio_done)
    Stdio stdio = {
        .input = input,
        .output = output,
        .interrupt = interrupt,
        .server = mcp_server_new(toolbox, CALLS_AT_ONCE, NULL),
    };

    if (!stdio.server)
        return error_oom(error);
    int r = serve(&stdio);
    /* A client that has gone away is the usual end. */
    if (r < 0 && r != -EPIPE && r != -ECONNRESET)
        return error_system(error, r, "cannot serve the client");
    return 0;
}
