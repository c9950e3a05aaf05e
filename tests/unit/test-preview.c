/* What the preview listener passes to a guest and to a visitor. */
#include "guest-reply.h"
#include "own-replies.h"
#include "test.h"

#define HOST "Host: 80-a.localhost:8479\r\n"
#define FORWARDED "X-Forwarded-Host: 80-a.localhost:8479\r\nX-Forwarded-Proto: http\r\n"
#define OWN_CLUSTER "Origin-Agent-Cluster: ?1\r\n"
#define USUAL_TERMS (TERM_CHUNKS | TERM_KEEP_ALIVE)

static void append_text(Buffer *buffer, const char *text) {
    assert_int_equal(buffer_append(buffer, text, strlen(text)), 0);
}

static const char *text_of(Buffer *buffer) {
    assert_int_equal(buffer_append(buffer, "", 1), 0);
    return (const char *)buffer_data(buffer);
}

static int pass_request(const char *text, VisitorRequest *request, Buffer *out) {
    auto_buffer Buffer in = {0};

    append_text(&in, text);
    int r = visitor_request_take(request, &in, false);
    if (r <= 0)
        return r;
    assert_int_equal(visitor_request_write(request, out), 0);
    return body_pass(&request->sent.body, &in, out);
}

static int pass_reply(const char *text, ReplyTerms terms, Buffer *out) {
    ON_EXIT(guest_reply_done) GuestReply reply = {.terms = terms};
    auto_buffer Buffer in = {0};

    append_text(&in, text);
    int r = guest_reply_pass(&reply, &in, out);
    return r < 0 ? r : guest_reply_end_input(&reply, out);
}

static void test_the_guest_gets_no_credential(void **state) {
    ON_EXIT(visitor_request_done) VisitorRequest request = {0};
    auto_buffer Buffer out = {0};

    int r =
        pass_request("POST /a?x=1&sbx_token=one&y=%20 HTTP/1.1\r\n" HOST "sbx-preview-token: two\r\n"
                     "Cookie: a=b; sbx-preview=three;__Host-sbx-preview=four; c=d\r\n"
                     "Cookie: sbx-preview=five\r\nReferer: http://a/?sbx_token=six\r\n"
                     "Authorization: bearer sbx_seven\r\nX-Forwarded-For: 192.0.2.1\r\nAccept: */*\r\n"
                     "Transfer-Encoding: chunked\r\n\r\n"
                     "2;eight\r\nok\r\n0\r\nSbx-Preview-Token: nine\r\n\r\nGET /?sbx_token=ten HTTP/1.1\r\n",
                     &request, &out);
    assert_int_equal(r, 0);
    assert_string_equal(text_of(&out), "POST /a?x=1&y=%20 HTTP/1.1\r\n" HOST "Cookie: a=b; c=d\r\n"
                                       "Accept: */*\r\n" FORWARDED "Transfer-Encoding: chunked\r\n"
                                       "Connection: close\r\n\r\n2\r\nok\r\n0\r\n\r\n");
    assert_string_equal(request.url_token.text, "one");
    assert_string_equal(request.header_token.text, "two");
    assert_int_equal(request.cookie_count, 2);
    assert_string_equal(request.cookie_tokens[1].text, "five");
}

