/* Serving the requests on one connection to the preview listener. */
#include "visitor-connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "e2b-relay.h"
#include "exchange.h"
#include "journal.h"
#include "own-replies.h"
#include "paths.h"
#include "peer.h"
#include "rate-limit.h"

/* After an admitted request, the next one may take this long to arrive. */
#define IDLE_TIMEOUT MINUTE
#define FLUSH_TIMEOUT (10 * SECOND)
/* Strangers cause most of the records, and must not be able to flood the journal. */
#define RECORDS_EACH_SECOND 50

typedef struct Visitor {
    PeerStream stream;
    Peer peer;
    Seat *seat;
    Service service;
    PreviewBase base;
    /* The next request's head must be complete by then. Only an admitted request moves this. */
    usec_t deadline;
    char logged_preview[48]; /* The id of the preview that this connection's last record was about. */
} Visitor;

/* One request, from its head to its record in the journal. */
typedef struct Visit {
    Request request;
    VisitorRequest http;
    Admission admission;
    GuestPort port;
    Exchange exchange;
    bool keeps_alive;
} Visit;

static void visit_done(Visit *visit) {
    exchange_done(&visit->exchange);
    guest_port_done(&visit->port);
    admission_done(&visit->admission);
    visitor_request_done(&visit->http);
    request_done(&visit->request);
}

static int read_head(Visitor *visitor, VisitorRequest *http, Error *error) {
    bool is_https = visitor->stream.tls || visitor->base.is_https;

    if (now(CLOCK_MONOTONIC) >= visitor->deadline)
        return client_interrupted(error);
    for (;;) {
        int r = visitor_request_take(http, &visitor->stream.in, is_https);
        if (r > 0)
            return 0;
        if (r == -E2BIG)
            return refuse(error, "too_large", "the request's head is above the limits");
        if (r < 0)
            return refuse(error, "bad_request", "the request's head is malformed");

        r = stream_await_input(&visitor->stream, visitor->deadline);
        if (r < 0)
            return client_interrupted(error);
    }
}

static int check_transport(const Visitor *visitor, Error *error) {
    const Service *service = &visitor->service;

    int r = service_check_settings(service, error);
    if (r < 0)
        return r;
    bool allows_plaintext = service_setting(service, KEY_PREVIEW_PLAINTEXT);
    if (!allows_plaintext && peer_is_exposed(&visitor->peer, visitor->stream.tls != NULL))
        return refuse(error, "needs_tls", "the request is in plain text, and from beyond the loopback");
    return 0;
}

static int admit(Visitor *visitor, Visit *visit, Error *error) {
    int r = admission_decide(&visitor->service, &visitor->base, &visit->http, &visit->admission, error);
    if (r < 0)
        return r;
    if (!seat_mark_known(visitor->seat))
        return refuse(error, "busy", "the listener has its limit of %u requests (PreviewMaxConnections=)",
                      seats_known_max());
    visitor->deadline = FOREVER;
    return preview_set_caller(visit->admission.preview, &visit->request.caller, error);
}

/* Even a token that did not match must leave the address bar, where the guest's scripts could read it. */
static int redirect(Visitor *visitor, Visit *visit, Error *error) {
    usec_t expires = json_get_number(visit->admission.preview, "expires", FOREVER);
    usec_t current = now(CLOCK_REALTIME);
    usec_t lifetime = visit->admission.is_by_url && expires > current ? expires - current : 0;

    if (own_reply_redirect(&visit->http, lifetime, &visitor->stream.out) < 0)
        return error_oom(error);
    visit->keeps_alive = own_reply_keeps_alive(&visit->http);
    return 0;
}

static ReplyTerms terms_of(const Visit *visit) {
    ReplyTerms terms = 0;

    if (request_has_method(&visit->http.sent, "HEAD"))
        terms |= TERM_NO_BODY;
    if (!visit->http.sent.is_http_1_0)
        terms |= TERM_CHUNKS;
    if (visit->http.sent.keeps_alive)
        terms |= TERM_KEEP_ALIVE;
    if (visit->http.wants_websocket)
        terms |= TERM_WEBSOCKET;
    if (!preview_is_public(visit->admission.preview))
        terms |= TERM_PRIVATE;
    return terms;
}

static int pass_to_guest(Visitor *visitor, Visit *visit, Error *error) {
    request_follow_hangup(&visit->request);
    int r = guest_port_open(&visit->request, &visit->admission, terms_of(visit), &visit->port, error);
    if (r < 0)
        return r;

    visit->exchange = (Exchange){
        .service = &visitor->service,
        .admission = &visit->admission,
        .request = &visit->http,
        .visitor = &visitor->stream,
        .port = &visit->port,
    };
    r = exchange_run(&visit->exchange, error);
    if (r < 0)
        return r;
    visit->keeps_alive = visit->exchange.keeps_alive;
    return 0;
}

static int pass_to_e2b(Visitor *visitor, Visit *visit, Error *error) {
    auto_close int front = e2b_relay_connect(error);
    if (front < 0)
        return front;

    visit->exchange.has_replied = true;
    if (e2b_relay_run(front, &visit->http, &visitor->stream) < 0)
        return client_interrupted(error);
    return 0;
}

