/* Reads, writes, copies and removes whole files and trees. */
#include "file.h"

#include <ctype.h>
#include <limits.h>

#include "text.h"

#define REMOVE_DEPTH_MAX 256
#define COUNTER_FILE_MAX (64 * KIB)
#define TEMPORARY_PREFIX ".tmp-"
#define TEMPORARY_NAME_SIZE 24

int write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t n = write(fd, (const char *)data + done, size - done);
        if (n < 0 && errno != EINTR)
            return -errno;
        done += (size_t)MAX(n, 0);
    }
    return 0;
}

int pwrite_all(int fd, const void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t n = pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (n < 0 && errno != EINTR)
            return -errno;
        done += (size_t)MAX(n, 0);
    }
    return 0;
}

int fd_read_all(int fd, size_t limit, char **ret_text, size_t *ret_size) {
    auto_free char *text = NULL;
    size_t size = 0, capacity = 0;

    for (;;) {
        if (size == capacity) {
            capacity = MAX(capacity * 2, 4096);
            char *grown = realloc(text, capacity + 1);
            if (!grown)
                return -ENOMEM;
            text = grown;
        }
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, text + size, capacity - size));
        if (n < 0)
            return -errno;
        if (n == 0)
            break;
        size += (size_t)n;
        if (size > limit)
            return -EFBIG;
    }
    text[size] = '\0';
    *ret_text = TAKE(text);
    if (ret_size)
        *ret_size = size;
    return 0;
}

int file_read(int dir, const char *path, size_t limit, char **ret_text, size_t *ret_size) {
    struct stat st;
    auto_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return -errno;
    if (fstat(fd, &st) < 0)
        return -errno;
    if (!S_ISREG(st.st_mode))
        return S_ISDIR(st.st_mode) ? -EISDIR : -EBADFD;
    return fd_read_all(fd, limit, ret_text, ret_size);
}

int file_write(int dir, const char *path, const char *text) {
    auto_close int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    return write_all(fd, text, strlen(text));
}

static int temporary_name(char out[static TEMPORARY_NAME_SIZE]) {
    char *random_part = stpcpy(out, TEMPORARY_PREFIX);
    return text_random(random_part, TEMPORARY_NAME_SIZE - strlen(TEMPORARY_PREFIX));
}

/* Removes the temporary file if it cannot be renamed. */
static int rename_into_place(int dir, const char *temporary, const char *name) {
    int r = posix_result(renameat(dir, temporary, dir, name));
    if (r < 0)
        (void)unlinkat(dir, temporary, 0);
    return r;
}

static int write_with_mode(int fd, mode_t mode, const void *data, size_t size) {
    /* The umask may have removed some bits when the file was created. */
    if (fchmod(fd, mode) < 0)
        return -errno;
    return write_all(fd, data, size);
}

int file_replace(int dir, const char *name, mode_t mode, const void *data, size_t size) {
    char temporary[TEMPORARY_NAME_SIZE];
    int r = temporary_name(temporary);
    if (r < 0)
        return r;
    auto_close int fd = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return -errno;
    r = write_with_mode(fd, mode, data, size);
    if (r < 0) {
        (void)unlinkat(dir, temporary, 0);
        return r;
    }
    return rename_into_place(dir, temporary, name);
}

int symlink_replace(int dir, const char *name, const char *target) {
    char temporary[TEMPORARY_NAME_SIZE];
    int r = temporary_name(temporary);
    if (r < 0)
        return r;
    if (symlinkat(target, dir, temporary) < 0)
        return -errno;
    return rename_into_place(dir, temporary, name);
}

int file_read_counter(int dir, const char *path, const char *key, uint64_t *ret) {
    auto_free char *text = NULL;
    int r = file_read(dir, path, COUNTER_FILE_MAX, &text, NULL);
    if (r < 0)
        return r;
    assert(text);
    if (key[0] == '\0') {
        bool unlimited = text_after(text, "max");
        *ret = unlimited ? UINT64_MAX : strtoull(text, NULL, 10);
        return 0;
    }
    uint64_t sum = 0;
    for (const char *at = strstr(text, key); at; at = strstr(at + strlen(key), key)) {
        bool starts_word = at == text || isspace((unsigned char)at[-1]);
        if (starts_word)
            sum += strtoull(at + strlen(key), NULL, 10);
    }
    *ret = sum;
    return 0;
}

