#include "stored-order.h"

#include "text.h"

/* A mark is followed by the order's own "network", if there is one. The old worker's error quotes it. */
#define DENY_MARK "needs-a-newer-sbx-for-deny:"
#define RESULTS_MARK "needs-a-newer-sbx-for-results:"
#define ASSETS_MARK "needs-a-newer-sbx-for-snapshots-and-volumes:"

/* Returns NULL for an order that every worker understands. */
static const char *mark_for(const json_t *order) {
    if (json_object_get(order, "snapshot") || json_array_size(json_object_get(order, "volumes")) > 0)
        return ASSETS_MARK;
    if (json_array_size(json_object_get(order, "deny")) > 0)
        return DENY_MARK;
    if (json_object_get(order, "results_from"))
        return RESULTS_MARK;
    if (!str_equal(json_get_text(order, "results_deletions", "ignore"), "ignore"))
        return RESULTS_MARK;
    return NULL;
}

int order_prepare_for_store(json_t *order) {
    const char *mark = mark_for(order);
    if (!mark)
        return 0;
    json_t *marked = json_sprintf("%s%s", mark, json_get_text(order, "network", ""));
    return json_object_set_new(order, "network", marked) < 0 ? -ENOMEM : 0;
}

int order_recover_from_store(json_t *order) {
    const char *stored = json_get_text(order, "network", "");
    const char *network = text_after(stored, DENY_MARK) ?: text_after(stored, RESULTS_MARK) ?: text_after(stored, ASSETS_MARK);

    if (!network)
        return 0;
    if (!network[0])
        return json_object_del(order, "network");
    return json_object_set_new(order, "network", json_string(network)) < 0 ? -ENOMEM : 0;
}
