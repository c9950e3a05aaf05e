/* A watcher is a process in the guest that collects the changes in a folder until the host asks for them.
 *
 * It outlives the query that started it, and the host keeps nothing of it but its id. So it survives a
 * restart of any program on the host, and a pause, and a clone has a copy of it. The question "events" runs
 * as root, and passes one request to the watcher over an abstract socket that is named after that id. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "file-entry.h"
#include "file-questions.h"
#include "file.h"
#include "process.h"
#include "wait-for.h"
#include "watch-tree.h"

#define WATCHERS_MAX 32
#define READERS_MAX 16
/* A watcher ends once nobody has asked for its events for this long. */
#define UNREAD_TIMEOUT HOUR
#define REQUEST_TIMEOUT (10 * SECOND)

/* What a reader sends. The watcher answers with records, and closes the connection. */
typedef struct EventsRequest {
    uint64_t after; /* UINT64_MAX stands for the last event that was delivered. */
    usec_t wait;
    bool stops_watcher;
} EventsRequest;

typedef struct Reader {
    int fd;
    usec_t deadline;
} Reader;

typedef struct Watcher {
    WatchTree tree;
    int listener;
    Reader readers[READERS_MAX]; /* Those that wait for an event. */
    size_t reader_count;
    usec_t deadline;
} Watcher;

/* Binds or connects a new socket, and returns it. */
static int open_socket(const char *name, bool binds) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const struct sockaddr *generic = (const struct sockaddr *)&address;

    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "sbx-watcher-%.64s", name);
    auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    int r = binds ? bind(fd, generic, sizeof address) : connect(fd, generic, sizeof address);
    if (r < 0)
        return -errno;
    return take_fd(&fd);
}

/* The watcher */

static void answer_reader(Watcher *watcher, int fd) {
    ON_EXIT(link_done) Link output = {.fd = fd};

    watch_queue_deliver(&watcher->tree.queue, &output);
    (void)link_flush(&output);
}

/* Any process in the guest can connect, and the events may be about files that it may not see. */
static bool receive_request(int fd, EventsRequest *ret) {
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != 0)
        return false;
    if (!wait_for(fd, POLLIN, REQUEST_TIMEOUT))
        return false;
    return read(fd, ret, sizeof *ret) == sizeof *ret;
}

static void accept_reader(Watcher *watcher) {
    EventsRequest request;

    auto_close int fd = accept4(watcher->listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 || !receive_request(fd, &request))
        return;
    if (request.stops_watcher) {
        /* The reader's connection closes only as this process ends, so the watcher is gone by then. */
        fd_close(&watcher->listener);
        _exit(EXIT_SUCCESS);
    }

    usec_t current = now(CLOCK_MONOTONIC);
    watcher->deadline = usec_add(current + UNREAD_TIMEOUT, request.wait);
    watch_queue_acknowledge(&watcher->tree.queue, request.after);

    /* The oldest reader makes room, and is answered as if its time were up. */
    if (watcher->reader_count == READERS_MAX) {
        answer_reader(watcher, watcher->readers[0].fd);
        watcher->reader_count--;
        memmove(watcher->readers, watcher->readers + 1, watcher->reader_count * sizeof(Reader));
    }
    watcher->readers[watcher->reader_count++] = (Reader){take_fd(&fd), usec_add(current, request.wait)};
}

/* Answers each reader for which there are events or whose time is up. Returns the next deadline. */
static usec_t settle_readers(Watcher *watcher) {
    usec_t current = now(CLOCK_MONOTONIC), next = watcher->deadline;
    size_t kept = 0;

    for (size_t i = 0; i < watcher->reader_count; i++) {
        Reader reader = watcher->readers[i];

        /* Events must not count as delivered to a reader that has gone. */
        if (wait_for(reader.fd, POLLRDHUP, 0))
            fd_close(&reader.fd);
        else if (watcher->tree.queue.count > 0 || current >= reader.deadline)
            answer_reader(watcher, reader.fd);
        else {
            next = MIN(next, reader.deadline);
            watcher->readers[kept++] = reader;
        }
    }
    watcher->reader_count = kept;
    return next;
}

