/* `sbxctl mcp` serves the Model Context Protocol on standard input and output. See sbx.mcp(7). */
#include "verbs-mcp.h"

#include "caller-signals.h"
#include "mcp-sandbox.h"
#include "mcp-stdio.h"

int verb_mcp(const Options *options, Connection *connection, Error *error) {
    McpToolbox toolbox;

    int r = signals_interrupt_on_hangup();
    if (r < 0)
        return error_system(error, r, "cannot catch signals");
    r = mcp_local_open(options, &toolbox, error);
    if (r < 0)
        return r;
    if (isatty(STDIN_FILENO))
        say("waiting for an MCP client's messages; sbx.mcp(7) shows how to add this to a client, and Ctrl-D "
            "ends it");

    r = mcp_serve_stdio(&toolbox, STDIN_FILENO, STDOUT_FILENO, client_interrupt_fd(), error);

    /* A client sends SIGTERM soon after it has closed the input. That must not cut the results short. */
    client_set_interrupt(-1);
    int closed = mcp_local_close(&toolbox, r < 0 ? &(Error){0} : error);
    return r < 0 ? r : MIN(closed, 0);
}
