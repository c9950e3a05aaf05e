/* Sends and receives the packet that begins a call. */
#include "call-packet.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "file.h"

#define DESCRIPTORS_MAX (STREAM_COUNT + 1)
#define FIELDS_SIZE_MAX (2 * (size_t)LINK_PAYLOAD_MAX)

typedef union Descriptors {
    struct cmsghdr header;
    char space[CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
} Descriptors;

static int write_fields_file(const Fields *own_fields, const Frame *start) {
    if (own_fields->failed)
        return -ENOMEM;
    auto_close int fd = memfd_create("call", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;

    int r = write_all(fd, buffer_data(&own_fields->buffer), buffer_size(&own_fields->buffer));
    if (r < 0)
        return r;
    r = write_all(fd, start->payload, start->size);
    if (r < 0)
        return r;
    return take_fd(&fd);
}

int call_packet_send(int socket, const int *streams, size_t stream_count, const Fields *own_fields,
                     const Frame *start) {
    size_t size = (stream_count + 1) * sizeof(int);
    Descriptors control = {
        .header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS},
    };
    struct msghdr message = {
        .msg_iov = &(struct iovec){"", 1},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_SPACE(size),
    };
    int fds[DESCRIPTORS_MAX];

    assert(stream_count < DESCRIPTORS_MAX);
    auto_close int file = write_fields_file(own_fields, start);
    if (file < 0)
        return file;

    memcpy(fds, streams, stream_count * sizeof(int));
    fds[stream_count] = file;
    memcpy(CMSG_DATA(&control.header), fds, size);
    if (sendmsg(socket, &message, MSG_DONTWAIT) < 0)
        return -errno;
    return 0;
}

static int read_fields_file(int fd, Buffer *ret) {
    char *bytes = NULL;
    size_t size = 0;

    if (lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    int r = fd_read_all(fd, FIELDS_SIZE_MAX, &bytes, &size);
    if (r < 0)
        return r;
    *ret = (Buffer){.memory = (uint8_t *)bytes, .end = size, .capacity = size};
    return 0;
}

int call_packet_receive(int socket, int *ret_streams, size_t stream_count, Buffer *ret_fields) {
    Descriptors control = {0};
    char byte;
    struct msghdr message = {
        .msg_iov = &(struct iovec){&byte, 1},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    size_t size = (stream_count + 1) * sizeof(int);
    int fds[DESCRIPTORS_MAX];

    assert(stream_count < DESCRIPTORS_MAX);
    ssize_t n = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (n < 0)
        return -errno;
    if (n == 0)
        return -ECONNRESET;
    if (control.header.cmsg_len != CMSG_LEN(size))
        return -EPROTO;

    memcpy(fds, CMSG_DATA(&control.header), size);
    memcpy(ret_streams, fds, stream_count * sizeof(int));
    auto_close int file = fds[stream_count];
    return read_fields_file(file, ret_fields);
}
