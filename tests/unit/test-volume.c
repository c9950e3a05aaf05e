/* Volumes: the syntax of Volume=, the stored record, and who counts as a user. */
#include "test.h"

#include "client-volume.h"
#include "exported-volumes.h"
#include "rollback-fit.h"
#include "storage-count.h"
#include "volume-use.h"

static void mounts_are_normalised_and_sorted(void **state) {
    VolumeMounts mounts;

    assert_ok(
        volume_mounts_parse("w:/a,\t b://z//y/:ro  'c:/workspace/in:ro' d:/ab:rw", &mounts, &(Error){0}));
    assert_int_equal(mounts.count, 4);
    const VolumeMount expected[] = {
        {.name = "c", .path = "/workspace/in", .read_only = true},
        {.name = "b", .path = "/z/y", .read_only = true},
        {.name = "w", .path = "/a"},
        {.name = "d", .path = "/ab"},
    };
    assert_memory_equal(mounts.of, expected, sizeof expected);
}

static void bad_mounts_are_refused(void **state) {
    static const struct {
        const char *text, *cause;
    } rows[] = {
        {"data", "has no path"},
        {"data:/data;ro", "a semicolon"},
        {"data:/data\xc2\xa0", "a no-break space"},
        {"data:/my files", "no space in the path"},
        {"./data:/data", "a folder of the host"},
        {".:/data", "a folder of the host"},
        {":/data", "not a volume's name"},
        {"data:data", "must start with /"},
        {"data:", "must start with /"},
        {"data:/data:RO", "neither ro nor rw"},
        {"data:/data:", "neither ro nor rw"},
        {"data://", "cannot be mounted at /"},
        {"data://proc/sys", "needs /proc"},
        {"data:/workspace/", "needs /workspace"},
        {"data:/a/../proc", "without . and .."},
        {"data:/a\033b", "no control character"},
        {"data:/a data:/b", "named twice"},
        {"a:/a/b b:/a", "overlap"},
        {"a:/1 b:/2 c:/3 d:/4 e:/5 f:/6 g:/7 h:/8 i:/9", "limit of 8"},
    };

    for (EACH(row, rows)) {
        Error error = {0};

        assert_refused(volume_mounts_parse(row->text, &(VolumeMounts){0}, &error), &error, row->cause);
    }
}

static void what_is_accepted_reads_the_same_when_written_again(void **state) {
    unsigned short seed[3] = {1, 7, 3};
    unsigned accepted = 0;

    for (unsigned round = 0; round < 20000; round++) {
        char text[24] = "v:/", again[512];
        VolumeMounts first, second;

        random_text(seed, text + 3, sizeof text - 3, "//..ab:ro");
        if (volume_mounts_parse(text, &first, &(Error){0}) < 0 || first.count != 1)
            continue;
        const VolumeMount *mount = first.of;
        assert_true(mount->path[0] == '/' && !strstr(mount->path, "//") && !strstr(mount->path, "/../"));
        snprintf(again, sizeof again, "%s:%s:%s", mount->name, mount->path, mount->read_only ? "ro" : "rw");
        assert_ok(volume_mounts_parse(again, &second, &(Error){0}));
        assert_memory_equal(first.of, second.of, sizeof *mount);
        accepted++;
    }
    assert_true(accepted > 500);
}

static void a_path_stays_in_its_volume(void **state) {
    auto_free char *top = NULL, *file = NULL;

    assert_ok(client_volume_path("/", &top, &(Error){0}));
    assert_string_equal(top, "/volume/.");
    assert_ok(client_volume_path("//a/..b", &file, &(Error){0}));
    assert_string_equal(file, "/volume/a/..b");
    assert_int_equal(client_volume_path("..", &file, &(Error){0}), -EINVAL);
    assert_int_equal(client_volume_path("a/../../b", &file, &(Error){0}), -EINVAL);
}

static void make_entry(const char *entry, const char *record) {
    auto_json json_t *json = json_of(record);

    assert_ok(dir_make(entry, 0755));
    auto_close int folder = dir_open(AT_FDCWD, entry);
    assert_ok(json_write_file(folder, SNAPSHOT_INFO, 0644, json));
    assert_ok(file_replace(folder, SNAPSHOT_USES, 0644, "", 0));
}

static void a_volume_of_format_1_opens_and_counts_in_full(void **state) {
    ON_EXIT(storage_count_done) StorageCount count = {0};
    auto_json json_t *record = NULL;
    Error error = {0};

    make_entry("stored/data.volume", "{'format': 1, 'volume_format': 1, 'size_bytes': 33554432}");
    assert_ok(dir_make("stored/data.volume/" VOLUME_CLOSED_FOLDER, 0700));
    auto_close int folder = dir_open(AT_FDCWD, "stored"), volume = dir_open(folder, "data.volume");
    assert_ok(volume_read(volume, &record, &error));
    assert_ok(storage_count_begin(&count, "no-images"));
    assert_ok(storage_count_folder(&count, folder, NULL, NULL));
    assert_int_equal(count.storage.bytes[STORAGE_VOLUMES], 32 * MIB);

    make_entry("stored/data.volume", "{'format': 1, 'volume_format': 2}");
    assert_refused(volume_read(volume, &record, &error), &error, "newer sbx");
}

