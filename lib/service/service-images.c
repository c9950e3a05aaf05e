/* Operations on a tenant's own images. */
#include "service-images.h"

#include "build-sandbox.h"
#include "client-image.h"
#include "order.h"
#include "resource.h"
#include "rights.h"
#include "storage-quota.h"
#include "tenant-images.h"

int images_check_right(const Request *request, Error *error) {
    if (json_get_flag(request->caller.rights, "build"))
        return 0;
    return refuse(error, "not_allowed",
                  "only a key whose rights include \"build\" may build or change images");
}

/* Adds the members vcpus, memory_mib and disk_mib, for those sizes that the image has. */
static int add_sizes(const json_t *stored, json_t *to, Error *error) {
    ON_EXIT(settings_done) Settings sizes = {0};

    int r = built_image_apply_sizes(stored, &sizes, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < BUILT_IMAGE_SIZE_COUNT; i++) {
        Key key = built_image_sizes[i].key;
        if (sizes.of[key].text)
            order_set(to, key, sizes.of[key].number);
    }
    return 0;
}

static int describe(Request *request, const char *id, json_t **ret, Error *error) {
    auto_json json_t *stored = NULL, *names = NULL;

    int r = client_image_describe(id, &stored, error);
    if (r < 0)
        return r;
    r = tenant_image_names(request, id, &names, error);
    if (r < 0)
        return r;

    auto_json json_t *image = json_pack(
        "{s:s,s:s,s:b,s:O,s:o*,s:O,s:O,s:O*,s:O*,s:O*,s:O*,s:O*,s:O*}", "id", id, "object", "image", "own",
        true, "names", names, "created", describe_seconds(stored, "created_usec"), "size_bytes",
        json_object_get(stored, "size_bytes"), "started_guest_bytes",
        json_object_get(stored, "started_guest_bytes"), "user", json_object_get(stored, "user"), "cwd",
        json_object_get(stored, "working_directory"), "start_command",
        json_object_get(stored, "start_command"), "ready_command", json_object_get(stored, "ready_command"),
        "command", json_object_get(stored, "command"), "entrypoint", json_object_get(stored, "entrypoint"));
    r = add_sizes(stored, image, error);
    if (r < 0)
        return r;
    return description_return(TAKE(image), ret, error);
}

int images_get(Request *request, const char *image, json_t **ret, Error *error) {
    ImageName id;

    int r = tenant_image_require(request, image, &id, error);
    if (r < 0)
        return r;
    return describe(request, id.text, ret, error);
}

int images_append_own(Request *request, json_t *list, Error *error) {
    auto_json json_t *rows = NULL;
    const json_t *row;
    size_t i;

    if (request->caller.is_user)
        return 0;
    int r = resource_list(request, RESOURCE_IMAGE, &(Page){.limit = UINT32_MAX}, &rows, error);
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        json_t *image = NULL;

        r = describe(request, json_get_text(row, "id", ""), &image, error);
        if (r >= 0)
            json_array_append_new(list, image);
        else if (has_reason(error, "no_image"))
            *error = (Error){0}; /* It was deleted after the rows were read. */
        else
            return r;
    }
    return 0;
}

int images_tag(Request *request, const char *image, const char *name, json_t **ret, Error *error) {
    int r = images_check_right(request, error);
    if (r < 0)
        return r;
    r = tenant_image_tag(request, image, name, error);
    if (r < 0)
        return r;
    return images_get(request, name, ret, error);
}

int images_delete(Request *request, const char *image, Error *error) {
    int r = images_check_right(request, error);
    if (r < 0)
        return r;
    return tenant_image_remove(request, image, error);
}

/* The guest has the image's sizes, which another key of the tenant's may have chosen. */
static int choose_guest(Request *request, const char *id, const json_t *wanted, Settings *ret, Error *error) {
    auto_json json_t *order = json_copy((json_t *)wanted), *stored = NULL;
    const char *member = NULL;

    int r = client_image_describe(id, &stored, error);
    if (r < 0)
        return r;
    r = add_sizes(stored, order, error);
    if (r < 0)
        return r;
    r = rights_apply_to_sandbox(request, order, error);
    if (r < 0)
        return r;
    r = order_to_settings(order, ret, &member, error);
    return r < 0 ? blame_member(&request->blame, member, r) : 0;
}

int images_warm(Request *request, const char *image, const json_t *order, json_t **ret, Error *error) {
    ON_EXIT(save_turn_done) SaveTurn turn = save_turn_new(request);
    ON_EXIT(settings_done) Settings guest = {0};
    ImageName id;

    int r = images_check_right(request, error);
    if (r < 0)
        return r;
    r = tenant_image_require(request, image, &id, error);
    if (r < 0)
        return r;
    r = choose_guest(request, id.text, order, &guest, error);
    if (r < 0)
        return r;

    NewImage warmed = {
        .id = id.text,
        .guest = &guest,
        .before_keep = save_turn_take,
        .after_keep = save_turn_release,
        .userdata = &turn,
        .start = build_sandbox_start,
        .start_userdata = request,
    };
    r = client_image_warm(&warmed, error);
    if (r < 0)
        return r;
    return describe(request, id.text, ret, error);
}
