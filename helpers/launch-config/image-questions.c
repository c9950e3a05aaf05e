#include "image-questions.h"

#include "built-image.h"
#include "file.h"
#include "snapshot-store.h"

static uint64_t largest_size(Part part) {
    if (part == PART_BASE)
        return SNAPSHOT_BASE_MAX;
    return part == PART_SANDBOX ? BUILT_IMAGE_CONFIG_MAX : 0;
}

int check_image_sizes(const json_t *sizes, Error *error) {
    PART_EACH (part, PARTS_ALL) {
        uint64_t size = json_get_number(sizes, part_names[part], 0);
        uint64_t most = largest_size(part);

        if (size > most || (size == 0 && most > 0)) {
            error_set(error, EINVAL, "the image's %s has a wrong size", part_names[part]);
            return error_reason(error, EINVAL, "bad_image");
        }
    }
    return 0;
}

static uid_t caller_of(const json_t *request) {
    return (uid_t)json_get_number(request, "caller", UINT32_MAX);
}

static int check_room_for_name(uid_t owner, const char *id, const ImageName *name, Error *error) {
    auto_json json_t *names = NULL;

    auto_close int image = dir_open(AT_FDCWD, snapshot_path(owner, id, SNAPSHOT_IMAGE).text);
    if (image < 0)
        return built_image_missing(id, error);
    auto_close int folder = dir_open(image, "..");
    int r = built_image_names(folder, &names);
    if (r < 0)
        return error_system(error, r, "cannot read the names of your images");
    if (json_object_size(names) < BUILT_IMAGE_NAMES_MAX || json_object_get(names, name->text))
        return 0;
    error_set(error, EMLINK, "your images have the limit of %d names; remove one", BUILT_IMAGE_NAMES_MAX);
    return error_reason(error, EMLINK, "over_limit");
}

int answer_image_name(const json_t *request, json_t *answer, Error *error) {
    const char *id = json_get_text(request, "image", NULL);
    ImageName name;

    int r = built_image_parse_name(json_get_text(request, "image_name", ""), &name, error);
    if (r < 0)
        return r;
    if (id && (!name_valid(id) || !built_image_has_id(id)))
        return built_image_missing(id, error);
    if (id) {
        r = check_room_for_name(caller_of(request), id, &name, error);
        if (r < 0)
            return r;
    }
    if (json_object_set_new(answer, "entry", json_string(built_image_name_entry(&name).text)) < 0)
        return error_oom(error);
    return 0;
}
