/* This is preloaded into a QEMU that restores a guest, and lets it give the guest's free memory back.
 *
 * To discard memory that maps a file, QEMU punches a hole in the file and then calls madvise(). The file is
 * read-only because other guests share it, so the first step would fail and QEMU would skip the second. And
 * madvise() would only bring the file's old content back, which later saves would go on carrying. So the
 * first step is answered here without a system call, and the second maps empty memory over the range. */
#undef _FORTIFY_SOURCE
#include <fcntl.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A guest's kernel reports nothing smaller. A hostile one could otherwise make a mapping of every page. */
#define REMAPPED_SIZE_MIN ((size_t)2 << 20)

/* The size of the hole that this thread has just asked for, or 0. */
static _Thread_local size_t punched_size;

static bool is_read_only(int fd) {
    int flags = fcntl(fd, F_GETFL);

    return flags >= 0 && (flags & O_ACCMODE) == O_RDONLY;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
int fallocate64(int fd, int mode, off64_t offset, off64_t size) {
    if (!(mode & FALLOC_FL_PUNCH_HOLE) || !is_read_only(fd))
        return (int)syscall(SYS_fallocate, fd, mode, offset, size);
    punched_size = (size_t)size;
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
int madvise(void *address, size_t size, int advice) {
    bool discards_guest_memory = advice == MADV_DONTNEED && size == punched_size;

    punched_size = 0;
    if (discards_guest_memory && size >= REMAPPED_SIZE_MIN) {
        int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        if (mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED)
            return 0;
    }
    return (int)syscall(SYS_madvise, address, size, advice);
}
