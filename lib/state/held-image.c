#include "held-image.h"

#include "text.h"

ImageName held_image_name(const char *id) {
    ImageName name;

    snprintf(name.text, sizeof name.text, HELD_IMAGE_PREFIX "%.*s", IMAGE_ID_LENGTH, id);
    return name;
}

bool held_image_is_needed(const json_t *needed, const char *id) {
    if (!json_is_array(needed))
        return true;
    for (size_t i = 0; i < json_array_size(needed); i++)
        if (str_equal(json_string_value(json_array_get(needed, i)) ?: "", id))
            return true;
    return false;
}

bool held_image_can_go(const json_t *needed, const char *name, const char *id) {
    return str_equal(name, held_image_name(id).text) && !held_image_is_needed(needed, id);
}
