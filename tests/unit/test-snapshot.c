#include <sys/mman.h>

#include "test.h"

#include "bundle.h"
#include "length-counter.h"
#include "shape.h"
#include "snapshot-store.h"

/* Snapshots outlive an upgrade, so these stay as they are when a format moves on. Each part holds its own
 * name. */
#define FORMAT_1 TEST_DATA "/snapshot-format-1"
#define PARTS "state\nmemory\nscratch.img\nworkspace.img\nexecutions\nsandbox.json\nbase.erofs\n"

static Buffer passphrase(const char *text) {
    return (Buffer){.memory = (uint8_t *)text, .end = strlen(text)};
}

static json_t *read_info(void) {
    auto_close int snapshot = dir_open(AT_FDCWD, FORMAT_1 "/loaded.snapshot");
    json_t *info = NULL;
    Error error = {0};

    assert_accepted(snapshot_read(snapshot, &info, &error), &error);
    return info;
}

static int import(const void *bytes, size_t size, const char *key, int parts, Error *error) {
    auto_close int from = memfd_create("bundle", MFD_CLOEXEC);
    auto_json json_t *contents = NULL, *info = read_info();
    Buffer secret = passphrase(key);

    assert_ok(pwrite_all(from, bytes, size, 0));
    int r = bundle_read(from, &secret, parts, &contents, error);
    if (r >= 0) {
        assert_true(json_equal(json_object_get(contents, "machine"), json_object_get(info, "machine")));
        assert_true(json_get_flag(contents, "once"));
    }
    return r;
}

static void a_format_1_snapshot_opens_whole(void **state) {
    auto_close int folder = dir_open(AT_FDCWD, FORMAT_1);
    auto_json json_t *list = json_array();
    ON_EXIT(settings_done) Settings settings = {0};
    Error error = {0};

    assert_ok(snapshot_list(folder, SNAPSHOT_NAMED, list));
    const json_t *info = json_array_get(list, 0);
    assert_string_equal(json_get_text(info, "sandbox", ""), "box");
    assert_true(snapshot_has_uses_left(info));
    assert_accepted(shape_adopt(&settings, json_object_get(info, "machine"), &error), &error);
    assert_int_equal(settings.of[KEY_VCPUS].number, 500);
    assert_int_equal(settings.of[KEY_DISK_BANDWIDTH].number, FOREVER);
    auto_json json_t *again = shape_settings(&settings);
    assert_true(json_equal(again, json_object_get(json_object_get(info, "machine"), "settings")));
}

static void a_format_1_export_opens_whole(void **state) {
    auto_close int parts = open("parts", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    auto_free char *bytes = NULL;
    Error error = {0};
    size_t size;

    assert_ok(file_read(AT_FDCWD, FORMAT_1 "/exported", MIB, &bytes, &size));
    assert_accepted(import(bytes, size, "format one", parts, &error), &error);
    assert_file("parts", PARTS);
    assert_refused(import(bytes, size, "format two", parts, &error), &error, "key is wrong");
}

static void no_changed_or_cut_export_is_accepted(void **state) {
    auto_close int snapshot = dir_open(AT_FDCWD, FORMAT_1 "/loaded.snapshot"),
                   file = open("file", O_RDWR | O_CREAT | O_CLOEXEC, 0600),
                   parts = open("parts", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    auto_json json_t *info = read_info();
    auto_free char *bytes = NULL;
    unsigned short seed[3] = {4, 0, 4};
    Buffer secret = passphrase("a passphrase");
    Error error = {0};
    size_t size;

    assert_accepted(bundle_write(&(BundleSource){snapshot, info}, &secret, file, &error), &error);
    assert_ok(file_read(AT_FDCWD, "file", MIB, &bytes, &size));
    assert_null(memmem(bytes, size, "workspace", 9));
    assert_accepted(import(bytes, size, "a passphrase", parts, &error), &error);
    assert_file("parts", PARTS);
    assert_refused(import(bytes, size + 1, "a passphrase", parts, &error), &error, "changed");

    for (int round = 0; round < 12; round++) {
        size_t at = random_below(seed, size);
        char bit = (char)(1 << random_below(seed, 8));
        assert_int_equal(import(bytes, at, "a passphrase", parts, &error), -EBADMSG);
        bytes[at] ^= bit;
        assert_int_equal(import(bytes, size, "a passphrase", parts, &error), -EBADMSG);
        bytes[at] ^= bit;
    }
}

static void a_host_resumes_only_what_it_can(void **state) {
    static const char *const hosts[][2] = {
        {"{}", NULL},
        {"{'vmm_version': '7.2.20', 'cpu_features': [7, 1]}", NULL},
        {"{'vmm_version': '7.20.1'}", "qemu 7.2.19"},
        {"{'vmm_version': '10.0.2'}", "runs qemu 10.0.2"},
        {"{'vmm': 'firecracker'}", "runs firecracker"},
        {"{'emulated': true}", "Emulate=no"},
        {"{'cpu': 'GenuineIntel family 6 model 85'}", "AuthenticAMD"},
        {"{'cpu_features': [4, 0]}", "lacks features"},
    };
    auto_json json_t *info = read_info();
    json_t *saved = json_object_get(info, "machine");

    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        auto_json json_t *here = json_copy(saved);
        Error error = {0};
        assert_ok(json_object_update_new(here, json_of(hosts[i][0])));
        int r = shape_check_resumable(saved, here, &error);
        if (hosts[i][1])
            assert_refused(r, &error, hosts[i][1]);
        else
            assert_accepted(r, &error);
    }
}

static void a_counter_never_passes_its_limit(void **state) {
    assert_int_equal(counter_take(AT_FDCWD, "uses", 2, 3, false), 0);
    assert_int_equal(counter_take(AT_FDCWD, "uses", 2, 3, false), -EMLINK);
    assert_int_equal(counter_take(AT_FDCWD, "uses", UINT64_MAX, 3, false), -EMLINK);
    assert_int_equal(counter_take(AT_FDCWD, "uses", 1, 3, false), 2);
    assert_int_equal(counter_take(AT_FDCWD, "uses", 1, 3, false), -EMLINK);
}

static void a_newer_snapshot_is_refused(void **state) {
    auto_json json_t *info = NULL;
    Error error = {0};

    put_text(SNAPSHOT_INFO, "{\"format\": 4}");
    assert_refused(snapshot_read(AT_FDCWD, &info, &error), &error, "newer sbx");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_format_1_snapshot_opens_whole),  SCRATCH_TEST(a_format_1_export_opens_whole),
        SCRATCH_TEST(no_changed_or_cut_export_is_accepted), cmocka_unit_test(a_host_resumes_only_what_it_can),
        SCRATCH_TEST(a_counter_never_passes_its_limit),     SCRATCH_TEST(a_newer_snapshot_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
