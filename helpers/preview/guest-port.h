/* The connection to a guest's port for one request, and the process that parses the reply on it.
 *
 * Each request has a connection and a parser of its own. So a reply can never be taken for the answer to
 * another request, and a guest that stops reading in the middle of a body disturbs no later one. */
#pragma once

#include "admission.h"
#include "client-port.h"
#include "reply-protocol.h"

typedef struct GuestPort {
    /* This process only writes to its stream. For a local user's preview there is no control link. */
    PortConnection connection;
    int packets; /* From the parser; see reply-protocol.h. */
    pid_t parser;
    int sandbox_turn, tenant_turn; /* These locks count the requests that are under way. */
} GuestPort;

#define GUEST_PORT_NONE                                                                                      \
    ((GuestPort){.connection = PORT_CONNECTION_NONE, .packets = -1, .sandbox_turn = -1, .tenant_turn = -1})

/* Wakes the sandbox if it sleeps. The request's caller must be the preview's creator. */
int guest_port_open(Request *request, const Admission *admission, ReplyTerms terms, GuestPort *port,
                    Error *error);
/* After PACKET_INPUT_ENDED: whether the guest closed the connection, as opposed to losing it. */
bool guest_port_ended_in_order(GuestPort *port);
void guest_port_done(GuestPort *port);
