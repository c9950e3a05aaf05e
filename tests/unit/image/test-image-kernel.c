/* Tests the extraction of a guest's kernel and of its release. */
#include "test-image.h"

#include <archive.h>
#include <archive_entry.h>

#include "arch.h"
#include "guest-kernel.h"
#include "image.h"
#include "kernel-unpack.h"
#include "work-folder.h"

#define SEEDED_ROUNDS 2000
#define PAYLOAD (1024 + 16)

typedef struct PackedKernel {
    char bytes[2048];
    size_t size;
} PackedKernel;

#if defined(__aarch64__)
/* These offsets are those of a kernel that unpacks itself under EFI. */
#define KERNEL_START "MZ......................................................ARM\x64"
#define HEADER_TYPE 4
#define PAYLOAD_OFFSET 8
#define PAYLOAD_LENGTH 12
#define HEADER_FIELDS HEADER_TYPE, PAYLOAD_OFFSET, PAYLOAD_LENGTH
#define HEADER 'M', 'Z', [HEADER_TYPE] = 'z', 'i', 'm', 'g', [PAYLOAD_OFFSET] = PAYLOAD % 256, PAYLOAD / 256
#define LENGTH_COVERS_SIZE false
#else
/* These offsets come from the x86 boot protocol, for an image with one set-up sector. */
#define KERNEL_START "\177ELF"
#define SETUP_SECTORS 0x1f1
#define SETUP_MAGIC 0x202
#define PAYLOAD_OFFSET 0x248
#define PAYLOAD_LENGTH 0x24c
#define HEADER_FIELDS SETUP_SECTORS, SETUP_MAGIC, PAYLOAD_OFFSET, PAYLOAD_LENGTH
#define HEADER [SETUP_SECTORS] = 1, [SETUP_MAGIC] = 'H', 'd', 'r', 'S', 0x0f, 0x02, [PAYLOAD_OFFSET] = 16
#define LENGTH_COVERS_SIZE true
#endif

static const char kernel[] = KERNEL_START " a kernel";

static PackedKernel wrap(const void *packed, uint32_t length, bool append_size) {
    PackedKernel image = {.bytes = {HEADER}};
    uint32_t size = sizeof kernel;

    memcpy(image.bytes + PAYLOAD, packed, length);
    memcpy(image.bytes + PAYLOAD + length, &size, sizeof size);
    if (append_size && LENGTH_COVERS_SIZE)
        length += sizeof size;
    memcpy(image.bytes + PAYLOAD_LENGTH, &length, sizeof length);
    image.size = PAYLOAD + length;
    return image;
}

static PackedKernel pack(int filter) {
    struct archive *writer = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    char packed[512];
    size_t length = 0;

    archive_entry_set_filetype(entry, AE_IFREG);
    assert_int_equal(archive_write_add_filter(writer, filter), ARCHIVE_OK);
    assert_int_equal(archive_write_set_format_raw(writer), ARCHIVE_OK);
    assert_int_equal(archive_write_open_memory(writer, packed, sizeof packed, &length), ARCHIVE_OK);
    assert_int_equal(archive_write_header(writer, entry), ARCHIVE_OK);
    assert_int_equal(archive_write_data(writer, kernel, sizeof kernel), sizeof kernel);
    assert_int_equal(archive_write_free(writer), ARCHIVE_OK);
    archive_entry_free(entry);
    return wrap(packed, (uint32_t)length, filter != ARCHIVE_FILTER_GZIP);
}

/* This works on a copy of the exact size, so that a sanitizer sees any read past the end. */
static bool yields_the_kernel(const PackedKernel *image, size_t size) {
    auto_free char *copy = malloc(MAX(size, 1)), *plain = NULL;
    size_t plain_size = 0;
    Error error = {0};

    memcpy(copy, image->bytes, size);
    if (kernel_unpack(copy, size, &plain, &plain_size, &error) < 0) {
        assert_true(error.message[0] != '\0');
        return false;
    }
    assert_int_equal(plain_size, sizeof kernel);
    assert_memory_equal(plain, kernel, sizeof kernel);
    return true;
}

