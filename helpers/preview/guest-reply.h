/* Turns a guest's reply into the one that its visitor gets. Only sbx-preview-reply runs this. */
#pragma once

#include "http-framing.h"
#include "reply-protocol.h"

/* How many replies such as 103 Early Hints may come before the real one. They are dropped. */
#define INTERIM_REPLIES_MAX 16

/* All but `terms` starts as zeroes. */
typedef struct GuestReply {
    ReplyTerms terms;
    Head head;
    Body body;
    unsigned interim_count;
    bool has_head; /* The head has been written. */
    bool is_upgraded;
    bool keeps_alive; /* The visitor's connection can take another request afterwards. */
} GuestReply;

/* Moves what has arrived of the reply from `in` to `out`. It gives -EBADMSG or -E2BIG for a bad reply. */
int guest_reply_pass(GuestReply *reply, Buffer *in, Buffer *out);
/* Call this at the end of the input. It gives -ECONNRESET if the reply is incomplete. */
int guest_reply_end_input(GuestReply *reply, Buffer *out);
void guest_reply_done(GuestReply *reply);

static inline bool guest_reply_has_ended(const GuestReply *reply) {
    return reply->has_head && body_has_ended(&reply->body);
}
