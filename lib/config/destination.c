/* Parses, formats and compares destinations. */
#include "destination.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

#include "text.h"

/* Quotes are a habit from other formats. They cannot be part of an entry, so they are skipped. */
#define SEPARATORS " \t\r\n,\"'"
#define DIGITS "0123456789"
#define LABEL_MAX 63

/* Keep the list in sbx.network(7) in step with this table. */
static const struct {
    const char *name, *entries;
} presets[] = {
    {"@cargo", "crates.io:443 index.crates.io:443 static.crates.io:443"},
    {"@debian", "deb.debian.org:80 deb.debian.org:443 security.debian.org:80 security.debian.org:443"},
    {"@github", "github.com:443 api.github.com:443 codeload.github.com:443 *.githubusercontent.com:443"},
    {"@go", "proxy.golang.org:443 sum.golang.org:443"},
    {PRESET_NONE, ""},
    {"@npm", "registry.npmjs.org:443 registry.yarnpkg.com:443"},
    {"@pypi", "pypi.org:443 files.pythonhosted.org:443"},
};

void presets_each(void (*each)(const char *name)) {
    each(PRESET_PUBLIC);
    for (size_t i = 0; i < COUNT_OF(presets); i++)
        each(presets[i].name);
}

static bool read_number(const char *text, size_t length, unsigned most, unsigned *ret) {
    if (length == 0 || length > 5 || strspn(text, DIGITS) < length)
        return false;
    *ret = (unsigned)strtoul(text, NULL, 10);
    return *ret <= most;
}

/* `text` is what follows the address: nothing, or a slash and the prefix's length. */
static bool read_prefix(const char *text, unsigned *ret) {
    if (text[0] == '\0') {
        *ret = 32;
        return true;
    }
    return read_number(text + 1, strlen(text + 1), 32, ret);
}

static int not_a_range(Error *error) {
    return error_set(error, EINVAL, "not an IPv4 address or range; write one such as 203.0.113.0/24");
}

int parse_range(const char *text, Range *ret, Error *error) {
    char dotted[INET_ADDRSTRLEN + 1];
    size_t length = strcspn(text, "/");
    struct in_addr address;
    unsigned prefix;

    snprintf(dotted, sizeof dotted, "%.*s", (int)length, text);
    if (inet_pton(AF_INET, dotted, &address) != 1)
        return not_a_range(error);
    if (!read_prefix(text + length, &prefix))
        return not_a_range(error);

    Range range = {ntohl(address.s_addr), prefix};
    Range aligned = {range.address & range_mask(range), prefix};
    if (range.address != aligned.address)
        return error_set(error, EINVAL, "write %s for the one address, or %s for the range", dotted,
                         format_range(aligned).text);
    *ret = range;
    return 0;
}

DestinationText format_address(uint32_t address) {
    DestinationText shown;

    inet_ntop(AF_INET, &(struct in_addr){htonl(address)}, shown.text, sizeof shown.text);
    return shown;
}

DestinationText format_range(Range range) {
    DestinationText shown = format_address(range.address);

    if (range.prefix < 32)
        snprintf(strchr(shown.text, '\0'), 8, "/%u", range.prefix);
    return shown;
}

static DestinationText format_host(const Destination *destination) {
    DestinationText shown;

    if (destination->kind == DESTINATION_RANGE)
        return format_range(destination->range);
    if (destination->kind == DESTINATION_NAME)
        snprintf(shown.text, sizeof shown.text, "%s", destination->name);
    else if (destination->name[0])
        snprintf(shown.text, sizeof shown.text, "*.%s", destination->name);
    else
        snprintf(shown.text, sizeof shown.text, "*");
    return shown;
}

DestinationText format_destination(const Destination *destination) {
    DestinationText shown = format_host(destination);
    size_t used = strlen(shown.text), room = sizeof shown.text - used;

    if (!destination_has_port(destination))
        return shown;
    if (destination->last_port > destination->first_port)
        snprintf(shown.text + used, room, ":%u-%u", destination->first_port, destination->last_port);
    else
        snprintf(shown.text + used, room, ":%u", destination->first_port);
    return shown;
}

