/* Fuzzes what a caller of the API sends (routes, arguments, bodies, orders, tars and WebSockets), and a
 * task's sealed secrets. */
#include "contract.h"
#include "fuzz.h"
#include "order.h"
#include "tar.h"
#include "task-seal.h"
#include "websocket-frames.h"

#define TAR_SIZE_MAX (64 * KIB)

void fuzz_set_up(void) {
    REQUIRE(contract_load() >= 0);
}

/* An order that has passed the contract converts to settings exactly, or is refused with its member named. */
static void read_order(const json_t *order) {
    ON_EXIT(settings_done) Settings settings = {0};
    auto_strv char **environment = NULL;
    const char *member = NULL;
    Error error = {0};

    if (!accepted(order_to_settings(order, &settings, &member, &error), &error))
        REQUIRE(member && json_object_get(order, member));
    else
        for (Key key = 0; key < KEY_COUNT; key++)
            if (settings.of[key].asked && json_is_number(json_object_get(order, order_member(key))))
                REQUIRE(settings.of[key].number == order_get(order, key, 0));
    if (accepted(order_environment(order, &environment, &error), &error))
        REQUIRE(strv_count(environment) >= json_object_size(json_object_get(order, "secrets")));
}

/* The input has a line for each argument, NAME=VALUE for the query or NAME:VALUE for a header. After an empty
 * line comes the body. */
static int read_arguments_and_body(Route *route, Input input, json_t **ret_body, Error *error) {
    Blame blame = {0};
    int r;

    for (;;) {
        Input line = take_until(&input, '\n');
        if (line.left == 0)
            break;
        bool is_query = memchr(line.at, '=', line.left);
        auto_free char *name = input_text(take_until(&line, is_query ? '=' : ':'));
        r = route_take_argument(route, is_query ? "query" : "header", name, (const char *)line.at, line.left,
                                &blame, error);
        if (r < 0)
            return r;
    }
    r = route_check_required(route, &blame, error);
    if (r < 0)
        return r;
    if (!route->operation->body_schema)
        return 0;
    return contract_read_body(route->operation, input.at, input.left, ret_body, &blame, error);
}

/* The input starts with a line for the method and one for the path. */
static void run_request(Input input) {
    auto_free char *method = take_line(&input), *path = take_line(&input);
    ON_EXIT(route_done) Route route = {0};
    auto_json json_t *body = NULL;
    Error error = {0};

    int r = contract_route(method, path, &route, &(Blame){0}, &error);
    if (r >= 0)
        r = read_arguments_and_body(&route, input, &body, &error);
    if (!accepted(r, &error)) {
        REQUIRE(error.reason[0]);
        return;
    }
    REQUIRE(str_equal(route.operation->method, method));
    const char *sandbox = route_text(&route, "sandbox");
    if (sandbox)
        REQUIRE(name_valid(sandbox) && text_after(sandbox, "sb_"));
    if (body)
        read_order(body);
}

/* A tar unpacks only inside its folder, and packing that folder again gives a whole tar. */
static void run_tar(Input input) {
    TreeRules rules = {.size_max = TAR_SIZE_MAX, .mode_mask = 0777, .mode_added = 0400, .any_links = true};
    auto_close int tar = memory_file(input), folder = put_folder("in"),
                   again = memory_file((Input){(uint8_t *)""});
    Error error = {0};

    int64_t checked = tar_unpack(tar, -1, &rules, &error), size = tar_unpack(tar, folder, &rules, &error);
    auto_closedir DIR *outside = dir_stream(fuzz_folder, ".");
    DIR_EACH (entry, outside)
        REQUIRE(str_equal(entry->d_name, "in"));
    if (!accepted((int)size, &error))
        return;
    REQUIRE(size == checked && (uint64_t)size <= TAR_SIZE_MAX);
    if (tar_from_workspace(fuzz_path("in").text, TAR_SIZE_MAX, again, &error) >= 0)
        REQUIRE(tar_check(again, TAR_SIZE_MAX, NULL, &error) != -EINVAL);
    (void)tar_extract(tar, "a/b", again, &error);
}

/* Whoever can write to the store can change a task's order and its sealed secrets. The input is a new order,
 * and then a mask to XOR over the secrets. They must open only if neither has changed. */
static void run_seal(Input input) {
    static const Input order = {(const uint8_t *)"{}", 2};
    auto_json json_t *secrets = json_pack("{s:s}", "KEY", "value"), *opened = NULL;
    ON_EXIT(task_files_done) TaskFiles files = {0};
    Buffer *sealed = &files.of[TASK_SECRETS];
    Input new_order = take_until(&input, '\n');
    bool changed = !same_bytes(order, new_order);
    Seal seal = {0};
    Error error = {0};

    collect(order.at, order.left, &files.of[TASK_ORDER]);
    REQUIRE(seal_secrets(&seal, "task_0", secrets, &files, &error) >= 0);
    buffer_done(&files.of[TASK_ORDER]);
    collect(new_order.at, new_order.left, &files.of[TASK_ORDER]);
    changed |= input.left != buffer_size(sealed);
    sealed->end = MIN(sealed->end, input.left);
    for (size_t i = 0; i < sealed->end; i++) {
        sealed->memory[i] ^= input.at[i];
        changed |= input.at[i] != 0;
    }
    Input added = {input.at + sealed->end, input.left - sealed->end};
    collect(added.at, added.left, sealed);
    REQUIRE(accepted(seal_open(&seal, "task_0", &files, &opened, &error), &error) == !changed);
    REQUIRE(changed || json_equal(secrets, opened));
}

/* Gives the bytes of the messages, when the input arrives in pieces of that size. Returns the last result. */
static int read_websocket(Input input, size_t step, Buffer *bytes) {
    auto_buffer Buffer in = {0};
    WebsocketReader reader = {0};
    WebsocketPiece piece;
    int r = 0;

    while (r >= 0 && input.left > 0) {
        Input arrived = take_bytes(&input, step);

        collect(arrived.at, arrived.left, &in);
        while ((r = websocket_read(&reader, &in, &piece)) > 0)
            collect(piece.bytes, piece.size, bytes);
        /* Only a header or a control frame is held back. */
        REQUIRE(r < 0 || buffer_size(&in) < UINT8_MAX);
    }
    return r;
}

static void run_websocket(Input input) {
    auto_buffer Buffer whole = {0}, split = {0};
    size_t step = 1 + take_byte(&input);

    REQUIRE(read_websocket(input, input.left, &whole) == read_websocket(input, step, &split));
    REQUIRE(same_bytes(input_of(&whole), input_of(&split)));
}

void fuzz_one(Input input) {
    fuzz_choose((Parser[]){{'r', run_request}, {'t', run_tar}, {'s', run_seal}, {'w', run_websocket}, {0}},
                input);
}
