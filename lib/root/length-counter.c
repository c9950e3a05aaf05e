#include "length-counter.h"

#include <sys/file.h>

#include "file.h"

int64_t counter_take(int dir, const char *name, uint64_t count, uint64_t most, bool durable) {
    struct stat st;

    auto_close int fd = openat(dir, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    if (flock(fd, LOCK_EX) < 0)
        return -errno;
    if (fstat(fd, &st) < 0)
        return -errno;
    if (count > most || (uint64_t)st.st_size > most - count)
        return -EMLINK;
    if (ftruncate(fd, st.st_size + (off_t)count) < 0)
        return -errno;
    if (durable && fsync(fd) < 0)
        return -errno;
    return st.st_size;
}

int counter_reset(int dir, const char *path, bool durable) {
    auto_close int fd = openat(dir, path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (durable)
        (void)fsync(fd);
    return 0;
}
