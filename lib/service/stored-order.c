#include "stored-order.h"

#include "text.h"

/* It is followed by the order's own "network", if there is one. The old worker's error quotes it. */
#define DENY_MARK "needs-a-newer-sbx-for-deny:"

int order_prepare_for_store(json_t *order) {
    if (json_array_size(json_object_get(order, "deny")) == 0)
        return 0;
    json_t *marked = json_sprintf(DENY_MARK "%s", json_get_text(order, "network", ""));
    return json_object_set_new(order, "network", marked) < 0 ? -ENOMEM : 0;
}

int order_recover_from_store(json_t *order) {
    const char *network = text_after(json_get_text(order, "network", ""), DENY_MARK);

    if (!network)
        return 0;
    if (!network[0])
        return json_object_del(order, "network");
    return json_object_set_new(order, "network", json_string(network)) < 0 ? -ENOMEM : 0;
}
