/* What the preview listener reads: a visitor's requests, a guest's reply, and host names. */
#include "fuzz.h"
#include "guest-reply.h"
#include "own-replies.h"
#include "token-names.h"

/* What came out of a parser, with the body's chunks joined, since their sizes depend on how input is cut. */
typedef struct Passage {
    int result;
    bool has_ended;
    Buffer head, body;
} Passage;

static void passage_done(Passage *passage) {
    buffer_done(&passage->head);
    buffer_done(&passage->body);
}

static void require_same(const Passage *a, const Passage *b) {
    REQUIRE(a->result == b->result && a->has_ended == b->has_ended);
    REQUIRE(same_bytes(input_of(&a->head), input_of(&b->head)));
    REQUIRE(same_bytes(input_of(&a->body), input_of(&b->body)));
}

/* Reads written bytes back with the strict rules, and splits them into the passage's head and body. */
static void read_back(Buffer *written, bool has_body, Head *head, Passage *passage) {
    auto_buffer Buffer copy = {0};
    Body body;

    collect(buffer_data(written), buffer_size(written), &copy);
    int r = head_take(head, written, LINES_END_IN_CRLF);
    /* The headers that were added may take a head over the limits. */
    if (r == -E2BIG)
        return;
    REQUIRE(r == 1 && body_init(&body, head) == 0);
    collect(buffer_data(&copy), buffer_size(&copy) - buffer_size(written), &passage->head);

    body.writes_chunks = false;
    if (has_body)
        REQUIRE(body_pass(&body, written, &passage->body) == 0);
    /* Nothing follows the message, and its end is where the parser saw it. */
    REQUIRE(buffer_size(written) == 0);
    if (has_body && body.framing != FRAMING_UNSTATED)
        REQUIRE(body_has_ended(&body) == passage->has_ended);
}

static void check_head_for_guest(const Head *head) {
    const char *query = strchr(head->first_line, '?') ?: "";

    REQUIRE(!text_after(query, "?" PREVIEW_TOKEN_PARAMETER "="));
    REQUIRE(!strstr(query, "&" PREVIEW_TOKEN_PARAMETER "="));
    REQUIRE(head_count(head, "Host") == 1 && head_count(head, TOKEN_HEADER) == 0);
    REQUIRE(str_equal(head_value(head, "Upgrade") ?: "websocket", "websocket"));
    HEADER_EACH (header, head)
        REQUIRE(!header_is(header, "Cookie") || !strstr(header->value, TOKEN_COOKIE "="));
}

static void check_own_replies(const VisitorRequest *request) {
    auto_buffer Buffer out = {0};
    ON_EXIT(head_done) Head head = {0};

    REQUIRE(own_reply_redirect(request, 0, &out) == 0);
    REQUIRE(head_take(&head, &out, LINES_END_IN_CRLF) == 1 && head_count(&head, "Set-Cookie") == 0);
}

static Passage pass_request(Input input, size_t piece_size, bool is_https) {
    ON_EXIT(visitor_request_done) VisitorRequest request = {0};
    ON_EXIT(head_done) Head head = {0};
    auto_buffer Buffer in = {0}, out = {0};
    Passage passage = {0};
    bool has_head = false;

    while (input.left > 0 && passage.result >= 0) {
        Input piece = take_bytes(&input, piece_size);
        collect(piece.at, piece.left, &in);
        if (!has_head) {
            passage.result = visitor_request_take(&request, &in, is_https);
            has_head = passage.result > 0;
            if (has_head)
                REQUIRE(visitor_request_write(&request, &out) == 0);
        }
        if (has_head)
            passage.result = body_pass(&request.sent.body, &in, &out);
    }
    if (!has_head)
        return passage;

    passage.has_ended = body_has_ended(&request.sent.body);
    (void)visitor_request_is_from_elsewhere(&request);
    check_own_replies(&request);
    read_back(&out, request.sent.body.framing != FRAMING_UNSTATED, &head, &passage);
    if (buffer_size(&passage.head) > 0)
        check_head_for_guest(&head);
    return passage;
}

static void fuzz_request(Input input) {
    uint8_t options = take_byte(&input);

    input.left = MIN(input.left, HEAD_SIZE_MAX / 2);
    ON_EXIT(passage_done) Passage whole = pass_request(input, SIZE_MAX, options & 1);
    ON_EXIT(passage_done) Passage split = pass_request(input, 1 + (options >> 1), options & 1);
    require_same(&whole, &split);
}

static void check_cookie(const char *cookie) {
    REQUIRE(!strstr(cookie, TOKEN_COOKIE));
    for (const char *part = strchr(cookie, ';'); part; part = strchr(part + 1, ';'))
        REQUIRE(strncasecmp(part + strspn(part, "; \t"), "domain", strlen("domain")) != 0);
}

static Passage pass_reply(Input input, size_t piece_size, ReplyTerms terms) {
    ON_EXIT(guest_reply_done) GuestReply reply = {.terms = terms};
    ON_EXIT(head_done) Head head = {0};
    auto_buffer Buffer in = {0}, out = {0};
    Passage passage = {0};

    while (input.left > 0 && passage.result >= 0 && !guest_reply_has_ended(&reply)) {
        Input piece = take_bytes(&input, piece_size);
        collect(piece.at, piece.left, &in);
        passage.result = guest_reply_pass(&reply, &in, &out);
    }
    if (passage.result >= 0)
        passage.result = guest_reply_end_input(&reply, &out);
    passage.has_ended = guest_reply_has_ended(&reply);
    if (!reply.has_head) {
        REQUIRE(buffer_size(&out) == 0);
        /* Which fault of a bad head is met first depends on how it is cut. */
        passage.result = -EBADMSG;
        return passage;
    }

    REQUIRE(!reply.is_upgraded || (terms & TERM_WEBSOCKET));
    read_back(&out, reply.is_upgraded || !(terms & TERM_NO_BODY), &head, &passage);
    HEADER_EACH (header, &head)
        if (header_is(header, "Set-Cookie"))
            check_cookie(header->value);
    return passage;
}

static void fuzz_reply(Input input) {
    ReplyTerms terms = take_byte(&input);
    size_t piece_size = 1 + take_byte(&input) % 32;

    ON_EXIT(passage_done) Passage whole = pass_reply(input, SIZE_MAX, terms);
    ON_EXIT(passage_done) Passage split = pass_reply(input, piece_size, terms);
    require_same(&whole, &split);
}

static void fuzz_names(Input input) {
    auto_free char *url = take_line(&input), *host = take_line(&input);
    PreviewName name, again;
    PreviewBase base;
    Error error = {0};

    if (!accepted(preview_base_parse(url, &base, &error), &error) || !preview_name_parse(&base, host, &name))
        return;
    auto_free char *formatted = preview_name_format(&base, &name);
    REQUIRE(formatted && preview_name_parse(&base, formatted, &again));
    REQUIRE(name.port > 0 && again.port == name.port && str_equal(again.label, name.label));
}

void fuzz_one(Input input) {
    fuzz_choose((const Parser[]){{'v', fuzz_request}, {'g', fuzz_reply}, {'n', fuzz_names}, {0}}, input);
}
