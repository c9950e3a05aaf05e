/* The names of a tenant's images. */
#include "tenant-images.h"

#include "build-cache.h"
#include "client-image.h"
#include "held-image.h"
#include "named-lock.h"
#include "registry.h"
#include "resource.h"
#include "task-images.h"

#define LOCK_TIMEOUT (2 * MINUTE)

int tenant_image_find(Request *request, const char *name, ImageName *ret_id, Error *error) {
    auto_json json_t *row = NULL;
    ImageName parsed = {0};
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    (void)built_image_parse_name(name, &parsed, &(Error){0});
    r = sql_row(
        sql, &row, error,
        "SELECT id FROM resources WHERE tenant = $1 AND kind = 'image' AND ready AND ended IS NULL AND "
        "(id = $2 OR id = (SELECT image FROM image_names WHERE tenant = $1 AND name = $3))",
        SQL_TEXT(request->caller.tenant), SQL_TEXT(name), SQL_TEXT(parsed.text));
    if (r <= 0)
        return r;
    snprintf(ret_id->text, sizeof ret_id->text, "%s", json_get_text(row, "id", ""));
    return 1;
}

int tenant_image_require(Request *request, const char *name, ImageName *ret_id, Error *error) {
    int r = tenant_image_find(request, name, ret_id, error);
    return r == 0 ? built_image_missing(name, error) : r;
}

int tenant_image_names(Request *request, const char *id, json_t **ret, Error *error) {
    auto_json json_t *rows = NULL, *names = json_array();
    const json_t *row;
    size_t i;
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    r = sql_rows(sql, &rows, error,
                 "SELECT name FROM image_names WHERE tenant = $1 AND image = $2 ORDER BY name",
                 SQL_TEXT(request->caller.tenant), SQL_TEXT(id));
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row)
        if (json_array_append(names, json_object_get(row, "name")) < 0)
            return error_oom(error);
    return description_return(TAKE(names), ret, error);
}

/* The lock keeps an image from getting a name at the moment at which it is removed for having none. */
static int lock_names(Request *request, Error *error) {
    int lock = lock_take(request->service->folder, "images", request->caller.tenant, LOCK_TIMEOUT);
    if (lock < 0)
        return refuse(error, "in_progress", "too many of your images are being changed at once");
    return lock;
}

static int remove_if_nameless(Request *request, const char *id, Error *error) {
    auto_json json_t *names = NULL, *row = json_pack("{s:s}", "id", id);
    Error failure = {0};

    int r = tenant_image_names(request, id, &names, error);
    if (r < 0 || json_array_size(names) > 0)
        return r;
    /* Otherwise a power cut could bring back a name whose image is gone. */
    r = registry_sync(request->service, error);
    if (r < 0)
        return r;
    r = client_image_remove(id, &failure);
    if (r < 0 && !has_reason(&failure, "no_image")) {
        *error = failure;
        return r;
    }
    return resource_mark_ended(request, row, error);
}

static int write_name(Request *request, const char *name, const char *id, Error *error) {
    const char *tenant = request->caller.tenant;
    Sql *sql = &request->service->registry;

    int others = sql_run(sql, error, "SELECT 1 FROM image_names WHERE tenant = $1 AND name != $2",
                         SQL_TEXT(tenant), SQL_TEXT(name));
    if (others < 0)
        return others;
    if (others >= BUILT_IMAGE_NAMES_MAX)
        return refuse(error, "quota", "your images have the limit of %d names; remove one",
                      BUILT_IMAGE_NAMES_MAX);
    int r =
        sql_run(sql, error, "INSERT OR REPLACE INTO image_names (tenant, name, image) VALUES ($1, $2, $3)",
                SQL_TEXT(tenant), SQL_TEXT(name), SQL_TEXT(id));
    if (r < 0)
        return r;
    return registry_sync(request->service, error);
}

static int delete_name(Request *request, const char *name, Error *error) {
    return sql_run(&request->service->registry, error,
                   "DELETE FROM image_names WHERE tenant = $1 AND name = $2",
                   SQL_TEXT(request->caller.tenant), SQL_TEXT(name));
}

static int hold_if_nameless(Request *request, const char *id, Error *error) {
    auto_json json_t *names = NULL;

    int r = tenant_image_names(request, id, &names, error);
    if (r < 0 || json_array_size(names) > 0)
        return r;
    return write_name(request, held_image_name(id).text, id, error);
}

