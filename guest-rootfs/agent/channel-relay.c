/* Relays the streams of one channel between the link and a process's pipes or terminal. */
#include "channel-relay.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "discard.h"

/* A terminal cannot say exactly how much output it holds. This is more than it can hold. */
#define TERMINAL_BACKLOG_MAX (128 * KIB)

static const Stream outputs[] = {STREAM_OUT, STREAM_ERR, STREAM_REPORT};

void relay_init(Relay *relay, uint32_t channel, RelayKind kind) {
    *relay = (Relay){.channel = channel, .kind = kind, .fds = {-1, -1, -1, -1}};
}

static size_t queued_input(const Relay *relay) {
    return buffer_size(&relay->input) + pipe_ring_size(&relay->bulk_input);
}

static void drop_input(Relay *relay) {
    buffer_done(&relay->input);
    pipe_ring_done(&relay->bulk_input);
}

void relay_done(Relay *relay) {
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        fd_close(&relay->fds[stream]);
    drop_input(relay);
}

static int resize_terminal(const Relay *relay, const Frame *frame) {
    struct winsize size = {
        .ws_row = (unsigned short)frame_number(frame, "rows", 0),
        .ws_col = (unsigned short)frame_number(frame, "columns", 0),
    };

    return posix_result(ioctl(relay->fds[STREAM_OUT], TIOCSWINSZ, &size));
}

/* A terminal has one output, which is sent as STREAM_OUT. */
static int open_terminal(Relay *relay, const Frame *start, int theirs[static STREAM_COUNT]) {
    int master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (master < 0)
        return -errno;
    relay->fds[STREAM_OUT] = master;

    if (unlockpt(master) < 0)
        return -errno;
    int r = resize_terminal(relay, start);
    if (r < 0)
        return r;

    /* The input gets a descriptor of its own, so that each stream can be closed by itself. */
    relay->fds[STREAM_IN] = fcntl(master, F_DUPFD_CLOEXEC, STDIO_COUNT);
    if (relay->fds[STREAM_IN] < 0)
        return -errno;

    for (int fd = 0; fd < STDIO_COUNT; fd++) {
        theirs[fd] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (theirs[fd] < 0)
            return -errno;
    }
    return 0;
}

static uint32_t window_of(const Relay *relay, Stream stream) {
    return relay->has_wide_window && stream == STREAM_OUT ? LINK_WIDE_WINDOW : LINK_WINDOW;
}

static int open_pipe(Relay *relay, Stream stream, int *ret_theirs) {
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    if (stream == STREAM_IN) {
        *ret_theirs = ends[0];
        relay->fds[stream] = ends[1];
    } else {
        relay->fds[stream] = ends[0];
        *ret_theirs = ends[1];
    }

    /* Only the agent's end is non-blocking. */
    (void)fcntl(relay->fds[stream], F_SETFL, O_NONBLOCK);
    /* The pipe holds a whole window, so that the agent and the process take turns less often. */
    if (relay->kind == RELAY_LARGE_PIPES)
        (void)fcntl(relay->fds[stream], F_SETPIPE_SZ, window_of(relay, stream));
    return 0;
}

int relay_open(Relay *relay, const Frame *start, int theirs[static STREAM_COUNT]) {
    relay->has_wide_window = frame_number(start, "wide_window", 0) != 0;
    if (relay->kind == RELAY_TERMINAL)
        return open_terminal(relay, start, theirs);

    for (Stream stream = 0; stream < STREAM_COUNT; stream++) {
        if (stream == STREAM_REPORT && relay->kind != RELAY_PIPES_WITH_REPORT)
            continue;
        int r = open_pipe(relay, stream, &theirs[stream]);
        if (r < 0)
            return r;
    }
    return 0;
}

void relay_reset_windows(Relay *relay) {
    memset(relay->in_flight, 0, sizeof relay->in_flight);
    relay->has_wide_window = false;
    relay->uncredited_input = queued_input(relay);
}

static void credit_input(Relay *relay, Link *link, size_t bytes) {
    relay->in_flight[STREAM_IN] -= (uint32_t)bytes;
    link_send_credit(link, relay->channel, STREAM_IN, (uint32_t)bytes);
}

/* Input for a process that has closed its end is never credited, so the sender stops too. */
static void write_queued_input(Relay *relay, Link *link) {
    int *fd = &relay->fds[STREAM_IN];

    if (*fd < 0)
        return;
    ssize_t written = relay->kind == RELAY_LARGE_PIPES ? pipe_ring_write(&relay->bulk_input, *fd)
                                                       : buffer_write(&relay->input, *fd);
    if (written < 0) {
        fd_close(fd);
        return;
    }

    size_t uncredited = MIN((size_t)written, relay->uncredited_input);
    relay->uncredited_input -= uncredited;
    credit_input(relay, link, (size_t)written - uncredited);

    if (relay->input_ended && queued_input(relay) == 0)
        fd_close(fd);
}