int dir_open(int dir, const char *path) {
    return posix_result(openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

DIR *dir_stream(int dir, const char *path) {
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    DIR *stream = fdopendir(fd);
    if (!stream)
        fd_close(&fd);
    return stream;
}

struct dirent *dir_next(DIR *stream) {
    struct dirent *entry;
    while ((entry = readdir(stream)))
        if (!str_equal(entry->d_name, ".") && !str_equal(entry->d_name, ".."))
            return entry;
    return NULL;
}

static int start_writing(int fd) {
    return sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static int call_for_each_file(int dir, int (*call)(int fd)) {
    auto_closedir DIR *stream = dir_stream(dir, ".");
    if (!stream)
        return -errno;

    DIR_EACH (entry, stream) {
        struct stat st;
        int r = fstatat(dir, entry->d_name, &st, AT_SYMLINK_NOFOLLOW);
        if (r == 0 && !S_ISREG(st.st_mode))
            continue;
        auto_close int fd = openat(dir, entry->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
            return -errno;
        if (call(fd) < 0)
            return -errno;
    }
    return 0;
}

int dir_sync(int dir) {
    /* The files are then written side by side, and one commit of the journal covers them all. */
    (void)call_for_each_file(dir, start_writing);
    int r = call_for_each_file(dir, fsync);
    if (r < 0)
        return r;
    return posix_result(fsync(dir));
}

int dir_make(const char *path, mode_t mode) {
    auto_free char *copy = text_format("%s/", path);
    if (!copy)
        return -ENOMEM;
    for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(copy, mode) < 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    /* mkdir() also fails with EEXIST if the path is a file or a dangling link. */
    struct stat st;
    if (stat(path, &st) < 0)
        return -errno;
    return S_ISDIR(st.st_mode) ? 0 : -ENOTDIR;
}

static int remove_below(int dir, const char *name, unsigned depth) {
    struct statx st;

    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -errno;
    if (depth >= REMOVE_DEPTH_MAX)
        return -ELOOP;
    auto_close int fd = dir_open(dir, name);
    if (fd < 0)
        return fd;
    if (statx(fd, "", AT_EMPTY_PATH, 0, &st) < 0)
        return -errno;
    if (st.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return -EXDEV;

    auto_closedir DIR *stream = dir_stream(fd, ".");
    if (!stream)
        return -errno;
    /* Carry on after a failure, so that as much as possible is removed. */
    int first_error = 0;
    DIR_EACH (entry, stream) {
        int r = remove_below(fd, entry->d_name, depth + 1);
        if (first_error == 0)
            first_error = r;
    }
    if (first_error < 0)
        return first_error;
    if (unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return -errno;
    return 0;
}

int remove_tree(int dir, const char *name) {
    return remove_below(dir, name, 0);
}

int file_next_extent(int fd, uint64_t *offset, uint64_t *ret_size) {
    off_t start = lseek(fd, (off_t)*offset, SEEK_DATA);
    if (start < 0)
        return errno == ENXIO ? 0 : -errno;
    off_t end = lseek(fd, start, SEEK_HOLE);
    if (end < 0)
        return -errno;
    *offset = (uint64_t)start;
    *ret_size = (uint64_t)(end - start);
    return 1;
}

/* Copies at least one byte, and returns how many. */
static ssize_t copy_piece(int from, uint64_t offset, uint64_t size, int to, uint64_t at) {
    static char block[256 * KIB];

    /* On a file system with reflinks, this shares the blocks. It fails between file systems, and under some
     * seccomp filters. Any real error comes back below. */
    ssize_t n = copy_file_range(from, &(off_t){(off_t)offset}, to, &(off_t){(off_t)at}, size, 0);
    if (n > 0)
        return n;

    n = pread(from, block, MIN(size, sizeof block), (off_t)offset);
    if (n <= 0)
        return n < 0 ? -errno : -EIO;
    int r = pwrite_all(to, block, (size_t)n, at);
    return r < 0 ? r : n;
}

int file_copy_range(int from, uint64_t start, uint64_t end, int to, uint64_t at) {
    uint64_t offset = start, size = 0;

    for (;;) {
        int r = file_next_extent(from, &offset, &size);
        if (r < 0)
            return r;
        if (r == 0 || offset >= end)
            return 0;

        uint64_t stop = MIN(offset + size, end);
        while (offset < stop) {
            ssize_t n = copy_piece(from, offset, stop - offset, to, at + offset - start);
            if (n < 0)
                return (int)n;
            offset += (uint64_t)n;
        }
    }
}

int file_copy_sparse(int from, int to, uint64_t shift) {
    return file_copy_range(from, 0, UINT64_MAX, to, shift);
}

int program_find(const char *name, char **ret_path) {
    static const char *const folders[] = {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", folders[i], name);
        /* access() would ignore capabilities, which a caller may need to reach a program that is root's
         * alone. */
        struct stat st;
        if (stat(path, &st) < 0)
            continue;
        if (!S_ISREG(st.st_mode) || !(st.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
            continue;
        char *resolved = realpath(path, NULL);
        if (!resolved)
            return -errno;
        *ret_path = resolved;
        return 0;
    }
    return -ENOENT;
}
