/* Starting the sandboxes that a build needs. */
#include "build-sandbox.h"

#include "client-launch.h"
#include "order.h"
#include "resource.h"
#include "rights.h"

/* A builder has defaults of its own, which are larger than a sandbox's. */
static int lower_defaults(const Request *request, Settings *settings, Error *error) {
    static const Key keys[] = {KEY_VCPUS, KEY_MEMORY, KEY_DISK, KEY_TIMEOUT, KEY_TTL};
    auto_json json_t *lowered = json_object();
    const char *member = NULL;

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        uint64_t ceiling = rights_ceiling(request, keys[i]);
        if (settings->of[keys[i]].number > ceiling)
            order_set(lowered, keys[i], ceiling);
    }
    return order_to_settings(lowered, settings, &member, error);
}

int build_sandbox_start(void *request, Connection *connection, const Claim *claim, Error *error) {
    /* One request starts several sandboxes and makes an image. Each needs a seed of its own. */
    Request with_own_seed = *(Request *)request;
    auto_creation Creation creation = creation_new(&with_own_seed, RESOURCE_SANDBOX, 1);
    ON_EXIT(settings_done) Settings settings = {0};
    Claim within_rights = *claim;

    auto_json json_t *copy = settings_to_json(claim->settings);
    if (!copy || settings_from_json(&settings, copy) < 0)
        return error_oom(error);
    int r = lower_defaults(request, &settings, error);
    if (r < 0)
        return r;
    within_rights.settings = &settings;

    r = idempotency_init(&with_own_seed.idempotency);
    if (r < 0)
        return error_system(error, r, "cannot make up an id");
    creation.is_closed = true;
    r = creation_begin(&creation, claim->labels, error);
    if (r < 0)
        return r;
    connection->avoids_pool = true;
    r = client_launch(connection, NULL, &settings, /* forked= */ false, error);
    if (r < 0)
        return r;
    r = creation_set_name(&creation, connection->name, error);
    if (r < 0)
        return r;
    r = client_claim(connection, &within_rights, NULL, error);
    if (r < 0)
        return r;
    return creation_commit(&creation, error);
}
