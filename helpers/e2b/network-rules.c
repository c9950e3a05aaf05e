#include "network-rules.h"

#include <arpa/inet.h>

#include "destination.h"
#include "members.h"
#include "refusal.h"

void network_rules_done(NetworkRules *rules) {
    json_decref(TAKE(rules->allowed));
    json_decref(TAKE(rules->denied));
}

static bool is_ipv6(const char *text) {
    char address[INET6_ADDRSTRLEN];
    struct in6_addr parsed;

    snprintf(address, sizeof address, "%.*s", (int)strcspn(text, "/"), text);
    return inet_pton(AF_INET6, address, &parsed) == 1;
}

/* sbx's own lists have more forms, such as ports and presets, whose overlaps this file does not work out. */
static int parse_entry(const char *member, const char *text, Buffer *list, Error *error) {
    if (!text[0] || text[strcspn(text, " \t\r\n,\"'@:")] != '\0')
        return refuse(error, "bad_request", "%s: '%.200s' is not an IPv4 address, a range or a name", member,
                      text);
    if (destinations_parse(text, list, error) < 0)
        return refuse(error, "bad_request", "%s: %s", member, error->message);
    return 0;
}

static int parse_list(const json_t *network, const char *member, bool is_denial, Buffer *list, Error *error) {
    json_t *entries = NULL, *entry;
    size_t i;

    int r = member_text_list(network, member, &entries, error);
    if (r < 0)
        return r;
    if (json_array_size(entries) > NETWORK_ENTRIES_MAX)
        return refuse(error, "bad_request", "%s has over %d entries", member, NETWORK_ENTRIES_MAX);
    json_array_foreach (entries, i, entry) {
        /* A sandbox has no IPv6, so such a denial holds already. */
        if (is_denial && is_ipv6(json_string_value(entry)))
            continue;
        r = parse_entry(member, json_string_value(entry), list, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool has_name(const Buffer *list) {
    DESTINATION_EACH (each, list)
        if (each->kind != DESTINATION_RANGE)
            return true;
    return false;
}

static bool overlaps_any(Range range, const Buffer *list) {
    DESTINATION_EACH (each, list)
        if (ranges_overlap(range, each->range))
            return true;
    return false;
}

/* Adds the parts of the range that are outside the allowed ranges, by halving it until each half is on one
 * side. */
static int deny_remainder(Range range, const Buffer *allowed, json_t *denied, Error *error) {
    if (destinations_contain(allowed, range))
        return 0;
    if (!overlaps_any(range, allowed)) {
        if (json_array_size(denied) == NETWORK_ENTRIES_MAX)
            return refuse(error, "bad_request", "allowOut cuts denyOut into over %d ranges",
                          NETWORK_ENTRIES_MAX);
        return json_array_append_new(denied, json_string(format_range(range).text)) < 0 ? error_oom(error)
                                                                                        : 0;
    }

    Range half = {range.address, range.prefix + 1};
    int r = deny_remainder(half, allowed, denied, error);
    if (r < 0)
        return r;
    half.address |= UINT32_C(1) << (32 - half.prefix);
    return deny_remainder(half, allowed, denied, error);
}

static int restate(const Buffer *allowed, const Buffer *denied, bool allows_internet, NetworkRules *rules,
                   Error *error) {
    static const Range everything = {0};

    if (has_name(denied))
        return refuse(error, "bad_request", "denyOut takes addresses and ranges, but no names");
    /* Allowing every address is the same as asking for the internet, and overrules every denial. */
    if (destinations_contain(allowed, everything)) {
        rules->is_open = true;
        return 0;
    }
    DESTINATION_EACH (each, allowed)
        if (json_array_append_new(rules->allowed, json_string(format_destination(each).text)) < 0)
            return error_oom(error);
    rules->is_open = allows_internet && !destinations_contain(denied, everything);
    if (!rules->is_open)
        return 0;

    if (has_name(allowed))
        return refuse(error, "bad_request",
                      "names in allowOut restrict nothing unless denyOut has 0.0.0.0/0");
    DESTINATION_EACH (each, denied) {
        int r = deny_remainder(each->range, allowed, rules->denied, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int refuse_unsupported(const json_t *network, Error *error) {
    static const char *const members[] = {"dnsServers", "egressProxy", "httpsPorts", "maskRequestHost",
                                          "rules"};
    bool exposes_loopback = true;

    for (size_t i = 0; i < COUNT_OF(members); i++) {
        int r = member_refuse_unsupported(network, members[i], error);
        if (r < 0)
            return r;
    }
    int r = member_flag(network, "exposeLocalhostPorts", &exposes_loopback, error);
    if (r < 0)
        return r;
    if (!exposes_loopback)
        return refuse(error, "bad_request",
                      "exposeLocalhostPorts must be true, because sbx reaches every port "
                      "through the guest's loopback");
    return 0;
}

int network_rules_parse(const json_t *network, bool allows_internet, NetworkRules *rules, Error *error) {
    ON_EXIT(buffer_done) Buffer allowed = {0};
    ON_EXIT(buffer_done) Buffer denied = {0};

    *rules = (NetworkRules){.allowed = json_array(), .denied = json_array()};
    if (!rules->allowed || !rules->denied)
        return error_oom(error);
    int r = refuse_unsupported(network, error);
    if (r < 0)
        return r;
    r = parse_list(network, "allowOut", /* is_denial= */ false, &allowed, error);
    if (r < 0)
        return r;
    r = parse_list(network, "denyOut", /* is_denial= */ true, &denied, error);
    if (r < 0)
        return r;
    return restate(&allowed, &denied, allows_internet, rules, error);
}
