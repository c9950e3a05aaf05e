#include "watch-queue.h"

static const char overflow_event[] = "type=overflow\0name=.";

static uint32_t size_at(const WatchQueue *queue, size_t offset) {
    uint32_t size;

    memcpy(&size, buffer_data(&queue->events) + offset, sizeof size);
    return size;
}

/* The size of an event's first two fields. */
static size_t key_size(const char *event) {
    size_t type_size = strlen(event) + 1;

    return type_size + strlen(event + type_size) + 1;
}

static bool repeats_newest(const WatchQueue *queue, const char *event) {
    if (queue->dropped_up_to + queue->count <= queue->delivered)
        return false;

    const char *newest =
        (const char *)buffer_data(&queue->events) + buffer_size(&queue->events) - queue->last_size;
    size_t size = key_size(event);
    return size == key_size(newest) && memcmp(newest, event, size) == 0;
}

static void append_event(WatchQueue *queue, const char *event, size_t size) {
    uint32_t header = (uint32_t)size;

    if (repeats_newest(queue, event)) {
        queue->events.end -= sizeof header + queue->last_size;
        queue->count--;
    }
    (void)buffer_append(&queue->events, &header, sizeof header);
    (void)buffer_append(&queue->events, event, size);
    queue->last_size = size;
    queue->count++;
}

/* watch_queue_add() has kept the room for this event. */
void watch_queue_add_overflow(WatchQueue *queue) {
    if (buffer_reserve(&queue->events, sizeof(uint32_t) + sizeof overflow_event) >= 0)
        append_event(queue, overflow_event, sizeof overflow_event);
}

void watch_queue_add(WatchQueue *queue, const Fields *event) {
    size_t size = buffer_size(&event->buffer);
    bool fits = !event->failed && size <= LINK_CHUNK && buffer_size(&queue->events) + size <= WATCH_QUEUE_MAX;

    if (fits && buffer_reserve(&queue->events, 2 * sizeof(uint32_t) + size + sizeof overflow_event) >= 0)
        append_event(queue, (const char *)buffer_data(&event->buffer), size);
    else
        watch_queue_add_overflow(queue);
}

void watch_queue_acknowledge(WatchQueue *queue, uint64_t number) {
    while (queue->dropped_up_to < MIN(number, queue->delivered)) {
        buffer_consume(&queue->events, sizeof(uint32_t) + size_at(queue, 0));
        queue->dropped_up_to++;
        queue->count--;
    }
    if (number > queue->delivered && number != UINT64_MAX)
        watch_queue_add_overflow(queue);
}

void watch_queue_deliver(WatchQueue *queue, Link *output) {
    uint64_t number = queue->dropped_up_to;
    Fields end = {0};

    for (size_t offset = 0; offset < MIN(buffer_size(&queue->events), LINK_CHUNK);) {
        uint32_t size = size_at(queue, offset);

        offset += sizeof size;
        link_send(output, FRAME_MESSAGE, 0, 0, buffer_data(&queue->events) + offset, size);
        offset += size;
        number++;
    }
    queue->delivered = MAX(queue->delivered, number);
    fields_add_number(&end, "last", number);
    link_send_fields(output, FRAME_MESSAGE, 0, &end);
}
