/* The list of a job's deletions, and the inventory that it is made from. */
#include "inventory.h"
#include "test.h"

#define auto_deletions ON_EXIT(deletions_done)

static int append_to_buffer(const void *data, size_t size, void *buffer) {
    return buffer_append(buffer, data, size);
}

static void receive_whole(DeletionList *list, const char *bytes, size_t size) {
    Error error = {0};

    assert_int_equal(deletions_receive(list, bytes, size, &error), size);
    assert_true(list->has_ended);
}

static void a_list_arrives_the_same_however_it_is_split(void **state) {
    srandom(1);
    for (unsigned round = 0; round < 200; round++) {
        auto_deletions DeletionList sent = {.is_partial = round % 2}, received = {0};
        auto_buffer Buffer stream = {0};
        Error error = {0};
        char path[64];

        for (long left = random() % 20; left > 0; left--) {
            snprintf(path, sizeof path, "%ld/..%ld%s", random() % 5, random(), random() % 2 ? "/" : "");
            deletions_add(&sent, path);
        }
        assert_ok(deletions_send(&sent, append_to_buffer, &stream));
        assert_ok(buffer_append(&stream, BYTES("the tree")));

        while (!received.has_ended) {
            size_t size = 1 + (size_t)random() % buffer_size(&stream);
            ssize_t taken = deletions_receive(&received, buffer_data(&stream), size, &error);
            assert_accepted((int)taken, &error);
            buffer_consume(&stream, (size_t)taken);
        }
        assert_int_equal(buffer_size(&stream), strlen("the tree"));
        assert_int_equal(received.is_partial, sent.is_partial);
        assert_int_equal(buffer_size(&received.paths), buffer_size(&sent.paths));
        assert_memory_equal(buffer_data(&received.paths), buffer_data(&sent.paths), buffer_size(&sent.paths));
    }
}

static void a_path_that_could_lead_out_is_refused(void **state) {
    static const char *const paths[] = {"..", "../x", "a/../../x", "/etc", "//", "a//b", ".", "./", "a/./b"};

    for (EACH(path, paths)) {
        auto_deletions DeletionList list = {0};
        Error error = {0};

        assert_refused((int)deletions_receive(&list, *path, strlen(*path) + 1, &error), &error, "malformed");
    }
}

static void a_list_has_limits(void **state) {
    auto_deletions DeletionList many = {0}, large = {0};
    static char endless[MIB];
    Error error = {0};
    ssize_t r = 0;

    while (r >= 0)
        r = deletions_receive(&many, "x", 2, &error);
    assert_int_equal(many.count, TREE_ENTRIES_MAX);

    memset(endless, 'x', sizeof endless);
    for (r = 0; r >= 0;)
        r = deletions_receive(&large, endless, sizeof endless, &error);
    assert_int_equal(buffer_size(&large.paths), DELETIONS_SIZE_MAX);
}

static void applying_follows_no_link_and_keeps_what_is_not_listed(void **state) {
    auto_deletions DeletionList list = {0};
    TreeReport report = {0};

    assert_ok(dir_make("top/full", 0700));
    assert_ok(dir_make("top/emptied", 0700));
    assert_ok(symlink("..", "top/up"));
    put_text("victim", "untouched");
    put_text("top/full/mine", "mine");
    put_text("top/emptied/file", "");
    receive_whole(&list, BYTES("up/\0up/victim\0full\0full/\0emptied/\0emptied/file\0absent\0\0"));

    auto_close int top = dir_open(AT_FDCWD, "top");
    assert_int_equal(deletions_apply(&list, top, &report), 2);
    assert_int_equal(report.skipped, 1);
    assert_int_equal(report.failed, 0);
    assert_file("victim", "untouched");
    assert_file("top/full/mine", "mine");
    assert_int_equal(count_entries("top"), 2);
}

static int all_but_old_is_present(const char *path, void *userdata) {
    return !str_equal(path, "old/");
}

static void an_inventory_gives_the_deletions_below_a_folder(void **state) {
    static const char entries[] = "old/\0sub/\0sub/kept\0sub/old/\0sub/old/file\0subway/\0subway/old/";
    static const char expected[] = "old/\0old/file";
    auto_deletions DeletionList list = {0}, without_header = {0};

    auto_close int disk = open("disk", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_ok(pwrite_all(disk, entries, sizeof entries, 4 * KIB));
    inventory_find_deletions(disk, "sub", all_but_old_is_present, NULL, &without_header);
    assert_true(without_header.is_partial);

    assert_ok(inventory_write_header(disk, 4 * KIB, sizeof entries, false));
    inventory_find_deletions(disk, "sub", all_but_old_is_present, NULL, &list);
    assert_false(list.is_partial);
    assert_int_equal(buffer_size(&list.paths), sizeof expected);
    assert_memory_equal(buffer_data(&list.paths), expected, sizeof expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_arrives_the_same_however_it_is_split),
        cmocka_unit_test(a_path_that_could_lead_out_is_refused),
        cmocka_unit_test(a_list_has_limits),
        SCRATCH_TEST(applying_follows_no_link_and_keeps_what_is_not_listed),
        SCRATCH_TEST(an_inventory_gives_the_deletions_below_a_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
