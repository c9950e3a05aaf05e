/* Reads a detached execution from its rings, and waits for the supervisor's notices about it. */
#include "client-watch.h"

#include "client-launch.h"
#include "client-link.h"
#include "client-rollback.h"
#include "ring.h"

/* Reads the record of an execution that has ended from the run's folder. Returns 1, as watch_wait() does. */
static int load_record(Watch *watch, bool sandbox_ended, Error *error) {
    Connection *connection = watch->connection;
    auto_json json_t *sandbox = NULL;
    auto_json json_t *record = NULL;

    if (sandbox_ended) {
        *error = (Error){0};
        link_done(&connection->link);
    }
    int r = client_read_run(connection, sandbox_ended, &sandbox, error);
    if (r < 0)
        return r;
    r = run_read_execution(connection->run, sandbox, watch->id, &record, error);
    if (r < 0)
        return r;

    if (outcome_from_json(record).status == STATUS_RUNNING) {
        error_set(error, EAGAIN, "the sandbox cannot be reached just now; try again in a moment");
        return error_reason(error, EAGAIN, "not_ready");
    }
    client_await_rollback(connection, watch->id, &record);
    watch->record = TAKE(record);
    return 1;
}

static int attach(Watch *watch, json_t **ret_reply, Error *error) {
    Connection *connection = watch->connection;

    if (connection->link.fd < 0) {
        int r = client_connect(connection, error);
        if (r < 0)
            return r;
    }
    json_t *arguments =
        json_pack("{s:I,s:b,s:b}", "id", (json_int_t)watch->id, "watch", true, "paced", watch->paces);
    return client_call(connection, "attach", arguments, CALL_TIMEOUT, ret_reply, error);
}

int watch_begin(Watch *watch, Error *error) {
    auto_json json_t *reply = NULL;

    int r = attach(watch, &reply, error);
    if (r == -ESHUTDOWN)
        return load_record(watch, true, error);
    if (r < 0)
        return r;
    if (!json_get_flag(reply, "running"))
        return load_record(watch, false, error);
    return client_open_run(watch->connection, error);
}

void watch_skip_output(Watch *watch) {
    for (Stream stream = STREAM_OUT; stream <= STREAM_ERR; stream++) {
        auto_close int fd = run_open_ring(watch->connection->run, watch->id, stream);
        Ring ring = {.fd = fd};

        if (fd >= 0 && ring_load(&ring) >= 0)
            watch->offsets[stream] = ring.end;
    }
}

static int take_record(Watch *watch, const Frame *message, Error *error) {
    auto_json json_t *reply = NULL;

    int r = client_parse_reply(message, &reply, error);
    if (r < 0)
        return r;
    watch->record = json_incref(json_object_get(reply, "outcome"));
    if (!watch->record)
        return error_set(error, EBADMSG, "the supervisor's reply is malformed");
    client_await_rollback(watch->connection, watch->id, &watch->record);
    return 1;
}

/* Handles the frames that have arrived, and returns 1 if there were any. A MESSAGE holds the record. Any
 * other frame is a notice of new output. */
static int take_frames(Watch *watch, Error *error) {
    bool notified = false;

    for (;;) {
        Frame frame;

        int r = client_next_frame(watch->connection, &frame, error);
        if (r < 0)
            return r;
        if (r == 0)
            return notified ? 1 : 0;
        if (frame.type == FRAME_MESSAGE)
            return take_record(watch, &frame, error);
        notified = true;
    }
}

static int wait_for_frames(Watch *watch, usec_t timeout, Error *error) {
    for (;;) {
        int r = take_frames(watch, error);
        if (r != 0)
            return r;
        r = client_pump(watch->connection, timeout, error);
        if (r < 0)
            return r;
    }
}

