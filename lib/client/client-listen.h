/* Accepts connections on a sandbox's behalf, for as long as the sandbox exists. Each gets a process of its
 * own, because the calls of lib/client block. */
#pragma once

#include "client.h"
#include "first-run.h"

#define LISTENERS_MAX 4

typedef struct Acceptor {
    const int *listeners;
    size_t listener_count;
    /* Runs in a child process, which ends when this returns. */
    void (*serve)(int fd, size_t listener_index, void *userdata);

    /* It is asked after each event, and at least once in `check_interval`. */
    bool (*has_ended)(void *userdata);
    usec_t check_interval;
    int news; /* -1, or a descriptor that becomes readable when has_ended() should be asked, which drains it.
               */
    void *userdata;
} Acceptor;

/* Returns -ESHUTDOWN once has_ended() holds, and -EINTR at an interrupt. While it has as many children as a
 * sandbox may have connections, further ones wait in the backlog. It reaps every child of the process. */
int acceptor_run(const Acceptor *acceptor, Error *error);

/* Runs in a child process. `sandbox` has only its name, and is ready for client_connect_awake(). */
typedef void (*ServeConnection)(Connection *sandbox, int fd, size_t listener_index, void *userdata);

/* acceptor_run() for one of the caller's own sandboxes, which may be paused. It goes on through pauses and
 * does not keep the sandbox awake. It returns -ESHUTDOWN once the sandbox has ended, or fails with no_sandbox
 * if a later one has its name by then. The connection needs only its name. */
int client_serve_listeners(Connection *connection, const int *listeners, size_t count, ServeConnection serve,
                           void *userdata, Error *error);
/* Fails as that does, unless the sandbox is running or paused. It does not wake the sandbox. */
int client_check_exists(Connection *connection, Error *error);

/* client_connect_awake(), but it never leads into a later sandbox of the same name. That gives no_sandbox. */
int client_connect_same(Connection *sandbox, const FirstRun *first, Error *error);
/* The same for a ServeConnection. */
int client_connect_served(Connection *sandbox, Error *error);

/* Gives what JOB_MACHINE holds for a sandbox of the caller's that is running or paused. */
int client_read_machine(const char *name, json_t **ret);