static void each_compression_unpacks(void **state) {
    static const int filters[] = {ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_XZ, ARCHIVE_FILTER_ZSTD};

    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        PackedKernel image = pack(filters[i]);
        assert_true(yields_the_kernel(&image, image.size));
    }
}

#if defined(__x86_64__)
static void legacy_lz4_unpacks(void **state) {
    /* The stream is LZ4's legacy magic, the length of one block, and one run of literals. */
    char packed[9 + sizeof kernel] = {
        0x02, 0x21, 0x4c, 0x18, sizeof kernel + 1, 0, 0, 0, (char)(sizeof kernel << 4)};

    memcpy(packed + 9, kernel, sizeof kernel);
    PackedKernel image = wrap(packed, sizeof packed, true);
    assert_true(yields_the_kernel(&image, image.size));
}
#endif

static void every_truncation_is_refused(void **state) {
    PackedKernel image = pack(ARCHIVE_FILTER_ZSTD);
    for (size_t size = 0; size < image.size; size++)
        assert_false(yields_the_kernel(&image, size));
}

static void damage_never_gives_another_kernel(void **state) {
    static const size_t fields[] = {HEADER_FIELDS, PAYLOAD, PAYLOAD + 28};
    const PackedKernel whole = pack(ARCHIVE_FILTER_XZ);
    unsigned short seed[3] = {7, 8, 9};
    size_t refused = 0;

    for (unsigned i = 0; i < SEEDED_ROUNDS; i++) {
        PackedKernel image = whole;
        size_t field = RANDOM_OF(seed, fields), at = field + random_below(seed, 4);
        image.bytes[at] = (char)random_below(seed, 256);
        if (!yields_the_kernel(&image, image.size))
            refused++;
    }
    assert_true(refused > SEEDED_ROUNDS / 2);
}

static void a_kernel_alone_has_all_built_in(void **state) {
    static const char whole[] = KERNEL_START " Linux version %s Linux version 6.12.1-own+ (a@b)";
    static const char index[] = "virtio_mmio:\nvirtio_blk:\n";
    auto_free char *release = NULL, *modules = NULL;
    Error error = {0};
    size_t size = 0;

    assert_int_equal(mkdir(WORK_VERSION, 0755), 0);
    put_text("other", KERNEL_START " a program");
    assert_int_equal(kernel_add_from_path("other", &release, &error), -EBADMSG);
    put_text("vmlinux", whole);
    assert_int_equal(kernel_add_from_path("vmlinux", &release, &error), 0);
    assert_string_equal(release, "6.12.1-own+");
    assert_int_equal(file_read(AT_FDCWD, WORK_VERSION "/" IMAGE_MODULES, MIB, &modules, &size), 0);
    assert_non_null(memmem(modules, size, index, strlen(index)));
}

static void a_release_is_always_one_name(void **state) {
    static const char *const pieces[] = {"Linux version ",
                                         "Linux version 6",
                                         "6",
                                         ".1",
                                         "..",
                                         "/",
                                         " ",
                                         "\n",
                                         "-abcdefghijklmnopqrstuvwxyz0123456789"};
    unsigned short seed[3] = {3, 1, 4};
    size_t found = 0;

    for (unsigned i = 0; i < SEEDED_ROUNDS; i++) {
        char text[512], *end = text;
        for (size_t n = 1 + random_below(seed, 10); n > 0; n--)
            end = stpcpy(end, RANDOM_OF(seed, pieces));
        size_t size = (size_t)(end - text);
        auto_free char *exact = memcpy(malloc(MAX(size, 1)), text, size), *release = NULL;
        if (kernel_find_release(exact, size, &release, &(Error){0}) < 0)
            continue;
        found++;
        assert_true(release[0] == '6' && strlen(release) <= KERNEL_RELEASE_MAX && !strpbrk(release, "/ \n"));
    }
    assert_true(found > SEEDED_ROUNDS / 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_compression_unpacks),
#if defined(__x86_64__)
        cmocka_unit_test(legacy_lz4_unpacks),
#endif
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(damage_never_gives_another_kernel),
        SCRATCH_TEST(a_kernel_alone_has_all_built_in),
        cmocka_unit_test(a_release_is_always_one_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
