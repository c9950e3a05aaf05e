/* sbx-api is the HTTP front of lib/service. This file sets up what all its connections share. */
#include <signal.h>

#include <systemd/sd-daemon.h>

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
    return listener_init(KEY_API_MAX_CONNECTIONS, error);
}

static int serve(Error *error) {
    /* These live until the process exits, and are never freed. */
    static char **listener_names;
    static Tls tls;

    int listener_count = sd_listen_fds_with_names(1, &listener_names);
    if (listener_count < 1)
        return error_set(error, EINVAL, "this is started by sbx-api.socket; see sbx-api(8)");
    int r = init_shared_state(error);
    if (r < 0)
        return r;
    r = load_tls(&tls, error);
    if (r < 0)
        return r;
    r = listener_run(&(Server){
        .listener_count = listener_count,
        .listener_names = listener_names,
        .tls = &tls,
        .serve = connection_serve,
        .turn_away = connection_turn_away,
        .after_crash = api_sweep_soon,
    });
    if (r < 0)
        return error_system(error, r, "the event loop failed");
    return 0;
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