#define MACHINE                                                                                              \
    "'machine': {'volumes': [{'name': 'r', 'owner': 7, 'read_only': true}, {'name': 'w', 'owner': 7}, "      \
    "{'name': 'copy', 'owner': 7, 'private': true}]}"

static size_t count_uses(const json_t *uses, const char *volume) {
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(uses); i++)
        count += volume_use_is_of(json_array_get(uses, i), 7, volume);
    return count;
}

static void only_a_pause_keeps_a_writable_volume(void **state) {
    auto_json json_t *uses = json_array();

    make_entry("saved/a.paused", "{" MACHINE "}");
    make_entry("saved/b.snapshot", "{" MACHINE "}");
    make_entry("saved/c.fork", "{" MACHINE "}");
    make_entry("saved/resumed.paused", "{'uses_max': 0, " MACHINE "}");
    auto_close int folder = dir_open(AT_FDCWD, "saved");
    assert_ok(volume_uses_list(folder, uses));
    assert_int_equal(count_uses(uses, "r"), 3);
    assert_int_equal(count_uses(uses, "w"), 1);
    assert_int_equal(count_uses(uses, "copy"), 0);
}

static void a_rollback_needs_the_same_read_only_volumes(void **state) {
    auto_json json_t *writer = json_of("{" MACHINE "}"), *plain = json_of("{'machine': {}}");
    auto_json json_t *reader = json_of("{'machine': {'volumes': [{'name': 'r', 'read_only': true}]}}");
    Error error = {0};

    assert_ok(rollback_check_fit(json_object_get(reader, "machine"), reader, false, &error));
    assert_refused(rollback_check_fit(json_object_get(reader, "machine"), plain, false, &error), &error,
                   "different volumes");
    assert_refused(rollback_check_fit(json_object_get(writer, "machine"), writer, true, &error), &error,
                   "writable volume");
}

static void an_import_takes_only_the_volumes_that_an_export_gives(void **state) {
    static const char *const changes[] = {
        "{'owner': 7}",        "{'imported': false}", "{'private': false}", "{'size_bytes': 4096}",
        "{'size_bytes': -1}",  "{'name': 'r'}",       "{'name': 'w@7@a'}",  "{'name': '../w'}",
        "{'path': '/w x:/x'}", "{'path': '/w/'}",     "{'path': '/proc'}",  "{'path': '/r/w'}",
        "{'read_only': 0}",
    };
    auto_json json_t *machine = json_of(
        "{'volumes': [{'name': 'r', 'owner': 7, 'path': '/r', 'read_only': true, 'size_bytes': 16777216},"
        "{'name': 'w', 'owner': 7, 'path': '/w', 'size_bytes': 16777216}]}");
    auto_json json_t *exported = machine_for_export(machine), *empty = json_of("{'volumes': []}");
    const json_t *attachments = json_object_get(exported, MACHINE_VOLUMES);
    Error error = {0};

    assert_accepted(imported_volumes_check(exported, &error), &error);
    assert_true(attachment_is_linked(json_array_get(attachments, 0)));
    assert_false(attachment_writes_volume(json_array_get(attachments, 1)));
    assert_refused(imported_volumes_check(machine, &error), &error, "not valid");
    assert_refused(imported_volumes_check(empty, &error), &error, "not valid");
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        auto_json json_t *crafted = json_deep_copy(exported);
        json_t *writable = json_array_get(json_object_get(crafted, MACHINE_VOLUMES), 1);

        assert_ok(json_object_update_new(writable, json_of(changes[i])));
        assert_refused(imported_volumes_check(crafted, &error), &error, "not valid");
    }
}

static uint64_t count_snapshots_in(const char *path) {
    ON_EXIT(storage_count_done) StorageCount count = {0};
    auto_close int folder = dir_open(AT_FDCWD, path);

    assert_ok(storage_count_begin(&count, "no-images"));
    assert_ok(storage_count_folder(&count, folder, NULL, NULL));
    return count.storage.bytes[STORAGE_SNAPSHOTS];
}

static void a_disk_that_snapshots_share_counts_once(void **state) {
    make_entry("stored/a.snapshot", "{}");
    make_entry("stored/b.snapshot", "{}");
    put_text("stored/a.snapshot/volume0", "a disk");
    uint64_t one_disk = count_snapshots_in("stored");
    assert_true(one_disk > 0);

    assert_int_equal(link("stored/a.snapshot/volume0", "stored/b.snapshot/volume0"), 0);
    assert_int_equal(count_snapshots_in("stored"), one_disk);
    put_text("stored/b.snapshot/volume1", "a disk");
    assert_int_equal(count_snapshots_in("stored"), 2 * one_disk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mounts_are_normalised_and_sorted),
        cmocka_unit_test(bad_mounts_are_refused),
        cmocka_unit_test(what_is_accepted_reads_the_same_when_written_again),
        cmocka_unit_test(a_path_stays_in_its_volume),
        SCRATCH_TEST(a_volume_of_format_1_opens_and_counts_in_full),
        SCRATCH_TEST(only_a_pause_keeps_a_writable_volume),
        cmocka_unit_test(a_rollback_needs_the_same_read_only_volumes),
        cmocka_unit_test(an_import_takes_only_the_volumes_that_an_export_gives),
        SCRATCH_TEST(a_disk_that_snapshots_share_counts_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
