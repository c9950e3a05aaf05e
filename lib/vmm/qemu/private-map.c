/* This library is preloaded into a QEMU that restores a guest. It changes how QEMU maps the guest's memory.
 *
 * It makes QEMU open the memory file read-only. Before version 8.2, QEMU opens that file for writing even to
 * map it privately. Other guests map the same file, so the jail mounts it read-only, and such an open would
 * fail.
 *
 * If the guest was saved as a base and its changes, it then maps the changes over the base. Both mappings are
 * private, so all clones share the pages of both files until they write to them. */
#undef _FORTIFY_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "memory-changes.h"

/* These are VMM_MEMORY and VMM_CHANGES of vmm.h. */
#define MEMORY_FILE "memory"
#define CHANGES_FILE "changes"
/* Each range that is mapped splits a mapping in three, and the kernel allows a process 65530 by default. */
#define MAPPED_RANGES_MAX 4096

static int memory_fd = -1;

int __open64_2(const char *path, int flags);

static int open_narrowed(const char *path, int flags, int mode) {
    if (strcmp(path, MEMORY_FILE) != 0)
        return openat(AT_FDCWD, path, flags, mode);
    memory_fd = openat(AT_FDCWD, path, flags & ~O_ACCMODE, mode);
    return memory_fd;
}

int __open64_2(const char *path, int flags) {
    return open_narrowed(path, flags, 0);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
int open64(const char *path, int flags, ...) {
    bool has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    va_list args;

    va_start(args, flags);
    int mode = has_mode ? va_arg(args, int) : 0;
    va_end(args);
    return open_narrowed(path, flags, mode);
}

static void *real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the system call returns an address. */
    return (void *)syscall(SYS_mmap, address, size, (long)protection, (long)flags, (long)fd, offset);
}

/* Returns the size from which on ranges are mapped. The smaller ones are copied. */
static uint64_t smallest_mapped_size(const MemoryRanges *ranges) {
    for (uint64_t size = MEMORY_PAGE;; size *= 2) {
        size_t count = 0;
        for (size_t i = 0; i < ranges->count; i++)
            count += ranges->items[i].size >= size;
        if (count <= MAPPED_RANGES_MAX)
            return size;
    }
}

static int map_range(char *address, const MemoryRange *range, int changes) {
    int flags = MAP_FIXED | MAP_PRIVATE | MAP_NORESERVE;

    if (range->kind != RANGE_DATA) {
        flags |= MAP_ANONYMOUS;
        changes = -1;
    }
    void *map = real_mmap(address, range->size, PROT_READ | PROT_WRITE, flags, changes, (off_t)range->source);
    return map == MAP_FAILED ? -errno : 0;
}

static int copy_range(char *address, const MemoryRange *range, int changes) {
    if (range->kind != RANGE_DATA) {
        memset(address, 0, range->size);
        return 0;
    }
    ssize_t n = pread(changes, address, range->size, (off_t)range->source);
    if (n < 0)
        return -errno;
    return (uint64_t)n == range->size ? 0 : -EIO;
}

static int apply_changes(char *memory, size_t size) {
    auto_ranges MemoryRanges ranges = {0};

    auto_close int changes = openat(AT_FDCWD, CHANGES_FILE, O_RDONLY | O_CLOEXEC);
    if (changes < 0)
        return errno == ENOENT ? 0 : -errno;
    int r = memory_changes_read(changes, size, &ranges);
    if (r < 0)
        return r;

    uint64_t smallest_mapped = smallest_mapped_size(&ranges);
    for (size_t i = 0; i < ranges.count; i++) {
        const MemoryRange *range = &ranges.items[i];

        bool is_aligned = (range->start | range->size | range->source) % host_page_size() == 0;
        if (is_aligned && range->size >= smallest_mapped)
            r = map_range(memory + range->start, range, changes);
        else
            r = copy_range(memory + range->start, range, changes);
        if (r < 0)
            return r;
    }
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
void *mmap64(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    char *map = real_mmap(address, size, protection, flags, fd, offset);

    bool is_guest_memory = fd >= 0 && fd == memory_fd && (protection & PROT_WRITE);
    if (map == MAP_FAILED || !is_guest_memory)
        return map;
    int r = apply_changes(map, size);
    if (r < 0) {
        /* A guest must never run on its base alone. */
        (void)fprintf(stderr, "the changes to the guest's memory cannot be used: %s\n", strerror(-r));
        _exit(EXIT_FAILURE);
    }
    return map;
}