static int run_watcher(void *userdata) {
    Watcher *watcher = userdata;
    struct pollfd fds[] = {{watcher->tree.inotify, POLLIN, 0}, {watcher->listener, POLLIN, 0}};

    (void)signal(SIGPIPE, SIG_IGN);
    watcher->deadline = now(CLOCK_MONOTONIC) + UNREAD_TIMEOUT;
    for (;;) {
        usec_t next = settle_readers(watcher), current = now(CLOCK_MONOTONIC);
        if (current >= watcher->deadline)
            return EXIT_SUCCESS;

        usec_t wait = next > current ? next - current + MSEC : 0;
        if (poll(fds, COUNT_OF(fds), (int)(wait / MSEC)) < 0)
            continue;
        if (fds[1].revents)
            accept_reader(watcher);
        watch_tree_read(&watcher->tree);
    }
}

/* A watcher holds one of a fixed set of socket names for as long as it lives, which limits their number. */
static int take_place(void) {
    for (unsigned i = 0; i < WATCHERS_MAX; i++) {
        char name[16];

        snprintf(name, sizeof name, "place-%u", i);
        int fd = open_socket(name, /* binds= */ true);
        if (fd != -EADDRINUSE)
            return fd;
    }
    return -EMFILE;
}

static int start_process(Watcher *watcher, const char *id) {
    watcher->listener = open_socket(id, /* binds= */ true);
    if (watcher->listener < 0)
        return watcher->listener;
    if (listen(watcher->listener, SOMAXCONN) < 0)
        return -errno;

    auto_close int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return -errno;
    return process_spawn(
        &(Spawn){.function = run_watcher, .userdata = watcher, .stdio = (int[]){null, null, null}});
}

int answer_watch(const Query *query, Error *error) {
    const Frame *arguments = &query->arguments;
    static Watcher watcher;
    WatchTree *tree = &watcher.tree;

    int r = file_path_argument(arguments, "path", tree->top, error);
    if (r < 0)
        return r;
    auto_close int place = take_place();
    if (place == -EMFILE)
        return error_set(error, EMFILE, "the sandbox has its limit of %d watchers", WATCHERS_MAX);
    if (place < 0)
        return error_system(error, place, "cannot watch %s", tree->top);

    tree->recursive = frame_number(arguments, "recursive", 0);
    tree->with_entries = frame_number(arguments, "entries", 0);
    r = watch_tree_start(tree);
    if (r == -ENOSPC)
        return error_set(error, E2BIG, "cannot watch %s: it has more folders than the guest can watch",
                         tree->top);
    if (r >= 0)
        r = start_process(&watcher, frame_field(arguments, "id", NULL) ?: "");
    if (r < 0)
        return error_system(error, r, "cannot watch %s", tree->top);
    return file_entry_answer(tree->top, error);
}

/* The reader */

int answer_events(const Query *query, Error *error) {
    const Frame *arguments = &query->arguments;
    EventsRequest request = {
        .after = frame_number(arguments, "after", UINT64_MAX),
        .wait = frame_number(arguments, "patience", 0),
        .stops_watcher = frame_number(arguments, "stop", 0),
    };
    char block[LINK_CHUNK];
    bool has_answer = false;

    auto_close int fd = open_socket(frame_field(arguments, "id", NULL) ?: "", /* binds= */ false);
    int r = fd < 0 ? fd : write_all(fd, &request, sizeof request);
    while (r >= 0) {
        ssize_t n = read(fd, block, sizeof block);
        if (n <= 0)
            break;
        has_answer = true;
        r = write_all(STDOUT_FILENO, block, (size_t)n);
    }
    if (r < 0 || (!has_answer && !request.stops_watcher))
        return error_set(error, ESRCH, "there is no such watcher");
    return 0;
}
