#include "test.h"

#include "message.h"
#include "unix-socket.h"

static void an_error_travels_with_its_reason(void **state) {
    static const struct {
        const char *json;
        Error error;
    } cases[] = {
        {"{'error': {'reason': 'over_limit', 'message': 'no'}}", {"over_limit", "no"}},
        {"{'error': {'reason': '\\u001b[2J', 'message': '\\u001b[2J'}}", {"", "\\x1b[2J"}},
        {"{'error': 1}", {"", "refused"}},
    };
    auto_json json_t *unnamed = message_from_error(&(Error){.message = "no"}), *fine = json_of("{'id': 1}");

    for (EACH(c, cases)) {
        auto_json json_t *message = json_of(c->json);
        Error error = {0};
        assert_int_equal(message_to_error(message, &error), -EREMOTE);
        assert_string_equal(error.reason, c->error.reason);
        assert_string_equal(error.message, c->error.message);
    }
    assert_json(unnamed, "{'error': {'reason': 'host_error', 'message': 'no'}}");
    assert_int_equal(message_to_error(fine, &(Error){0}), 0);
}

static void only_this_version_is_served(void **state) {
    auto_json json_t *requests = json_of("[{'version': 1}, {}, {'version': 2}, {'version': '1'}]");

    for (size_t i = 0; i < json_array_size(requests); i++) {
        Error error = {0};
        assert_int_equal(message_check_version(json_array_get(requests, i), &error), i ? -EPROTO : 0);
        assert_string_equal(error.reason, i ? "bad_request" : "");
    }
}

static void a_message_is_one_frame_and_a_lost_one_fails_the_link(void **state) {
    ON_EXIT(link_done) Link link;

    link_init(&link, -1, LINK_CHUNK);
    link_send_message(&link, json_of("{'a': 1}"));
    assert_int_equal(buffer_size(&link.out), 19);
    assert_memory_equal(buffer_data(&link.out), "\7\0\0\0\0\0\0\0\5\0\0\0{\"a\":1}", 19);
    link_send_message(&link, NULL);
    assert_int_equal(link_flush(&link), -ENOBUFS);
}

static void a_descriptor_arrives_only_where_it_is_wanted(void **state) {
    auto_json json_t *first = NULL, *second = NULL;
    auto_close int passed = -1;
    int ends[2];

    make_pair(SOCK_SEQPACKET, ends);
    size_t descriptors = count_descriptors();
    assert_ok(datagram_send(ends[0], json_of("{'n': 1}"), ends[0]));
    assert_ok(datagram_send(ends[0], json_of("{'n': 2}"), STDERR_FILENO));
    assert_ok(datagram_receive(ends[1], &first, NULL));
    assert_int_equal(count_descriptors(), descriptors);
    assert_ok(datagram_receive(ends[1], &second, &passed));
    assert_json(second, "{'n': 2}");
    assert_int_equal(fcntl(passed, F_GETFD), FD_CLOEXEC);

    close(ends[0]);
    assert_int_equal(datagram_receive(ends[1], &first, NULL), -ECONNRESET);
    assert_int_equal(datagram_send(ends[1], json_object(), -1), -EPIPE);
    close(ends[1]);
}

static void send_with_two_descriptors(int fd, char *text, size_t size) {
    int passed[] = {STDERR_FILENO, STDERR_FILENO};
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof passed)];
    } control = {{.cmsg_len = CMSG_LEN(sizeof passed), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};

    memcpy(CMSG_DATA(&control.header), passed, sizeof passed);
    assert_ok(
        sendmsg(fd, &(struct msghdr){NULL, 0, &(struct iovec){text, size}, 1, &control, sizeof control}, 0));
}

static void a_bad_datagram_leaves_no_descriptor_behind(void **state) {
    static const struct {
        size_t size;
        int result;
    } cases[] = {{0, -ECONNRESET}, {1, -EBADMSG}, {DATAGRAM_MAX, 0}, {DATAGRAM_MAX + 1, -EMSGSIZE}};
    /* It gives the kernel room for more descriptors than the program has. */
    skip_under_user_emulation();
    auto_free char *text = padded("{}", ' ', DATAGRAM_MAX + 1);
    int ends[2];

    make_pair(SOCK_SEQPACKET, ends);
    for (EACH(c, cases)) {
        size_t descriptors = count_descriptors();
        auto_json json_t *message = NULL;
        auto_close int passed = -1;

        send_with_two_descriptors(ends[0], text, c->size);
        assert_int_equal(datagram_receive(ends[1], &message, &passed), c->result);
        assert_int_equal(count_descriptors(), descriptors + (c->result == 0));
    }
    assert_ok(close(ends[0]) | close(ends[1]));
}

static void a_socket_is_its_owners_and_connecting_times_out(void **state) {
    auto_close int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    uid_t peer = (uid_t)-1;

    assert_int_equal(socket_connect("s", SOCK_STREAM, SECOND), -ENOENT);
    assert_ok(socket_listen(server, "s", getuid()));
    assert_int_equal(mode_of("s"), S_IFSOCK | 0600);
    assert_ok(listen(server, 0));
    auto_close int client = socket_connect("s", SOCK_STREAM, SECOND);
    assert_ok(socket_peer_uid(client, &peer));
    assert_int_equal(peer, getuid());

    /* The one client has filled the backlog. The alarm turns a wait without end into a failure. */
    alarm(10);
    assert_int_equal(socket_connect("s", SOCK_STREAM, 20 * MSEC), -EAGAIN);
    assert_int_equal(socket_connect("s", SOCK_STREAM, 0), -EAGAIN);
    alarm(0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_travels_with_its_reason),
        cmocka_unit_test(only_this_version_is_served),
        cmocka_unit_test(a_message_is_one_frame_and_a_lost_one_fails_the_link),
        cmocka_unit_test(a_descriptor_arrives_only_where_it_is_wanted),
        cmocka_unit_test(a_bad_datagram_leaves_no_descriptor_behind),
        SCRATCH_TEST(a_socket_is_its_owners_and_connecting_times_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
