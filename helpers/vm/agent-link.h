/* The supervisor's end of the link to the agent. */
#pragma once

#include "link.h"

/* Takes the socket that the VMM connects to. */
void agent_link_init(int listener);
void agent_link_done(void);
int agent_link_watch(void);

/* These queue a frame, as the link_send*() functions do. A frame that this agent would not survive is dropped
 * with a warning: the caller should have refused the operation before. */
void agent_send(FrameType type, uint32_t channel, Stream stream, const void *payload, size_t size);
void agent_send_fields(FrameType type, uint32_t channel, Fields *fields);
void agent_send_credit(uint32_t channel, Stream stream, uint32_t bytes);
/* For the functions of tunnel.h and port-stream.h alone, which queue their frames themselves. */
Link *agent_link_for_tunnels(void);
/* Sends what is queued without waiting for the loop to settle. A failure shows again when it does. */
void agent_link_flush(void);
/* Lets the workload run, after a claim or a save. */
void agent_thaw(void);

/* The steps of a save. link.h explains the quiesce. */
void agent_link_quiesce(void);
bool agent_link_is_quiet(void);
/* Call it while the guest is still stopped. */
void agent_link_expect_reconnection(void);
void agent_link_on_guest_resumed(void);
/* Whether frames are still held back, and how many bytes of them. */
bool agent_link_is_quiescing(void);
size_t agent_link_held_bytes(void);

void agent_link_start_pings(usec_t current);
void agent_link_forget_missed_pings(void);
/* The console shows that the guest has halted. It is given up on unless its agent answers a ping soon. */
void agent_link_suspect_halt(void);

/* Handles what a dead VMM had still sent, and closes the link. */
void agent_link_drain(void);
usec_t agent_link_settle(usec_t current);
