/* Tests what an extended tree stream does for single files: holes, hard links, sizes that are wrong or too
 * large, writing in place, and the parts of files that never arrive. */
#include "shared-memory.h"
#include "test-tree.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define LARGE (3 * MIB)

static const TreeRules in_guest = {.size_max = UINT64_MAX, .mode_mask = 0777, .allows_in_place = true};

static void start_stream(Buffer *stream) {
    writer = (TreeWriter){.sink = sink, .userdata = stream, .extended = true, .hard_links = true};
}

static Buffer packed_extended(const char *path) {
    Buffer stream = {0};

    start_stream(&stream);
    assert_accepted(tree_pack(path, &writer, &error), &error);
    writer.userdata = NULL;
    return stream;
}

static void add_file(const char *name, const char *text) {
    struct stat st = {.st_mode = S_IFREG | 0644, .st_size = (off_t)strlen(text)};

    tree_writer_entry(&writer, name, &st);
    tree_writer_data(&writer, text, strlen(text));
}

static int finish_and_unpack(const TreeRules *rules) {
    assert_ok(tree_writer_finish(&writer));
    return unpack(TAKE(writer.userdata), rules);
}

static struct stat status_of(const char *path) {
    struct stat st;

    assert_ok(lstat(path, &st));
    return st;
}

static void put_hole(const char *path, uint64_t size) {
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    assert_ok(ftruncate(fd, (off_t)size));
}

static void write_at(const char *path, uint64_t offset, const void *data, size_t size) {
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

    assert_ok(pwrite_all(fd, data, size, offset));
}

static void assert_same_content(const char *a, const char *b) {
    auto_free char *first = NULL, *second = NULL;
    size_t first_size = 0, second_size = 0;

    assert_ok(file_read(AT_FDCWD, a, 64 * MIB, &first, &first_size));
    assert_ok(file_read(AT_FDCWD, b, 64 * MIB, &second, &second_size));
    assert_int_equal(first_size, second_size);
    assert_memory_equal(first, second, first_size);
}

/* Holes and hard links */

static void random_sparse_files_keep_their_content_and_their_holes(void **state) {
    static char data[700 * KIB];
    unsigned short seed[3] = {21};

    random_bytes(seed, data, sizeof data);
    for (int i = 0; i < 24; i++) {
        auto_buffer Buffer stream = {0};

        put_hole("in", MIB + random_below(seed, LARGE));
        for (size_t left = random_below(seed, 4); left > 0; left--)
            write_at("in", random_below(seed, 2) * random_below(seed, LARGE), data,
                     random_below(seed, sizeof data));

        /* From the second round on, the copy exists, and is either replaced or written in place. */
        start_stream(&stream);
        writer.extended = i % 3 != 0;
        writer.file_flags = i % 2 ? TREE_IN_PLACE : 0;
        assert_ok(tree_pack("in", &writer, &error));
        writer.userdata = NULL;
        assert_accepted(unpack(&stream, &in_guest), &error);
        assert_same_content("in", "out/in");
        if (writer.extended)
            assert_in_range(status_of("out/in").st_blocks, 0, status_of("in").st_blocks + 128);
    }
}

static void hard_links_arrive_as_links_under_any_top_name(void **state) {
    assert_ok(dir_make("in/d", 0755));
    put_text("in/a", "shared");
    assert_ok(link("in/a", "in/b") | link("in/a", "in/d/c"));
    auto_buffer Buffer stream = packed_extended("in");
    assert_int_equal(writer.report.hard_links, 2);

    assert_accepted(unpack_as(&stream, "renamed", "in", &faithful), &error);
    assert_tree("renamed", "a|b|d|d/c");
    assert_int_equal(status_of("renamed/d/c").st_nlink, 3);
    assert_int_equal(report.bytes, strlen("shared"));

    /* The host takes none from a guest, and an old agent is sent copies. */
    assert_int_equal(unpack(&stream, &(TreeRules){.size_max = MIB, .mode_mask = 0777}), -EPROTO);
    auto_buffer Buffer plain = packed("in");
    assert_ok(unpack_as(&plain, "copies", "in", &faithful));
    assert_int_equal(status_of("copies/d/c").st_nlink, 1);
}

