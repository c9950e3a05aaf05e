/* A guest's list of deletions, and the inventory on its disk. */
#include "fuzz.h"
#include "inventory.h"

/* The folder has a link that leads to the file beside it. */
static int make_results_folder(void) {
    static const Input content = {(const uint8_t *)"x", 1};

    put_file("victim", content);
    int top = put_folder("top");
    put_file("top/file", content);
    REQUIRE(mkdirat(top, "folder", 0700) == 0);
    REQUIRE(symlinkat("..", top, "up") == 0);
    return top;
}

/* The first byte is the size of the pieces in which the list arrives. */
static void receive_and_apply(Input input) {
    ON_EXIT(deletions_done) DeletionList list = {0};
    size_t piece_size = 1 + (size_t)take_byte(&input);
    TreeReport report = {0};
    Error error = {0};

    while (input.left > 0 && !list.has_ended) {
        Input piece = take_bytes(&input, piece_size);
        if (!accepted((int)deletions_receive(&list, piece.at, piece.left, &error), &error))
            return;
    }
    if (!list.has_ended)
        return;

    auto_close int top = make_results_folder();
    REQUIRE(deletions_apply(&list, top, &report) <= list.count);
    (void)accepted(tree_report_check(&report, UINT64_MAX, &error), &error);
    REQUIRE(faccessat(fuzz_folder, "victim", F_OK, 0) == 0);
    REQUIRE(faccessat(fuzz_folder, "top", F_OK, 0) == 0);
}

static int is_present(const char *path, void *userdata) {
    return (int)(strlen(path) % 3) - 1;
}

/* Whatever the disk holds, the list that is made from it must be well formed. */
static void read_inventory(Input input) {
    ON_EXIT(deletions_done) DeletionList list = {0}, received = {0};
    auto_free char *folder = take_line(&input);
    auto_buffer Buffer stream = {0};
    Error error = {0};

    auto_close int disk = memory_file(input);
    inventory_find_deletions(disk, folder, is_present, NULL, &list);
    REQUIRE(deletions_send(&list, collect, &stream) >= 0);
    ssize_t taken = deletions_receive(&received, buffer_data(&stream), buffer_size(&stream), &error);
    REQUIRE(taken == (ssize_t)buffer_size(&stream) && received.has_ended && received.count == list.count);
}

void fuzz_one(Input input) {
    fuzz_choose((Parser[]){{'l', receive_and_apply}, {'i', read_inventory}, {0}}, input);
}
