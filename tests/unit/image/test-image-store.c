/* Tests the image store: publishing, opening, verifying and collecting versions. */
#include "test-image.h"

#include "image-draft.h"
#include "image.h"
#include "kernel-source-image.h"
#include "paths.h"
#include "remove-image.h"

#define auto_image ON_EXIT(image_done)
#define EROFS_SUPERBLOCK 1024
#define PIN "jobs/one" JOB_SUFFIX "/" JOB_IMAGE

static void write_version(int dir) {
    unsigned char root[8192] = {[EROFS_SUPERBLOCK] = 0xe2, 0xe1, 0xf5, 0xe0, [EROFS_SUPERBLOCK + 12] = 12};
    auto_json json_t *files = NULL;

    assert_int_equal(file_replace(dir, IMAGE_KERNEL, 0600, "\177ELF....", 8), 0);
    assert_int_equal(file_replace(dir, IMAGE_MODULES, 0600, "123456789", 9), 0);
    assert_int_equal(file_replace(dir, IMAGE_ROOT, 0600, root, sizeof root), 0);
    assert_int_equal(image_describe_files(dir, &files), 0);
    /* The definition of CRC-32C gives this as the checksum of "123456789". */
    assert_int_equal(json_get_number(json_object_get(files, IMAGE_MODULES), "crc32c", 0), 0xe3069283);
    auto_json json_t *manifest =
        json_pack("{s:i, s:s, s:s, s:i, s:[s], s:[{s:s, s:i, s:i}], s:O}", "format", 1, "architecture",
                  SBX_ARCHITECTURE, "name", "base", "memory", 4096, "environment", "A=b", "accounts", "name",
                  "games", "uid", 5, "gid", 60, "files", files);
    assert_int_equal(json_write_file(dir, IMAGE_MANIFEST, 0600, manifest), 0);
}

static void publish(const char *name) {
    ON_EXIT(image_draft_done) ImageDraft draft = IMAGE_DRAFT_NONE;
    Error error = {0};

    assert_int_equal(image_draft_begin("images", &draft, &error), 0);
    assert_int_equal(mkdirat(draft.dir, "version", 0700), 0);
    auto_close int dir = dir_open(draft.dir, "version");
    write_version(dir);
    assert_int_equal(image_draft_publish(&draft, "version", name, &error), 0);
}

static size_t count_store_folders(void) {
    size_t count = 0;
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, "images/" IMAGE_STORE);
    DIR_EACH (entry, stream)
        if (!str_equal(entry->d_name, ".lock"))
            count++;
    return count;
}

static void assert_refused(const char *name, int code, const char *message) {
    auto_image Image image = {0};
    Error error = {0};

    int r = image_open("images", name, NULL, &image, &error);
    assert_int_equal(r < 0 ? r : image_verify(&image, &error), code);
    assert_holds(error.message, message);
}

static void overwrite(const char *path, uint64_t offset, const char *text) {
    auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite_all(fd, text, strlen(text), offset), 0);
    assert_int_equal(futimens(fd, (struct timespec[]){{.tv_sec = 1}, {.tv_sec = 1}}), 0);
}

static void a_published_image_opens(void **state) {
    auto_image Image image = {0};
    Error error = {0};
    struct stat st;

    publish("base");
    assert_int_equal(image_open("images", "base", NULL, &image, &error), 0);
    assert_int_equal(image_verify(&image, &error), 0);
    assert_int_equal(image.path[0], '/');
    assert_int_equal(image.memory, 4096);
    assert_list(image.environment, "A=b");
    assert_int_equal(stat("images/base/" IMAGE_ROOT, &st), 0);
    assert_int_equal(st.st_mode & 07777, 0644);
}

static void users_resolve(void **state) {
    auto_image Image image = {0};
    Error error = {0};
    uid_t uid = 0;
    gid_t gid = 0;

    publish("base");
    assert_int_equal(image_open("images", "base", NULL, &image, &error), 0);
    assert_true(image_find_user(&image, "games", &uid, &gid) == 0 && uid == 5 && gid == 60);
    assert_true(image_find_user(&image, "77", &uid, &gid) == 0 && uid == 77 && gid == 77);
    assert_true(image_find_user(&image, "5", &uid, &gid) == 0 && uid == 5 && gid == 60);
    assert_int_equal(image_find_user(&image, "nobody", &uid, &gid), -ESRCH);
    assert_int_equal(image_find_user(&image, "", &uid, &gid), -ESRCH);
    assert_int_equal(image_find_user(&image, "-1", &uid, &gid), -ESRCH);
    assert_int_equal(image_find_user(&image, "4294967295", &uid, &gid), -ESRCH);
    assert_int_equal(image_find_user(&image, "4294967296", &uid, &gid), -ESRCH);
}

static void a_pin_keeps_a_replaced_version(void **state) {
    auto_image Image old = {0};
    Error error = {0};

    publish("base");
    assert_int_equal(dir_make("jobs/one" JOB_SUFFIX, 0755), 0);
    assert_int_equal(image_open("images", "base", PIN, &old, &error), 0);
    publish("base");
    publish("base");
    assert_int_equal(image_collect("images", "jobs"), 0);
    assert_int_equal(count_store_folders(), 2);
    assert_int_equal(remove_image("images", "base", &error), 0);
    assert_int_equal(image_collect("images", "jobs"), 0);
    assert_int_equal(count_store_folders(), 1);
    assert_int_equal(image_verify(&old, &error), 0);

    assert_int_equal(unlink(PIN), 0);
    assert_int_equal(image_collect("images", "jobs"), 0);
    assert_int_equal(count_store_folders(), 0);
}

