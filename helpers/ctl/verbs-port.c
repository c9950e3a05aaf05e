/* The verb forward, which leads a local port to a port in a sandbox until it is interrupted. */
#include "verbs-port.h"

#include "client-feature.h"
#include "client-forward.h"
#include "client-listen.h"
#include "verb-errors.h"
#include "verb-output.h"

static int cannot_listen(const PortMapping *mapping, int code, Error *error) {
    return verb_error(error, EINVAL, code == -EADDRINUSE ? "port_in_use" : "bad_request",
                      "cannot listen on %s: %s; name another local port, or write 0:%u for any free one",
                      format_host_side(mapping).text, strerror(-code), mapping->guest_port);
}

/* A sandbox that is paused is left so. If it is too old, each connection will say that. */
static int check_sandbox(Connection *connection, Error *error) {
    Error failure = {0};

    int r = client_check_exists(connection, error);
    if (r < 0)
        return r;
    if (client_connect(connection, &failure) >= 0)
        r = client_require_feature(connection, LINK_FEATURE_PORTS, &failure);
    link_done(&connection->link);
    if (!str_equal(failure.reason, "old_agent"))
        return 0;
    *error = failure;
    return r;
}

static int announce(const Options *options, const char *name, const PortMapping *mapping) {
    auto_json json_t *forward = json_pack("{s:s,s:s,s:i,s:i}", "name", name, "address", mapping->address.text,
                                          "host_port", mapping->host_port, "guest_port", mapping->guest_port);

    int code = options->json ? print_json(forward) : print_line(format_host_side(mapping).text);
    if (fflush(stdout) != 0)
        return EXIT_SBX_FAILED;
    if (!options->json && isatty(STDERR_FILENO))
        say("forwarding it to port %u of %s; Ctrl-C ends that", mapping->guest_port, name);
    return code;
}

int verb_forward(const Options *options, Connection *connection, Error *error) {
    PortMapping mapping;

    int r = parse_forwarded_port(options->operands[1], &mapping, error);
    if (r < 0) {
        error_prefix(error, r, "%.64s", options->operands[1]);
        return error_reason(error, r, "bad_request");
    }
    r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = check_sandbox(connection, error);
    if (r < 0)
        return r;

    auto_close int listener = forward_listen(mapping.address, &mapping.host_port);
    if (listener < 0)
        return cannot_listen(&mapping, listener, error);
    /* Some programs take "localhost" to mean ::1 alone. The host may have no IPv6. */
    auto_close int second = -1;
    if (str_equal(mapping.address.text, "127.0.0.1"))
        second = forward_listen((HostAddress){"[::1]"}, &mapping.host_port);

    int code = announce(options, connection->name, &mapping);
    if (code != 0)
        return code;
    r = client_forward(connection, (int[]){listener, second}, second >= 0 ? 2 : 1, mapping.guest_port, error);
    /* An interrupt is the ordinary way to end it. */
    return r == -EINTR ? 0 : r;
}