static void a_hard_link_may_name_only_an_earlier_entry(void **state) {
    static const char *const targets[] = {"old",       "later",       "link", "d",
                                          "../victim", "/etc/passwd", "./a",  "up/victim"};

    assert_ok(mkdir("out", 0755) | symlink("..", "out/up"));
    put_text("out/old", "from before");
    put_text("victim", "safe");
    for (EACH(target, targets)) {
        auto_buffer Buffer stream = {0};
        auto_unpacker TreeUnpacker *checker = NULL;

        start_stream(&stream);
        add_file("a", "1");
        assert_true(tree_writer_enter(&writer, "d", &(struct stat){0}));
        tree_writer_leave(&writer);
        tree_writer_hard_link(&writer, "link", *target);
        add_file("later", "2");
        assert_refused(finish_and_unpack(&faithful), &error, "only an earlier file");
        assert_tree("out", "a|d|old|up");

        assert_ok(tree_unpacker_new(-1, &faithful, &checker));
        assert_int_equal(tree_unpacker_feed(checker, buffer_data(&stream), buffer_size(&stream), &error),
                         -EINVAL);
    }
}

static void a_hard_link_to_what_did_not_arrive_fails_by_itself(void **state) {
    auto_buffer Buffer stream = {0};

    assert_ok(mkdir("out", 0755) | symlink("..", "out/up"));
    put_text("victim", "safe");
    start_stream(&stream);
    assert_true(tree_writer_enter(&writer, "up", &(struct stat){0}));
    add_file("victim", "1");
    tree_writer_leave(&writer);
    tree_writer_hard_link(&writer, "link", "up/victim");
    /* GNU tar stores a file that it was given twice as a link to itself. */
    add_file("twice", "2");
    tree_writer_hard_link(&writer, "twice", "twice");

    assert_refused(finish_and_unpack(&faithful), &error, "(and 1 more)");
    assert_tree("out", "twice|up");
    assert_int_equal(status_of("victim").st_nlink, 1);
}

/* Sizes that are wrong */

static void the_kernels_files_arrive_whatever_size_they_claim(void **state) {
    static const char *const paths[] = {"/proc/version", "/sys/devices/system/cpu/possible"};

    for (EACH(path, paths)) {
        auto_buffer Buffer stream = packed(*path);

        assert_accepted(unpack_as(&stream, ".", "copy", &faithful), &error);
        assert_same_content(*path, "copy");
        assert_int_not_equal(status_of("copy").st_size, status_of(*path).st_size);
    }
}

static void a_large_file_of_the_kernel_is_read_to_its_end_or_refused(void **state) {
    size_t page = (size_t)getpagesize(), size = 512 * page;

    /* Each page becomes a mapping of its own, and so a paragraph in smaps. */
    char *pages = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t at = 0; at < size; at += 2 * page)
        assert_ok(mprotect(pages + at, page, PROT_READ));
    auto_buffer Buffer stream = packed_extended("/proc/self/smaps");
    auto_buffer Buffer plain = packed("/proc/self/smaps");
    assert_ok(munmap(pages, size));

    auto_free char *text = NULL;
    assert_accepted(unpack(&stream, &faithful), &error);
    assert_ok(file_read(AT_FDCWD, "out/smaps", 64 * MIB, &text, NULL));
    assert_true(strlen(text) > 128 * KIB && strstr(text, "[stack]"));
    assert_int_equal(report.bytes, strlen(text));

    assert_int_equal(unpack(&plain, &faithful), -EIO);
    assert_int_equal(unpack(&stream, &(TreeRules){.size_max = 100 * KIB, .dropped_max = GIB}), -EFBIG);
}

static void append_to_file(void) {
    write_at("in", LARGE, "more", 4);
}

static void shorten_file(void) {
    assert_ok(truncate("in", LARGE - 1));
}

static void empty_file(void) {
    assert_ok(truncate("in", 0));
}

static void change_middle(void) {
    write_at("in", LARGE / 2, "new", 3);
}

static void rewrite_longer(void) {
    put_hole("in", LARGE + 1);
}

static void (*pending_change)(void);

static int changing_sink(const void *data, size_t size, void *buffer) {
    void (*change)(void) = TAKE(pending_change);

    if (change)
        change();
    return sink(data, size, buffer);
}