static void test_a_request_with_two_readings_is_refused(void **state) {
    static const char *const requests[] = {
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\n" HOST HOST "\r\n",
        "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n",
        "GET / HTTP/1.1\n" HOST "\r\n",
        "GET / HTTP/1.1\r\n" HOST "A: b\rC: d\r\n\r\n",
        "GET / HTTP/1.1\r\n" HOST "A: b\r\n folded\r\n\r\n",
        "GET / HTTP/1.1\r\n" HOST "Content-Length : 1\r\n\r\n",
        "GET / HTTP/1.1\r\n" HOST "Content-Length: +1\r\n\r\n",
        "GET / HTTP/1.1\r\n" HOST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
        "GET / HTTP/1.1\r\n" HOST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        "GET / HTTP/1.1\r\n" HOST "Transfer-Encoding: gzip, chunked\r\n\r\n",
        "GET / HTTP/1.1\r\n" HOST "Transfer-Encoding: chunked\r\n\r\n1\na\r\n",
        "GET / HTTP/1.1\r\n" HOST "Transfer-Encoding: chunked\r\n\r\n0x1\r\na\r\n",
        "GET / HTTP/1.1\r\n" HOST "Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n",
        "GET / HTTP/1.0\r\n" HOST "Transfer-Encoding: chunked\r\n\r\n",
        "GET http://other/ HTTP/1.1\r\n" HOST "\r\n",
        "GET /a b HTTP/1.1\r\n" HOST "\r\n",
        "CONNECT / HTTP/1.1\r\n" HOST "\r\n",
        "PRI * HTTP/2.0\r\n\r\n",
    };

    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        ON_EXIT(visitor_request_done) VisitorRequest request = {0};
        auto_buffer Buffer out = {0};
        if (pass_request(requests[i], &request, &out) != -EBADMSG)
            fail_msg("accepted: %s", requests[i]);
    }
}

static void test_a_request_from_another_origin_is_recognized(void **state) {
    static const struct {
        const char *headers;
        bool is_from_elsewhere;
    } cases[] = {
        {"", false},
        {"Sec-Fetch-Site: none\r\n", false},
        {"Sec-Fetch-Site: same-origin\r\nOrigin: null\r\n", false},
        {"Origin: http://80-a.localhost:8479\r\n", false},
        {"Referer: http://80-a.localhost:8479/page\r\n", false},
        {"Sec-Fetch-Site: same-site\r\n", true},
        {"Sec-Fetch-Site: cross-site\r\n", true},
        {"Origin: null\r\n", true},
        {"Origin: http://80-a.localhost:84790\r\n", true},
        {"Referer: http://80-b.localhost:8479/\r\n", true},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ON_EXIT(visitor_request_done) VisitorRequest request = {0};
        auto_buffer Buffer out = {0};
        auto_free char *text = text_format("GET / HTTP/1.1\r\n" HOST "%s\r\n", cases[i].headers);
        assert_int_equal(pass_request(text, &request, &out), 0);
        assert_int_equal(visitor_request_is_from_elsewhere(&request), cases[i].is_from_elsewhere);
    }
}

static void test_a_redirect_stays_on_its_host(void **state) {
    ON_EXIT(visitor_request_done) VisitorRequest request = {0};
    auto_buffer Buffer passed = {0}, out = {0};

    assert_int_equal(pass_request("GET //other/?sbx_token=a HTTP/1.1\r\n" HOST "\r\n", &request, &passed), 0);
    assert_int_equal(own_reply_redirect(&request, MINUTE, &out), 0);
    assert_non_null(strstr(text_of(&out), "\r\nLocation: http://80-a.localhost:8479//other/\r\n"));
}

static void test_a_reply_is_written_anew(void **state) {
    static const struct {
        const char *in;
        ReplyTerms terms;
        const char *out;
    } cases[] = {
        {"HTTP/1.0 200 OK\nSet-Cookie: a=b;dOmain =x; Path=/\nSet-Cookie: sbx-preview=c\nNEL: {}\n\nhi",
         USUAL_TERMS,
         "HTTP/1.1 200 OK\r\nSet-Cookie: a=b; Path=/\r\n" OWN_CLUSTER
         "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"},
        {"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhiHTTP/1.1 200 OK\r\n\r\n",
         USUAL_TERMS | TERM_PRIVATE,
         "HTTP/1.1 200 OK\r\n" OWN_CLUSTER "Cache-Control: private\r\nContent-Length: 2\r\n\r\nhi"},
        {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", USUAL_TERMS | TERM_NO_BODY,
         "HTTP/1.1 200 OK\r\n" OWN_CLUSTER "Content-Length: 2\r\n\r\n"},
        {"HTTP/1.1 304 Same\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi", USUAL_TERMS,
         "HTTP/1.1 304 Same\r\n" OWN_CLUSTER "\r\n"},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", 0,
         "HTTP/1.1 200 OK\r\n" OWN_CLUSTER "Connection: close\r\n\r\nhi"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_buffer Buffer out = {0};
        assert_int_equal(pass_reply(cases[i].in, cases[i].terms, &out), 0);
        assert_string_equal(text_of(&out), cases[i].out);
    }
}

