/* sbx-e2b serves the protocol of E2B's SDKs on top of lib/service. See sbx-e2b(8).
 *
 * E2B has a control plane, and two daemons in each guest. Here this one program answers for all three, and a
 * guest runs only sbx's agent. Whatever must outlast a request is in the registry or in the supervisors. */
#include <signal.h>
#include <sys/stat.h>

#include "api-sweep.h"
#include "listener.h"
#include "session.h"

#define E2B_CREDENTIALS "sbx.e2b"

static int load_tls(Tls *tls, Error *error) {
    int r = tls_load(E2B_CREDENTIALS, tls, error);
    if (r <= 0)
        return r;
    return stream_load_tls(E2B_CREDENTIALS, tls, error);
}

int main(void) {
    Server server = {
        .program = "sbx-e2b",
        .max_connections = KEY_API_MAX_CONNECTIONS,
        .load_tls = load_tls,
        .serve = session_serve,
        .after_crash = api_sweep_soon,
    };
    Error error = {0};

    umask(077);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)listener_run(&server, &error);
    say("%s", error.message);
    return EXIT_FAILURE;
}
