/* Writing a run's record so that its endings outlast a full disk and a power cut. */
#include "file.h"
#include "run.h"
#include "text.h"

/* A longer file is written too, if the disk has room. */
#define RESERVED_BYTES (8 * KIB)

static RunFileName spare_name(const char *name) {
    RunFileName spare;

    snprintf(spare.text, sizeof spare.text, RUN_SPARE_PREFIX "%s", name);
    return spare;
}

static int overwrite(int fd, const void *data, size_t size) {
    int r = pwrite_all(fd, data, size, 0);
    if (r < 0)
        return r;
    return posix_result(ftruncate(fd, (off_t)size));
}

/* The spare file is written in place and never truncated first, so that it keeps the blocks that it has. */
static int write_spare(int dir, const char *name, const void *data, size_t size) {
    auto_close int fd = openat(dir, spare_name(name).text, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);

    int r = fd < 0 ? -errno : overwrite(fd, data, size);
    if (r < 0) {
        (void)unlinkat(dir, spare_name(name).text, 0);
        return r;
    }
    return take_fd(&fd);
}

int run_reserve(int dir, const char *name) {
    static const char zeroes[RESERVED_BYTES];

    return write_spare(dir, name, zeroes, sizeof zeroes);
}

int run_write(int dir, const char *name, const json_t *value) {
    auto_free char *json = json_dumps(value, JSON_COMPACT);
    if (!json)
        return -ENOMEM;
    auto_free char *line = text_format("%s\n", json);
    if (!line)
        return -ENOMEM;
    auto_close int fd = write_spare(dir, name, line, strlen(line));
    if (fd < 0)
        return fd;

    /* Start the writeback, or the content would reach the disk half a minute after its name. Do not wait for
     * it: every start and every command would then queue behind other jobs' writes. */
    (void)sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return posix_result(renameat(dir, spare_name(name).text, dir, name));
}