static bool is_label_character(uint8_t byte) {
    return isalnum(byte) || byte == '-' || byte == '_';
}

bool host_name_normalize(const void *bytes, size_t size, char ret[static HOST_NAME_SIZE]) {
    const uint8_t *name = bytes;
    size_t label_size = 0;

    if (size > 0 && name[size - 1] == '.')
        size--;
    if (size >= HOST_NAME_SIZE)
        return false;
    for (size_t i = 0; i < size; i++) {
        if (name[i] == '.') {
            if (label_size == 0)
                return false;
            label_size = 0;
        } else {
            if (label_size == LABEL_MAX || !is_label_character(name[i]))
                return false;
            label_size++;
        }
        ret[i] = (char)tolower(name[i]);
    }
    ret[size] = '\0';
    return label_size > 0;
}

/* Reads PORT or FIRST-LAST. */
static bool read_ports(const char *text, Destination *destination) {
    size_t first_length = strcspn(text, "-");
    const char *last_text = text[first_length] ? text + first_length + 1 : text;
    unsigned first, last;

    if (!read_number(text, first_length, UINT16_MAX, &first))
        return false;
    if (!read_number(last_text, strlen(last_text), UINT16_MAX, &last))
        return false;
    if (first == 0 || last < first)
        return false;
    destination->first_port = (uint16_t)first;
    destination->last_port = (uint16_t)last;
    return true;
}

/* `name` is `text` without a leading "*.". */
static const char *advice_for_bad_name(const char *text, const char *name) {
    if (strchr(name, '/'))
        return "write a host's name alone, with no path";
    if (str_equal(text, "*"))
        return "write " PRESET_PUBLIC " for the whole internet";
    if (strchr(name, '*') || text[0] == '.')
        return "write *.NAME for all names below NAME";
    return "not a host's name; use letters, digits, '-' and '.', and write other alphabets as xn--";
}

/* This includes mistakes such as 10.0.0.* and 10.0.0.1-10.0.0.9, so that they get the advice for a range. */
static bool is_meant_as_range(const char *text) {
    return text[0] != '*' && text[strspn(text, DIGITS "./-*")] == '\0';
}

static int parse_host(const char *text, Destination *destination, Error *error) {
    if (is_meant_as_range(text))
        return parse_range(text, &destination->range, error);

    const char *parent = text_after(text, "*."), *name = parent ?: text;
    destination->kind = parent ? DESTINATION_SUBDOMAINS : DESTINATION_NAME;
    if (!host_name_normalize(name, strlen(name), destination->name))
        return error_set(error, EINVAL, "%s", advice_for_bad_name(text, name));
    return 0;
}

static int add(Buffer *list, const Destination *destination, Error *error) {
    if (buffer_size(list) / sizeof *destination >= DESTINATIONS_MAX)
        return error_set(error, E2BIG, "more than the limit of %d entries", DESTINATIONS_MAX);
    if (buffer_append(list, destination, sizeof *destination) < 0)
        return error_oom(error);
    return 0;
}

/* Adds every address and every name. */
static int add_public(Buffer *list, Error *error) {
    int r = add(list, &(Destination){DESTINATION_RANGE, .last_port = UINT16_MAX}, error);
    if (r < 0)
        return r;
    return add(list, &(Destination){DESTINATION_SUBDOMAINS, .last_port = UINT16_MAX}, error);
}

static int add_preset(const char *name, Buffer *list, Error *error) {
    char known[128] = PRESET_PUBLIC;

    if (strcasecmp(name, PRESET_PUBLIC) == 0)
        return add_public(list, error);
    for (size_t i = 0; i < COUNT_OF(presets); i++) {
        if (strcasecmp(name, presets[i].name) == 0)
            return destinations_parse(presets[i].entries, list, error);
        snprintf(strchr(known, '\0'), sizeof known - strlen(known), ", %s", presets[i].name);
    }
    return error_set(error, EINVAL, "no such preset; there are %s", known);
}

