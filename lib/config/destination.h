/* Lists of destinations on the network, as Allow=, Deny=, Block= and Unblock= spell them. */
#pragma once

#include "buffer.h"

#define HOST_NAME_SIZE 254
#define DESTINATIONS_MAX 4096
/* This preset stands for all that Network=public reaches. */
#define PRESET_PUBLIC "@public"
/* This one stands for no entry. It is the way to write an empty list, where an empty text is no list. */
#define PRESET_NONE "@none"

/* A range of IPv4 addresses, in the host's byte order. */
typedef struct Range {
    uint32_t address;
    unsigned prefix;
} Range;

typedef enum DestinationKind {
    DESTINATION_RANGE,
    DESTINATION_NAME,
    DESTINATION_SUBDOMAINS, /* The names below `name`, or every name if that is empty. */
} DestinationKind;

typedef struct Destination {
    DestinationKind kind;
    Range range;
    uint16_t first_port, last_port; /* These are 0 and 65535 if no port was written. */
    char name[HOST_NAME_SIZE];
} Destination;

/* A list of destinations is a Buffer of them. */
#define DESTINATION_EACH(item, list)                                                                         \
    for (const Destination *(item) = (const Destination *)buffer_data(list);                                 \
         (const uint8_t *)(item) < buffer_data(list) + buffer_size(list); (item)++)

typedef struct DestinationText {
    char text[HOST_NAME_SIZE + 16];
} DestinationText;

static inline uint32_t range_mask(Range range) {
    return range.prefix == 0 ? 0 : UINT32_MAX << (32 - range.prefix);
}

static inline bool range_contains(Range outer, Range inner) {
    return outer.prefix <= inner.prefix && (inner.address & range_mask(outer)) == outer.address;
}

static inline bool ranges_overlap(Range a, Range b) {
    return range_contains(a, b) || range_contains(b, a);
}

static inline bool destination_has_port(const Destination *destination) {
    return destination->first_port > 0;
}

int parse_range(const char *text, Range *ret, Error *error);
DestinationText format_address(uint32_t address);
DestinationText format_range(Range range);
DestinationText format_destination(const Destination *destination);

/* Copies a host name in lower case and with no final dot. Fails for anything but letters, digits, '-' and '_'
 * in labels of 1 to 63 characters. */
bool host_name_normalize(const void *bytes, size_t size, char ret[static HOST_NAME_SIZE]);

/* Calls `each` with the name of every preset, including its @. */
void presets_each(void (*each)(const char *name));

/* Appends the entries of a text, which are separated by spaces or commas. `text` may be NULL. */
int destinations_parse(const char *text, Buffer *list, Error *error);
int destinations_add_range(Buffer *list, Range range);

/* Whether the entry, or any single entry of the list, reaches all that `wanted` does. */
bool destination_covers(const Destination *entry, const Destination *wanted);
bool destinations_cover(const Buffer *list, const Destination *wanted);
/* Whether a single entry contains the range. Ports are ignored. */
bool destinations_contain(const Buffer *list, Range range);
/* Returns an entry that allows the name on the port, or on any port if that is 0. An entry that names ports
 * is preferred. */
const Destination *destinations_find_name(const Buffer *list, const char *name, uint16_t port);
