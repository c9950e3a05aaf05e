/* Describing an image's files when it is built, and checking them against that description before a start. */
#include <blkid.h>
#include <elf.h>
#include <ext2fs/ext2fs.h>

#include "file.h"
#include "image.h"
#include "text.h"

#define ARM64_MAGIC "ARM\x64"
#define ARM64_MAGIC_OFFSET 56

static const char *const image_files[] = {IMAGE_KERNEL, IMAGE_MODULES, IMAGE_ROOT};

static int checksum(int fd, uint64_t size, uint32_t *ret) {
    unsigned char block[64 * KIB];
    uint32_t crc = UINT32_MAX;

    for (uint64_t offset = 0; offset < size;) {
        ssize_t n = pread(fd, block, MIN(size - offset, sizeof block), (off_t)offset);
        if (n < 0)
            return -errno;
        if (n == 0)
            return -EIO;
        crc = ext2fs_crc32c_le(crc, block, (size_t)n);
        offset += (uint64_t)n;
    }
    *ret = ~crc;
    return 0;
}

int image_describe_files(int dir, json_t **ret) {
    auto_json json_t *files = json_object();

    for (size_t i = 0; i < COUNT_OF(image_files); i++) {
        struct stat st;
        uint32_t crc = 0;
        auto_close int fd = openat(dir, image_files[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return -errno;
        if (fstat(fd, &st) < 0)
            return -errno;
        int r = checksum(fd, (uint64_t)st.st_size, &crc);
        if (r < 0)
            return r;
        json_t *file = json_pack("{s:I, s:I, s:I}", "size", (json_int_t)st.st_size, "mtime",
                                 (json_int_t)st.st_mtime, "crc32c", (json_int_t)crc);
        if (json_object_set_new(files, image_files[i], file) < 0)
            return -ENOMEM;
    }
    *ret = TAKE(files);
    return 0;
}

static void release_probe(blkid_probe *probe) {
    blkid_free_probe(*probe);
}

bool file_system_is(int fd, const char *type) {
    ON_EXIT(release_probe) blkid_probe probe = blkid_new_probe();

    if (!probe)
        return false;
    if (blkid_probe_set_device(probe, fd, 0, 0) != 0)
        return false;
    if (blkid_probe_filter_superblocks_type(probe, BLKID_FLTR_ONLYIN, (char *[]){(char *)type, NULL}) != 0)
        return false;
    return blkid_do_safeprobe(probe) == 0;
}

/* An x86 kernel is an ELF file, and an arm64 kernel has a mark of its own. */
static bool is_kernel(int fd) {
    char start[ARM64_MAGIC_OFFSET + sizeof ARM64_MAGIC] = "";

    if (pread(fd, start, sizeof start - 1, 0) < 0)
        return false;
    return text_after(start, ELFMAG) || str_equal(start + ARM64_MAGIC_OFFSET, ARM64_MAGIC);
}

/* Returns what is wrong with the file, or NULL. */
static const char *find_fault(const char *path, const char *file, const json_t *built) {
    struct stat st;
    uint32_t crc = 0;

    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return strerror(errno);
    if (fstat(fd, &st) < 0)
        return strerror(errno);
    if (!S_ISREG(st.st_mode) || (uint64_t)st.st_size != json_get_number(built, "size", UINT64_MAX))
        return "not the size that was built";
    if (str_equal(file, IMAGE_KERNEL) && !is_kernel(fd))
        return "not a kernel";
    if (str_equal(file, IMAGE_ROOT) && !file_system_is(fd, "erofs"))
        return "not an erofs file system";
    /* Reading all of an image takes longer than starting a VM, so the checksum is compared only for a file
     * whose time has changed. */
    if ((uint64_t)st.st_mtime == json_get_number(built, "mtime", UINT64_MAX))
        return NULL;
    int r = checksum(fd, (uint64_t)st.st_size, &crc);
    if (r < 0)
        return strerror(-r);
    if (crc != json_get_number(built, "crc32c", UINT64_MAX))
        return "changed since it was built";
    return NULL;
}

int image_verify(const Image *image, Error *error) {
    const json_t *files = json_object_get(image->manifest, "files");

    for (size_t i = 0; i < COUNT_OF(image_files); i++) {
        const char *file = image_files[i];
        auto_free char *path = text_format("%s/%s", image->path, file);
        if (!path)
            return error_oom(error);
        const char *fault = find_fault(path, file, json_object_get(files, file));
        if (fault)
            return image_damaged(json_get_text(image->manifest, "name", ""), image->path, file, fault, error);
    }
    return 0;
}