static void a_file_that_changes_arrives_as_it_was_or_not_at_all(void **state) {
    static const struct {
        void (*change)(void);
        const char *complaint;
    } cases[] = {
        {append_to_file, NULL},        {shorten_file, "it shrank"},    {empty_file, "it shrank"},
        {change_middle, "it changed"}, {rewrite_longer, "it changed"},
    };
    auto_free char *text = padded("", 'x', LARGE);

    put_text("original", text);
    for (EACH(c, cases)) {
        auto_buffer Buffer stream = {0};

        put_text("in", text);
        assert_ok(utimensat(AT_FDCWD, "in", (struct timespec[]){{1}, {1}}, 0));
        put_text("copy", "older");
        start_stream(&stream);
        writer.sink = changing_sink;
        pending_change = c->change;
        assert_ok(tree_pack("in", &writer, &error));
        writer.userdata = NULL;

        int r = unpack_as(&stream, ".", "copy", &faithful);
        if (c->complaint) {
            assert_refused(r, &error, c->complaint);
            assert_file("copy", "older");
        } else {
            assert_accepted(r, &error);
            assert_same_content("copy", "original");
        }
    }
}

/* The limit on size */

static void only_the_largest_files_are_left_out(void **state) {
    const TreeRules rules = {.size_max = MIB, .mode_mask = 0777, .dropped_max = 1};
    auto_buffer Buffer stream = {0};

    assert_ok(dir_make("in/d", 0755));
    put_hole("in/d/huge", 1024 * GIB);
    /* This one fits by itself, and would leave no room for those that come after it. */
    put_hole("in/full", MIB);
    for (int i = 0; i < 20; i++) {
        auto_free char *path = text_format("in/small-%d", i);
        put_text(path, "small");
    }

    start_stream(&stream);
    tree_pack_limit("in/.", &writer, rules.size_max);
    assert_ok(tree_pack("in/.", &writer, &error));
    writer.userdata = NULL;
    assert_int_equal(unpack(&stream, &rules), -EFBIG);
    assert_non_null(strstr(error.message, "d/huge (1T)"));
    assert_non_null(strstr(error.message, "full (1M)"));
    assert_int_equal(report.files, 20);
    assert_int_equal(count_entries("out"), 21);
}

static void the_receiver_drops_a_bounded_amount_of_what_does_not_fit(void **state) {
    TreeRules rules = {.size_max = 3, .mode_mask = 0777, .dropped_max = 12 * strlen("large")};
    auto_buffer Buffer stream = {0};

    start_stream(&stream);
    add_file("a", "1");
    for (int i = 0; i < 12; i++)
        add_file("big", "large");
    add_file("b", "2");
    assert_refused(finish_and_unpack(&rules), &error, "and 2 more would take the files past the limit");
    assert_tree("out", "a|b");

    rules.dropped_max--;
    assert_int_equal(unpack_as(&stream, "short", "", &rules), -EFBIG);
    assert_tree("short", "a");
}

/* Writing in place */

static int write_in_place(const char *name, const char *text, uint32_t flags, const TreeRules *rules) {
    auto_buffer Buffer stream = {0};

    start_stream(&stream);
    writer.file_flags = TREE_IN_PLACE | flags;
    add_file(name, text);
    return finish_and_unpack(rules);
}

static void a_write_in_place_does_what_writing_a_file_does(void **state) {
    assert_ok(mkdir("out", 0755) | mkdir("elsewhere", 0755));
    put_text("out/file", "the old content");
    assert_ok(chmod("out/file", 0700) | link("out/file", "out/hard") | symlink("file", "out/soft"));
    assert_ok(symlink("../elsewhere/new", "out/dangling") | symlink("loop", "out/loop"));

    assert_accepted(write_in_place("soft", "new", TREE_KEEP_MODE, &in_guest), &error);
    assert_file("out/hard", "new");
    assert_int_equal(mode_of("out/file"), S_IFREG | 0700);
    assert_accepted(write_in_place("file", "", 0, &in_guest), &error);
    assert_file("out/soft", "");
    assert_int_equal(mode_of("out/hard"), S_IFREG | 0644);

    assert_accepted(write_in_place("dangling", "made", TREE_KEEP_MODE, &in_guest), &error);
    assert_file("elsewhere/new", "made");
    assert_int_equal(mode_of("elsewhere/new"), S_IFREG | 0644);
    assert_int_equal(write_in_place("loop", "", 0, &in_guest), -EIO);
    assert_tree("out", "dangling|file|hard|loop|soft");

    /* The host ignores the flag. */
    assert_accepted(write_in_place("dangling", "replaced", 0, &faithful), &error);
    assert_file("elsewhere/new", "made");
}

