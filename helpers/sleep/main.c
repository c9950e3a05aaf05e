/* sbx-sleep stores the sandboxes that pause themselves, and removes those that have slept for too long.
 *
 * A supervisor connects when its sandbox is due to pause, and a child serves that connection. This process
 * keeps no state and owns no sandbox. It exits when it has nothing to do soon; its socket and its timer start
 * it again. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <sodium.h>
#include <systemd/sd-daemon.h>

#include "process.h"
#include "remove-expired.h"
#include "reopen-ports.h"
#include "store-sleeper.h"
#include "unix-socket.h"

/* Each save writes a guest's whole memory, so more of them at once would only make each slower. */
#define SAVES_AT_ONCE 16
/* This is longer than the limits of all steps of a save together. It ends a child that its supervisor keeps
 * waiting. */
#define SAVE_TIME_MAX (2 * HOUR)
/* sbx-sleep.timer starts this again 15 minutes after it has exited, so it stays for a removal that is due
 * sooner than that. */
#define LOOK_AHEAD (16 * MINUTE)
#define RETRY_INTERVAL (30 * SECOND)
/* Many sandboxes may fall asleep together, and each look reads the record of every sleeper. */
#define LOOK_INTERVAL_MIN SECOND
/* The clock may be set while this waits. */
#define WAIT_MAX MINUTE

typedef struct Saver {
    pid_t pid;
    int connection;
    usec_t deadline;
    Slot slot;
} Saver;

static Saver savers[SAVES_AT_ONCE];
static size_t saver_count;

/* A supervisor is known by its uid alone, so it can have no sandbox paused but its own. */
static int find_slot(int connection, Slot *ret) {
    auto_free Slot *slots = NULL;
    uid_t peer;

    int r = socket_peer_uid(connection, &peer);
    if (r < 0)
        return r;
    int count = slot_list(&slots);
    for (int i = 0; i < count; i++)
        if (slot_supervisor_uid(&slots[i]) == peer && slot_is_sandbox(&slots[i])) {
            *ret = slots[i];
            return 0;
        }
    return -ESRCH;
}

static bool is_being_saved(const Slot *slot) {
    for (size_t i = 0; i < saver_count; i++)
        if (str_equal(savers[i].slot.invocation, slot->invocation))
            return true;
    return false;
}

static int run_saver(void *userdata) {
    const Saver *saver = userdata;

    close(SD_LISTEN_FDS_START);
    return store_sleeper(saver->connection, &saver->slot) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* A supervisor whose connection is closed notes a failure, and tries again. */
static void accept_supervisor(void) {
    Saver saver = {.deadline = now(CLOCK_MONOTONIC) + SAVE_TIME_MAX};

    saver.connection = accept4(SD_LISTEN_FDS_START, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (saver.connection < 0)
        return;
    if (find_slot(saver.connection, &saver.slot) >= 0 && !is_being_saved(&saver.slot))
        saver.pid = process_spawn(&(Spawn){.function = run_saver, .userdata = &saver});
    if (saver.pid > 0)
        savers[saver_count++] = saver;
    process_guard_begin();
    close(saver.connection);
    process_guard_end();
}

/* Returns whether any saver has finished. */
static bool reap_savers(int signals) {
    struct signalfd_siginfo info;
    size_t before = saver_count;

    while (read(signals, &info, sizeof info) > 0)
        continue;
    for (size_t i = saver_count; i-- > 0;) {
        if (waitpid(savers[i].pid, NULL, WNOHANG) > 0)
            savers[i] = savers[--saver_count];
        else if (now(CLOCK_MONOTONIC) >= savers[i].deadline)
            (void)kill(savers[i].pid, SIGKILL);
    }
    return saver_count < before;
}

/* Returns when to look again, on CLOCK_REALTIME. */
static usec_t look_for_expired(void) {
    Error error = {0};
    usec_t next;

    if (remove_expired(&next, &error) >= 0)
        return MAX(next, now(CLOCK_REALTIME) + LOOK_INTERVAL_MIN);
    say("cannot remove the sandboxes that have slept for too long: %s", error.message);
    return now(CLOCK_REALTIME) + RETRY_INTERVAL;
}

static void serve(int signals) {
    /* A supervisor that is waiting already goes first. */
    usec_t next_look = now(CLOCK_REALTIME);

    for (;;) {
        usec_t current = now(CLOCK_REALTIME);
        usec_t wait = next_look > current ? next_look - current : 0;
        bool may_exit = saver_count == 0 && wait > LOOK_AHEAD;
        struct pollfd fds[] = {
            {.fd = saver_count < SAVES_AT_ONCE ? SD_LISTEN_FDS_START : -1, .events = POLLIN},
            {.fd = signals, .events = POLLIN},
        };

        int ready = poll(fds, COUNT_OF(fds), may_exit ? 0 : (int)howmany(MIN(wait, WAIT_MAX), MSEC));
        if (ready == 0 && may_exit)
            return;
        if (fds[0].revents)
            accept_supervisor();
        current = now(CLOCK_REALTIME);
        if (reap_savers(signals))
            next_look = MIN(next_look, current + LOOK_INTERVAL_MIN);
        if (current >= next_look)
            next_look = look_for_expired();
    }
}

static int run(Error *error) {
    sigset_t child;

    if (sd_listen_fds(1) != 1)
        return error_set(error, EINVAL, "this is started by sbx-sleep.socket; see sbx-sleep(8)");
    if (sodium_init() < 0)
        return error_set(error, EIO, "cannot initialize libsodium");
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    (void)sigprocmask(SIG_BLOCK, &child, NULL);
    auto_close int signals = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0)
        return error_system(error, errno, "cannot watch its children");

    Error failure = {0};
    if (reopen_ports(&failure) < 0)
        say("cannot listen again on the ports of sleeping sandboxes: %s", failure.message);
    serve(signals);
    return 0;
}

int main(void) {
    Error error = {0};

    (void)signal(SIGPIPE, SIG_IGN);
    if (run(&error) >= 0)
        return EXIT_SUCCESS;
    say("%s", error.message);
    return EXIT_FAILURE;
}
