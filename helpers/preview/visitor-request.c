/* A visitor's request: which tokens it presents, and what the guest may see of it. */
#include "visitor-request.h"

#include <strings.h>

#include "e2b-names.h"
#include "text.h"
#include "token-names.h"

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

/* No other upgrade is passed on. After one to HTTP/2, further requests would reach the guest unfiltered. */
static bool asks_for_websocket(const VisitorRequest *request) {
    if (request->sent.is_http_1_0 || !request_has_method(&request->sent, "GET") ||
        !body_has_ended(&request->sent.body))
        return false;
    return head_lists(&request->sent.head, "Connection", "upgrade") &&
           head_lists(&request->sent.head, "Upgrade", "websocket");
}

static void read_tokens(VisitorRequest *request) {
    HEADER_EACH (header, &request->sent.head) {
        if (header_is(header, TOKEN_HEADER) || header_is(header, TOKEN_HEADER_OF_E2B))
            set_token(&request->header_token, header->value, strlen(header->value));
        else if (header_is(header, "Cookie"))
            read_cookies(request, header->value);
    }
}

int visitor_request_take(VisitorRequest *request, Buffer *in, bool is_https) {
    int r = request_head_take(&request->sent, in);
    if (r <= 0)
        return r;

    request->is_https = is_https;
    r = read_target(request, request->sent.target);
    if (r < 0)
        return r;
    request->wants_websocket = asks_for_websocket(request);
    read_tokens(request);
    return 1;
}

void visitor_request_done(VisitorRequest *request) {
    request_head_done(&request->sent);
    free(TAKE(request->target));
}

static bool has_own_origin(const VisitorRequest *request, const char *url) {
    const char *authority = text_after(url, request->is_https ? "https://" : "http://");
    size_t length = strlen(request->sent.host);

    if (!authority || strncasecmp(authority, request->sent.host, length) != 0)
        return false;
    return authority[length] == '\0' || authority[length] == '/';
}

bool visitor_request_is_from_elsewhere(const VisitorRequest *request) {
    /* "none" means that the visitor typed the address, or chose a bookmark. */
    const char *site = head_value(&request->sent.head, "Sec-Fetch-Site");
    if (site)
        return !str_equal(site, "same-origin") && !str_equal(site, "none");

    /* A WebSocket's request may lack that header, but it always has an Origin. */
    const char *source =
        head_value(&request->sent.head, "Origin") ?: head_value(&request->sent.head, "Referer");
    return source && !has_own_origin(request, source);
}

static bool is_own_secret(const char *text) {
    static const char *const prefixes[] = {"sbx_", "e2b_", PREVIEW_TOKEN_PREFIX, E2B_ACCESS_TOKEN_PREFIX};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_after(text, prefixes[i]))
            return true;
    return false;
}

static bool holds_api_key(const Header *header) {
    if (header_is(header, "X-API-Key") || header_is(header, "X-Access-Token"))
        return is_own_secret(header->value);
    if (!header_is(header, "Authorization") || strncasecmp(header->value, "Bearer ", strlen("Bearer ")) != 0)
        return false;
    const char *secret = header->value + strlen("Bearer ");
    return is_own_secret(secret + strspn(secret, " "));
}

static bool is_kept_from_guest(const Head *head, const Header *header) {
    /* A proxy in front puts the visitor's address in the last three, and the guest has no need to know it. */
    static const char *const names[] = {
        TOKEN_HEADER, TOKEN_HEADER_OF_E2B, "Host", "Expect", "Forwarded", "X-Forwarded-", "X-Real-IP", NULL,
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

    head_write(&writer, "%s %s HTTP/1.1" CRLF, request->sent.method, request->target);
    head_write(&writer, "Host: %s" CRLF, request->sent.host);
    HEADER_EACH (header, &request->sent.head) {
        if (is_kept_from_guest(&request->sent.head, header))
            continue;
        if (header_is(header, "Cookie"))
            head_write_parts(&writer, header, is_guests_cookie);
        else
            head_write(&writer, "%s: %s" CRLF, header->name, header->value);
    }
    head_write(&writer, "X-Forwarded-Host: %s" CRLF, request->sent.host);
    head_write(&writer, "X-Forwarded-Proto: %s" CRLF, visitor_request_scheme(request));
    body_write_header(&request->sent.body, &writer);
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
