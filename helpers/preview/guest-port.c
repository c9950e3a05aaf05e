/* The connection to a guest's port for one request, and the process that parses the reply on it. */
#include "guest-port.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "client-preview.h"
#include "format.h"
#include "named-lock.h"
#include "paths.h"
#include "process.h"

/* Anybody can visit a public port. These keep one sandbox from taking all of its tenant's share of the
 * listener, and one tenant from taking all of the listener. */
#define REQUESTS_FOR_EACH_SANDBOX 128
#define REQUESTS_FOR_EACH_TENANT 256

static int take_turns(const Request *request, const Admission *admission, GuestPort *port, Error *error) {
    const char *folder = request->service->folder;

    port->sandbox_turn =
        lock_take_one_of(folder, "preview-sandbox", admission->name.label, REQUESTS_FOR_EACH_SANDBOX, 0);
    if (port->sandbox_turn < 0)
        return refuse(error, "rate_limited", "the sandbox has its limit of %d requests",
                      REQUESTS_FOR_EACH_SANDBOX);
    port->tenant_turn =
        lock_take_one_of(folder, "preview-tenant", request->caller.tenant, REQUESTS_FOR_EACH_TENANT, 0);
    if (port->tenant_turn < 0)
        return refuse(error, "rate_limited", "the tenant has its limit of %d requests",
                      REQUESTS_FOR_EACH_TENANT);
    return 0;
}

static int connect_to_port(Request *request, const Admission *admission, GuestPort *port, Error *error) {
    const char *sandbox = json_get_text(admission->preview, "sandbox", NULL);

    if (!sandbox) {
        const char *id = json_get_text(admission->preview, "id", "");
        return preview_relay_connect(id, request->caller.uid, &port->connection.stream, error);
    }
    int r = target_find_and_connect(request, sandbox, error);
    if (r < 0)
        return r;
    return client_open_port(&request->target.connection, admission->name.port, &port->connection, error);
}

static int start_parser(ReplyTerms terms, GuestPort *port) {
    Formatted argument = format_count(terms);
    int ends[2];

    /* The parser blocks in its reads, and shares this flag. So this process writes with MSG_DONTWAIT. */
    if (fcntl(port->connection.stream, F_SETFL, 0) < 0)
        return -errno;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    port->packets = ends[0];
    auto_close int parsers_end = ends[1];

    int pid = process_spawn(&(Spawn){
        .program = SBX_PREVIEW_REPLY,
        .argv = (char *[]){SBX_PREVIEW_REPLY, argument.text, NULL},
        .stdio = (int[]){port->connection.stream, parsers_end, STDIO_CLOSED},
        .dies_with_parent = true,
    });
    if (pid < 0)
        return pid;
    port->parser = pid;
    return 0;
}

int guest_port_open(Request *request, const Admission *admission, ReplyTerms terms, GuestPort *port,
                    Error *error) {
    int r = take_turns(request, admission, port, error);
    if (r < 0)
        return r;
    r = connect_to_port(request, admission, port, error);
    if (r < 0)
        return r;
    r = start_parser(terms, port);
    if (r < 0)
        return refuse(error, "busy", "cannot start the parser of a reply: %s", strerror(-r));
    return 0;
}

bool guest_port_ended_in_order(GuestPort *port) {
    if (port->connection.control.fd < 0)
        return preview_relay_ended_in_order(port->connection.stream);
    return port_ended_in_order(&port->connection);
}

void guest_port_done(GuestPort *port) {
    if (port->parser > 0) {
        (void)kill(port->parser, SIGKILL);
        (void)process_wait(port->parser);
    }
    port_connection_done(&port->connection);
    fd_close(&port->packets);
    fd_close(&port->sandbox_turn);
    fd_close(&port->tenant_turn);
    *port = GUEST_PORT_NONE;
}
