/* Queues, parses and checks the frames of a link. The peer may be a hostile guest. */
#include "link.h"

#include <endian.h>
#include <sys/uio.h>

#define READ_SIZE (2 * (size_t)LINK_CHUNK)
#define PAGE (4 * KIB)
/* A whole window, and a page for the headers of its frames. */
#define READ_PAGES (LINK_WINDOW / PAGE + 1)

/* What precedes each payload on the wire. The numbers are little-endian. */
typedef struct Header {
    uint32_t size;
    uint32_t channel;
    uint8_t type;
    uint8_t stream;
    uint16_t zero;
} Header;

void link_init(Link *link, int fd, uint32_t payload_max) {
    *link = (Link){.fd = fd, .payload_max = payload_max};
}

void link_done(Link *link) {
    fd_close(&link->fd);
    buffer_done(&link->in);
    buffer_done(&link->out);
    buffer_done(&link->held);
}

/* Returns the queue for the next frame, with room for a header and `size` bytes. Returns NULL on failure. */
static Buffer *reserve_frame(Link *link, size_t size) {
    Buffer *queue = link->quiescing ? &link->held : &link->out;

    if (size > LINK_PAYLOAD_MAX)
        return NULL;
    if (buffer_reserve(queue, sizeof(Header) + size) < 0)
        return NULL;
    return queue;
}

/* This cannot fail, because reserve_frame() has made room. */
static void append_header(Buffer *queue, FrameType type, uint32_t channel, Stream stream, size_t size) {
    Header header = {
        .size = htole32((uint32_t)size),
        .channel = htole32(channel),
        .type = (uint8_t)type,
        .stream = (uint8_t)stream,
    };

    (void)buffer_append(queue, &header, sizeof header);
}

void link_send(Link *link, FrameType type, uint32_t channel, Stream stream, const void *payload,
               size_t size) {
    Buffer *queue = reserve_frame(link, size);

    if (!queue) {
        link->overflowed = true;
        return;
    }
    append_header(queue, type, channel, stream, size);
    (void)buffer_append(queue, payload, size);
}

ssize_t link_send_from(Link *link, uint32_t channel, Stream stream, int fd, size_t size) {
    Buffer *queue = reserve_frame(link, size);

    if (!queue) {
        link->overflowed = true;
        return 0;
    }

    /* Leave a gap for the header, which can be written only once the size is known. */
    ssize_t n = read(fd, queue->memory + queue->end + sizeof(Header), size);
    if (n <= 0)
        return n;
    append_header(queue, FRAME_DATA, channel, stream, (size_t)n);
    queue->end += (size_t)n;
    return n;
}

void link_send_credit(Link *link, uint32_t channel, Stream stream, uint32_t bytes) {
    uint32_t amount = htole32(bytes);

    if (bytes > 0)
        link_send(link, FRAME_CREDIT, channel, stream, &amount, sizeof amount);
}

void link_send_fields(Link *link, FrameType type, uint32_t channel, Fields *fields) {
    if (fields->failed)
        link->overflowed = true;
    else
        link_send(link, type, channel, 0, buffer_data(&fields->buffer), buffer_size(&fields->buffer));
    fields_done(fields);
}

int link_flush(Link *link) {
    if (link->overflowed)
        return -ENOBUFS;

    ssize_t n = buffer_write(&link->out, link->fd);
    return n < 0 ? (int)n : 0;
}

/* `n` is the result of a read into the end of link->in. */
static int account_for_read(Link *link, ssize_t n) {
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (n < 0)
        return -errno;
    if (n == 0)
        return -ECONNRESET;
    link->in.end += (size_t)n;
    return (int)n;
}

int link_fill(Link *link) {
    int r = buffer_reserve(&link->in, READ_SIZE);
    if (r < 0)
        return r;

    ssize_t n = read(link->fd, link->in.memory + link->in.end, READ_SIZE);
    return account_for_read(link, n);
}

