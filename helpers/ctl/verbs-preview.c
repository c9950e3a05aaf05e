/* `sbxctl preview`: gives a port of a sandbox a URL, for as long as the command runs. */
#include "verbs-preview.h"

#include <signal.h>

#include "api-client.h"
#include "api-members.h"
#include "caller-signals.h"
#include "client-listen.h"
#include "client-preview.h"
#include "verb-errors.h"
#include "verb-output.h"

static int create_preview(const Options *options, uint16_t port, json_t **ret, Error *error) {
    auto_json json_t *body = json_pack("{s:i,s:b}", "port", port, "public", options->is_public);
    if (!body)
        return error_oom(error);
    int r = api_members_from_options(options, body, error);
    if (r < 0)
        return r;
    return api_call("POST", "/v1/previews", body, ret, error);
}

/* If this fails, the preview leads nowhere until it expires. */
static void delete_preview(const json_t *preview) {
    auto_json json_t *reply = NULL;
    Error ignored = {0};
    ApiPath path;

    if (api_path("/v1/previews/", json_get_text(preview, "id", ""), "", &path, &ignored) >= 0)
        (void)api_call("DELETE", path.text, NULL, &reply, &ignored);
}

static int interrupt_at(usec_t time, Error *error) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGTERM};
    struct itimerspec when = {.it_value.tv_sec = (time_t)(time / SECOND + 1)};
    timer_t timer;

    if (timer_create(CLOCK_REALTIME, &event, &timer) < 0)
        return error_system(error, errno, "cannot make a timer");
    if (timer_settime(timer, TIMER_ABSTIME, &when, NULL) < 0)
        return error_system(error, errno, "cannot set a timer");
    return 0;
}

static int serve(const Options *options, Connection *connection, uint16_t port, const json_t *preview,
                 Error *error) {
    ON_EXIT(preview_relay_done) PreviewRelay relay = PREVIEW_RELAY_NONE;
    usec_t expires = (usec_t)(json_number_value(json_object_get(preview, "expires")) * SECOND);

    /* The URL is printed only once it works. */
    int r = preview_relay_listen(json_get_text(preview, "id", ""), port, &relay, error);
    if (r < 0)
        return r;
    r = options->json ? print_json(preview) : print_line(json_get_text(preview, "url", ""));
    if (r != 0)
        return r;
    if (fflush(stdout) != 0)
        return error_system(error, errno, "cannot print the URL");

    r = interrupt_at(expires, error);
    if (r < 0)
        return r;
    r = preview_relay_serve(&relay, connection, error);
    if (now(CLOCK_REALTIME) >= expires)
        say("the preview has expired");
    return r == -EINTR ? 0 : r;
}

int verb_preview(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *preview = NULL;
    uint64_t port;

    if (!text_to_number(options->operands[1], &port) || port < 1 || port > UINT16_MAX)
        return bad_usage(error, "'%.64s' is not a port; write a number from 1 to 65535",
                         options->operands[1]);
    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_check_exists(connection, error);
    if (r < 0)
        return r;

    r = create_preview(options, (uint16_t)port, &preview, error);
    if (r < 0)
        return r;
    r = serve(options, connection, (uint16_t)port, preview, error);
    signals_forget_interrupt();
    delete_preview(preview);
    return r;
}
