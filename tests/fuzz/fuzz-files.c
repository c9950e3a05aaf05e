/* A guest's answers about files: its records, and a tree stream on its way to becoming a tar. */
#include <sys/socket.h>

#include "client-text.h"
#include "client-watcher.h"
#include "file-records.h"
#include "fuzz.h"
#include "tar-stream.h"
#include "tar.h"

#define TREE_SIZE_MAX (256 * KIB)

/* The result must be JSON that the API can send. */
static void check_json(json_t *value) {
    auto_json json_t *owned = value;
    if (!owned)
        return;

    auto_free char *text = json_dumps(owned, JSON_COMPACT);
    REQUIRE(text);
    auto_json json_t *again = json_loads(text, 0, NULL);
    REQUIRE(again);
}

static void fuzz_record(Input input) {
    Frame record = {.payload = input.at, .size = (uint32_t)MIN(input.left, LINK_CHUNK)};

    check_json(file_entry_from_record(&record));
    check_json(search_match_from_record(&record));
    check_json(file_event_from_record(&record));
}

/* Fills a connection with what a supervisor relays for a query that succeeds. Returns the other end. */
static int prepare_connection(Input answer, Connection *connection) {
    static const char outcome[] = "{\"outcome\": {\"status\": \"exited\", \"exit_code\": 0}}";
    Link supervisor = {.fd = -1};
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    link_send(&supervisor, FRAME_MESSAGE, 0, 0, "{}", strlen("{}"));
    while (answer.left > 0) {
        Input piece = take_bytes(&answer, 1000);

        link_send(&supervisor, FRAME_DATA, 0, STREAM_OUT, piece.at, piece.left);
    }
    link_send(&supervisor, FRAME_MESSAGE, 0, 0, outcome, strlen(outcome));
    link_init(&connection->link, ends[0], LINK_PAYLOAD_MAX);
    connection->link.in = supervisor.out;
    return ends[1];
}

static void fuzz_answer(Input input) {
    auto_connection Connection connection = CONNECTION_NONE;
    const FileTarget target = {.path = "."};
    json_t *result = NULL;
    Error error = {0};
    int r;

    uint8_t operation = take_byte(&input);
    auto_close int peer = prepare_connection(input, &connection);
    if (operation == 'l')
        r = client_list_files(&connection, &target, &(ListOptions){.depth = 1, .limit = 2}, &result, &error);
    else if (operation == 's')
        r = client_search(&connection, &target, &(SearchOptions){.limit = 2}, &result, &error);
    else
        r = client_start_watcher(&connection, &target, &(WatcherOptions){0}, &result, &error);
    REQUIRE(accepted(r, &error) == (result != NULL));
    REQUIRE(json_array_size(json_object_get(result, operation == 'l' ? "data" : "matches")) <= 2);
    check_json(result);
}

/* Returns whether the stream was whole. */
static bool convert(Input input, size_t piece_size, Buffer *tar) {
    ON_EXIT(tree_reader_free) TreeReader *reader = NULL;
    ON_EXIT(tar_stream_free) TarStream *stream = NULL;
    auto_buffer Buffer pending = {0};
    Error error = {0};

    REQUIRE(tree_reader_new(TREE_SIZE_MAX, &reader) >= 0);
    REQUIRE(tar_stream_new(tar, &stream, &error) >= 0);
    for (;;) {
        TreeEvent event;

        int r = tree_reader_next(reader, &pending, &event, &error);
        if (!accepted(r, &error) || (r == 0 && input.left == 0))
            return false;
        if (r == 0) {
            Input piece = take_bytes(&input, piece_size);

            collect(piece.at, piece.left, &pending);
            continue;
        }
        if (!accepted(tar_stream_add(stream, &event, &error), &error))
            return false;
        if (event.type == TREE_EVENT_END)
            return true;
    }
}

static void fuzz_tree(Input input) {
    auto_buffer Buffer whole = {0}, split = {0};
    Error error = {0};

    bool is_whole = convert(input, SIZE_MAX, &whole);
    REQUIRE(convert(input, 7, &split) == is_whole);
    REQUIRE(same_bytes(input_of(&whole), input_of(&split)));

    /* The check of an upload refuses a tar that lacks its end or leads outside, and one with very long paths.
     */
    auto_close int tar = memory_file(input_of(&whole));
    bool passes = tar_check(tar, 2 * TREE_SIZE_MAX, NULL, &error) >= 0;
    REQUIRE(passes == is_whole || strstr(error.message, "4096 bytes") || strstr(error.message, "deeper"));
}

void fuzz_one(Input input) {
    static const Parser parsers[] = {{'r', fuzz_record}, {'a', fuzz_answer}, {'t', fuzz_tree}, {0}};

    fuzz_choose(parsers, input);
}
