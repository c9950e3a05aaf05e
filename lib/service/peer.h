/* The other end of a connection that a listener has accepted. */
#pragma once

#include <sys/socket.h>

#include "base.h"

typedef struct Peer {
    struct sockaddr_storage address;
    socklen_t address_size;
    char name[64]; /* The address or uid, for the journal. */
    bool is_unix;
    uid_t uid; /* It is known only on a Unix socket. */
} Peer;

int peer_identify(int socket, Peer *peer);
/* A number for where a connection comes from: a uid, an IPv4 address, or an IPv6 network of 64 bits. */
uint64_t peer_origin(int socket);

/* Whether the connection is in plain text beyond the loopback. A listener refuses the requests of such a
 * connection, unless the admin allows them. */
bool peer_is_exposed(const Peer *peer, bool uses_tls);

/* Returns a descriptor that becomes readable when the peer hangs up, but not when it sends more. */
int peer_watch_for_hangup(int socket);
/* Closing a socket with a refused body unread would reset the connection, and the peer might never see the
 * answer. So this ends the sending side, and reads and drops the rest for a short while. */
void peer_linger(int socket);
