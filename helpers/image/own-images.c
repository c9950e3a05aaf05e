#include "own-images.h"

#include "build-cache.h"
#include "client-image.h"
#include "paths.h"

/* The host's images can be managed by somebody who may not use sbx, and on a system where it does not run. */
static bool can_have_own_images(const ImageOptions *options) {
    return str_equal(options->images, SBX_IMAGES_DIR) && eaccess(SBX_LAUNCH_SOCKET, W_OK) == 0;
}

/* It has the members of a host's image, and those of the description. */
static json_t *make_row(const json_t *image, const char *name) {
    const char *problem = json_get_text(image, "problem", NULL);
    json_t *row = json_copy((json_t *)image);

    json_t *members = json_pack(
        "{s:s,s:s,s:s*,s:b,s:O,s:I,s:o,s:n,s:n,s:n}", "name", name, "state", problem ? "unusable" : "ready",
        "error", problem, "own", true, "size", json_object_get(image, "size_bytes"), "built",
        (json_int_t)(json_get_number(image, "created_usec", 0) / SECOND), "description",
        json_sprintf("Your own build, %s", json_get_text(image, "id", "")), "suite", "kernel", "path");
    json_object_update_new(row, members);
    return row;
}

int list_own_images(const ImageOptions *options, json_t *rows, Error *error) {
    auto_json json_t *images = json_array();
    const json_t *image;
    size_t i;

    if (!can_have_own_images(options))
        return 0;
    Error failure = {0};
    if (client_image_list(images, &failure) < 0)
        say("your own images are left out: %s", failure.message);
    json_array_foreach (images, i, image) {
        const json_t *names = json_object_get(image, "names");

        for (size_t n = 0; n < MAX(json_array_size(names), 1); n++) {
            const char *name = json_string_value(json_array_get(names, n)) ?: json_get_text(image, "id", "");
            if (json_array_append_new(rows, make_row(image, name)) < 0)
                return error_oom(error);
        }
    }
    return 0;
}

static bool is_tag_of(const char *name, const char *untagged) {
    const char *rest = text_after(name, untagged);

    return rest && (rest[0] == '\0' || rest[0] == ':');
}

/* All tags of a name share a cache, which goes with the last of them. */
static int remove_unused_cache(const char *name, const json_t *remaining, Error *error) {
    ImageName cache = built_image_untagged(name);
    const json_t *image;
    size_t i;

    json_array_foreach (remaining, i, image) {
        const json_t *names = json_object_get(image, "names");
        for (size_t n = 0; n < json_array_size(names); n++)
            if (is_tag_of(json_string_value(json_array_get(names, n)), cache.text))
                return 0;
    }
    return build_cache_remove(/* tenant= */ NULL, cache.text, error);
}

static int remove_with_caches(const char *name, Error *error) {
    auto_json json_t *image = NULL, *remaining = json_array();

    int r = client_image_describe(name, &image, error);
    if (r < 0)
        return r;
    r = client_image_remove(name, error);
    if (r < 0)
        return r;
    r = client_image_list(remaining, error);

    const json_t *names = json_object_get(image, "names");
    for (size_t i = 0; r >= 0 && i < json_array_size(names); i++)
        r = remove_unused_cache(json_string_value(json_array_get(names, i)), remaining, error);
    return r;
}

int remove_own_image(const ImageOptions *options, Error *error) {
    if (!can_have_own_images(options))
        return 0;
    /* If this fails, it must not be taken for "none": root would remove the host's image of that name. */
    int r = client_image_find(options->name, &(ImageName){0}, error);
    if (r < 0)
        return r;
    if (r == 0 && (!name_valid(options->name) || built_image_has_id(options->name)))
        return built_image_missing(options->name, error);
    if (r == 0)
        return 0;
    r = remove_with_caches(options->name, error);
    return r < 0 ? r : 1;
}

static int describe(const char *name, json_t **ret, Error *error) {
    auto_json json_t *image = NULL;

    int r = client_image_describe(name, &image, error);
    if (r < 0)
        return r;
    *ret = make_row(image, name);
    return *ret ? 0 : error_oom(error);
}

int tag_own_image(const ImageOptions *options, json_t **ret, Error *error) {
    int r = client_image_tag(options->source, options->name, error);
    if (r < 0)
        return r;
    return describe(options->name, ret, error);
}

int warm_own_image(const ImageOptions *options, json_t **ret, Error *error) {
    int r = client_image_warm(&(NewImage){.id = options->name}, error);
    if (r < 0)
        return r;
    return describe(options->name, ret, error);
}
