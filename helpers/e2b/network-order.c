#include "network-order.h"

#include <strings.h>

#include "destination.h"
#include "rights.h"

static int set_member(json_t *order, const char *member, json_t *value, Error *error) {
    return json_object_set_new(order, member, value) < 0 ? error_oom(error) : 0;
}

static json_t *allowed_to_key(const Request *request) {
    return json_object_get(request->caller.rights, "allow");
}

int network_order_all_allowed(const Request *request, json_t *order, Error *error) {
    json_t *allowed = allowed_to_key(request);

    if (json_array_size(allowed) == 0)
        return set_member(order, "network", json_string("none"), error);
    const char *first = json_string_value(json_array_get(allowed, 0)) ?: "";
    if (json_array_size(allowed) == 1 && strcasecmp(first, PRESET_PUBLIC) == 0)
        return set_member(order, "network", json_string("public"), error);
    return set_member(order, "allow", json_deep_copy(allowed), error);
}

int network_order(Request *request, const NetworkRules *rules, bool can_have_device, json_t *order,
                  Error *error) {
    bool names_any = json_array_size(rules->allowed) > 0;

    auto_json json_t *named = json_pack("{s:O}", "allow", rules->allowed);
    if (!named)
        return error_oom(error);
    int r = rights_check_network(request, named, error);
    if (r < 0)
        return r;
    if (names_any && !can_have_device)
        return refuse(error, "bad_request",
                      "allowOut cannot be granted: the guest was started with no network "
                      "device, and cannot be given one");
    if (!can_have_device || json_array_size(allowed_to_key(request)) == 0)
        return set_member(order, "network", json_string("none"), error);

    r = set_member(order, "deny", json_incref(rules->denied), error);
    if (r < 0)
        return r;
    if (rules->is_open)
        return network_order_all_allowed(request, order, error);
    /* A sandbox that reaches nothing keeps a device, so that an update can open it later. */
    return set_member(order, "allow", names_any ? json_incref(rules->allowed) : json_pack("[s]", PRESET_NONE),
                      error);
}