int link_fill_by_pages(Link *link) {
    struct iovec pages[READ_PAGES];

    int r = buffer_reserve(&link->in, READ_PAGES * PAGE);
    if (r < 0)
        return r;
    for (size_t i = 0; i < READ_PAGES; i++)
        pages[i] = (struct iovec){link->in.memory + link->in.end + i * PAGE, PAGE};

    ssize_t n = readv(link->fd, pages, READ_PAGES);
    return account_for_read(link, n);
}

static bool header_is_valid(const Header *header, uint32_t payload_max) {
    if (le32toh(header->size) > payload_max)
        return false;
    if (header->type == 0 || header->type >= FRAME_TYPE_END)
        return false;
    return header->stream < STREAM_COUNT && header->zero == 0;
}

int link_next(Link *link, Frame *ret) {
    size_t available = buffer_size(&link->in);
    Header header;

    /* Nothing may follow QUIESCE, because the snapshot would lose it or repeat it. */
    if (link->peer_quiesced && available > 0)
        return -EPROTO;
    if (available < sizeof header)
        return 0;

    /* Check the header before waiting for the payload, so that the peer cannot make us buffer too much. */
    memcpy(&header, buffer_data(&link->in), sizeof header);
    if (!header_is_valid(&header, link->payload_max))
        return -EPROTO;
    uint32_t size = le32toh(header.size);
    if (available < sizeof header + size)
        return 0;

    *ret = (Frame){
        .type = header.type,
        .stream = header.stream,
        .channel = le32toh(header.channel),
        .size = size,
        .payload = buffer_data(&link->in) + sizeof header,
    };
    buffer_consume(&link->in, sizeof header + size);
    if (header.type == FRAME_QUIESCE)
        link->peer_quiesced = true;
    return 1;
}

void link_quiesce(Link *link) {
    if (link->quiescing)
        return;
    link_send(link, FRAME_QUIESCE, 0, 0, NULL, 0);
    link->quiescing = true;
}

bool link_quiet(const Link *link) {
    return link->quiescing && link->peer_quiesced && !link_pending(link);
}

void link_resume(Link *link, int fd) {
    assert(link_quiet(link));

    if (fd != link->fd)
        fd_close(&link->fd);
    link->fd = fd;

    buffer_done(&link->out);
    link->out = link->held;
    link->held = (Buffer){0};
    link->quiescing = false;
    link->peer_quiesced = false;
}

int window_data(uint32_t *in_flight, const Frame *frame) {
    return window_data_within(LINK_WINDOW, in_flight, frame);
}

int window_data_within(uint32_t window, uint32_t *in_flight, const Frame *frame) {
    if (frame->size == 0 || frame->size > window - *in_flight)
        return -EPROTO;
    *in_flight += frame->size;
    return 0;
}

int window_credit(uint32_t *in_flight, const Frame *frame) {
    uint32_t amount;

    if (frame->size != sizeof amount)
        return -EPROTO;
    memcpy(&amount, frame->payload, sizeof amount);
    amount = le32toh(amount);
    if (amount == 0 || amount > *in_flight)
        return -EPROTO;
    *in_flight -= amount;
    return (int)amount;
}

const char *frame_field(const Frame *frame, const char *key, const char *previous) {
    const char *field = (const char *)frame->payload;
    const char *end = field + frame->size;
    size_t key_length = strlen(key);

    /* The final NUL keeps the string functions below inside the payload. */
    if (frame->size == 0 || end[-1] != '\0')
        return NULL;

    if (previous)
        field = previous + strlen(previous) + 1;
    for (; field < end; field += strlen(field) + 1)
        if (strncmp(field, key, key_length) == 0 && field[key_length] == '=')
            return field + key_length + 1;
    return NULL;
}

uint64_t frame_number(const Frame *frame, const char *key, uint64_t fallback) {
    const char *text = frame_field(frame, key, NULL);

    if (!text)
        return fallback;
    return strtoull(text, NULL, 10);
}
