/* The tool `expose_port`. The model chooses only the guest's port, and never where the host listens. */
#include "tool-port.h"

#include <poll.h>

#include "client-port.h"
#include "tool-call.h"

/* A server that was started by the call before this one may not be listening yet. */
#define LISTEN_TIMEOUT (5 * SECOND)
#define LISTEN_POLL_INTERVAL (100 * MSEC)

static int try_port(ToolCall *call, uint16_t number, Error *error) {
    auto_port_connection PortConnection port = PORT_CONNECTION_NONE;

    int r = tool_connect(call, error);
    if (r < 0)
        return r;
    return client_open_port(call->sandbox->connection, number, &port, error);
}

static int await_server(ToolCall *call, uint16_t number, Error *error) {
    struct pollfd interrupt = {.fd = client_interrupt_fd(), .events = POLLIN};
    usec_t deadline = now(CLOCK_MONOTONIC) + LISTEN_TIMEOUT;

    for (;;) {
        int r = try_port(call, number, error);
        if (r >= 0 || !str_equal(error->reason, "port_closed") || now(CLOCK_MONOTONIC) > deadline)
            return r;
        *error = (Error){0};
        if (poll(&interrupt, 1, LISTEN_POLL_INTERVAL / MSEC) > 0)
            return client_interrupted(error);
    }
}

static int expose_port(ToolCall *call, Error *error) {
    uint64_t number = json_get_number(call->arguments, "port", 0);
    const ToolSandbox *sandbox = call->sandbox;
    auto_free char *url = NULL;

    if (number > UINT16_MAX)
        return tool_refuse(error, "port must be from 1 to 65535");
    int r = await_server(call, (uint16_t)number, error);
    if (r < 0)
        return r;
    r = sandbox->expose(sandbox->userdata, (uint16_t)number, &url, error);
    if (r < 0)
        return r;

    if (sandbox->how_to_visit)
        tool_note(call, "%s", sandbox->how_to_visit);
    return tool_set_result(call, json_string(url), json_pack("{s:s}", "url", url), error);
}

const Tool tool_expose_port = {
    .name = "expose_port",
    .description = "Get a URL at which the user can open a server that listens in the sandbox. You reach it "
                   "yourself at localhost, without this.",
    .arguments = {{"port", MEMBER_NUMBER, .is_required = true}},
    .results = {{"url", MEMBER_TEXT, .is_required = true}},
    .traits = TOOL_REACHES_OUT,
    .run = expose_port,
};
