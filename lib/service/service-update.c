/* Holds an update to the caller's own rights. The host then applies its ceilings, as it does to any user. */
#include "service-update.h"

#include "client-update.h"
#include "named-lock.h"
#include "network-change.h"
#include "order.h"
#include "registry.h"
#include "rights.h"
#include "service-sandboxes.h"

#define UPDATE_TIMEOUT MINUTE

/* An empty array becomes an empty text. A member that is left out stays out. */
static int add_list(const json_t *order, Key key, json_t *change) {
    const json_t *list = json_object_get(order, order_member(key));

    if (!list)
        return 0;
    auto_free char *text = json_array_size(list) > 0 ? order_join(list) : strdup("");
    return json_object_set_new(change, key_name(key), json_string(text));
}

/* Returns NULL if memory ran out. */
static json_t *network_change_of(const json_t *order) {
    auto_json json_t *change = json_pack("{s:O*}", key_name(KEY_NETWORK), json_object_get(order, "network"));

    if (add_list(order, KEY_ALLOW, change) < 0)
        return NULL;
    if (add_list(order, KEY_DENY, change) < 0)
        return NULL;
    return TAKE(change);
}

/* Another key of the tenant may have started the sandbox. So a key that takes a denial away needs the right
 * to the whole list that is left. */
static int check_network_rights(Request *request, const json_t *change, Error *error) {
    ON_EXIT(settings_done) Settings wanted = {0};
    auto_json json_t *current = NULL;

    int r = client_read_network(&request->target.connection, &current, error);
    if (r < 0)
        return r;
    r = network_change_apply(current, change, &wanted, error);
    if (r < 0 || !network_change_may_widen(current, change))
        return r;

    const char *allow = wanted.of[KEY_ALLOW].text;
    auto_json json_t *order =
        json_pack("{s:s,s:[s*]}", "network", wanted.of[KEY_NETWORK].text, "allow", allow);
    if (!order)
        return error_oom(error);
    return rights_check_network(request, order, error);
}

/* Shortening a life needs no right. */
static int check_ttl_rights(Request *request, usec_t ttl, Error *error) {
    auto_json json_t *status = NULL;

    int r = client_call(&request->target.connection, "status", NULL, CALL_TIMEOUT, &status, error);
    if (r < 0)
        return r;
    if (ttl <= json_get_number(status, "ttl_left_usec", FOREVER))
        return 0;
    return rights_check_age(request, ttl, "ttl_seconds", error);
}

static int check_rights(Request *request, const Update *update, Error *error) {
    int r = target_connect(request, error);
    if (r < 0)
        return r;
    if (update->ttl) {
        r = check_ttl_rights(request, *update->ttl, error);
        if (r < 0)
            return r;
    }
    if (!update->network)
        return 0;
    return check_network_rights(request, update->network, error);
}

/* The registry's copy is shown once the host has no record of the sandbox left. */
static void keep_metadata(Request *request, const json_t *metadata) {
    auto_free char *text = json_dumps(metadata, JSON_COMPACT);
    Error ignored = {0};
    Sql *sql;

    if (!text || registry_open(request->service, &sql, &ignored) < 0)
        return;
    (void)sql_run(sql, &ignored, "UPDATE resources SET metadata = $2 WHERE id = $1",
                  SQL_TEXT(json_get_text(request->target.row, "id", "")), SQL_TEXT(text));
}

static int update_target(Request *request, const Update *update, Error *error) {
    Connection *connection = &request->target.connection;

    /* The rights are checked against the sandbox as it is, so no other request may change it meanwhile. An
     * extension takes the same lock. */
    auto_close int lock = lock_take(request->service->folder, "extension", connection->name, UPDATE_TIMEOUT);
    if (lock < 0)
        return refuse(error, "in_progress", "the sandbox is being changed by another request");
    int r = check_rights(request, update, error);
    if (r < 0)
        return r;
    r = client_update(connection, update, NULL, error);
    if (r < 0)
        return r;
    if (update->labels)
        keep_metadata(request, update->labels);
    return 0;
}

int sandbox_update(Request *request, const char *id, const json_t *order, json_t **ret, Error *error) {
    usec_t ttl = order_get(order, KEY_TTL, FOREVER), idle = order_get(order, KEY_IDLE, FOREVER);
    auto_json json_t *network = network_change_of(order);

    if (!network)
        return error_oom(error);
    Update update = {
        .ttl = ttl != FOREVER ? &ttl : NULL,
        .idle = idle != FOREVER ? &idle : NULL,
        .labels = json_object_get(order, "metadata"),
        .replaces_labels = json_object_get(order, "metadata") != NULL,
        .network = json_object_size(network) > 0 ? network : NULL,
    };
    int r = target_find(request, id, error);
    if (r < 0)
        return r;
    r = update_target(request, &update, error);
    if (r < 0)
        return r;
    return sandbox_get(request, id, ret, error);
}
