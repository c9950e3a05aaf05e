/* Gives a child descriptors at fixed numbers. */
#include "extra-descriptors.h"

#include <fcntl.h>

#include "link.h"

int extra_descriptors_place(const int *fds, int count) {
    int first_unused = STDIO_COUNT + count;
    int copies[EXTRA_DESCRIPTORS_MAX];

    assert(count <= EXTRA_DESCRIPTORS_MAX);
    /* Copy them out of the way first, because one may have a number that another is about to take. */
    for (int i = 0; i < count; i++) {
        copies[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, first_unused);
        if (copies[i] < 0)
            return -errno;
    }
    for (int i = 0; i < count; i++)
        if (dup2(copies[i], STDIO_COUNT + i) < 0)
            return -errno;
    return posix_result(close_range((unsigned)first_unused, ~0U, 0));
}
