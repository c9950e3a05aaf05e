/* sbx-e2b serves the protocol of E2B's SDKs on top of lib/service. See sbx-e2b(8).
 *
 * E2B has a control plane, and two daemons in each guest. Here this one program answers for all three, and a
 * guest runs only sbx's agent. Whatever must outlast a request is in the registry or in the supervisors. */
#include <signal.h>
#include <sys/stat.h>

#include <systemd/sd-daemon.h>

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

static int serve(Error *error) {
    /* These live until the process exits, and are never freed. */
    static char **listener_names;
    static Tls tls;

    int listener_count = sd_listen_fds_with_names(1, &listener_names);
    if (listener_count < 1)
        return error_set(error, EINVAL, "this is started by sbx-e2b.socket; see sbx-e2b(8)");
    int r = listener_init(KEY_API_MAX_CONNECTIONS, error);
    if (r < 0)
        return r;
    r = load_tls(&tls, error);
    if (r < 0)
        return r;

    r = listener_run(&(Server){
        .listener_count = listener_count,
        .listener_names = listener_names,
        .tls = &tls,
        .serve = session_serve,
        .after_crash = api_sweep_soon,
    });
    return error_system(error, r, "the event loop failed");
}

int main(void) {
    Error error = {0};

    umask(077);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)serve(&error);
    say("%s", error.message);
    return EXIT_FAILURE;
}
