/* Relays an execution's input and output between a client's descriptors and the supervisor. */
#include "client-execution.h"

#include <sys/ioctl.h>

#include "client-launch.h"
#include "client-link.h"
#include "client-rollback.h"
#include "ring.h"

/* Ctrl-D. */
#define TERMINAL_END_OF_FILE "\004"

static const Stream stored_streams[] = {STREAM_OUT, STREAM_ERR};

static int replay_stream(Connection *connection, uint32_t id, Stream stream, Follower *follower,
                         Error *error) {
    uint64_t *offset = &follower->offsets[stream];
    char block[LINK_CHUNK];
    size_t total = 0;

    /* A ring that cannot be opened counts as empty. */
    auto_close int fd = run_open_ring(connection->run, id, stream);
    if (fd < 0)
        return 0;
    Ring ring = {.fd = fd};

    /* Stop after one ring's worth, or a flood on this stream would starve the other. */
    while (total <= RING_SIZE) {
        uint64_t before = *offset;

        ssize_t n = ring_read(&ring, offset, block, sizeof block);
        if (n < 0)
            return error_system(error, (int)n, "cannot read the output of execution %" PRIu32, id);
        follower->dropped[stream] += *offset - before - (uint64_t)n;
        if (n == 0)
            break;

        int r = follower->output(stream, block, (size_t)n, follower->userdata);
        if (r < 0)
            return error_system(error, r, "cannot write the output");
        total += (size_t)n;
    }
    return 0;
}