/* Whether the word is a preset without its @. Each is a valid host name, but is never meant as
 * one. */
static bool is_keyword(const char *word) {
    for (size_t i = 0; i < COUNT_OF(presets); i++)
        if (strcasecmp(word, presets[i].name + 1) == 0)
            return true;
    return strcasecmp(word, PRESET_PUBLIC + 1) == 0;
}

static int add_entry(char *word, Buffer *list, Error *error) {
    Destination destination = {.last_port = UINT16_MAX};
    char *colon = strchr(word, ':');

    if (word[0] == '@')
        return add_preset(word, list, error);
    if (is_keyword(word))
        return error_set(error, EINVAL,
                         "write a preset with its @, as in @pypi, and Network=none for no network");
    if (word[0] == '#' || word[0] == ';')
        return error_set(error, EINVAL, "a comment needs a line of its own");
    if (strstr(word, "://"))
        return error_set(error, EINVAL, "write the host's name and not a URL, as in example.org:443");
    if (colon && strchr(colon + 1, ':'))
        return error_set(error, EINVAL, "sandboxes have no IPv6; write a name or an IPv4 range");

    if (colon)
        *colon = '\0';
    int r = parse_host(word, &destination, error);
    if (r < 0)
        return r;
    if (colon && !read_ports(colon + 1, &destination))
        return error_set(error, EINVAL, "write a port from 1 to 65535, or FIRST-LAST");
    return add(list, &destination, error);
}

int destinations_parse(const char *text, Buffer *list, Error *error) {
    if (!text)
        return 0;
    for (;;) {
        text += strspn(text, SEPARATORS);
        size_t length = strcspn(text, SEPARATORS);
        if (length == 0)
            return 0;

        auto_free char *word = strndup(text, length);
        if (!word)
            return error_oom(error);
        int r = add_entry(word, list, error);
        if (r < 0)
            return error_prefix(error, r, "%.*s", (int)MIN(length, 100), text);
        text += length;
    }
}

int destinations_add_range(Buffer *list, Range range) {
    return buffer_append(list, &(Destination){DESTINATION_RANGE, range, .last_port = UINT16_MAX},
                         sizeof(Destination));
}

/* Every name is below the empty parent. */
static bool is_below(const char *name, const char *parent) {
    if (!parent[0])
        return true;
    const char *at = text_suffix(name, parent);
    return at && at > name && at[-1] == '.';
}

bool destination_covers(const Destination *entry, const Destination *wanted) {
    if (wanted->first_port < entry->first_port || wanted->last_port > entry->last_port)
        return false;
    if (entry->kind == DESTINATION_RANGE || wanted->kind == DESTINATION_RANGE)
        return entry->kind == wanted->kind && range_contains(entry->range, wanted->range);
    if (entry->kind == wanted->kind && str_equal(entry->name, wanted->name))
        return true;
    return entry->kind == DESTINATION_SUBDOMAINS && is_below(wanted->name, entry->name);
}

bool destinations_cover(const Buffer *list, const Destination *wanted) {
    DESTINATION_EACH (entry, list)
        if (destination_covers(entry, wanted))
            return true;
    return false;
}

bool destinations_contain(const Buffer *list, Range range) {
    DESTINATION_EACH (entry, list)
        if (entry->kind == DESTINATION_RANGE && range_contains(entry->range, range))
            return true;
    return false;
}

const Destination *destinations_find_name(const Buffer *list, const char *name, uint16_t port) {
    Destination wanted = {DESTINATION_NAME};
    const Destination *found = NULL;

    snprintf(wanted.name, sizeof wanted.name, "%s", name);
    DESTINATION_EACH (entry, list) {
        wanted.first_port = port ?: entry->last_port;
        wanted.last_port = wanted.first_port;
        if (!destination_covers(entry, &wanted))
            continue;
        if (!found || destination_has_port(entry))
            found = entry;
    }
    return found;
}