static int release_held_images(Request *request, const json_t *needed, Error *error) {
    const char *tenant = request->caller.tenant;
    Sql *sql = &request->service->registry;
    auto_json json_t *rows = NULL;
    const json_t *row;
    size_t i;

    int r = sql_rows(sql, &rows, error, "SELECT * FROM image_names WHERE tenant = $1 AND instr(name, $2) = 1",
                     SQL_TEXT(tenant), SQL_TEXT(HELD_IMAGE_PREFIX));
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        const char *name = json_get_text(row, "name", ""), *id = json_get_text(row, "image", "");

        if (!held_image_can_go(needed, name, id))
            continue;
        r = delete_name(request, name, error);
        if (r < 0)
            return r;
        r = remove_if_nameless(request, id, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Deals with an image that has lost a name to another, and with those that were held for tasks before. */
static int retire(Request *request, const char *id, Error *error) {
    auto_json json_t *needed = NULL;
    int r;

    /* A task store that is down must not fail a build. */
    if (task_images_list(request, &needed, &(Error){0}) < 0)
        task_connection_close(&request->service->tasks);
    if (held_image_is_needed(needed, id))
        r = hold_if_nameless(request, id, error);
    else
        r = remove_if_nameless(request, id, error);
    if (r < 0)
        return r;
    return release_held_images(request, needed, error);
}

int tenant_image_tag(Request *request, const char *image, const char *name, Error *error) {
    ImageName parsed, id, earlier_id;

    int r = built_image_parse_name(name, &parsed, error);
    if (r < 0)
        return r;
    auto_close int lock = lock_names(request, error);
    if (lock < 0)
        return lock;
    r = tenant_image_require(request, image, &id, error);
    if (r < 0)
        return r;
    int had_image = tenant_image_find(request, parsed.text, &earlier_id, error);
    if (had_image < 0)
        return had_image;
    r = write_name(request, parsed.text, id.text, error);
    if (r < 0)
        return r;
    return had_image ? retire(request, earlier_id.text, error) : 0;
}

/* A cache goes with the last tag of its name. Returns how many snapshots were removed. */
static int remove_unused_cache(Request *request, const char *name, Error *error) {
    ImageName cache = built_image_untagged(name);
    const char *tenant = request->caller.tenant;
    Sql *sql = &request->service->registry;

    int tags = sql_run(sql, error,
                       "SELECT 1 FROM image_names WHERE tenant = $1 AND instr(name || ':', $2 || ':') = 1",
                       SQL_TEXT(tenant), SQL_TEXT(cache.text));
    if (tags != 0)
        return MIN(tags, 0);
    return build_cache_remove(tenant, cache.text, error);
}

static int take_name_away(Request *request, const char *name, Error *error) {
    int r = delete_name(request, name, error);
    if (r < 0)
        return r;
    return remove_unused_cache(request, name, error);
}

/* Builds that have all failed leave a cache and no image. */
static int remove_lone_cache(Request *request, const char *name, Error *error) {
    ImageName parsed;

    if (built_image_parse_name(name, &parsed, &(Error){0}) < 0)
        return built_image_missing(name, error);
    int r = remove_unused_cache(request, parsed.text, error);
    if (r == 0)
        return built_image_missing(name, error);
    return MIN(r, 0);
}

int tenant_image_remove(Request *request, const char *name, Error *error) {
    auto_json json_t *names = NULL;
    ImageName id, parsed;

    auto_close int lock = lock_names(request, error);
    if (lock < 0)
        return lock;
    int r = tenant_image_find(request, name, &id, error);
    if (r < 0)
        return r;
    if (r == 0)
        return remove_lone_cache(request, name, error);
    if (built_image_parse_name(name, &parsed, &(Error){0}) >= 0)
        r = description_return(json_pack("[s]", parsed.text), &names, error);
    else
        r = tenant_image_names(request, id.text, &names, error);

    for (size_t i = 0; r >= 0 && i < json_array_size(names); i++)
        r = take_name_away(request, json_string_value(json_array_get(names, i)), error);
    if (r < 0)
        return r;
    return remove_if_nameless(request, id.text, error);
}

static int set_image(json_t *order, const char *name, Error *error) {
    if (json_object_set_new(order, "image", json_string(name)) < 0)
        return error_oom(error);
    return 0;
}

static int read_sizes(const char *id, Settings *sizes, Error *error) {
    auto_json json_t *description = NULL;

    int r = client_image_describe(id, &description, error);
    if (r < 0)
        return r;
    return built_image_apply_sizes(description, sizes, error);
}

int tenant_image_resolve_order(Request *request, json_t *order, Settings *ret_sizes, Error *error) {
    const char *name = json_get_text(order, "image", NULL);
    ImageName id;

    if (!name)
        return 0;
    /* The uid is the caller's own, so the host looks for the id only among that user's images. */
    if (request->caller.is_user && built_image_has_id(name) && strlen(name) == IMAGE_ID_LENGTH)
        return set_image(order, built_image_lent_name(name, request->caller.uid).text, error);

    bool is_of_host = request->caller.is_user || json_get_flag(order, ORDER_HOST_IMAGE);
    int found = is_of_host ? 0 : tenant_image_find(request, name, &id, error);
    if (found < 0)
        return found;
    if (found) {
        int r = read_sizes(id.text, ret_sizes, error);
        return r < 0 ? r : set_image(order, id.text, error);
    }
    /* The host would let any tenant start from any tenant's image, since sbx-api owns them all. */
    if (name_valid(name) && !built_image_has_id(name))
        return 0;
    return blame_member(&request->blame, "image", refuse(error, "bad_image", "you have no image %s", name));
}
