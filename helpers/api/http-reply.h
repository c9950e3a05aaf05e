/* The reply to an HTTP request. */
#pragma once

#include <microhttpd.h>

#include "build-stream.h"
#include "event-stream.h"
#include "mcp-exchange.h"
#include "service-download.h"

typedef struct Reply {
    unsigned status;
    const char *content_type; /* NULL stands for JSON. */
    bool is_replayed;         /* It repeats the answer to an earlier try. */
    bool may_retry;
    char mcp_session[33]; /* The id of a new session of the Model Context Protocol, or empty. */

    /* The content is in one of these. A handler may have an operation write to `json` directly. */
    json_t *json;
    Buffer bytes;
    int file;
    EventStream *stream;
    BuildStream *build;
    McpExchange *mcp;
    Download *download;

    Error download_error; /* Why a download that had begun was cut. */
} Reply;

#define REPLY_NONE ((Reply){.file = -1})
void reply_done(Reply *reply);

void reply_set_status(Reply *reply, unsigned status);
/* `content_type` may be NULL. */
int reply_set_text(Reply *reply, const char *text, const char *content_type, Error *error);
/* These take ownership of their second argument. */
void reply_set_file(Reply *reply, int file, const char *content_type);
void reply_set_stream(Reply *reply, EventStream *stream);
void reply_set_build(Reply *reply, BuildStream *build);
void reply_set_mcp(Reply *reply, McpExchange *exchange);
void reply_set_download(Reply *reply, Download *download, const char *content_type);
void reply_set_replayed(Reply *reply, json_t *answer);

/* Replaces the reply with one for the error. The error gets a reason if it has none, and the name of the
 * member at fault is put in front of its message. */
void reply_set_error(Reply *reply, const Request *request, Error *error);

/* Queues the reply, which must stay valid until the request has been completed. */
enum MHD_Result reply_send(Reply *reply, const char *request_id, const char *allowed_methods,
                           struct MHD_Connection *connection);
