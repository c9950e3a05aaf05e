/* A visitor's request: which tokens it presents, and what the guest may see of it. */
#pragma once

#include "preview-url.h"
#include "request-head.h"

#define TOKEN_SIZE 64
/* Over plain HTTP, a neighbour's script can give the visitor more cookies of the same name. */
#define COOKIE_TOKENS_MAX 8

typedef struct Token {
    char text[TOKEN_SIZE]; /* Empty if there is none. */
} Token;

/* All zeroes is a request that has not arrived yet. */
typedef struct VisitorRequest {
    RequestHead sent;
    char *target;  /* The path and the query, without any token. */
    bool is_https; /* The visitor uses TLS, to this listener or to a proxy in front of it. */
    bool wants_websocket;

    bool has_token_in_url; /* It is set even if that token is empty. */
    Token url_token, header_token;
    Token cookie_tokens[COOKIE_TOKENS_MAX];
    size_t cookie_count;
} VisitorRequest;

/* Takes a request's head from the input. It returns as head_take() does. */
int visitor_request_take(VisitorRequest *request, Buffer *in, bool is_https);
void visitor_request_done(VisitorRequest *request);

static inline const char *visitor_request_scheme(const VisitorRequest *request) {
    return request->is_https ? "https" : "http";
}

/* Whether the browser says that a page of another origin caused the request. All previews of a domain are one
 * site, so a browser attaches the cookie of one to the requests of another, whatever its SameSite. */
bool visitor_request_is_from_elsewhere(const VisitorRequest *request);

/* Writes the head for the guest, without any of sbx's credentials. It asks the guest to close afterwards. */
int visitor_request_write(const VisitorRequest *request, Buffer *out);

/* Whether these first bytes after an upgrade can start a client's WebSocket frame. A further HTTP request
 * cannot, so a guest does not get to read one unfiltered by granting an upgrade. */
#define WEBSOCKET_START_SIZE 2
bool is_websocket_start(const uint8_t bytes[static WEBSOCKET_START_SIZE]);