static unsigned next_random(unsigned *seed, unsigned below) {
    return (unsigned)rand_r(seed) % below;
}

static void test_chunks_give_the_same_body_however_they_are_cut(void **state) {
    for (unsigned round = 0, seed = 1; round < 500; round++) {
        auto_buffer Buffer sent = {0}, expected = {0}, in = {0}, out = {0};
        Body body = {.framing = FRAMING_CHUNKS, .phase = BODY_CHUNK_SIZE};
        HeadWriter writer = {.out = &sent};

        for (unsigned chunks = next_random(&seed, 6); chunks > 0; chunks--) {
            char data[40] = "";
            for (unsigned i = 1 + next_random(&seed, sizeof data - 1); i > 0; i--)
                data[i - 1] = "0a;\r\n"[next_random(&seed, 5)];
            head_write(&writer, "%zX%s\r\n%s\r\n", strlen(data), next_random(&seed, 2) ? ";a=b" : "", data);
            append_text(&expected, data);
        }
        head_write(&writer, "0\r\n%s\r\nnext", next_random(&seed, 2) ? "A: b\r\n" : "");

        while (buffer_size(&sent) > 0) {
            size_t size = 1 + next_random(&seed, (unsigned)buffer_size(&sent));
            assert_int_equal(buffer_append(&in, buffer_data(&sent), size), 0);
            buffer_consume(&sent, size);
            assert_int_equal(body_pass(&body, &in, &out), 0);
        }
        assert_true(body_has_ended(&body));
        assert_string_equal(text_of(&out), text_of(&expected));
        assert_string_equal(text_of(&in), "next");
    }
}

static void test_only_a_previews_host_is_one(void **state) {
    static const char *const bad_urls[] = {
        "preview.example", "ftp://a", "http://127.0.0.1", "http://[::1]", "http://a/b",
        "http://a:0",      "http://", "http://*.a",       "http://u@a",   "http://a:65536",
    };
    static const char *const bad_hosts[] = {
        "p.example",        "80-a.example",  "80-a.b.p.example",  "80-a.xp.example",
        "080-a.p.example",  "0-a.p.example", "65536-a.p.example", "80-.p.example",
        "80-a_b.p.example", "a.p.example",   "80-a.p.example:x",
    };
    PreviewBase base;
    PreviewName name;

    for (size_t i = 0; i < COUNT_OF(bad_urls); i++)
        assert_int_equal(preview_base_parse(bad_urls[i], &base, &(Error){0}), -EINVAL);
    assert_int_equal(preview_base_parse("https://P.example:443/", &base, &(Error){0}), 0);
    for (size_t i = 0; i < COUNT_OF(bad_hosts); i++)
        assert_false(preview_name_parse(&base, bad_hosts[i], &name));

    assert_true(preview_name_parse(&base, "3000-A1.p.Example:8443", &name));
    auto_free char *host = preview_name_format(&base, &name);
    assert_string_equal(host, "3000-a1.p.example");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_guest_gets_no_credential),
        cmocka_unit_test(test_a_request_with_two_readings_is_refused),
        cmocka_unit_test(test_a_request_from_another_origin_is_recognized),
        cmocka_unit_test(test_a_redirect_stays_on_its_host),
        cmocka_unit_test(test_a_reply_is_written_anew),
        cmocka_unit_test(test_chunks_give_the_same_body_however_they_are_cut),
        cmocka_unit_test(test_only_a_previews_host_is_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
