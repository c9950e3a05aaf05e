/* The quota in bytes: its arithmetic, what is counted, and the tallies. */
#include "storage-count.h"
#include "test.h"

#define PART_SIZE (256 * KIB)

static void write_blocks(const char *folder, const char *name, size_t size) {
    unsigned short seed[3] = {1, 2, 3};
    auto_free char *bytes = malloc(size);

    assert_non_null(bytes);
    random_bytes(seed, bytes, size);
    assert_ok(dir_make(folder, 0755));
    auto_close int dir = dir_open(AT_FDCWD, folder);
    assert_ok(file_replace(dir, name, 0644, bytes, size));
}

/* Its memory has PART_SIZE of data, and a hole. Its base is a hard link to `base`. */
static void make_snapshot(const char *folder, const char *base) {
    write_blocks(folder, "memory", PART_SIZE);
    auto_close int dir = dir_open(AT_FDCWD, folder);
    auto_close int memory = openat(dir, "memory", O_WRONLY | O_CLOEXEC);
    assert_ok(ftruncate(memory, GIB));
    assert_ok(linkat(AT_FDCWD, base, dir, part_names[PART_BASE], 0));
}

static StorageCount count_owner(SnapshotFilter *filter) {
    auto_close int folder = dir_open(AT_FDCWD, "owner");
    StorageCount count;

    assert_ok(storage_count_begin(&count, "images"));
    assert_ok(storage_count_folder(&count, folder, filter, NULL));
    storage_count_done(&count);
    return count;
}

/* A file system may add a few blocks of its own to a file. */
static void assert_parts(uint64_t bytes, uint64_t parts) {
    assert_in_range(bytes, parts * PART_SIZE, parts * PART_SIZE + PART_SIZE / 2);
}

static bool only_forks(const char *name, SnapshotKind kind, const void *userdata) {
    return kind == SNAPSHOT_FORK;
}

static void each_kind_counts_and_a_base_counts_once_unless_it_is_an_images(void **state) {
    write_blocks("images/.store/version", "root.erofs", 4 * PART_SIZE);
    make_snapshot("owner/a.snapshot", "images/.store/version/root.erofs");
    make_snapshot("owner/b.fork.snapshot", "images/.store/version/root.erofs");
    make_snapshot("owner/a.paused", "images/.store/version/root.erofs");
    make_snapshot("owner/a.fork", "images/.store/version/root.erofs");

    StorageCount count = count_owner(NULL);
    assert_int_equal(count.snapshots, 4);
    assert_parts(count.storage.bytes[STORAGE_SNAPSHOTS], 2);
    assert_parts(count.storage.bytes[STORAGE_PAUSED], 1);
    assert_parts(count.storage.bytes[STORAGE_FORKS], 1);
    count = count_owner(only_forks);
    assert_parts(storage_used(&count.storage), 1);

    assert_ok(remove_tree(AT_FDCWD, "images"));
    count = count_owner(NULL);
    assert_parts(storage_used(&count.storage), 4 + 4);
}

static void a_pause_that_was_resumed_keeps_its_room_but_not_its_number(void **state) {
    write_blocks("images/plain", "root.erofs", PART_SIZE);
    make_snapshot("owner/a.paused", "images/plain/root.erofs");
    write_blocks("owner/a.paused", SNAPSHOT_USES, 1);
    auto_close int paused = dir_open(AT_FDCWD, "owner/a.paused");
    assert_ok(file_replace(paused, SNAPSHOT_INFO, 0644, BYTES("{\"uses_max\":1}")));

    StorageCount count = count_owner(NULL);
    assert_int_equal(count.snapshots, 0);
    assert_int_equal(count.storage.bytes[STORAGE_PAUSED], 0);
    assert_parts(count.storage.bytes[STORAGE_RUNNING], 1);
}

