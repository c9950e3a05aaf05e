#include "test.h"

#include <poll.h>
#include <signal.h>

#include "port-stream.h"
#include "published-port.h"
#include "websocket-frames.h"

#define WINDOW ((uint32_t)(32 * KIB))
#define INVOCATION "0123456789abcdef0123456789abcdef"

static uint8_t noise[12 * WINDOW];

/* The agent's or the supervisor's end of a connection, and the program that is connected to that end. */
typedef struct End {
    Link link;
    PortStream stream;
    int program;
    size_t total, written, read;
    bool program_has_ended, program_saw_end;
} End;

static End end_of(int link, size_t total) {
    int ends[2];

    make_pair(SOCK_STREAM, ends);
    assert_ok(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int)));
    return (End){
        .link = {.fd = link, .payload_max = LINK_CHUNK},
        .stream = {.channel = TUNNEL_BIT, .window = WINDOW, .fd = ends[0]},
        .program = ends[1],
        .total = total,
    };
}

static void end_done(End *end) {
    port_stream_close_socket(&end->stream);
    link_done(&end->link);
    fd_close(&end->program);
}

static void program_writes(End *end, size_t most) {
    ssize_t n = write(end->program, noise + end->written, MIN(most, end->total - end->written));

    end->written += (size_t)MAX(n, 0);
    if (end->written == end->total && !end->program_has_ended) {
        assert_ok(shutdown(end->program, SHUT_WR));
        end->program_has_ended = true;
    }
}

static void program_reads(End *end, size_t most) {
    uint8_t block[WINDOW];

    ssize_t n = read(end->program, block, most);
    if (n == 0)
        end->program_saw_end = true;
    if (n <= 0)
        return;
    assert_memory_equal(block, noise + end->read, n);
    end->read += (size_t)n;
}

static void relay(End *end) {
    PortStream *stream = &end->stream;
    Frame frame;

    assert_ok(link_fill(&end->link));
    while (link_next(&end->link, &frame) > 0)
        assert_ok(port_stream_on_frame(stream, &frame));
    assert_true(buffer_size(&stream->pending) <= WINDOW);
    port_stream_write(stream, &end->link);
    if (port_stream_is_drained(stream))
        port_stream_end_writing(stream);
    if (!stream->read_ended && !port_stream_read(stream, &end->link) && stream->read_ended)
        port_stream_pass_end_on(stream, &end->link);
    if (port_stream_is_over(stream, false))
        port_stream_close(stream, &end->link, NULL);
    assert_ok(link_flush(&end->link));
}

static bool is_finished(const End *end) {
    return end->program_saw_end && end->stream.closed && end->stream.peer_closed;
}

static void in_any_order_of_events_both_directions_arrive_whole(void **state) {
    for (unsigned short round = 0; round < 30; round++) {
        unsigned short seed[3] = {round, 2, 3};
        int link[2];

        random_bytes(seed, noise, sizeof noise);
        make_pair(SOCK_STREAM, link);
        End ends[] = {end_of(link[0], random_below(seed, sizeof noise)),
                      end_of(link[1], round % 3 ? random_below(seed, sizeof noise) : 0)};
        for (unsigned steps = 0; !is_finished(&ends[0]) || !is_finished(&ends[1]); steps++) {
            End *end = &ends[random_below(seed, 2)];
            size_t size = 1 + random_below(seed, WINDOW), action = random_below(seed, 3);

            assert_true(steps < 100000);
            if (action == 0)
                program_writes(end, size);
            else if (action == 1)
                program_reads(end, size);
            else
                relay(end);
        }
        assert_int_equal(ends[0].read, ends[1].total);
        assert_int_equal(ends[1].read, ends[0].total);
        end_done(&ends[0]);
        end_done(&ends[1]);
    }
}

static void a_port_keeps_to_its_window_and_yields_to_a_busy_link(void **state) {
    ON_EXIT(end_done) End end = end_of(-1, sizeof noise);

    program_writes(&end, sizeof noise);
    while (port_stream_read(&end.stream, &end.link))
        continue;
    assert_int_equal(end.stream.sent, WINDOW);
    assert_int_equal(port_stream_events(&end.stream, &end.link), -1);

    end.stream.sent = 0;
    assert_int_equal(port_stream_events(&end.stream, &end.link), POLLIN);
    link_send(&end.link, FRAME_DATA, 1, STREAM_OUT, noise, 2 * (size_t)LINK_CHUNK);
    assert_int_equal(port_stream_events(&end.stream, &end.link), -1);

    Frame data = {FRAME_DATA, PORT_STREAM, TUNNEL_BIT, WINDOW, noise};
    assert_ok(port_stream_on_frame(&end.stream, &data));
    data.size = 1;
    assert_int_equal(port_stream_on_frame(&end.stream, &data), -EPROTO);
}

