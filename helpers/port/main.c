/* sbx-port, the relay of one published port. See sbx.port(7).
 *
 * It gets its listener from systemd. It exits with 0 once its sandbox is gone, and systemd then closes the
 * listener. It copies the bytes of the guest and of its visitors, and parses neither. */
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <systemd/sd-daemon.h>

#include "client-listen.h"
#include "client-published.h"
#include "confine.h"
#include "file.h"
#include "journal.h"
#include "paths.h"

/* For a kernel without dnotify, and for a question that sbx-launch did not answer. */
#define CHECK_INTERVAL (5 * SECOND)

typedef struct Relay {
    PublishedPort port;
    int news;
    struct timespec known_pause; /* When the link of the pause was made that sbx-launch last confirmed. */
} Relay;

/* dnotify is used because each user may have only 128 instances of inotify, and all relays are one user. The
 * folders stay open for as long as the process lives. */
static int watch_for_endings(void) {
    static const char *const folders[] = {SBX_JOBS_DIR, PAUSED_NAMES};
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGIO);
    if (sigprocmask(SIG_BLOCK, &signals, NULL) < 0)
        return -errno;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        int folder = dir_open(AT_FDCWD, folders[i]);
        if (folder < 0)
            return folder;
        (void)fcntl(folder, F_NOTIFY, DN_DELETE | DN_MULTISHOT);
    }
    return posix_result(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
}

/* The link shows only that some sandbox of this name is paused, so sbx-launch is asked about each new one. */
static bool is_paused(Relay *relay) {
    struct stat link;

    if (lstat(job_path(PAUSED_NAMES, relay->port.sandbox.name, "").text, &link) < 0)
        return false;
    if (memcmp(&link.st_ctim, &relay->known_pause, sizeof link.st_ctim) == 0)
        return true;
    int r = client_published_is_paused(&relay->port, &(Error){0});
    if (r > 0)
        relay->known_pause = link.st_ctim;
    return r != 0;
}

/* A resume drops a port that the admin has forbidden since. */
static bool run_has_dropped_port(const PublishedPort *port) {
    auto_json json_t *machine = NULL;

    if (job_read_file(port->sandbox.name, JOB_MACHINE, &machine) < 0)
        return false;
    return !published_port_is_in(port, machine);
}

static bool has_ended(void *userdata) {
    Relay *relay = userdata;
    struct signalfd_siginfo news;

    (void)!read(relay->news, &news, sizeof news);
    if (first_run_find_holder(&relay->port.sandbox) != HOLDER_NONE)
        return run_has_dropped_port(&relay->port);
    if (is_paused(relay))
        return false;
    /* It may have been resumed meanwhile. */
    return first_run_find_holder(&relay->port.sandbox) == HOLDER_NONE;
}

static void serve(int fd, size_t listener_index, void *userdata) {
    auto_port_connection PortConnection connection = PORT_CONNECTION_NONE;
    const Relay *relay = userdata;
    Error error = {0};

    socket_reset_on_close(fd, true);
    int r = client_open_published(&relay->port, &connection, &error);
    if (r >= 0)
        (void)port_relay(&connection, fd, &error);
    else
        journal_log(EVENT_WARNING, LOG_NOTICE, NULL, "A connection to %s was refused: %s",
                    format_host_side(&relay->port.mapping).text, error.message);
}

int main(int argc, char **argv) {
    Relay relay = {0};
    Error error = {0};

    assert_unprivileged();
    (void)signal(SIGPIPE, SIG_IGN);
    if (argc != 2 || !published_port_from_instance(argv[1], &relay.port) || sd_listen_fds(true) != 1) {
        say("only sbx-port@.service may run this program; see sbx.port(7)");
        return EXIT_FAILURE;
    }
    journal_set_run(relay.port.sandbox.name, NULL);
    relay.news = watch_for_endings();
    if (relay.news < 0) {
        say("cannot watch for the end of the sandbox: %s", strerror(-relay.news));
        return EXIT_FAILURE;
    }

    Acceptor acceptor = {
        .listeners = (int[]){SD_LISTEN_FDS_START},
        .listener_count = 1,
        .serve = serve,
        .has_ended = has_ended,
        .check_interval = CHECK_INTERVAL,
        .news = relay.news,
        .userdata = &relay,
    };
    if (acceptor_run(&acceptor, &error) == -ESHUTDOWN)
        return EXIT_SUCCESS;
    say("%s", error.message);
    return EXIT_FAILURE;
}
