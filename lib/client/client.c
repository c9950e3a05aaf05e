/* Finds a sandbox's supervisor, connects to it, and makes simple calls. */
#include "client.h"

#include <sys/socket.h>

#include "client-link.h"
#include "file.h"
#include "paths.h"
#include "unix-socket.h"

/* This is short, so that one stuck supervisor does not hang a listing of all sandboxes. */
#define STATUS_TIMEOUT (2 * SECOND)

static int interrupt_fd = -1;

int client_set_interrupt(int fd) {
    int before = interrupt_fd;

    interrupt_fd = fd;
    return before;
}

int client_interrupt_fd(void) {
    return interrupt_fd;
}

int client_interrupted(Error *error) {
    return error_set(error, EINTR, "interrupted");
}

int client_gone(Error *error) {
    return error_set(error, ESHUTDOWN, "the sandbox has ended");
}

void connection_done(Connection *connection) {
    link_done(&connection->link);
    fd_close(&connection->run);
}

int client_name(Connection *connection, const char *name, Error *error) {
    int r = job_name_check(name, error);
    if (r < 0)
        return r;

    snprintf(connection->name, sizeof connection->name, "%s", name);
    return 0;
}

/* Another user's sandbox, or another run of this name, counts as gone. The caller then turns to the record of
 * its own run, which may say how that one ended. */
static bool slot_is_callers(const Slot *slot, const Connection *connection) {
    uid_t caller = geteuid();

    /* A member of the pool must not pass for the attempt whose name it has, not even to root. */
    if (slot->pooled)
        return false;
    if (caller != 0 && slot->owner != caller)
        return false;
    return connection->invocation[0] == '\0' || str_equal(slot->invocation, connection->invocation);
}

static int explain_connect_failure(const Connection *connection, int code, Error *error) {
    Slot slot;

    /* A sandbox has its slot before its supervisor has made the socket. */
    if (code == -ENOENT && slot_read(connection->name, &slot) >= 0) {
        error_set(error, EAGAIN, "the sandbox is still starting; try again in a moment");
        return error_reason(error, EAGAIN, "not_ready");
    }
    if (code == -ENOENT || code == -ECONNREFUSED)
        return client_gone(error);
    return error_system(error, code, "cannot reach the supervisor of %s", connection->name);
}

int client_connect(Connection *connection, Error *error) {
    Slot slot;

    if (slot_read(connection->name, &slot) < 0)
        return client_gone(error);
    if (!slot_is_callers(&slot, connection))
        return client_gone(error);
    memcpy(connection->invocation, slot.invocation, sizeof slot.invocation);

    auto_close int fd =
        socket_connect(job_path(SBX_JOBS_DIR, connection->name, JOB_CONTROL).text, SOCK_STREAM, CALL_TIMEOUT);
    if (fd < 0)
        return explain_connect_failure(connection, fd, error);
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return explain_connect_failure(connection, -errno, error);

    link_done(&connection->link);
    link_init(&connection->link, take_fd(&fd), LINK_PAYLOAD_MAX);
    return 0;
}

int client_call(Connection *connection, const char *verb, json_t *arguments, usec_t timeout,
                json_t **ret_reply, Error *error) {
    client_request(connection, verb, arguments);
    return client_await_reply(connection, timeout, ret_reply, error);
}

static int ask_status(Connection *connection, json_t **ret) {
    Error ignored = {0};

    int r = client_connect(connection, &ignored);
    if (r < 0)
        return r;
    return client_call(connection, "status", NULL, STATUS_TIMEOUT, ret, &ignored);
}

static const char *state_after_failure(int code) {
    if (code == -EAGAIN)
        return "starting";
    if (code == -ESHUTDOWN)
        return "stopping";
    return "unresponsive";
}

int client_add_state(Connection *connection, json_t *sandbox) {
    json_t *status = NULL;

    int r = ask_status(connection, &status);
    if (r < 0)
        status = json_pack("{s:s}", "state", state_after_failure(r));
    json_object_update_missing_new(sandbox, status);
    return r;
}

int client_extend(Connection *connection, usec_t extension, json_t **ret_state, Error *error) {
    json_t *arguments = json_pack("{s:I}", "usec", (json_int_t)extension);
    return client_call(connection, "extend", arguments, CALL_TIMEOUT, ret_state, error);
}
