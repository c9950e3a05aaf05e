/* The connections that clients have to ports on the guest's loopback. */
#pragma once

#include "control-server.h"

/* The handler of `port`. It takes the client's connection away from the control server. */
int guest_ports_open(Client *client, const json_t *request, Error *error);
/* Whether it is a `port` request for one of the ports in Publish=. */
bool guest_ports_request_is_published(const json_t *request);
/* Handles a frame for which frame_is_for_port() holds. */
int guest_ports_on_frame(const Frame *frame);

/* Whether a client waits for the guest to accept or refuse its connection. */
bool guest_ports_are_opening(void);
unsigned guest_ports_count(void);

/* Call it once the agent's link has been flushed. It queues no frame. */
void guest_ports_settle(void);
/* Closes all of them without telling the agent, because the VM is gone. */
void guest_ports_close(void);
