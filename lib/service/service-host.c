/* Listing the host's images, and checking its health. */
#include "service-host.h"

#include <stdatomic.h>

#include "client-launch.h"
#include "image.h"
#include "paths.h"
#include "rate-limit.h"
#include "registry.h"
#include "service-images.h"
#include "shared-memory.h"
#include "task-store.h"

/* Anybody may ask for a health check, and each costs sbx-launch a process and the task store a connection.
 * A request above this rate gets the last verdict. Refusing it would let strangers make a load balancer take
 * the host for dead. */
#define HEALTH_CHECKS_EACH_SECOND 20

typedef enum Health {
    HEALTH_UNKNOWN,
    HEALTH_GOOD,
    HEALTH_NO_LAUNCHER,
    HEALTH_NO_REGISTRY,
    HEALTH_NO_TASK_STORE,
} Health;

/* It is in memory that all processes of the front share. */
static _Atomic Health *last_health;

int host_list_images(Request *request, const Page *page, json_t **ret, Error *error) {
    auto_json json_t *images = json_array();
    auto_strv char **names = NULL;

    int r = image_names(SBX_IMAGES_DIR, &names);
    if (r < 0)
        return error_system(error, r, "cannot list the images");
    STRV_EACH (name, names) {
        ON_EXIT(image_done) Image image = {0};
        if (image_open(SBX_IMAGES_DIR, *name, NULL, &image, &(Error){0}) < 0)
            continue;
        json_t *description = json_pack("{s:s,s:s}", "id", *name, "object", "image");
        if (image.memory > 0)
            json_object_set_new(description, "memory_mib", json_integer((json_int_t)(image.memory / MIB)));
        json_array_append_new(images, description);
    }
    r = images_append_own(request, images, error);
    if (r < 0)
        return r;
    return describe_page_of_all(page, images, ret, &request->blame, error);
}

int host_health_init(void) {
    last_health = shared_memory_new(sizeof *last_health);
    if (!last_health)
        return -ENOMEM;
    return 0;
}

static int check_task_store(Service *service, Error *error) {
    Sql *store;

    /* A bad value for a task key stops only operations on tasks. It must not make a load balancer keep
     * requests for sandboxes away from this host. */
    if (service_check_task_settings(service, &(Error){0}) < 0)
        return 0;
    if (!tasks_exist(service->folder, &service->host))
        return 0;
    int r = task_connection_open(service, &store, error);
    if (r < 0)
        return r;
    return sql_run(store, error, "SELECT version FROM sbx_schema");
}

static Health check_parts(Service *service, Error *error) {
    uint64_t memory;
    Sql *registry;

    if (client_ask_room(&memory, error) < 0)
        return HEALTH_NO_LAUNCHER;
    if (registry_open(service, &registry, error) < 0)
        return HEALTH_NO_REGISTRY;
    if (check_task_store(service, error) < 0) {
        task_connection_close(&service->tasks);
        return HEALTH_NO_TASK_STORE;
    }
    return HEALTH_GOOD;
}

int host_check_health(Request *request, Error *error) {
    static const char *const failed_parts[] = {
        [HEALTH_NO_LAUNCHER] = "the launcher",
        [HEALTH_NO_REGISTRY] = "the registry",
        [HEALTH_NO_TASK_STORE] = "the task store",
    };
    Health health = *last_health;

    if (rate_allows("/health", HEALTH_CHECKS_EACH_SECOND)) {
        /* The caller may be anybody, so it is told only which part failed. The cause goes to the journal. */
        Error cause = {0};
        health = check_parts(request->service, &cause);
        *last_health = health;
        if (health != HEALTH_GOOD)
            say("the health check failed: %s", cause.message);
    }

    if (health == HEALTH_GOOD)
        return 0;
    if (health == HEALTH_UNKNOWN)
        return refuse(error, "rate_limited", "the first check of the host's health has not finished");
    return refuse(error, "unhealthy", "%s does not answer; the host's journal says why",
                  failed_parts[health]);
}