static void mappings_have_one_spelling(void **state) {
    static const struct {
        const char *text, *spelling;
    } good[] = {
        {"8080:80", "127.0.0.1:8080:80"},
        {" localhost:1:65535,", "127.0.0.1:1:65535"},
        {"[0:0::1]:08080:80", "[::1]:8080:80"},
        {"0.0.0.0:80:80", "0.0.0.0:80:80"},
    };
    static const char *const bad[] = {
        "80",       "0:80",    "80:0",       "80:65536", ":80:80", "::1:80:80", "[::1]:80",
        "[]:80:80", "*:80:80", "/run/x:1:1", "1:1 1:2",  "1-2:80", "53:53/udp", "[::ffff:1.2.3.4]:80:80"};
    PortMappings mappings;
    Error error = {0};

    for (EACH(row, good)) {
        assert_accepted(parse_published_ports(row->text, &mappings, &error), &error);
        assert_int_equal(mappings.count, 1);
        assert_string_equal(format_port_mapping(&mappings.of[0]).text, row->spelling);

        PublishedPort port = {{"a_b-c.d", INVOCATION}, mappings.of[0]}, again;
        assert_true(published_port_from_instance(published_port_instance(&port).text, &again));
        assert_string_equal(again.sandbox.name, port.sandbox.name);
        assert_string_equal(format_port_mapping(&again.mapping).text, row->spelling);
    }
    for (EACH(text, bad))
        assert_int_equal(parse_published_ports(*text, &mappings, &error), -EINVAL);
}

static void bounds_include_only_what_they_list(void **state) {
    static const struct {
        const char *bounds, *mapping;
        bool included;
    } rows[] = {
        {PUBLISH_BOUNDS_DEFAULT, "1024:1", true},
        {PUBLISH_BOUNDS_DEFAULT, "[::1]:65535:1", true},
        {PUBLISH_BOUNDS_DEFAULT, "[::1]:8478:1", false},
        {PUBLISH_BOUNDS_DEFAULT, "127.0.0.2:2000:1", false},
        {"*:80-81", "[::]:81:1", true},
        {"*:80-81", "82:1", false},
        {"0.0.0.0:80", "80:1", false},
        {"none", "2000:1", false},
        {"2000 wrong", "2000:1", false},
        {NULL, "2000:1", false},
    };
    PortMappings mappings;

    for (EACH(row, rows)) {
        assert_ok(parse_published_ports(row->mapping, &mappings, &(Error){0}));
        assert_int_equal(publish_bounds_include(row->bounds, &mappings.of[0]), row->included);
    }
}

static void random_text_is_refused_or_reads_the_same_again(void **state) {
    unsigned short seed[3] = {4, 5, 6};

    for (unsigned i = 0; i < 50000; i++) {
        PortMapping first, second;
        Error error = {0};
        char text[12];

        random_text(seed, text, sizeof text, "0112899::::[]-");
        (void)publish_bounds_check(text, &error);
        if (parse_forwarded_port(text, &first, &error) < 0)
            continue;
        assert_ok(parse_forwarded_port(format_port_mapping(&first).text, &second, &error));
        assert_string_equal(format_port_mapping(&first).text, format_port_mapping(&second).text);
    }
}

static void append_client_frame(Buffer *wire, uint8_t first, const uint8_t *payload, size_t size) {
    const uint8_t header[] = {first,        0xff, 0, 0, 0, 0, 0, (uint8_t)(size >> 16), (uint8_t)(size >> 8),
                              (uint8_t)size};
    const uint8_t mask[] = {0x11, 0x22, 0x33, (uint8_t)size};

    assert_ok(buffer_append(wire, header, sizeof header));
    assert_ok(buffer_append(wire, mask, sizeof mask));
    for (size_t i = 0; i < size; i++)
        assert_ok(buffer_append(wire, &(uint8_t){payload[i] ^ mask[i % sizeof mask]}, 1));
}

static void websocket_messages_read_the_same_however_they_are_split(void **state) {
    unsigned short seed[3] = {7, 8, 9};
    auto_buffer Buffer wire = {0}, in = {0};
    WebsocketReader reader = {0};
    WebsocketPiece piece;
    size_t received = 0, ends = 0, pings = 0;

    random_bytes(seed, noise, sizeof noise);
    append_client_frame(&wire, OPCODE_BINARY, noise, 70001);
    append_client_frame(&wire, 0x80 | OPCODE_PING, noise, 5);
    append_client_frame(&wire, 0x80 | OPCODE_CONTINUATION, noise, 0);
    append_client_frame(&wire, 0x80 | OPCODE_BINARY, noise + 70001, 3);
    append_client_frame(&wire, 0x80 | OPCODE_BINARY, noise, 0);
    while (buffer_size(&wire) > 0) {
        size_t size = 1 + random_below(seed, 21);

        size = MIN(size, buffer_size(&wire));
        assert_ok(buffer_append(&in, buffer_data(&wire), size));
        buffer_consume(&wire, size);
        while (websocket_read(&reader, &in, &piece) > 0) {
            bool is_ping = piece.opcode == OPCODE_PING;

            assert_memory_equal(piece.bytes, is_ping ? noise : noise + received, piece.size);
            received += is_ping ? 0 : piece.size;
            pings += is_ping;
            ends += piece.size == 0;
        }
    }
    assert_true(received == 70004 && pings == 1 && ends == 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_any_order_of_events_both_directions_arrive_whole),
        cmocka_unit_test(a_port_keeps_to_its_window_and_yields_to_a_busy_link),
        cmocka_unit_test(mappings_have_one_spelling),
        cmocka_unit_test(bounds_include_only_what_they_list),
        cmocka_unit_test(random_text_is_refused_or_reads_the_same_again),
        cmocka_unit_test(websocket_messages_read_the_same_however_they_are_split),
    };

    (void)signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
