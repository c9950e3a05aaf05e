#include "pipe-ring.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#define RING_SIZE (4 * (size_t)LINK_WINDOW)
#define QUEUED_MAX (RING_SIZE - LINK_WINDOW)

/* The memory is a mapping of its own, because malloc() would use its pages again while the pipe has them. */
static int allocate(PipeRing *ring) {
    if (ring->memory)
        return 0;
    void *memory = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return -ENOMEM;
    ring->memory = memory;
    return 0;
}

/* Gives the two parts of a range, of which the second is empty unless the range wraps around. */
static void find_range(const PipeRing *ring, uint64_t start, size_t size, struct iovec ret[static 2]) {
    size_t offset = start % RING_SIZE;
    size_t first_size = MIN(size, RING_SIZE - offset);

    ret[0] = (struct iovec){ring->memory + offset, first_size};
    ret[1] = (struct iovec){ring->memory, size - first_size};
}

int pipe_ring_append(PipeRing *ring, const void *data, size_t size) {
    struct iovec parts[2];

    if (size == 0)
        return 0;
    if (size > QUEUED_MAX - pipe_ring_size(ring))
        return -ENOBUFS;
    int r = allocate(ring);
    if (r < 0)
        return r;

    find_range(ring, ring->appended, size, parts);
    memcpy(parts[0].iov_base, data, parts[0].iov_len);
    memcpy(parts[1].iov_base, (const uint8_t *)data + parts[0].iov_len, parts[1].iov_len);
    ring->appended += size;
    return 0;
}

ssize_t pipe_ring_write(PipeRing *ring, int pipe) {
    struct iovec parts[2];

    if (pipe_ring_size(ring) == 0)
        return 0;
    find_range(ring, ring->given, pipe_ring_size(ring), parts);
    ssize_t n = vmsplice(pipe, parts, COUNT_OF(parts), SPLICE_F_NONBLOCK);
    if (n < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;
    ring->given += (uint64_t)n;
    return n;
}

void pipe_ring_done(PipeRing *ring) {
    if (ring->memory)
        (void)munmap(ring->memory, RING_SIZE);
    *ring = (PipeRing){0};
}
