/* The relay for a preview of a local user's sandbox.
 *
 * The preview listener runs as the user sbx-api, and a supervisor serves only its owner and root. So a
 * process of the owner opens the port for each request, with the owner's own rights. The listener finds that
 * process at an abstract Unix socket that is named after the preview's id, and each side checks the other's
 * uid. */
#pragma once

#include "client.h"

/* For the owner's process. */

typedef struct PreviewRelay {
    int listener;
    uid_t front_uid; /* The uid of sbx-api. */
    uint16_t port;
} PreviewRelay;

#define PREVIEW_RELAY_NONE ((PreviewRelay){.listener = -1})
int preview_relay_listen(const char *id, uint16_t port, PreviewRelay *relay, Error *error);
void preview_relay_done(PreviewRelay *relay);

/* Serves the listener's requests, and returns as client_serve_listeners() does. */
int preview_relay_serve(PreviewRelay *relay, Connection *connection, Error *error);

/* For the preview listener. */

/* Gives a stream to the port. A refusal has the reason that the relay gave, or `preview_ended`. */
int preview_relay_connect(const char *id, uid_t owner, int *ret_stream, Error *error);
/* As port_ended_in_order(), for that stream. */
bool preview_relay_ended_in_order(int stream);
