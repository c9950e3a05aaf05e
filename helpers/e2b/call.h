/* A call is one HTTP request, from its head to its record in the journal.
 *
 * Each connection has a process of its own, so a handler blocks. It reads the body and writes the reply
 * itself. A handler that fails before it has begun a reply just returns the error, and the client gets it in
 * E2B's form. A failure after that cuts the connection, so that a part never passes for the whole. */
#pragma once

#include "request-head.h"
#include "sandbox-record.h"
#include "service-request.h"

#define JSON_BODY_MAX (4 * MIB)

typedef struct Route Route;
typedef struct Session Session;

typedef enum ReplyState {
    REPLY_NOT_BEGUN,
    REPLY_STREAMING,
    REPLY_COMPLETE,
} ReplyState;

typedef struct Call {
    Session *session;
    RequestHead http;
    const Route *route;
    json_t *arguments; /* The decoded parameters of the path and the query. See call_argument(). */

    /* For the operations of lib/service. Its caller is the key that was sent, or that the token was given
     * to. */
    Request request;
    /* The sandbox that the token opens, which is also the request's target. It is set on the routes that
     * take a token. */
    SandboxRecord sandbox;

    /* The sandbox that the routing headers or the host name, or an empty text. It has sbx's form. */
    char named_sandbox[SANDBOX_ID_SIZE];

    usec_t key_checked; /* session.c: when the key was last found valid, on the monotonic clock. */

    /* call-body.c */
    Buffer body;
    uint64_t body_size;
    bool has_invited_body;

    /* call-reply.c */
    ReplyState reply_state;
    unsigned status;
    Buffer reply_headers;
    uint64_t reply_left; /* What remains of a stream that has announced its length. */
    bool writes_chunks;
    bool keeps_alive;
} Call;

/* The request. Each of these returns NULL if there is no such thing. */

const char *call_header(const Call *call, const char *name);
/* A parameter of the route's path, or else of the query. It is decoded, and is UTF-8 with no NUL. */
const char *call_argument(const Call *call, const char *name);

/* Whether the client uses TLS, to this listener or to a proxy in front of it. */
bool call_uses_tls(const Call *call);

/* Waits for more of the body, and returns how many bytes have come, or 0 at its end. They stay valid until
 * the next call. A body that is larger than `limit` in all gives too_large. */
ssize_t call_read_body(Call *call, uint64_t limit, const uint8_t **ret_data, Error *error);
/* Reads a body that is a JSON object, of at most JSON_BODY_MAX. An empty body gives an empty object. */
int call_read_json(Call *call, json_t **ret, Error *error);

/* The reply. Writing waits until the client has taken the bytes, and gives -EINTR if it has gone. */

/* Adds a header to the reply that is begun next. A value with a control character is refused. */
int call_add_header(Call *call, const char *name, const char *value, Error *error);
/* Takes ownership of the value. NULL, as json_pack() returns on failure, gives -ENOMEM. */
int call_reply_json(Call *call, unsigned status, json_t *value, Error *error);
int call_reply_empty(Call *call, unsigned status, Error *error);
/* Replies with {"code": STATUS, "message": ...}, for a status or a wording that no reason stands for. */
int call_reply_failure(Call *call, unsigned status, const char *message, Error *error);

/* Begins a reply of `size` bytes. It is ended when the handler returns success. */
#define REPLY_SIZE_UNKNOWN UINT64_MAX
int call_begin_stream(Call *call, unsigned status, const char *content_type, uint64_t size, Error *error);
int call_write(Call *call, const void *data, size_t size, Error *error);

/* Becomes readable when the client hangs up. request_follow_hangup() makes lib/client's waits watch it. */
static inline int call_hangup_fd(const Call *call) {
    return call->request.service->hangup;
}

/* Gives back the memory that a long wait does not need, and closes the registry, which opens again by itself.
 * A stream calls this once, when it has started. */
void call_trim_memory(Call *call);
