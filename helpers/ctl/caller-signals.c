/* How sbxctl reacts to signals. A handler writes to a pipe, so that lib/client can wait for it with poll().
 */
#include "caller-signals.h"

#include <fcntl.h>
#include <signal.h>

#include "caller-terminal.h"
#include "client.h"

static int interrupt_pipe[2] = {-1, -1};
static int resize_pipe[2] = {-1, -1};
static volatile sig_atomic_t interrupted;

static void make_readable(const int ends[static 2]) {
    int saved = errno;

    /* The write fails only if the pipe is full, and then it is already readable. */
    (void)!write(ends[1], "", 1);
    errno = saved;
}

static void exit_at_once(int number) {
    caller_terminal_restore();
    _exit(128 + number);
}

static void on_interrupt(int number) {
    if (interrupted)
        exit_at_once(number);
    interrupted = true;
    make_readable(interrupt_pipe);
}

static void on_resize(int number) {
    make_readable(resize_pipe);
}

static int set_handler(int number, void (*handler)(int)) {
    /* There is no SA_RESTART, so that a signal interrupts a write to a reader that has stalled. */
    return posix_result(sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL));
}

static int catch_hangup(void (*handler)(int)) {
    struct sigaction inherited;

    if (sigaction(SIGHUP, NULL, &inherited) < 0)
        return -errno;
    /* Under nohup, the signal stays ignored. */
    if (inherited.sa_handler == SIG_IGN)
        return 0;
    return set_handler(SIGHUP, handler);
}

int signals_interrupt_on_hangup(void) {
    return catch_hangup(on_interrupt);
}

int signals_catch(void) {
    if (pipe2(interrupt_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    int r = set_handler(SIGINT, on_interrupt);
    if (r < 0)
        return r;
    r = set_handler(SIGTERM, on_interrupt);
    if (r < 0)
        return r;
    r = catch_hangup(exit_at_once);
    if (r < 0)
        return r;

    /* In a shell's background, reading the terminal would stop sbxctl with SIGTTIN. With the signal ignored,
     * the read fails instead, which counts as the end of the input. */
    (void)signal(SIGTTIN, SIG_IGN);
    client_set_interrupt(interrupt_pipe[0]);
    return 0;
}

bool signals_interrupted(void) {
    return interrupted;
}

void signals_forget_interrupt(void) {
    char byte;

    (void)!read(interrupt_pipe[0], &byte, 1);
    interrupted = false;
}

int signals_resize_fd(void) {
    if (resize_pipe[0] >= 0)
        return resize_pipe[0];
    if (pipe2(resize_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    (void)set_handler(SIGWINCH, on_resize);
    return resize_pipe[0];
}