static int replay(Connection *connection, uint32_t id, Follower *follower, Error *error) {
    int r = client_open_run(connection, error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < COUNT_OF(stored_streams); i++) {
        r = replay_stream(connection, id, stored_streams[i], follower, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* The record counts all output. What a full disk kept out of a ring counts as dropped. */
static void count_missing(Follower *follower, Stream stream, uint64_t total) {
    if (total > follower->offsets[stream])
        follower->dropped[stream] += total - follower->offsets[stream];
}

static int replay_to_end(Connection *connection, uint32_t id, const json_t *record, Follower *follower,
                         Error *error) {
    int r = replay(connection, id, follower, error);
    if (r < 0)
        return r;

    count_missing(follower, STREAM_OUT, json_get_number(record, "stdout_bytes", 0));
    count_missing(follower, STREAM_ERR, json_get_number(record, "stderr_bytes", 0));
    return 0;
}

static int replay_from_run(Connection *connection, uint32_t id, bool sandbox_ended, Follower *follower,
                           json_t **ret, Error *error) {
    auto_json json_t *sandbox = NULL;
    auto_json json_t *record = NULL;

    int r = client_read_run(connection, sandbox_ended, &sandbox, error);
    if (r < 0)
        return r;
    r = run_read_execution(connection->run, sandbox, id, &record, error);
    if (r < 0)
        return r;
    r = replay_to_end(connection, id, record, follower, error);
    if (r < 0)
        return r;
    *ret = TAKE(record);
    return 0;
}

int client_replay(Connection *connection, uint32_t id, Follower *follower, json_t **ret, Error *error) {
    return replay_from_run(connection, id, false, follower, ret, error);
}

/* This uses a second connection, because the first is busy with the execution. */
static void cancel(const Connection *connection, uint32_t id) {
    auto_connection Connection second = CONNECTION_NONE;
    Error ignored = {0};

    memcpy(second.name, connection->name, sizeof second.name);
    memcpy(second.invocation, connection->invocation, sizeof second.invocation);
    /* The interrupt descriptor stays readable. It would end this call, and then the wait for the record. */
    client_set_interrupt(-1);
    if (client_connect(&second, &ignored) < 0)
        return;

    json_t *arguments = json_pack("{s:I}", "id", (json_int_t)id);
    (void)client_call(&second, "cancel", arguments, CALL_TIMEOUT, NULL, &ignored);
}

static void send_terminal_size(Connection *connection, const Follower *follower) {
    struct winsize size;
    Fields fields = {0};
    char notices[64];

    while (read(follower->resize_fd, notices, sizeof notices) > 0)
        continue;
    if (ioctl(follower->input, TIOCGWINSZ, &size) < 0)
        return;
    if (size.ws_row == 0)
        return;

    fields_add_number(&fields, "rows", size.ws_row);
    fields_add_number(&fields, "columns", size.ws_col);
    link_send_fields(&connection->link, FRAME_RESIZE, 0, &fields);
}

static void send_input(Connection *connection, const void *data, size_t size) {
    connection->input_in_flight += (uint32_t)size;
    link_send(&connection->link, FRAME_DATA, 0, STREAM_IN, data, size);
}

static void end_input(Connection *connection, Follower *follower) {
    follower->input = -1;

    /* A client that has only attached to an execution does not end that execution's input here. */
    if (!follower->foreground)
        return;
    /* Nothing ends a terminal's input but its end-of-file character. */
    if (follower->resize_fd >= 0)
        send_input(connection, TERMINAL_END_OF_FILE, 1);
    else
        link_send(&connection->link, FRAME_EOF, 0, STREAM_IN, NULL, 0);
}

/* nohup(1) makes standard input unreadable on purpose, and a terminal fails once it has been hung up. */
static bool is_end_of_input(int fd, int code) {
    if (code == EBADF || isatty(fd))
        return true;
    /* This is how isatty() fails for a terminal that has been hung up. */
    return errno == EIO;
}

static void relay_input(Connection *connection, uint32_t id, Follower *follower) {
    char block[LINK_CHUNK];
    size_t room = MIN(sizeof block, LINK_WINDOW - connection->input_in_flight);

    ssize_t n = read(follower->input, block, room);
    if (n > 0) {
        send_input(connection, block, (size_t)n);
        return;
    }
    int code = n < 0 ? errno : 0;
    if (code == EAGAIN || code == EINTR)
        return;
    if (code == 0 || !follower->foreground || is_end_of_input(follower->input, code)) {
        end_input(connection, follower);
        return;
    }

    /* The command must not see an end of file, or it would take a part of its input for the whole. */
    follower->input = -1;
    follower->input_error = code;
    cancel(connection, id);
}

/* Waits until the supervisor sends more, and meanwhile sends it input and terminal sizes. */
static int wait_and_send(Connection *connection, uint32_t id, Follower *follower, Error *error) {
    bool window_has_room = connection->input_in_flight < LINK_WINDOW;
    struct pollfd fds[] = {
        {.fd = window_has_room ? follower->input : -1, .events = POLLIN},
        {.fd = follower->input >= 0 ? follower->resize_fd : -1, .events = POLLIN},
    };

    int r = client_pump_with(connection, fds, COUNT_OF(fds), FOREVER, error);
    if (r == -EINTR && follower->foreground) {
        /* Go on following, because the cancelled execution still ends with a record. */
        cancel(connection, id);
        return 0;
    }
    if (r < 0)
        return r;

    if (fds[1].revents)
        send_terminal_size(connection, follower);
    if (fds[0].revents)
        relay_input(connection, id, follower);
    return 0;
}

/* Once follower->output has failed, the execution is cancelled, and the rest of its output is dropped. */
static void take_output(Connection *connection, uint32_t id, const Frame *frame, Follower *follower,
                        bool *output_failed) {
    if (!*output_failed) {
        int r = follower->output(frame->stream, frame->payload, frame->size, follower->userdata);
        if (r < 0) {
            *output_failed = true;
            cancel(connection, id);
        }
    }

    follower->offsets[frame->stream] += frame->size;
    if (*output_failed)
        follower->dropped[frame->stream] += frame->size;
    link_send_credit(&connection->link, 0, frame->stream, frame->size);
}

/* Gives the supervisor's last message, which holds the record. */
static int follow_live(Connection *connection, uint32_t id, Follower *follower, json_t **ret_reply,
                       Error *error) {
    bool rings_have_more = !follower->foreground;
    bool output_failed = false;

    if (follower->input < 0)
        end_input(connection, follower);
    else if (follower->resize_fd >= 0)
        send_terminal_size(connection, follower);

    for (;;) {
        Frame frame;

        int r = client_next_frame(connection, &frame, error);
        if (r < 0)
            return r;
        if (r > 0) {
            if (frame.type == FRAME_MESSAGE)
                return client_parse_reply(&frame, ret_reply, error);
            if (frame.type == FRAME_DATA)
                take_output(connection, id, &frame, follower, &output_failed);
            else
                rings_have_more = true; /* Any other frame is a notice of new output. */
            continue;
        }

        if (rings_have_more) {
            rings_have_more = false;
            r = replay(connection, id, follower, error);
        } else
            r = wait_and_send(connection, id, follower, error);
        if (r < 0)
            return r;
    }
}

/* At most one window of a foreground execution's output was still unread, so the rings have all of it. */
static int finish_without_supervisor(Connection *connection, uint32_t id, Follower *follower, json_t **ret,
                                     Error *error) {
    auto_json json_t *record = NULL;

    int r = replay_from_run(connection, id, true, follower, &record, error);
    if (r == -ENOENT)
        return client_gone(error);
    if (r < 0)
        return r;
    if (outcome_from_json(record).status == STATUS_RUNNING)
        return client_gone(error);
    client_await_rollback(connection, id, &record);
    *ret = TAKE(record);
    return 0;
}

int client_follow(Connection *connection, uint32_t id, Follower *follower, json_t **ret, Error *error) {
    auto_json json_t *reply = NULL;

    int r = follow_live(connection, id, follower, &reply, error);
    if (r == -ESHUTDOWN)
        return finish_without_supervisor(connection, id, follower, ret, error);
    if (r < 0)
        return r;

    if (follower->input_error != 0) {
        error_system(error, follower->input_error, "cannot read the command's input");
        return error_reason(error, EIO, "copy_failed");
    }

    json_t *record = json_object_get(reply, "outcome");
    if (!follower->foreground) {
        r = replay_to_end(connection, id, record, follower, error);
        if (r < 0)
            return r;
    }
    *ret = json_incref(record);
    client_await_rollback(connection, id, ret);
    return 0;
}
