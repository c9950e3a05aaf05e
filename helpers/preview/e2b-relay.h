/* Passes a request for one of E2B's own ports to sbx-e2b.
 *
 * Some of E2B's clients reach those ports by host name, under the same domain as a sandbox's other ports. So
 * their requests arrive here. sbx-e2b checks their tokens, and no byte of the reply is a guest's own HTTP. */
#pragma once

#include "peer-stream.h"
#include "visitor-request.h"

bool e2b_relay_is_wanted(const PreviewBase *base, const VisitorRequest *request);
/* Returns a descriptor. The reason for a failure is port_closed. */
int e2b_relay_connect(Error *error);
/* Relays until sbx-e2b has replied and closed. The visitor's connection cannot take another request. */
int e2b_relay_run(int front, const VisitorRequest *request, PeerStream *visitor);
