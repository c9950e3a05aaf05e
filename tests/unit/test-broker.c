#include "test.h"

#include "broker.h"
#include "packet.h"

#define CLAIMS "eyJzdWIiOiJyZXBvcnQiLCJydW4iOiIwMTIzNDU2Nzg5In0"
#define TOKEN TOKEN_PREFIX CLAIMS ".c2ln-_"

static void tokens_are_hidden_and_other_text_is_not(void **state) {
    static const char *const cases[][2] = {
        {TOKEN, "[token]"},
        {"Bearer " TOKEN "\n'" TOKEN "'", "Bearer [token]\n'[token]'"},
        {"x" TOKEN TOKEN " y", "x[token] y"},
        {"cut " TOKEN_PREFIX "eyJz", "cut [token]"},
        {CLAIMS ".c2ln", "[token]"},
        {"keyJoin.a " CLAIMS " eyJ", "keyJoin.a " CLAIMS " eyJ"},
        {"", ""},
    };

    for (EACH(c, cases)) {
        auto_free char *text = strdup((*c)[0]);
        token_hide(text);
        assert_string_equal(text, (*c)[1]);
    }
}

static void no_token_survives_in_any_text(void **state) {
    unsigned short seed[3] = {1};
    char noise[3][50];

    for (int i = 0; i < 5000; i++) {
        for (EACH(each, noise))
            random_text(seed, *each, sizeof *each, "eyJ. ");
        auto_free char *text = text_format("%s" TOKEN "%s" TOKEN "%s", noise[0], noise[1], noise[2]);
        token_hide(text);
        assert_true(!strstr(text, CLAIMS) && !strstr(text, "c2ln"));
    }
}

static void a_failure_has_its_code_and_status_and_no_token(void **state) {
    Error error = {0};

    broker_fail(&error, "timeout", "earlier");
    assert_true(broker_fail(&error, "rate_limited", "not %s", TOKEN) < 0);
    auto_json json_t *said = broker_error_to_json(&error),
                     *head = broker_reply_head(broker_status(error.reason), 7);
    assert_json(said, "{'code': 'rate_limited', 'message': 'not [token]'}");
    assert_json(head, "{'status': 429, 'length': 7, 'headers': [['Content-Type', 'application/json'], "
                      "['Retry-After', '1']]}");
    assert_int_equal(broker_status(""), 500);
}

static void pieces_keep_their_type_and_bounds(void **state) {
    static const size_t sizes[] = {0, 1, BROKER_CHUNK, BROKER_HEAD_MAX};
    static uint8_t bytes[BROKER_HEAD_MAX + 2];
    Piece piece;
    int ends[2];

    make_pair(SOCK_SEQPACKET, ends);
    auto_close int a = ends[0], b = ends[1];
    random_bytes((unsigned short[3]){2}, bytes, sizeof bytes);
    for (EACH(size, sizes)) {
        assert_ok(broker_send(a, PIECE_DATA, bytes, *size, -1));
        assert_ok(broker_receive(b, &piece, NULL));
        assert_true(piece.type == PIECE_DATA && piece.size == *size &&
                    memcmp(piece.bytes, bytes, *size) == 0);
    }
    assert_int_equal(broker_send(a, PIECE_DATA, bytes, BROKER_HEAD_MAX + 1, -1), -EMSGSIZE);
    assert_int_equal(broker_receive(b, &piece, NULL), -EAGAIN);
    assert_ok(write(a, bytes, sizeof bytes));
    assert_int_equal(broker_receive(b, &piece, NULL), -EMSGSIZE);
}

static void a_head_is_one_object_and_a_descriptor_comes_only_if_wanted(void **state) {
    auto_json json_t *head = json_of("{'a': 1}"), *got = NULL;
    auto_close int passed = -1;
    int ends[2];

    make_pair(SOCK_SEQPACKET, ends);
    auto_close int a = ends[0], b = ends[1];
    size_t before = count_descriptors();
    static const char *const wrongs[] = {"D{}", "H[]", "H", "H{\"a\":1,\"a\":2}"};
    for (EACH(wrong, wrongs)) {
        assert_ok(broker_send(a, (PieceType)(*wrong)[0], *wrong + 1, strlen(*wrong + 1), a));
        assert_int_equal(broker_receive_head(b, &got, NULL), -EBADMSG);
    }
    assert_int_equal(count_descriptors(), before);
    assert_ok(broker_send_head(a, head, a));
    assert_ok(broker_receive_head(b, &got, &passed));
    assert_true(json_equal(got, head) && fcntl(passed, F_GETFD) == FD_CLOEXEC);
}

static void an_empty_packet_leaves_no_descriptor_behind(void **state) {
    auto_close int passed = -1;
    Piece piece;
    int ends[2];

    /* It sends no empty packet. */
    skip_under_user_emulation();
    make_pair(SOCK_SEQPACKET, ends);
    auto_close int a = ends[0], b = ends[1];
    size_t before = count_descriptors();
    assert_ok(packet_send(a, NULL, 0, STDERR_FILENO));
    assert_int_equal(broker_receive(b, &piece, &passed), -ECONNRESET);
    assert_int_equal(count_descriptors(), before);
}

static void a_reply_outlives_a_peer_that_left_the_call_unread(void **state) {
    auto_json json_t *answer = NULL;
    Error error = {0};
    Piece piece;
    int ends[2];

    make_pair(SOCK_SEQPACKET, ends);
    auto_close int caller = ends[0];
    assert_ok(broker_send(caller, PIECE_DATA, BYTES("unread"), -1));
    assert_ok(broker_send(ends[1], PIECE_END, NULL, 0, -1));
    close(ends[1]);
    assert_ok(broker_receive(caller, &piece, NULL));
    assert_int_equal(piece.type, PIECE_END);
    assert_int_equal(broker_read_answer(caller, &answer, &error), -ECONNRESET);
    assert_string_equal(error.reason, "no_broker");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_are_hidden_and_other_text_is_not),
        cmocka_unit_test(no_token_survives_in_any_text),
        cmocka_unit_test(a_failure_has_its_code_and_status_and_no_token),
        cmocka_unit_test(pieces_keep_their_type_and_bounds),
        cmocka_unit_test(a_head_is_one_object_and_a_descriptor_comes_only_if_wanted),
        cmocka_unit_test(an_empty_packet_leaves_no_descriptor_behind),
        cmocka_unit_test(a_reply_outlives_a_peer_that_left_the_call_unread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