static void unreadable_pins_stop_a_collection(void **state) {
    publish("base");
    publish("base");
    put_text("jobs", "not a folder");
    assert_int_equal(image_collect("images", "jobs"), -ENOTDIR);
    assert_int_equal(count_store_folders(), 2);
}

static void a_build_sweeps_only_dead_drafts(void **state) {
    ON_EXIT(image_draft_done) ImageDraft live = IMAGE_DRAFT_NONE;
    Error error = {0};

    assert_int_equal(image_draft_begin("images", &live, &error), 0);
    assert_int_equal(dir_make("images/" IMAGE_STORE "/" IMAGE_DRAFT_PREFIX "dead/root/usr", 0755), 0);
    publish("base");
    assert_int_equal(image_collect("images", "jobs"), 0);
    assert_int_equal(faccessat(live.store, live.name, F_OK, 0), 0);
    assert_int_equal(count_store_folders(), 2);
}

static void wrong_names_are_explained(void **state) {
    assert_refused("python", -ENOENT, "(it has none); run 'sbxctl image build python'");
    publish("base");
    publish("alpha");
    assert_refused("python", -ENOENT, "(it has alpha, base)");
    assert_refused(IMAGE_STORE, -EINVAL, "not an image name");
    assert_refused("../images/base", -EINVAL, "not an image name");
    assert_refused("", -EINVAL, "not an image name");
}

static void damage_is_found(void **state) {
    publish("base");
    overwrite("images/base/" IMAGE_ROOT, 4096, "x");
    assert_refused("base", -EBADMSG,
                   IMAGE_ROOT ": changed since it was built; run 'sbxctl image build base'");
    overwrite("images/base/" IMAGE_ROOT, EROFS_SUPERBLOCK, "x");
    assert_refused("base", -EBADMSG, "not an erofs");
    assert_int_equal(truncate("images/base/" IMAGE_MODULES, 4), 0);
    assert_refused("base", -EBADMSG, IMAGE_MODULES ": not the size");
    overwrite("images/base/" IMAGE_KERNEL, 0, "MZ");
    assert_refused("base", -EBADMSG, "not a kernel");
    put_text("images/base/" IMAGE_MANIFEST, "{\"format\": 2}");
    assert_refused("base", -EPROTONOSUPPORT, "upgrade sbx");
    put_text("images/base/" IMAGE_MANIFEST, "{");
    assert_refused("base", -EBADMSG, IMAGE_MANIFEST ": not JSON");
    assert_int_equal(remove_tree(AT_FDCWD, "images/" IMAGE_STORE), 0);
    assert_refused("base", -EBADMSG, "is damaged");
}

static void a_new_mtime_alone_is_no_damage(void **state) {
    auto_image Image image = {0};
    Error error = {0};

    publish("base");
    overwrite("images/base/" IMAGE_ROOT, 0, "");
    assert_int_equal(image_open("images", "base", NULL, &image, &error), 0);
    assert_int_equal(image_verify(&image, &error), 0);
}

/* `suite` is NULL for an image that was imported. */
static void publish_with_kernel(const char *name, const char *suite, int built, bool own_kernel) {
    auto_free char *path = text_format("images/%s/" IMAGE_MANIFEST, name);
    auto_json json_t *manifest = NULL;

    publish(name);
    assert_int_equal(json_read_file(AT_FDCWD, path, &manifest), 0);
    json_t *members = json_pack("{s:s, s:s*, s:i, s:b}", "name", name, "suite", suite, "built", built,
                                "own_kernel", own_kernel);
    assert_int_equal(json_object_update_new(manifest, members), 0);
    auto_free char *text = json_dumps(manifest, 0);
    assert_int_equal(truncate(path, 0), 0);
    overwrite(path, 0, text);
}

static void assert_kernel_source(const char *requested, const char *expected) {
    auto_image Image image = {0};
    Error error = {0};

    assert_int_equal(kernel_source_open("images", requested, &image, &error), 0);
    assert_string_equal(json_get_text(image.manifest, "name", ""), expected);
}

static void an_import_copies_the_newest_debian_kernel(void **state) {
    publish_with_kernel("custom", "trixie", 9, true);
    assert_int_equal(kernel_source_open("images", NULL, &(Image){0}, &(Error){0}), -ENOENT);
    assert_kernel_source("custom", "custom");

    publish_with_kernel("a-import", NULL, 8, false);
    assert_kernel_source(NULL, "a-import");
    publish_with_kernel("z-import", NULL, 8, false);
    publish_with_kernel("old", "trixie", 1, false);
    assert_kernel_source(NULL, "old");
    publish_with_kernel("new", "trixie", 2, false);
    assert_kernel_source(NULL, "new");
    publish_with_kernel("recent", "trixie", 3, false);
    assert_kernel_source(NULL, "recent");

    overwrite("images/recent/" IMAGE_KERNEL, 0, "MZ");
    assert_kernel_source(NULL, "new");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_published_image_opens),
        SCRATCH_TEST(users_resolve),
        SCRATCH_TEST(a_pin_keeps_a_replaced_version),
        SCRATCH_TEST(unreadable_pins_stop_a_collection),
        SCRATCH_TEST(a_build_sweeps_only_dead_drafts),
        SCRATCH_TEST(wrong_names_are_explained),
        SCRATCH_TEST(damage_is_found),
        SCRATCH_TEST(a_new_mtime_alone_is_no_damage),
        SCRATCH_TEST(an_import_copies_the_newest_debian_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
