/* Parses Publish=, MaxPublish= and the operand of sbxctl forward. */
#include "port-mapping.h"

#include <arpa/inet.h>
#include <strings.h>

#include "text.h"

#define SEPARATORS " \t,"
#define LOOPBACK "127.0.0.1"
#define ANY_ADDRESS "*"

/* One entry of a list. The parsers cut it up in place. */
typedef struct Word {
    char text[96];
} Word;

typedef struct Bound {
    HostAddress address;
    uint16_t first, last;
} Bound;

MappingText format_host_side(const PortMapping *mapping) {
    MappingText result;

    snprintf(result.text, sizeof result.text, "%s:%u", mapping->address.text, mapping->host_port);
    return result;
}

MappingText format_port_mapping(const PortMapping *mapping) {
    MappingText result;

    snprintf(result.text, sizeof result.text, "%s:%u:%u", mapping->address.text, mapping->host_port,
             mapping->guest_port);
    return result;
}

/* Returns 1 with the next entry, and 0 at the end of the list. */
static int next_word(const char **rest, Word *ret, Error *error) {
    const char *start = *rest + strspn(*rest, SEPARATORS);
    size_t length = strcspn(start, SEPARATORS);

    if (length >= sizeof ret->text)
        return error_set(error, EINVAL, "%.64s...: too long for an address and its ports", start);
    snprintf(ret->text, sizeof ret->text, "%.*s", (int)length, start);
    *rest = start + length;
    return length > 0;
}

/* Cuts off and returns what follows the last colon. Returns NULL if there is none outside of brackets. */
static char *cut_last_part(char *text) {
    char *colon = strrchr(text, ':');

    if (!colon || strchr(colon, ']'))
        return NULL;
    *colon = '\0';
    return colon + 1;
}

static int parse_port(const char *text, unsigned least, uint16_t *ret, Error *error) {
    uint64_t number;

    if (text_suffix(text, "/udp"))
        return error_set(error, EINVAL, "only TCP is carried");
    if (!text_to_number(text, &number) || number < least || number > UINT16_MAX)
        return error_set(error, EINVAL, "'%s' is not a port; write a number from %u to 65535", text, least);
    *ret = (uint16_t)number;
    return 0;
}

static int parse_address(const char *text, HostAddress *ret, Error *error) {
    char plain[INET6_ADDRSTRLEN];
    struct in6_addr binary;
    Word inside;

    if (strcasecmp(text, "localhost") == 0)
        text = LOOPBACK;
    if (inet_pton(AF_INET, text, &binary) == 1) {
        inet_ntop(AF_INET, &binary, ret->text, sizeof ret->text);
        return 0;
    }

    bool has_brackets = text[0] == '[' && text_suffix(text, "]");
    if (has_brackets)
        snprintf(inside.text, sizeof inside.text, "%.*s", (int)strlen(text) - 2, text + 1);
    /* A mapped address would be a second spelling of an IPv4 address. */
    if (!has_brackets || inet_pton(AF_INET6, inside.text, &binary) != 1 || IN6_IS_ADDR_V4MAPPED(&binary))
        return error_set(error, EINVAL,
                         "'%s' is not an address; write one such as 127.0.0.1, 0.0.0.0 or [::1]", text);
    inet_ntop(AF_INET6, &binary, plain, sizeof plain);
    snprintf(ret->text, sizeof ret->text, "[%s]", plain);
    return 0;
}

/* `host_side` is [ADDRESS:]PORT. */
static int parse_sides(char *host_side, const char *guest_side, unsigned least_host_port, PortMapping *ret,
                       Error *error) {
    PortMapping mapping = {0};

    int r = parse_port(guest_side, 1, &mapping.guest_port, error);
    if (r < 0)
        return r;
    const char *after_address = cut_last_part(host_side);
    r = parse_port(after_address ?: host_side, least_host_port, &mapping.host_port, error);
    if (r < 0)
        return r;
    r = parse_address(after_address ? host_side : LOOPBACK, &mapping.address, error);
    if (r < 0)
        return r;
    *ret = mapping;
    return 0;
}

int parse_forwarded_port(const char *text, PortMapping *ret, Error *error) {
    Word word;

    if (strlen(text) >= sizeof word.text)
        return error_set(error, EINVAL, "too long for an address and its ports");
    snprintf(word.text, sizeof word.text, "%s", text);
    const char *guest_side = cut_last_part(word.text);
    return parse_sides(word.text, guest_side ?: text, 0, ret, error);
}

static int add_published_port(Word word, PortMappings *list, Error *error) {
    PortMapping mapping;

    const char *guest_side = cut_last_part(word.text);
    if (!guest_side)
        return error_set(error, EINVAL, "write [ADDRESS:]HOST:GUEST, such as 8080:3000");
    int r = parse_sides(word.text, guest_side, 1, &mapping, error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < list->count; i++)
        if (str_equal(format_host_side(&list->of[i]).text, format_host_side(&mapping).text))
            return error_set(error, EINVAL, "%s is published twice", format_host_side(&mapping).text);
    if (list->count == PUBLISHED_PORTS_MAX)
        return error_set(error, E2BIG, "a sandbox can publish %d ports at most", PUBLISHED_PORTS_MAX);
    list->of[list->count] = mapping;
    list->count++;
    return 0;
}

int parse_published_ports(const char *text, PortMappings *ret, Error *error) {
    const char *rest = text ?: "";
    PortMappings list = {0};

    for (;;) {
        Word word;

        int r = next_word(&rest, &word, error);
        if (r < 0)
            return r;
        if (r == 0)
            break;
        r = add_published_port(word, &list, error);
        if (r < 0)
            return error_prefix(error, r, "%s", word.text);
    }
    *ret = list;
    return 0;
}

static int parse_bound(Word word, Bound *ret, Error *error) {
    char *after_address = cut_last_part(word.text);
    const char *address = after_address ? word.text : LOOPBACK;
    char *first = after_address ?: word.text;
    const char *last = first;

    char *dash = strchr(first, '-');
    if (dash) {
        *dash = '\0';
        last = dash + 1;
    }
    int r = parse_port(first, 1, &ret->first, error);
    if (r < 0)
        return r;
    r = parse_port(last, ret->first, &ret->last, error);
    if (r < 0)
        return r;

    if (!str_equal(address, ANY_ADDRESS))
        return parse_address(address, &ret->address, error);
    ret->address = (HostAddress){ANY_ADDRESS};
    return 0;
}

/* Returns 1 with the next bound, and 0 at the end of the list. */
static int next_bound(const char **rest, Bound *ret, Error *error) {
    Word word;

    do {
        int r = next_word(rest, &word, error);
        if (r <= 0)
            return r;
    } while (strcasecmp(word.text, "none") == 0);

    int r = parse_bound(word, ret, error);
    if (r < 0)
        return error_prefix(error, r, "%s", word.text);
    return 1;
}

int publish_bounds_check(const char *text, Error *error) {
    for (;;) {
        Bound bound = {0};

        int r = next_bound(&text, &bound, error);
        if (r <= 0)
            return r;
    }
}

bool publish_bounds_include(const char *text, const PortMapping *mapping) {
    Error ignored = {0};
    Bound bound = {0};

    if (!text || publish_bounds_check(text, &ignored) < 0)
        return false;
    while (next_bound(&text, &bound, &ignored) > 0) {
        if (mapping->host_port < bound.first || mapping->host_port > bound.last)
            continue;
        if (str_equal(bound.address.text, ANY_ADDRESS) ||
            str_equal(bound.address.text, mapping->address.text))
            return true;
    }
    return false;
}