static int take_input(Relay *relay, Link *link, const Frame *frame) {
    size_t written = 0;

    int r = window_data(&relay->in_flight[STREAM_IN], frame);
    if (r < 0)
        return r;

    /* Queue only what the process cannot take at once, which saves a copy. Once a copy has filled its pipe,
     * the way through the ring is the cheaper one. */
    if (queued_input(relay) == 0 && !relay->bulk_input.memory) {
        ssize_t n = write(relay->fds[STREAM_IN], frame->payload, frame->size);
        if (n > 0)
            written = (size_t)n;
    }
    credit_input(relay, link, written);
    if (relay->kind == RELAY_LARGE_PIPES)
        return pipe_ring_append(&relay->bulk_input, frame->payload + written, frame->size - written);
    return buffer_append(&relay->input, frame->payload + written, frame->size - written);
}

int relay_handle_frame(Relay *relay, Link *link, const Frame *frame) {
    switch (frame->type) {
    case FRAME_DATA:
        return take_input(relay, link, frame);
    case FRAME_EOF:
        relay->input_ended = true;
        write_queued_input(relay, link);
        return 0;
    case FRAME_CREDIT:
        return window_credit(&relay->in_flight[frame->stream], frame);
    case FRAME_RESIZE:
        (void)resize_terminal(relay, frame);
        return 0;
    default:
        return -EPROTO;
    }
}

static size_t output_backlog(const Relay *relay, Stream stream) {
    int waiting = 0;

    if (relay->kind == RELAY_TERMINAL)
        return TERMINAL_BACKLOG_MAX;
    if (relay->fds[stream] >= 0)
        (void)ioctl(relay->fds[stream], FIONREAD, &waiting);
    return (size_t)waiting;
}

void relay_on_exit(Relay *relay) {
    relay->process_exited = true;
    fd_close(&relay->fds[STREAM_IN]);
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        relay->unsent[outputs[i]] = output_backlog(relay, outputs[i]);
}

static uint32_t room_in_window(const Relay *relay, Stream stream) {
    return window_of(relay, stream) - relay->in_flight[stream];
}

static bool can_send(const Relay *relay, Stream stream) {
    return relay->fds[stream] >= 0 && room_in_window(relay, stream) > 0;
}

/* Whether the result of a read() means that the stream has no writer left. */
static bool read_found_end(ssize_t n) {
    return n == 0 || (n < 0 && errno != EAGAIN);
}

/* Ends a stream whose backlog has been sent. One more read shows whether a background process still has it
 * open.
 */
static void end_output(Relay *relay, Stream stream) {
    char byte;

    ssize_t n = read(relay->fds[stream], &byte, 1);
    if (read_found_end(n))
        fd_close(&relay->fds[stream]);
    else
        discard_add(take_fd(&relay->fds[stream]));
}

/* Sends one frame of output. Returns false if there was nothing to send, or no room. */
static bool send_output(Relay *relay, Link *link, Stream stream) {
    if (!can_send(relay, stream))
        return false;
    if (relay->process_exited && relay->unsent[stream] == 0) {
        end_output(relay, stream);
        return false;
    }

    size_t size = MIN(LINK_CHUNK, room_in_window(relay, stream));
    if (relay->process_exited)
        size = MIN(size, relay->unsent[stream]);

    ssize_t n = link_send_from(link, relay->channel, stream, relay->fds[stream], size);
    if (read_found_end(n)) {
        fd_close(&relay->fds[stream]);
        return false;
    }
    if (n < 0) {
        /* The stream is empty, but a process has it open. After the exit, that is a background process. */
        if (relay->process_exited)
            discard_add(take_fd(&relay->fds[stream]));
        return false;
    }

    relay->in_flight[stream] += (uint32_t)n;
    if (relay->process_exited)
        relay->unsent[stream] -= (size_t)n;
    return true;
}

void relay_prepare_poll(const Relay *relay, struct pollfd fds[static STREAM_COUNT]) {
    bool has_input = queued_input(relay) > 0;

    fds[STREAM_IN] = (struct pollfd){.fd = has_input ? relay->fds[STREAM_IN] : -1, .events = POLLOUT};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        Stream stream = outputs[i];

        fds[stream] =
            (struct pollfd){.fd = can_send(relay, stream) ? relay->fds[stream] : -1, .events = POLLIN};
    }
}

void relay_dispatch_input(Relay *relay, Link *link, const struct pollfd fds[static STREAM_COUNT]) {
    short events = fds[STREAM_IN].revents;

    if (events == 0)
        return;
    if (events & (POLLHUP | POLLERR))
        fd_close(&relay->fds[STREAM_IN]);
    else
        write_queued_input(relay, link);

    if (relay->fds[STREAM_IN] < 0)
        drop_input(relay);
}

void relay_dispatch_output(Relay *relay, Link *link, const struct pollfd fds[static STREAM_COUNT]) {
    /* A running command gets one frame for each turn of the loop, so that it does not hold up the others. A
     * copy, and the backlog after an exit, may fill the window at once. */
    bool fill_window = relay->process_exited || relay->kind == RELAY_LARGE_PIPES;

    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        Stream stream = outputs[i];

        if (fds[stream].revents == 0 && !relay->process_exited)
            continue;
        bool sent = send_output(relay, link, stream);
        while (sent && fill_window)
            sent = send_output(relay, link, stream);
    }
}

bool relay_can_send(const Relay *relay) {
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        if (can_send(relay, outputs[i]))
            return true;
    return false;
}

bool relay_output_ended(const Relay *relay) {
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        if (relay->fds[outputs[i]] >= 0)
            return false;
    return true;
}
