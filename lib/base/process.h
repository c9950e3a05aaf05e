/* Starting, signalling and waiting for processes. */
#pragma once

#include "base.h"

/* In Spawn.stdio: the child starts with this descriptor closed. */
#define STDIO_CLOSED (-1)

/* How to start a child. Set `function`, `program` or both. Every other member is optional. */
typedef struct Spawn {
    /* Runs in the child, which still has the parent's descriptors and signal mask. Without a `program`, its
     * result is the child's exit code. With one, it prepares the child, and any result but 0 ends the child.
     */
    int (*function)(void *userdata);
    void *userdata;

    /* An absolute path. The program starts with no blocked signals and no descriptors above standard error.
     */
    const char *program;
    char *const *argv;
    char *const *environment; /* NULL gives it an empty environment. */

    /* Three descriptors that become standard input, output and error. NULL keeps the parent's. */
    const int *stdio;
    bool dies_with_parent;

    /* The child is born in this cgroup, because moving it there afterwards waits for an RCU grace period.
     * libc is not told of such a child, so the parent must have only one thread. */
    const int *cgroup;
    uint64_t namespaces; /* CLONE_NEW* flags. They need `cgroup`. */
    int *ret_pidfd;      /* It needs `cgroup` too. */
} Spawn;

/* Starts a child, and returns its pid or a negative errno. It never returns in the child. A child that cannot
 * be set up, or cannot run its program, exits with 127. */
int process_spawn(const Spawn *spawn);

int process_signal(int pidfd, int signal);

/* Returns the exit code, or 128 + the signal. */
int process_wait(pid_t pid);

/* In a child: closes every descriptor above standard error that is not listed. */
int process_close_all_except(const int *kept, size_t count);

/* In a child: unblocks all signals, and lets SIGPIPE kill again. */
void process_reset_signals(void);

/* Runs a program to its end with `in` as standard input, or none, and passes back what it printed on standard
 * output and error together. Returns as process_wait() does. */
int process_run(char *const *argv, int in, char **ret_output);

/* A hostile peer can send the descriptor of a socket that has SO_LINGER set. The kernel closes that socket
 * when the message is read or the connection is closed, and the call then sleeps until a signal arrives.
 * Between these two calls, SIGALRM arrives every second. */
void process_guard_begin(void);
void process_guard_end(void);
