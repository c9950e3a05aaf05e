/* sbx-preview passes HTTP requests for PORT-ID.DOMAIN to the ports of guests. See sbx-preview(8).
 *
 *   visitor ── sbx-preview, one process for each connection ──────────────► guest's port
 *                   ▲                                                           │
 *                   └────────── sbx-preview-reply, one for each reply ◄─────────┘
 *
 * The first process has the TLS key, the registry and the visitor's tokens, and parses only the visitor's
 * bytes. The second parses the guest's bytes, and has nothing else. */
#include <signal.h>
#include <sys/stat.h>

#include "listener.h"
#include "peer-stream.h"
#include "settings.h"
#include "text.h"
#include "visitor-connection.h"

#define PREVIEW_CREDENTIALS "sbx.preview"

static int load_tls(Tls *tls, Error *error) {
    ON_EXIT(settings_done) Settings host = {0};

    int r = tls_load(PREVIEW_CREDENTIALS, tls, error);
    if (r <= 0)
        return r;
    /* Each request reports a mistake in sbx.conf. */
    r = settings_load_host(&host, KEYS_API, &(Error){0});
    if (r >= 0 && !text_after(host.of[KEY_PREVIEW_URL].text, "https://"))
        say("there is a certificate, so the URLs of previews work only if PreviewURL= starts with https://");
    return stream_load_tls(PREVIEW_CREDENTIALS, tls, error);
}

int main(void) {
    Server server = {
        .program = "sbx-preview",
        .max_connections = KEY_PREVIEW_MAX_CONNECTIONS,
        .load_tls = load_tls,
        .serve = visitor_connection_serve,
    };
    Error error = {0};

    umask(077);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)listener_run(&server, &error);
    say("%s", error.message);
    return EXIT_FAILURE;
}
