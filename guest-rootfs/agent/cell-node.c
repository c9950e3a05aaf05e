/* Runs cells of JavaScript. node/cells.cjs is the other side, and says what its descriptors carry. */
#include <sys/socket.h>

#include "agent-paths.h"
#include "cell-keeper.h"
#include "extra-descriptors.h"
#include "file.h"
#include "process.h"

enum {
    NODE_CALLS,
    NODE_REPORT,
    NODE_INTERRUPTS,
    NODE_FD_COUNT
};

static struct {
    int calls;
    int interrupts;
} node;

/* Runs in the child. */
static int exec_node(void *userdata) {
    /* The first option gives the runner Node's own parser. Without the second, Node aborts once code has been
     * stopped in the middle of a callback. */
    char *argv[] = {"node", "--expose-internals", "--no-force-async-hooks-checks", NODE_DIR "/cells.cjs",
                    NULL};

    if (extra_descriptors_place(userdata, NODE_FD_COUNT) < 0)
        return EXIT_FAILURE;
    process_reset_signals();
    execvp(argv[0], argv);
    perror(argv[0]);
    return EXIT_FAILURE;
}

static int start(const int streams[static STREAM_COUNT], int *ret_end_fd) {
    int calls[2], interrupts[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, calls) < 0)
        return -errno;
    auto_close int nodes_calls = calls[1];
    node.calls = calls[0];
    if (pipe2(interrupts, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    auto_close int nodes_interrupts = interrupts[0];
    node.interrupts = interrupts[1];

    int fds[NODE_FD_COUNT] = {
        [NODE_CALLS] = nodes_calls,
        [NODE_REPORT] = streams[STREAM_REPORT],
        [NODE_INTERRUPTS] = nodes_interrupts,
    };
    *ret_end_fd = node.calls;
    return process_spawn(&(Spawn){.function = exec_node, .userdata = fds, .stdio = streams});
}

static int begin_cell(const Frame *call, const char *source_path) {
    int r = write_all(node.calls, call->payload, call->size);
    if (r < 0)
        return r;
    /* An empty field ends the call. */
    return posix_result(dprintf(node.calls, "source=%s%c%c", source_path, '\0', '\0'));
}

static int finish_cell(void) {
    uint8_t code;

    if (read(node.calls, &code, 1) != 1)
        return -ECHILD;
    return code;
}

/* Node.js has had the signal too, but handles it only when its event loop turns. */
static void interrupt(void) {
    (void)write_all(node.interrupts, "", 1);
}

const CellEngine node_engine = {"javascript", "node", start, begin_cell, finish_cell, interrupt};
