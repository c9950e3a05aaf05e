/* Finding a sandbox by its alias, and creating it if there is none. */
#include "service-aliases.h"

#include <poll.h>

#include "named-lock.h"
#include "resource.h"
#include "service-sandboxes.h"

/* Another request may be building a template for the sandbox. */
#define OTHER_CREATION_TIMEOUT (8 * MINUTE)
/* This is the unit's TimeoutStopSec=. */
#define ENDING_TIMEOUT (2 * MINUTE)
#define ENDING_POLL_MS 50

typedef struct Found {
    json_t *row, *sandbox;
} Found;

static void found_done(Found *found) {
    json_decref(TAKE(found->row));
    json_decref(TAKE(found->sandbox));
}

/* Returns 1 if there is such a sandbox, and 0 if there is none. While its unit is stopping, it is not known
 * yet whether the sandbox is ending or pausing, and this returns -EINPROGRESS. */
static int try_to_find(Request *request, const char *alias, Found *found, Error *error) {
    found_done(found);
    int r = resource_find_alias(request, alias, &found->row, error);
    if (r <= 0)
        return r;

    r = sandbox_get(request, json_get_text(found->row, "id", ""), &found->sandbox, error);
    if (r < 0 && !has_reason(error, "no_sandbox"))
        return r;
    *error = (Error){0};
    const char *state = json_get_text(found->sandbox, "state", "ended");
    if (str_equal(state, "ended") || str_equal(state, "stopping"))
        return -EINPROGRESS;
    return 1;
}

static int find(Request *request, const char *alias, Found *found, Error *error) {
    usec_t deadline = now(CLOCK_MONOTONIC) + ENDING_TIMEOUT;

    while (now(CLOCK_MONOTONIC) < deadline) {
        int r = try_to_find(request, alias, found, error);
        if (r != -EINPROGRESS)
            return r;
        (void)poll(NULL, 0, ENDING_POLL_MS);
    }
    return refuse(error, "not_ready", "the sandbox with the alias %s is still stopping", alias);
}

int alias_get(Request *request, const char *alias, json_t **ret, Error *error) {
    ON_EXIT(found_done) Found found = {0};

    int r = find(request, alias, &found, error);
    if (r < 0)
        return r;
    if (r == 0)
        return refuse(error, "no_sandbox", "you have no sandbox with the alias %s", alias);
    *ret = TAKE(found.sandbox);
    return 0;
}

/* Returns 1 if another request has created the sandbox meanwhile, and 0 if this one has. */
static int create_unless_found(Request *request, const char *alias, json_t *order, Found *found,
                               Error *error) {
    TextHash name = hash_texts(request->caller.tenant, alias);

    auto_close int lock = lock_take(request->service->folder, "alias", name.text, OTHER_CREATION_TIMEOUT);
    if (lock < 0)
        return refuse(error, "in_progress", "another request is still creating the sandbox with the alias %s",
                      alias);
    int r = find(request, alias, found, error);
    if (r != 0)
        return r;

    found_done(found);
    if (json_object_set_new(order, "alias", json_string(alias)) < 0)
        return error_oom(error);
    r = sandbox_create(request, order, &found->sandbox, error);
    if (r < 0)
        return r;
    return 0;
}

int alias_get_or_create(Request *request, const char *alias, json_t *order, json_t **ret, Error *error) {
    ON_EXIT(found_done) Found found = {0};

    int r = find(request, alias, &found, error);
    if (r == 0)
        r = create_unless_found(request, alias, order, &found, error);
    if (r < 0)
        return r;

    /* An earlier try of this request may have created it, and lost its reply. Its caller must still learn
     * that the sandbox is new, or nobody would set it up. */
    bool is_own = str_equal(json_get_text(found.row, "creation", ""), request->idempotency.seed.text);
    if (json_object_set_new(found.sandbox, "existed", json_boolean(r > 0 && !is_own)) < 0)
        return error_oom(error);
    *ret = TAKE(found.sandbox);
    return 0;
}
