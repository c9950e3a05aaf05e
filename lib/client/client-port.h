/* Connects to a TCP port on a guest's loopback. The guest needs no network device. sbx.port(7) has the rules.
 */
#pragma once

#include "client.h"

/* One connection to a port. */
typedef struct PortConnection {
    /* A non-blocking stream socket with the connection's bytes, which a hostile guest wrote. shutdown() with
     * SHUT_WR ends the direction to the guest. */
    int stream;
    /* AF_UNIX has no reset, so the two ends say on this connection whether the stream ended in order. */
    Link control;
} PortConnection;

#define PORT_CONNECTION_NONE ((PortConnection){.stream = -1, .control.fd = -1})
/* Closes it as close() does a socket: the guest still gets what was written. */
void port_connection_done(PortConnection *port);
#define auto_port_connection ON_EXIT(port_connection_done)

/* `connection` must come straight from client_connect_awake(). Its link moves into *ret, so connect again for
 * another request. A refusal is -EREMOTE, with the reason `port_closed` if nothing listens on the port,
 * `no_resources` if the sandbox has its limit of connections, or `old_agent`. */
int client_open_port(Connection *connection, uint16_t number, PortConnection *ret, Error *error);

/* Call it once reading `stream` has returned 0. False means that the guest reset the connection, or that the
 * sandbox ended or was paused, so what was read may be cut short. */
bool port_ended_in_order(PortConnection *port);
/* Closes it so that the program in the guest sees a reset. */
void port_reset(PortConnection *port);

/* Copies both ways between the port and the stream socket `fd`, and passes each direction's end on. Returns 0
 * once both have ended, -EINTR at an interrupt, and -ECONNRESET if a side broke off. After a failure the port
 * has been reset, and closing `fd` resets its peer too. The caller must ignore SIGPIPE. */
int port_relay(PortConnection *port, int fd, Error *error);
/* Sets whether close() sends a TCP reset, so that the peer does not take the end for an orderly one. */
void socket_reset_on_close(int fd, bool reset);
