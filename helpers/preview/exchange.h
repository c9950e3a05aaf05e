/* Passes one request to a guest and its reply to the visitor. Both stream, and both may be under way at once.
 * This process never looks at the bytes of the reply. */
#pragma once

#include "guest-port.h"
#include "peer-stream.h"

/* The caller sets the first five members, and the rest starts as zeroes. */
typedef struct Exchange {
    Service *service;
    const Admission *admission;
    VisitorRequest *request;
    PeerStream *visitor;
    GuestPort *port;

    bool has_replied; /* A part of the reply may have gone out, so a failure can no longer be explained. */
    bool keeps_alive; /* The visitor's connection can take another request. */

    /* Only exchange.c uses these. */
    Buffer to_guest;
    bool guest_stopped_reading;
    bool is_upgraded, speaks_websocket;
    bool reply_has_ended;
    usec_t last_progress, next_check;
} Exchange;

/* A failure has one of the reasons of own-replies.c, or is -EINTR if the visitor went away. */
int exchange_run(Exchange *exchange, Error *error);
void exchange_done(Exchange *exchange);