static int answer(Visitor *visitor, Visit *visit, Error *error) {
    int r = read_head(visitor, &visit->http, error);
    if (r < 0)
        return r;
    r = check_transport(visitor, error);
    if (r < 0)
        return r;
    if (e2b_relay_is_wanted(&visitor->base, &visit->http))
        return pass_to_e2b(visitor, visit, error);
    r = admit(visitor, visit, error);
    if (r < 0)
        return r;
    /* A browser follows no redirect for a WebSocket, and shows its URL to nobody. */
    if (visit->http.has_token_in_url && !visit->http.wants_websocket)
        return redirect(visitor, visit, error);
    return pass_to_guest(visitor, visit, error);
}

/* A page makes hundreds of requests, so a connection's successes get one record for each preview. No record
 * has a path, which might hold a secret. */
static void log_visit(Visitor *visitor, const Visit *visit, const Error *error) {
    const Request *request = &visit->request;
    const char *preview = json_get_text(visit->admission.preview, "id", NULL);
    bool has_failed = error->reason[0] && !has_reason(error, "interrupted");
    Fields fields = {0};

    if (!has_failed && (!preview || str_equal(preview, visitor->logged_preview)))
        return;
    if (!rate_allows(request->caller.tenant, RECORDS_EACH_SECOND))
        return;
    if (!has_failed)
        snprintf(visitor->logged_preview, sizeof visitor->logged_preview, "%s", preview);

    fields_add(&fields, "SBX_REQUEST", request->id);
    fields_add(&fields, "SBX_OPERATION", "visitPreview");
    fields_add(&fields, "SBX_PEER", visitor->peer.name);
    fields_add(&fields, "SBX_PREVIEW", preview);
    fields_add(&fields, "SBX_KEY", json_get_text(visit->admission.preview, "key", NULL));
    fields_add(&fields, "SBX_TENANT", json_get_text(visit->admission.preview, "tenant", NULL));
    fields_add(&fields, "SBX_SANDBOX", json_get_text(visit->admission.preview, "sandbox", NULL));
    fields_add(&fields, "SBX_ERROR", has_failed ? error->reason : NULL);
    int priority = has_failed && !own_reply_expects(error->reason) ? LOG_WARNING : LOG_INFO;
    journal_log(EVENT_REQUEST, priority, &fields, "%s: visit to preview %s by %s: %s", request->id,
                preview ?: "-", visitor->peer.name, has_failed ? error->message : "admitted");
}

/* Returns 1 if the connection can take another request, and 0 if it is to be closed in order. */
static int serve_request(Visitor *visitor) {
    ON_EXIT(visit_done) Visit visit = {.port = GUEST_PORT_NONE};
    Error error = {0};

    int r = request_init(&visit.request, &visitor->service);
    if (r < 0)
        return r;
    int result = answer(visitor, &visit, &error);
    guest_port_done(&visit.port);
    request_conclude(&visit.request, result, &error);
    log_visit(visitor, &visit, &error);

    if (result == -EINTR && !visit.exchange.has_replied)
        return 0;
    if (result < 0 && !visit.exchange.has_replied) {
        /* The next request's start is unknown after a malformed one. */
        if (has_reason(&error, "bad_request"))
            visit.http.sent.keeps_alive = false;
        visit.keeps_alive = own_reply_keeps_alive(&visit.http);
        result = own_reply_refuse(&visit.http, error.reason, &visitor->stream.out);
    }
    r = stream_flush(&visitor->stream, now(CLOCK_MONOTONIC) + FLUSH_TIMEOUT);
    if (r < 0)
        return r;
    return result < 0 ? result : visit.keeps_alive;
}

static int start(Visitor *visitor, const Tls *tls) {
    int fd = visitor->stream.socket;

    int r = peer_identify(fd, &visitor->peer);
    if (r < 0)
        return r;
    int hangup = peer_watch_for_hangup(fd);
    if (hangup < 0)
        return hangup;
    service_set_hangup(&visitor->service, hangup);
    service_load_settings(&visitor->service);
    /* If the settings have a mistake, admit() refuses every request. */
    if (service_check_settings(&visitor->service, &(Error){0}) >= 0)
        r = preview_base_parse(visitor->service.host.of[KEY_PREVIEW_URL].text, &visitor->base, &(Error){0});
    if (r < 0)
        return r;

    /* An event or a WebSocket's frame must go out at once. */
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    seat_mark_stranger(visitor->seat, now(CLOCK_MONOTONIC));
    if (tls->key && !visitor->peer.is_unix)
        return stream_start_tls(&visitor->stream, visitor->deadline);
    return 0;
}

void visitor_connection_serve(int fd, bool is_local, Seat *seat, const Tls *tls) {
    static Visitor visitor;
    int r;

    visitor =
        (Visitor){.stream.socket = fd, .seat = seat, .deadline = now(CLOCK_MONOTONIC) + STRANGER_TIMEOUT};
    service_init(&visitor.service, SBX_API_DIR);
    if (start(&visitor, tls) < 0)
        return;

    do {
        r = serve_request(&visitor);
        /* Between requests the connection is a stranger's, and gives way to a new one if seats are short. */
        usec_t current = now(CLOCK_MONOTONIC);
        seat_mark_stranger(seat, current);
        if (visitor.deadline == FOREVER)
            visitor.deadline = current + IDLE_TIMEOUT;
    } while (r > 0);

    /* A reply that was cut short must not pass for a complete one. */
    if (r < 0)
        socket_reset_on_close(fd, true);
    else
        stream_finish(&visitor.stream);
}
