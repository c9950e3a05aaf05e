/* A visitor's request: which tokens it presents, and what the guest may see of it. */
#include "visitor-request.h"

#include <strings.h>

#include "text.h"
#include "token-names.h"

#define HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._:[]"
#define WEBSOCKET_MASK_BIT 0x80

/* A text that is too long is cut, and is then no valid token. */
static void set_token(Token *token, const char *text, size_t length) {
    snprintf(token->text, sizeof token->text, "%.*s", (int)length, text);
}

/* Copies the target, and leaves out every parameter that holds a token. */
static int read_target(VisitorRequest *request, const char *target) {
    size_t path_length = strcspn(target, "?");
    char separator = '?';

    request->target = strdup(target);
    if (!request->target)
        return -ENOMEM;
    char *end = request->target + path_length;

    for (const char *rest = target + path_length; *rest;) {
        const char *parameter = rest + 1;
        size_t length = strcspn(parameter, "&");
        const char *token = text_after(parameter, PREVIEW_TOKEN_PARAMETER "=");
        rest = parameter + length;

        if (token) {
            request->has_token_in_url = true;
            set_token(&request->url_token, token, (size_t)(rest - token));
            continue;
        }
        *end++ = separator;
        end = mempcpy(end, parameter, length);
        separator = '&';
    }
    *end = '\0';
    return 0;
}

static int read_request_line(VisitorRequest *request) {
    char *rest = request->head.first_line;

    const char *method = strsep(&rest, " ");
    const char *target = strsep(&rest, " ");
    const char *version = rest;
    if (!version || !method[0] || method[http_token_length(method)] != '\0' || strchr(target, '\t'))
        return -EBADMSG;
    request->method = method;
    request->is_http_1_0 = str_equal(version, "HTTP/1.0");
    if (!request->is_http_1_0 && !str_equal(version, "HTTP/1.1"))
        return -EBADMSG;

    /* Only a forward proxy is sent a tunnel or a whole URL. The URL would overrule the header Host. */
    if (strcasecmp(method, "CONNECT") == 0)
        return -EBADMSG;
    bool is_about_server = str_equal(method, "OPTIONS") && str_equal(target, "*");
    if (target[0] != '/' && !is_about_server)
        return -EBADMSG;
    return read_target(request, target);
}

static void read_cookies(VisitorRequest *request, const char *list) {
    const char *prefix = request->is_https ? TOKEN_COOKIE_SECURE "=" : TOKEN_COOKIE "=";

    while (*list && request->cookie_count < COOKIE_TOKENS_MAX) {
        list += strspn(list, "; \t");
        const char *token = text_after(list, prefix);
        if (token)
            set_token(&request->cookie_tokens[request->cookie_count++], token, strcspn(token, "; \t"));
        list += strcspn(list, ";");
    }
}

static int read_body_framing(VisitorRequest *request) {
    Body *body = &request->body;

    int r = body_init(body, &request->head);
    if (r < 0)
        return r;
    /* HTTP/1.0 has no chunks, so a proxy in front might see another end of the body. */
    if (request->is_http_1_0 && body->framing == FRAMING_CHUNKS)
        return -EBADMSG;
    if (body->framing == FRAMING_UNSTATED)
        body->phase = BODY_ENDED;
    return 0;
}

/* No other upgrade is passed on. After one to HTTP/2, further requests would reach the guest unfiltered. */
static bool asks_for_websocket(const VisitorRequest *request) {
    if (request->is_http_1_0 || !visitor_request_has_method(request, "GET") ||
        !body_has_ended(&request->body))
        return false;
    return head_lists(&request->head, "Connection", "upgrade") &&
           head_lists(&request->head, "Upgrade", "websocket");
}

static int read_headers(VisitorRequest *request) {
    const Head *head = &request->head;

    if (head_count(head, "Host") != 1)
        return -EBADMSG;
    request->host = head_value(head, "Host");
    if (request->host[strspn(request->host, HOST_CHARACTERS)] != '\0')
        return -EBADMSG;
    int r = read_body_framing(request);
    if (r < 0)
        return r;

    request->keeps_alive = !request->is_http_1_0 && !head_lists(head, "Connection", "close");
    request->wants_websocket = asks_for_websocket(request);
    request->expects_continue = !request->is_http_1_0 && head_lists(head, "Expect", "100-continue");

    HEADER_EACH (header, head) {
        if (header_is(header, TOKEN_HEADER))
            set_token(&request->header_token, header->value, strlen(header->value));
        else if (header_is(header, "Cookie"))
            read_cookies(request, header->value);
    }
    return 0;
}

