/* The replies that the listener gives itself, in place of a guest. */
#include "own-replies.h"

#include "text.h"
#include "token-names.h"

/* Browsers keep a cookie for no longer than this. */
#define COOKIE_LIFETIME_MAX (400 * DAY)
#define PAGE_START "<!doctype html><meta charset=utf-8><title>sbx preview</title>"

typedef struct Refusal {
    const char *reason, *status, *text;
} Refusal;

/* sbx-preview(8) lists these. The last one stands for every other reason. */
static const Refusal refusals[] = {
    {"bad_request", "400 Bad Request", "This is not a well-formed request of HTTP/1.1."},
    {"token_in_url", "400 Bad Request",
     "Only a GET may have its token in the URL. Send the token in the header " TOKEN_HEADER "."},
    {"unauthorized", "401 Unauthorized",
     "This preview needs a token that has not expired. Open the whole link that you were given, or send the "
     "token in the header " TOKEN_HEADER "."},
    {"cross_origin", "403 Forbidden", "Another page sent you to this private preview."},
    {"needs_tls", "403 Forbidden", "This host serves previews beyond its loopback only over HTTPS."},
    {"no_traffic_token", "403 Forbidden",
     "This port is private. Send the sandbox's traffic token in the header " TOKEN_HEADER_OF_E2B "."},
    {"service_worker", "403 Forbidden",
     "A private preview cannot have a service worker, because that could read its visitors' tokens."},
    {"no_route", "404 Not Found", "This is not the name of a preview, which has the form PORT-ID.DOMAIN."},
    {"request_timeout", "408 Request Timeout", "The rest of the request did not arrive."},
    {"rate_limited", "429 Too Many Requests", "This preview has too many requests under way. Try again."},
    {"too_large", "431 Request Header Fields Too Large",
     "The request has too many headers, or too large ones."},
    {"port_closed", "502 Bad Gateway",
     "Nothing listens on this port in the sandbox. Start the server on 127.0.0.1, ::1 or all addresses."},
    {"no_reply", "502 Bad Gateway", "The connection to the server in the sandbox ended without a reply."},
    {"bad_reply", "502 Bad Gateway", "The server in the sandbox did not reply in well-formed HTTP/1."},
    {"sandbox_paused", "502 Bad Gateway", "The sandbox is paused, and has to be resumed."},
    {"sandbox_ended", "502 Bad Gateway", "The sandbox has ended."},
    {"preview_ended", "502 Bad Gateway", "The command that served this preview has ended."},
    {"old_agent", "502 Bad Gateway",
     "The sandbox was started or saved by a release of sbx that has no ports."},
    {"busy", "503 Service Unavailable", "The host is too busy to serve this preview. Try again."},
    {"reply_timeout", "504 Gateway Timeout", "The server in the sandbox took too long to reply."},
    {"host_error", "500 Internal Server Error",
     "The host could not serve this preview. Its journal says why."},
};

/* The reasons of lib/client that mean the same to a visitor as one of the above. */
static const char *const synonyms[][2] = {
    {"capacity", "busy"},  {"no_resources", "busy"},     {"no_sandbox", "sandbox_ended"},
    {"not_ready", "busy"}, {"paused", "sandbox_paused"}, {"unresponsive", "busy"},
};

static const Refusal *find_refusal(const char *reason) {
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (str_equal(reason, synonyms[i][0]))
            reason = synonyms[i][1];
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (str_equal(refusals[i].reason, reason))
            return &refusals[i];
    return &refusals[COUNT_OF(refusals) - 1];
}

bool own_reply_expects(const char *reason) {
    return !str_equal(find_refusal(reason)->reason, "host_error");
}

/* An unread body would be taken for the next request. */
bool own_reply_keeps_alive(const VisitorRequest *request) {
    return request->sent.keeps_alive && body_has_ended(&request->sent.body);
}

static void write_rest(HeadWriter *writer, const VisitorRequest *request, const char *type,
                       const char *body) {
    head_write(writer, "Content-Type: %s; charset=utf-8" CRLF "Content-Length: %zu" CRLF, type, strlen(body));
    head_write(writer, "Cache-Control: no-store" CRLF "Referrer-Policy: no-referrer" CRLF);
    head_write(writer, "X-Content-Type-Options: nosniff" CRLF);
    if (!own_reply_keeps_alive(request))
        head_write(writer, "Connection: close" CRLF);
    head_write(writer, CRLF "%s", request_has_method(&request->sent, "HEAD") ? "" : body);
}

int own_reply_refuse(const VisitorRequest *request, const char *reason, Buffer *out) {
    const Refusal *refusal = find_refusal(reason);
    HeadWriter writer = {.out = out};
    char body[512];

    head_write(&writer, "HTTP/1.1 %s" CRLF "Sbx-Preview-Error: %s" CRLF, refusal->status, refusal->reason);
    if (text_after(refusal->status, "401"))
        head_write(&writer, "WWW-Authenticate: " TOKEN_HEADER CRLF);
    if (text_after(refusal->status, "429") || text_after(refusal->status, "503"))
        head_write(&writer, "Retry-After: 1" CRLF);
    if (!str_equal(reason, "cross_origin")) {
        snprintf(body, sizeof body, "%s\n", refusal->text);
        write_rest(&writer, request, "text/plain", body);
        return writer.result;
    }

    /* The empty link repeats the request from the preview's own origin. In a frame, another page could trick
     * the visitor into the click. */
    head_write(&writer, "Content-Security-Policy: default-src 'none'; frame-ancestors 'none'" CRLF);
    snprintf(body, sizeof body, PAGE_START "<p>%s <a href=\"\">Open it</a> if you meant to.\n",
             refusal->text);
    write_rest(&writer, request, "text/html", body);
    return writer.result;
}

static void write_cookie(HeadWriter *writer, const VisitorRequest *request, usec_t lifetime) {
    const char *name = request->is_https ? TOKEN_COOKIE_SECURE : TOKEN_COOKIE;
    const char *destination = head_value(&request->sent.head, "Sec-Fetch-Dest") ?: "";
    usec_t seconds = MIN(lifetime, COOKIE_LIFETIME_MAX) / SECOND + 1;

    head_write(writer, "Set-Cookie: %s=%s; Path=/; HttpOnly; Max-Age=%" PRIu64, name, request->url_token.text,
               seconds);
    /* A frame in another site gets only this kind of cookie. A browser sends Sec-Fetch-Dest only where it
     * accepts Secure, which is over HTTPS and on localhost. */
    if (str_equal(destination, "iframe"))
        head_write(writer, "; SameSite=None; Secure; Partitioned" CRLF);
    else
        head_write(writer, "; SameSite=Lax%s" CRLF, request->is_https ? "; Secure" : "");
}

int own_reply_redirect(const VisitorRequest *request, usec_t lifetime, Buffer *out) {
    HeadWriter writer = {.out = out};

    /* After a 303, the next request would still count as coming from the page that has the link. After a
     * refresh it comes from the preview's own origin. */
    if (visitor_request_is_from_elsewhere(request))
        head_write(&writer, "HTTP/1.1 200 OK" CRLF "Refresh: 0; url=");
    else
        head_write(&writer, "HTTP/1.1 303 See Other" CRLF "Location: ");
    /* The URL is absolute, because a target that starts with two slashes would name another host. */
    head_write(&writer, "%s://%s%s" CRLF, visitor_request_scheme(request), request->sent.host,
               request->target);
    if (lifetime > 0)
        write_cookie(&writer, request, lifetime);
    write_rest(&writer, request, "text/html", PAGE_START "\n");
    return writer.result;
}
