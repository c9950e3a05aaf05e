/* Locks between processes. Each is one byte of an empty file, at an offset that its name hashes to. */
#include "named-lock.h"

#include <fcntl.h>
#include <signal.h>

#include <sodium.h>

#include "text-hash.h"
#include "text.h"

/* An offset is 52 bits of the hash, followed by 10 bits that number the locks of one name. */
#define HASH_DIGITS 13
#define COUNT_BITS 10

static off_t first_offset(const char *kind, const char *name) {
    TextHash hash = hash_texts(kind, name);

    hash.text[HASH_DIGITS] = '\0';
    return (off_t)(strtoull(hash.text, NULL, 16) << COUNT_BITS);
}

static int lock_byte(int fd, int command, short type, off_t offset) {
    struct flock byte = {.l_type = type, .l_start = offset, .l_len = 1};

    return posix_result(fcntl(fd, command, &byte));
}

/* The handler exists only to make the waiting fcntl() fail with EINTR. */
static void on_alarm(int signal) {
}

static int take(const char *folder, const char *kind, const char *name, short type, unsigned count,
                usec_t timeout) {
    assert(count <= 1U << COUNT_BITS);

    auto_free char *path = text_format("%s/locks", folder);
    if (!path)
        return -ENOMEM;
    auto_close int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;

    off_t first = first_offset(kind, name);
    for (unsigned i = 0; i < count; i++)
        if (lock_byte(fd, F_OFD_SETLK, type, first + i) >= 0)
            return take_fd(&fd);
    if (timeout == 0)
        return -EBUSY;

    /* A process can wait for only one byte. A random choice spreads the waiters over all of them. */
    (void)sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    alarm((unsigned)(timeout / SECOND));
    int r = lock_byte(fd, F_OFD_SETLKW, type, first + randombytes_uniform(count));
    alarm(0);
    if (r < 0)
        return -EBUSY;
    return take_fd(&fd);
}

int lock_take(const char *folder, const char *kind, const char *name, usec_t timeout) {
    return take(folder, kind, name, F_WRLCK, 1, timeout);
}

int lock_share(const char *folder, const char *kind, const char *name, usec_t timeout) {
    return take(folder, kind, name, F_RDLCK, 1, timeout);
}

int lock_take_one_of(const char *folder, const char *kind, const char *name, unsigned count, usec_t timeout) {
    return take(folder, kind, name, F_WRLCK, count, timeout);
}
