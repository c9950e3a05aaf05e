/* The events that a watcher has seen and the host has not acknowledged. They are numbered from 1. */
#pragma once

#include "link.h"

/* Beyond this much, events are dropped, and one event of the type "overflow" stands for them. */
#define WATCH_QUEUE_MAX MIB

/* All zeroes is an empty queue. */
typedef struct WatchQueue {
    Buffer events;          /* Each is its size in 32 bits, and then its fields. */
    uint64_t dropped_up_to; /* The number of the last event that has left the queue. */
    uint64_t count;
    uint64_t delivered; /* The number of the last event that has been in a batch. */

    size_t last_size; /* Of the newest event. */
} WatchQueue;

/* The event's first two fields are "type" and "name". If the newest event has the same two and has not been
 * delivered, this one takes its place. */
void watch_queue_add(WatchQueue *queue, const Fields *event);
void watch_queue_add_overflow(WatchQueue *queue);

/* Drops the events up to this number. An event that has not been delivered is never dropped. UINT64_MAX
 * stands for the last that was.
 *
 * A reader with a higher number than that has seen changes that a rollback has since undone. No event
 * describes the undoing, so it gets an overflow. */
void watch_queue_acknowledge(WatchQueue *queue, uint64_t number);
/* Queues the first events as records, up to about LINK_CHUNK, and then a record with the number of the last.
 */
void watch_queue_deliver(WatchQueue *queue, Link *output);
