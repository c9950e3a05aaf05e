/* How the agent hands a call to a process that outlives it: the interpreter, or the keeper of a shell.
 *
 * A call is one packet of descriptors. The channel's streams come first. The last descriptor is a file that
 * holds the call's fields, which may be too large for a packet. */
#pragma once

#include "link.h"

/* The file holds `own_fields`, followed by the fields of `start`. */
int call_packet_send(int socket, const int *streams, size_t stream_count, const Fields *own_fields,
                     const Frame *start);

/* Returns -ECONNRESET if the agent has closed the socket. */
int call_packet_receive(int socket, int *ret_streams, size_t stream_count, Buffer *ret_fields);