int visitor_request_take(VisitorRequest *request, Buffer *in, bool is_https) {
    int r = head_take(&request->head, in, LINES_END_IN_CRLF);
    if (r <= 0)
        return r;

    request->is_https = is_https;
    r = read_request_line(request);
    if (r < 0)
        return r;
    r = read_headers(request);
    if (r < 0)
        return r;
    return 1;
}

void visitor_request_done(VisitorRequest *request) {
    head_done(&request->head);
    free(TAKE(request->target));
}

static bool has_own_origin(const VisitorRequest *request, const char *url) {
    const char *authority = text_after(url, request->is_https ? "https://" : "http://");
    size_t length = strlen(request->host);

    if (!authority || strncasecmp(authority, request->host, length) != 0)
        return false;
    return authority[length] == '\0' || authority[length] == '/';
}

bool visitor_request_is_from_elsewhere(const VisitorRequest *request) {
    /* "none" means that the visitor typed the address, or chose a bookmark. */
    const char *site = head_value(&request->head, "Sec-Fetch-Site");
    if (site)
        return !str_equal(site, "same-origin") && !str_equal(site, "none");

    /* A WebSocket's request may lack that header, but it always has an Origin. */
    const char *source = head_value(&request->head, "Origin") ?: head_value(&request->head, "Referer");
    return source && !has_own_origin(request, source);
}

static bool holds_api_key(const Header *header) {
    if (!header_is(header, "Authorization") || strncasecmp(header->value, "Bearer ", strlen("Bearer ")) != 0)
        return false;
    const char *secret = header->value + strlen("Bearer ");
    secret += strspn(secret, " ");
    return text_after(secret, "sbx_") || text_after(secret, PREVIEW_TOKEN_PREFIX);
}

static bool is_kept_from_guest(const Head *head, const Header *header) {
    /* A proxy in front puts the visitor's address in the last three, and the guest has no need to know it. */
    static const char *const names[] = {
        TOKEN_HEADER, "Host", "Expect", "Forwarded", "X-Forwarded-", "X-Real-IP", NULL,
    };

    if (header_is_one_of(header, names) || header_is_for_one_hop(head, header) || holds_api_key(header))
        return true;
    /* Referer, or a header of a proxy, may repeat a URL that has a token. */
    return !header_is(header, "Cookie") && strstr(header->value, PREVIEW_TOKEN_PARAMETER "=");
}

static bool is_guests_cookie(const char *cookie, size_t index) {
    return !strstr(cookie, TOKEN_COOKIE "=");
}

int visitor_request_write(const VisitorRequest *request, Buffer *out) {
    HeadWriter writer = {.out = out};

    head_write(&writer, "%s %s HTTP/1.1" CRLF, request->method, request->target);
    head_write(&writer, "Host: %s" CRLF, request->host);
    HEADER_EACH (header, &request->head) {
        if (is_kept_from_guest(&request->head, header))
            continue;
        if (header_is(header, "Cookie"))
            head_write_parts(&writer, header, is_guests_cookie);
        else
            head_write(&writer, "%s: %s" CRLF, header->name, header->value);
    }
    head_write(&writer, "X-Forwarded-Host: %s" CRLF, request->host);
    head_write(&writer, "X-Forwarded-Proto: %s" CRLF, visitor_request_scheme(request));
    body_write_header(&request->body, &writer);
    if (request->wants_websocket)
        head_write(&writer, "Connection: Upgrade" CRLF "Upgrade: websocket" CRLF CRLF);
    else
        head_write(&writer, "Connection: close" CRLF CRLF);
    return writer.result;
}

/* Every frame from a client is masked (RFC 6455, 5.1). The second byte of an HTTP request is ASCII. */
bool is_websocket_start(const uint8_t bytes[static WEBSOCKET_START_SIZE]) {
    return bytes[1] & WEBSOCKET_MASK_BIT;
}
