/* sbx-api is the HTTP front of lib/service. This file sets up what all its connections share. */
#include <signal.h>
#include <sys/stat.h>

#include "api-sweep.h"
#include "http-connection.h"
#include "http-handlers.h"
#include "listener.h"
#include "mcp-sessions.h"
#include "prometheus.h"
#include "service-host.h"

static int load_tls(Tls *tls, Error *error) {
    int r = tls_load(API_CREDENTIALS, tls, error);
    if (r <= 0)
        return r;
    return connection_check_tls(tls, error);
}

/* Sets up what the children inherit. */
static int init_shared_state(Error *error) {
    int r = contract_load();
    if (r < 0)
        return error_system(error, r, "cannot load the API's contract");
    if (!handlers_match_contract())
        return error_set(error, EINVAL, "the API's handlers do not match its contract");
    r = metrics_init();
    if (r < 0)
        return error_system(error, r, "cannot map the memory for metrics");
    r = mcp_sessions_init();
    if (r < 0)
        return error_system(error, r, "cannot map the memory for MCP sessions");
    r = host_health_init();
    if (r < 0)
        return error_system(error, r, "cannot map the memory for health checks");
    return 0;
}

static int serve(Error *error) {
    Server server = {
        .program = "sbx-api",
        .max_connections = KEY_API_MAX_CONNECTIONS,
        .load_tls = load_tls,
        .serve = connection_serve,
        .turn_away = connection_turn_away,
        .after_crash = api_sweep_soon,
    };

    int r = init_shared_state(error);
    if (r < 0)
        return r;
    return listener_run(&server, error);
}

int main(int argc, char **argv) {
    Error error = {0};

    umask(077);
    (void)signal(SIGPIPE, SIG_IGN);
    bool only_sweeps = argc == 2 && str_equal(argv[1], "sweep");
    int r = only_sweeps ? api_sweep(&error) : serve(&error);
    if (r < 0) {
        say("%s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
