/* Turns a guest's reply into the one that its visitor gets. */
#include "guest-reply.h"

#include <strings.h>

#include "text.h"
#include "token-names.h"

#define VERSION_PREFIX "HTTP/1."
#define STATUS_DIGITS 3

enum {
    STATUS_FIRST = 100,
    STATUS_SWITCHING = 101,
    STATUS_FIRST_FINAL = 200,
    STATUS_NO_CONTENT = 204,
    STATUS_NOT_MODIFIED = 304,
};

/* Returns the status, and gives the phrase that follows it. */
static int read_status_line(const char *line, const char **ret_phrase) {
    const char *code = text_after(line, VERSION_PREFIX "1 ") ?: text_after(line, VERSION_PREFIX "0 ");

    if (!code || strspn(code, "0123456789") != STATUS_DIGITS)
        return -EBADMSG;
    const char *rest = code + STATUS_DIGITS;
    if (rest[0] != '\0' && rest[0] != ' ')
        return -EBADMSG;
    *ret_phrase = rest + strspn(rest, " ");
    int status = (int)strtol(code, NULL, 10);
    return status < STATUS_FIRST ? -EBADMSG : status;
}

/* The headers whose effect would reach beyond the guest's own origin. */
static bool is_kept_from_visitor(const Head *head, const Header *header) {
    static const char *const names[] = {
        "Alt-Svc",              /* It would send the visitor's next requests, with the cookie, elsewhere. */
        "NEL",                  /* The browser would report the URLs of later requests, with their tokens. */
        "Origin-Agent-Cluster", /* It is set below, so that document.domain cannot join two origins. */
        "Set-Cookie2",
        "X-Accel-", /* These three tell a proxy in front to send something else, such as a file of the host.
                     */
        "X-Lighttpd-",
        "X-Sendfile",
        NULL,
    };

    /* This one only asks nginx to pass a stream on at once. */
    if (header_is(header, "X-Accel-Buffering"))
        return false;
    if (header_is_one_of(header, names) || header_is_for_one_hop(head, header))
        return true;
    /* A browser clears the cookies of the whole site, and so those of every other preview. */
    if (header_is(header, "Clear-Site-Data"))
        return strcasestr(header->value, "cookies") || strchr(header->value, '*');
    return header_is(header, "Set-Cookie") && strcasestr(header->value, TOKEN_COOKIE);
}

/* Without the attribute Domain, a cookie belongs to one host. The first part is the cookie itself. */
static bool is_for_own_host(const char *part, size_t index) {
    return index == 0 || strncasecmp(part, "Domain", strlen("Domain")) != 0;
}

static int write_head(const GuestReply *reply, int status, const char *phrase, Buffer *out) {
    HeadWriter writer = {.out = out};

    head_write(&writer, "HTTP/1.1 %d %s" CRLF, status, phrase);
    HEADER_EACH (header, &reply->head) {
        if (is_kept_from_visitor(&reply->head, header))
            continue;
        if (header_is(header, "Set-Cookie"))
            head_write_parts(&writer, header, is_for_own_host);
        else
            head_write(&writer, "%s: %s" CRLF, header->name, header->value);
    }
    if (reply->is_upgraded) {
        head_write(&writer, "Connection: Upgrade" CRLF "Upgrade: websocket" CRLF CRLF);
        return writer.result;
    }

    head_write(&writer, "Origin-Agent-Cluster: ?1" CRLF);
    /* A cache in front must not give the reply to a visitor who has no token. */
    if (reply->terms & TERM_PRIVATE)
        head_write(&writer, "Cache-Control: private" CRLF);
    body_write_header(&reply->body, &writer);
    if (!reply->keeps_alive)
        head_write(&writer, "Connection: close" CRLF);
    head_write(&writer, CRLF);
    return writer.result;
}

static int accept_upgrade(GuestReply *reply) {
    if (!(reply->terms & TERM_WEBSOCKET) || !head_lists(&reply->head, "Upgrade", "websocket"))
        return -EBADMSG;
    reply->body = (Body){.framing = FRAMING_UNSTATED, .phase = BODY_DATA};
    reply->is_upgraded = true;
    return 0;
}

static int choose_framing(GuestReply *reply, int status) {
    Body *body = &reply->body;

    if (status == STATUS_SWITCHING)
        return accept_upgrade(reply);
    int r = body_init(body, &reply->head);
    if (r < 0)
        return r;

    reply->keeps_alive = reply->terms & TERM_KEEP_ALIVE;
    if (status == STATUS_NO_CONTENT || status == STATUS_NOT_MODIFIED)
        *body = (Body){.phase = BODY_ENDED};
    else if (reply->terms & TERM_NO_BODY) {
        body->writes_chunks = false;
        body->phase = BODY_ENDED;
    } else if (body->framing != FRAMING_LENGTH) {
        body->writes_chunks = reply->terms & TERM_CHUNKS;
        reply->keeps_alive = reply->keeps_alive && body->writes_chunks;
    }
    return 0;
}

/* Another protocol's greeting is refused at once, although it may never end in an empty line. */
static bool may_be_http(const Buffer *in) {
    return memcmp(buffer_data(in), VERSION_PREFIX, MIN(buffer_size(in), strlen(VERSION_PREFIX))) == 0;
}

/* Returns 1 if it has taken a head, which may have been an interim one. */
static int pass_head(GuestReply *reply, Buffer *in, Buffer *out) {
    const char *phrase = "";

    if (!may_be_http(in))
        return -EBADMSG;
    int r = head_take(&reply->head, in, LINES_MAY_END_IN_LF);
    if (r <= 0)
        return r;
    int status = read_status_line(reply->head.first_line, &phrase);
    if (status < 0)
        return status;

    if (status < STATUS_FIRST_FINAL && status != STATUS_SWITCHING) {
        head_done(&reply->head);
        reply->interim_count++;
        return reply->interim_count > INTERIM_REPLIES_MAX ? -E2BIG : 1;
    }
    r = choose_framing(reply, status);
    if (r < 0)
        return r;
    r = write_head(reply, status, phrase, out);
    if (r < 0)
        return r;
    reply->has_head = true;
    return 1;
}

int guest_reply_pass(GuestReply *reply, Buffer *in, Buffer *out) {
    while (!reply->has_head) {
        int r = pass_head(reply, in, out);
        if (r <= 0)
            return r;
    }
    return body_pass(&reply->body, in, out);
}

int guest_reply_end_input(GuestReply *reply, Buffer *out) {
    if (!reply->has_head)
        return -ECONNRESET;
    return body_end_input(&reply->body, out);
}

void guest_reply_done(GuestReply *reply) {
    head_done(&reply->head);
}
