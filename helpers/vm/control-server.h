/* The control socket, and the clients that are connected to it. */
#pragma once

#include <sys/queue.h>

#include <systemd/sd-event.h>

#include "json.h"
#include "link.h"

typedef struct Channel Channel;

/* What a client is in the middle of. It makes one request at a time, and a reply ends the task. */
typedef enum ClientTask {
    CLIENT_IDLE,
    CLIENT_DEFERRED, /* Its request cannot be served yet, and is tried again after each event. */
    CLIENT_SENDING_WORKSPACE,
    CLIENT_CLAIMING,
    CLIENT_FOREGROUND, /* It gets every byte of its channel, and the guest waits for it. */
    CLIENT_ATTACHED,   /* It is told when its channel's rings have grown, and reads them itself. */
    CLIENT_CANCELLING,
    CLIENT_AWAITING_RESULTS,
    CLIENT_SALVAGING,
    CLIENT_SAVING,
} ClientTask;

/* How a client has asked for its results. One of release 0.1.0 does not take an extended tree stream. */
typedef struct ResultsFormat {
    bool extended;
    uint64_t size_max; /* The sender of an extended stream leaves out the files that do not fit in this. */

    /* Both need an extended stream, and the feature results_choice. */
    char folder[PATH_MAX]; /* It is absolute, or "" if the client has not chosen. */
    bool lists_deletions;
} ResultsFormat;

/* Other files read a Client, and change it through the functions below. It is freed only in
 * control_settle(), so a pointer to it stays valid while an event is handled. */
typedef struct Client {
    LIST_ENTRY(Client) entry;
    Link link;
    sd_event_source *source;
    bool gone;
    bool is_relay;      /* It is not the owner, and may only open a published port. */
    bool wants_results; /* If so, the supervisor stays for it after the VM has ended. */
    bool paces;         /* While it is attached, its execution waits for it to pass the output on. */
    ResultsFormat results_format; /* transfer.c sets this one itself. */
    usec_t stays_since;           /* When it asked the sandbox to stay awake, or 0. */

    ClientTask task;
    Channel *channel; /* The channel that the task is about, if any. */
    uint32_t in_flight[STREAM_COUNT];
    json_t *deferred_request;
    uint64_t request_number; /* Deferred requests are served in the order of this. */
} Client;

Client *control_first_client(void);
#define CLIENT_EACH(client)                                                                                  \
    for (Client * (client) = control_first_client(); (client); (client) = LIST_NEXT(client, entry))
unsigned control_client_count(void);

int control_watch(int listener);
/* Takes the descriptor, on failure too. */
int control_add_client(int fd, Client **ret);
/* Gives the client's connection to the caller. To the control server, the client is gone. */
Link control_take_link(Client *client);

/* These end the client's task. The first takes the message. */
void control_reply(Client *client, json_t *message);
void control_reply_error(Client *client, const Error *error);
/* `channel` may be NULL. */
void control_set_task(Client *client, ClientTask task, Channel *channel);
void control_set_wants_results(Client *client, bool wants_results);
void control_set_paces(Client *client, bool paces);
void control_note_stay(Client *client, usec_t current);
/* Closes the connection, once the current event has been handled. */
void control_drop_client(Client *client);
/* Sends a PING, unless the client has not read everything yet. So a stalled client costs no memory. */
void control_ping(Client *client);

/* The streams of a client's task. Each accounts for the client's window, and -EPROTO means a breach of it. */
void control_send_output(Client *client, Stream stream, const void *data, size_t size);
/* Returns how many bytes of output the CREDIT frame returns. */
int control_accept_credit(Client *client, const Frame *frame);
int control_accept_input(Client *client, const Frame *frame);
void control_credit_input(Client *client, uint32_t bytes);

/* Tries the deferred requests again. Returns the next deadline. */
usec_t control_settle_requests(usec_t current);
/* Flushes every connection, and removes the clients that have gone. */
void control_settle(void);
void control_done(void);