static void a_fifo_is_written_to_only_if_it_has_a_reader(void **state) {
    char text[8] = "";

    assert_ok(mkdir("out", 0755) | mkfifo("out/fifo", 0600));
    assert_int_equal(write_in_place("fifo", "lost", 0, &in_guest), -EIO);
    auto_close int reader = open("out/fifo", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    assert_accepted(write_in_place("fifo", "heard", 0, &in_guest), &error);
    assert_ok(read(reader, text, sizeof text - 1));
    assert_string_equal(text, "heard");
    assert_int_equal(mode_of("out/fifo"), S_IFIFO | 0600);
}

/* Parts */

/* Has a child unpack the stream up to the middle of its first file, and kills it there. */
static void kill_half_way(const Buffer *stream, const TreeRules *rules) {
    int status = 0;

    pid_t pid = fork();
    if (pid == 0) {
        TreeUnpacker *unpacker;

        if (tree_unpacker_new_at("out", "", rules, &unpacker, &error) >= 0)
            (void)tree_unpacker_feed(unpacker, buffer_data(stream), sizeof(TreeRecord) + 3, &error);
        (void)raise(SIGKILL);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFSIGNALED(status));
}

static void nothing_stays_of_a_file_whose_unpacker_is_killed(void **state) {
    TreePartNote *note = shared_memory_new(sizeof *note);
    TreeRules rules = in_guest;

    assert_ok(mkdir("out", 0755));
    put_text("out/f", "old");
    rules.part_note = note;
    for (int i = 0; i < 4; i++) {
        auto_buffer Buffer stream = {0};

        start_stream(&stream);
        writer.file_flags = i & 1 ? TREE_IN_PLACE : 0;
        add_file("f", "the new content");
        assert_ok(tree_writer_finish(&writer));
        writer.userdata = NULL;
        rules.is_jailed = i & 2;
        kill_half_way(&stream, &rules);

        /* The control: without unnamed files, the part is there until the note is acted on. */
        if (rules.is_jailed && writer.file_flags == 0)
            assert_int_equal(count_entries("out"), 2);
        tree_part_remove_noted(note);
        assert_tree("out", "f");
        assert_file("out/f", "old");
    }

    strcpy(note->path, "out/f");
    tree_part_remove_noted(note);
    assert_tree("out", "f");
    shared_memory_free(note, sizeof *note);
}

static void the_part_that_an_old_agent_left_is_no_result(void **state) {
    const TreeRules rules = {.size_max = MIB, .mode_mask = 0777, .dropped_max = MIB, .skips_parts = true};
    auto_buffer Buffer stream = {0};

    start_stream(&stream);
    add_file(".sbx-abcdefghijk2345678", "part");
    add_file(".sbx-notes", "the user's");
    assert_accepted(finish_and_unpack(&rules), &error);
    assert_tree("out", ".sbx-notes");
    assert_int_equal(report.skipped, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(random_sparse_files_keep_their_content_and_their_holes),
        SCRATCH_TEST(hard_links_arrive_as_links_under_any_top_name),
        SCRATCH_TEST(a_hard_link_may_name_only_an_earlier_entry),
        SCRATCH_TEST(a_hard_link_to_what_did_not_arrive_fails_by_itself),
        SCRATCH_TEST(the_kernels_files_arrive_whatever_size_they_claim),
        SCRATCH_TEST(a_large_file_of_the_kernel_is_read_to_its_end_or_refused),
        SCRATCH_TEST(a_file_that_changes_arrives_as_it_was_or_not_at_all),
        SCRATCH_TEST(only_the_largest_files_are_left_out),
        SCRATCH_TEST(the_receiver_drops_a_bounded_amount_of_what_does_not_fit),
        SCRATCH_TEST(a_write_in_place_does_what_writing_a_file_does),
        SCRATCH_TEST(a_fifo_is_written_to_only_if_it_has_a_reader),
        SCRATCH_TEST(nothing_stays_of_a_file_whose_unpacker_is_killed),
        SCRATCH_TEST(the_part_that_an_old_agent_left_is_no_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
