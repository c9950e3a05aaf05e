/* libarchive asks for its input, and a front is handed its input by its own library. Neither can be turned
 * round, so the tar is read in a child process, from a pipe. */
#include "tar-relay.h"

#include <signal.h>

#include "client-write.h"
#include "file.h"
#include "process.h"
#include "refusal.h"
#include "shared-memory.h"
#include "tar.h"

/* It lies in memory that the child shares. */
struct TarRelay {
    /* The parent sets these. */
    Connection *connection;
    uint64_t size_max;
    int pipe[2];
    pid_t child; /* It is 0 once the child has been waited for. */

    /* The child sets these. */
    int result, guest_errno;
    Error error;
    TreeReport report;
};

/* What the child has a copy of. */
typedef struct Conversion {
    TarRelay *relay;
    GuestQuery query;
    int input, parents_end;
} Conversion;

static int send_to_guest(const void *data, size_t size, void *userdata) {
    Conversion *conversion = userdata;

    return client_query_write(&conversion->query, data, size, &conversion->relay->error);
}

static int convert(Conversion *conversion, Error *error) {
    TarRelay *relay = conversion->relay;
    TreeWriter writer = {.sink = send_to_guest, .userdata = conversion, .extended = true};

    int r = tar_to_tree(conversion->input, relay->size_max, &writer, error);
    if (r < 0)
        return r;
    relay->report = writer.report;
    client_query_end_input(&conversion->query);
    return client_query_pass_over(&conversion->query, 0, error);
}

static int run_child(void *userdata) {
    Conversion *conversion = userdata;
    TarRelay *relay = conversion->relay;

    fd_close(&conversion->parents_end);
    relay->result = convert(conversion, &relay->error);
    relay->guest_errno = relay->connection->guest_errno;
    return EXIT_SUCCESS;
}

void tar_relay_free(TarRelay **relay) {
    TarRelay *freed = TAKE(*relay);
    if (!freed)
        return;

    /* The child must be gone before the pipe closes, or it would take that for the end of the tar. */
    if (freed->child > 0) {
        (void)kill(freed->child, SIGKILL);
        (void)process_wait(freed->child);
    }
    fd_close(&freed->pipe[0]);
    fd_close(&freed->pipe[1]);
    shared_memory_free(freed, sizeof *freed);
}

static int start_child(TarRelay *relay, Conversion *conversion) {
    if (pipe2(relay->pipe, O_CLOEXEC) < 0)
        return -errno;
    conversion->input = relay->pipe[0];
    conversion->parents_end = relay->pipe[1];

    int pid =
        process_spawn(&(Spawn){.function = run_child, .userdata = conversion, .dies_with_parent = true});
    if (pid < 0)
        return pid;
    relay->child = pid;
    fd_close(&relay->pipe[0]);
    return 0;
}

int tar_relay_new(Connection *connection, const FileTarget *folder, uint64_t size_max, TarRelay **ret,
                  Error *error) {
    TarRelay *shared = shared_memory_new(sizeof *shared);
    if (!shared)
        return error_oom(error);
    ON_EXIT(tar_relay_free) TarRelay *relay = shared;
    *relay = (TarRelay){.connection = connection, .size_max = size_max, .pipe = {-1, -1}};

    Conversion conversion = {.relay = relay};
    int r = client_unpack_begin(connection, folder, &conversion.query, error);
    if (r < 0)
        return r;
    r = start_child(relay, &conversion);
    client_query_done(&conversion.query);
    if (r < 0)
        return error_system(error, r, "cannot start to read the archive");
    *ret = TAKE(relay);
    return 0;
}

static int await_child(TarRelay *relay, Error *error) {
    fd_close(&relay->pipe[1]);
    int status = relay->child > 0 ? process_wait(relay->child) : 0;
    relay->child = 0;
    if (status != 0)
        return error_set(error, EIO, "the process that reads the archive has died");
    if (relay->result >= 0)
        return 0;

    /* The guest gives EINVAL for a hard link to anything but an earlier entry. */
    if (relay->guest_errno == EINVAL)
        return refuse(error, "bad_request", "%s", relay->error.message);
    *error = relay->error;
    relay->connection->guest_errno = relay->guest_errno;
    return file_explain(relay->connection, relay->result, error);
}

int tar_relay_write(TarRelay *relay, const void *data, size_t size, Error *error) {
    /* As in gzip(1), what follows a compressed tar is ignored, so the child may have succeeded already. */
    if (relay->child == 0 || write_all(relay->pipe[1], data, size) >= 0)
        return 0;
    return await_child(relay, error);
}

int tar_relay_finish(TarRelay *relay, TreeReport *ret, Error *error) {
    int r = await_child(relay, error);
    if (r < 0)
        return r;
    *ret = relay->report;
    return 0;
}
