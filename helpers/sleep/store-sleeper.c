/* The pause is the one that `sbxctl pause` or the API would make, within the same quotas. */
#include "store-sleeper.h"

#include <fcntl.h>

#include "client-snapshot.h"
#include "paths.h"
#include "registry.h"
#include "storage-quota.h"

static const SaveRequest falling_asleep = {.kind = SNAPSHOT_PAUSED, .for_supervisor = true};

/* No key is in use, so the caller has no rights, and the tenant's most generous key sets the quota. */
static int find_tenant(Request *request, Error *error) {
    auto_json json_t *row = NULL;
    Sql *registry;

    int r = registry_open(request->service, &registry, error);
    if (r < 0)
        return r;
    r = sql_row(registry, &row, error,
                "SELECT tenant FROM resources WHERE kind = 'sandbox' AND name = $1 AND ended IS NULL "
                "ORDER BY seq DESC LIMIT 1",
                SQL_TEXT(request->target.connection.name));
    if (r < 0)
        return r;
    if (r == 0)
        return error_set(error, ENOENT, "it belongs to no tenant of the API");
    snprintf(request->caller.tenant, sizeof request->caller.tenant, "%s", json_get_text(row, "tenant", ""));
    return 0;
}

static int store_for_tenant(Request *request, Error *error) {
    service_load_settings(request->service);
    int r = service_check_settings(request->service, error);
    if (r < 0)
        return r;
    r = find_tenant(request, error);
    if (r < 0)
        return r;
    /* A paused sandbox survives a power cut, so its row must survive one too. */
    r = registry_sync(request->service, error);
    if (r < 0)
        return r;
    return storage_save(request, &falling_asleep, NULL, error);
}

static int store(Request *request, const Slot *slot, Error *error) {
    if (slot->owner == geteuid())
        return store_for_tenant(request, error);
    /* sbx-launch applies a local user's quota by itself. */
    return client_save(&request->target.connection, &falling_asleep, NULL, error);
}

int store_sleeper(int connection, const Slot *slot) {
    ON_EXIT(service_done) Service service;
    ON_EXIT(request_done) Request request;
    Connection *supervisor = &request.target.connection;
    Error error = {0};

    service_init(&service, SBX_API_DIR);
    int r = request_init(&request, &service);
    if (r < 0)
        return r;
    memcpy(supervisor->name, slot->name, sizeof supervisor->name);
    memcpy(supervisor->invocation, slot->invocation, sizeof supervisor->invocation);
    link_init(&supervisor->link, connection, LINK_PAYLOAD_MAX);
    /* A save closes its link, and the supervisor must hear of a failure before it sees the hang-up. */
    auto_close int spare = fcntl(connection, F_DUPFD_CLOEXEC, 0);
    if (spare < 0)
        return -errno;

    r = store(&request, slot, &error);
    if (r >= 0)
        return 0;
    link_done(&supervisor->link);
    link_init(&supervisor->link, take_fd(&spare), LINK_PAYLOAD_MAX);
    json_t *failure = json_pack("{s:o}", "message", json_lossy(error.message, strlen(error.message)));
    return client_call(supervisor, "not-stored", failure, CALL_TIMEOUT, NULL, &(Error){0});
}