int watch_wait(Watch *watch, usec_t timeout, Error *error) {
    if (watch->record)
        return 1;

    int r = wait_for_frames(watch, timeout, error);
    if (r == -ESHUTDOWN)
        return load_record(watch, true, error);
    if (r == -ETIMEDOUT) {
        *error = (Error){0};
        return 0;
    }
    return r;
}

int watch_wait_for_end(Watch *watch, usec_t timeout, Error *error) {
    usec_t current = now(CLOCK_MONOTONIC);
    usec_t deadline = usec_add(current, timeout);

    while (!watch->record && current < deadline) {
        /* poll() takes an int of milliseconds. So wait for an hour at most, and round up. */
        int r = watch_wait(watch, MIN(deadline - current, HOUR) + MSEC, error);
        if (r < 0)
            return r;
        current = now(CLOCK_MONOTONIC);
    }
    return 0;
}

ssize_t watch_read(Watch *watch, Stream stream, void *data, size_t size, uint64_t *ret_dropped,
                   Error *error) {
    uint64_t *offset = &watch->offsets[stream];
    uint64_t before = *offset;
    ssize_t n = 0;

    /* A ring that cannot be opened counts as empty. */
    auto_close int fd = run_open_ring(watch->connection->run, watch->id, stream);
    if (fd >= 0)
        n = ring_read(&(Ring){.fd = fd}, offset, data, size);
    if (n < 0)
        return error_system(error, (int)n, "cannot read the output of execution %" PRIu32, watch->id);

    /* The record counts all output. What a full disk kept out of the ring counts as dropped. */
    if (n == 0) {
        const char *key = stream == STREAM_OUT ? "stdout_bytes" : "stderr_bytes";
        uint64_t total = json_get_number(watch->record, key, 0);

        *offset = MAX(*offset, total);
    }
    *ret_dropped = *offset - before - (uint64_t)n;
    return n;
}

int watch_read_all(Watch *watch, Stream stream, Buffer *bytes, uint64_t *ret_dropped, Error *error) {
    size_t total = 0;

    *ret_dropped = 0;
    /* Stop after one ring's worth, because a command that still runs may write faster than this reads. */
    while (total < RING_SIZE) {
        uint64_t dropped = 0;

        if (buffer_reserve(bytes, LINK_CHUNK) < 0)
            return error_oom(error);
        ssize_t n = watch_read(watch, stream, bytes->memory + bytes->end, LINK_CHUNK, &dropped, error);
        if (n < 0)
            return (int)n;
        *ret_dropped += dropped;
        if (n == 0)
            break;

        size_t earlier = buffer_size(bytes);
        bytes->end += (size_t)n;
        total += (size_t)n;
        /* The result must have no gap, so the bytes before a gap are dropped too. */
        if (dropped > 0) {
            buffer_consume(bytes, earlier);
            *ret_dropped += earlier;
        }
    }
    return 0;
}

int watch_read_report(Watch *watch, ReportReader *reader, Error *error) {
    char block[LINK_CHUNK];

    /* A report that cannot be opened counts as empty. */
    auto_close int fd = run_open_ring(watch->connection->run, watch->id, STREAM_REPORT);
    if (fd < 0 || reader->received >= REPORT_SIZE_MAX)
        return 0;
    ssize_t n = pread(fd, block, sizeof block, (off_t)reader->received);
    if (n < 0)
        return error_system(error, errno, "cannot read the outputs of execution %" PRIu32, watch->id);
    if (report_reader_add(reader, block, (size_t)n) < 0)
        return error_oom(error);
    return n > 0;
}

void watch_acknowledge(Watch *watch) {
    Fields fields = {0};

    if (watch->record)
        return;
    fields_add_number(&fields, "stdout", watch->offsets[STREAM_OUT]);
    fields_add_number(&fields, "stderr", watch->offsets[STREAM_ERR]);
    link_send_fields(&watch->connection->link, FRAME_PONG, 0, &fields);
    (void)link_flush(&watch->connection->link);
}

void watch_done(Watch *watch) {
    json_decref(TAKE(watch->record));
}