static void a_refusal_names_the_need_the_use_the_limit_and_the_remedy(void **state) {
    Storage storage = {.bytes = {[STORAGE_SNAPSHOTS] = 700 * MIB, [STORAGE_TASKS] = 200 * MIB}, .limit = GIB};
    Error error = {0};

    assert_ok(storage_check(&storage, 124 * MIB, "Limit=", &error));
    assert_refused(
        storage_check(&storage, 125 * MIB, "Limit=", &error), &error,
        "needs 125M of storage, and you already use 900M of your limit of 1G (snapshots 700M, tasks "
        "200M); remove a snapshot, an image, a volume, a paused sandbox or a finished task, or have an admin "
        "raise "
        "Limit=");
    assert_string_equal(error.reason, "quota");
    assert_refused(storage_check(&storage, 2 * GIB, "Limit=", &error), &error, "); have an admin raise");
}

static uint64_t random_amount(unsigned short seed[static 3]) {
    uint64_t amount;

    random_bytes(seed, &amount, sizeof amount);
    return amount >> (1 + random_below(seed, 63));
}

static void exactly_what_fits_is_accepted_after_any_round_trip(void **state) {
    unsigned short seed[3] = {12, 0, 1};

    for (unsigned round = 0; round < 20000; round++) {
        Storage storage = {.limit = round % 16 ? random_amount(seed) : FOREVER};
        uint64_t wanted = random_amount(seed) + 1;
        bool fits = true;

        uint64_t total = wanted;
        for (StorageKind kind = 0; kind < STORAGE_KIND_COUNT; kind++) {
            storage.bytes[kind] = random_amount(seed);
            if (__builtin_add_overflow(total, storage.bytes[kind], &total))
                fits = false;
        }
        fits = storage.limit == FOREVER || (fits && total <= storage.limit);

        auto_json json_t *object = storage_to_json(&storage);
        Storage copy = storage_from_json(object);
        assert_memory_equal(&copy, &storage, sizeof storage);
        assert_int_equal(storage_check(&copy, wanted, "", &(Error){0}) >= 0, fits);
    }
}

static void a_tally_is_kept_for_each_account(void **state) {
    static const char *const accounts[] = {"..", "team", "user:root"};
    auto_strv char **listed = NULL;
    uint64_t bytes = 0;

    assert_int_equal(tally_read(".", "team", STORAGE_TASKS, &bytes), -ENOENT);
    for (size_t i = 0; i < COUNT_OF(accounts); i++) {
        assert_ok(tally_write(".", accounts[i], STORAGE_TASKS, 7));
        assert_ok(tally_write(".", accounts[i], STORAGE_TASKS, i * 5000 * GIB));
    }
    assert_ok(tally_list(".", STORAGE_TASKS, &listed));
    strv_sort(listed);
    assert_int_equal(strv_count(listed), COUNT_OF(accounts));
    for (size_t i = 0; i < COUNT_OF(accounts); i++) {
        assert_string_equal(listed[i], accounts[i]);
        assert_ok(tally_read(".", accounts[i], STORAGE_TASKS, &bytes));
        assert_int_equal(bytes, i * 5000 * GIB);
    }
    assert_ok(tally_read(".", account_by_number(0).text, STORAGE_TASKS, &bytes));
    assert_int_equal(bytes, 10000 * GIB);
}

static void an_account_leads_back_to_its_uid(void **state) {
    static const uid_t uids[] = {0, 1900000123};
    uid_t found;

    for (EACH(uid, uids)) {
        assert_true(account_is_user(account_of_uid(*uid).text));
        assert_true(account_find_uid(account_of_uid(*uid).text, &found));
        assert_int_equal(found, *uid);
    }
    assert_false(account_is_user("root"));
    assert_false(account_find_uid("root", &found));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_kind_counts_and_a_base_counts_once_unless_it_is_an_images),
        SCRATCH_TEST(a_pause_that_was_resumed_keeps_its_room_but_not_its_number),
        SCRATCH_TEST(a_tally_is_kept_for_each_account),
        cmocka_unit_test(a_refusal_names_the_need_the_use_the_limit_and_the_remedy),
        cmocka_unit_test(exactly_what_fits_is_accepted_after_any_round_trip),
        cmocka_unit_test(an_account_leads_back_to_its_uid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
