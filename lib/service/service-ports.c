/* Opens connections to ports, within a key's limit. */
#include "service-ports.h"

#include "named-lock.h"

/* This is below a key's limit of connections to the API, so that ports always leave room for commands. */
#define PORT_CONNECTIONS_FOR_EACH_KEY 192

int port_open(Request *request, uint16_t number, PortConnection *ret, int *ret_turn, Error *error) {
    const char *folder = request->service->folder;

    auto_close int turn =
        lock_take_one_of(folder, "port", request->caller.key, PORT_CONNECTIONS_FOR_EACH_KEY, 0);
    if (turn < 0)
        return refuse(error, "rate_limited", "you have reached your limit of %d connections to ports",
                      PORT_CONNECTIONS_FOR_EACH_KEY);
    int r = target_connect(request, error);
    if (r < 0)
        return r;
    r = client_open_port(&request->target.connection, number, ret, error);
    if (r < 0)
        return r;
    *ret_turn = take_fd(&turn);
    return 0;
}
