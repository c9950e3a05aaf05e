#include "template-map.h"

#define BLANKS " \t"
#define TEMPLATE_LENGTH_MAX 255
#define TEMPLATE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.:/@-"

typedef struct Mapping {
    char template[TEMPLATE_LENGTH_MAX + 1];
    char image[NAME_LENGTH_MAX + 1];
} Mapping;

/* Reads the next word. Returns 1, or 0 at the end of the map. */
static int next_mapping(const char **rest, Mapping *ret, Error *error) {
    const char *word = *rest + strspn(*rest, BLANKS);
    size_t length = strcspn(word, BLANKS), before = strspn(word, TEMPLATE_CHARACTERS);

    if (length == 0)
        return 0;
    *rest = word + length;
    if (before == 0 || before > TEMPLATE_LENGTH_MAX || word[before] != '=')
        return error_set(error, EINVAL, "'%.*s' is not TEMPLATE=IMAGE, such as base=dev",
                         (int)MIN(length, 300U), word);

    size_t after = length - before - 1;
    snprintf(ret->template, sizeof ret->template, "%.*s", (int)before, word);
    snprintf(ret->image, sizeof ret->image, "%.*s", (int)after, word + before + 1);
    if (after > NAME_LENGTH_MAX || !name_valid(ret->image))
        return error_set(error, EINVAL, "the image for the template %s has a bad name; " NAME_RULE,
                         ret->template);
    return 1;
}

int template_map_check(const char *map, Error *error) {
    for (;;) {
        int r = next_mapping(&map, &(Mapping){0}, error);
        if (r <= 0)
            return r;
    }
}

bool template_map_find(const char *map, const char *template, char ret_image[static NAME_LENGTH_MAX + 1]) {
    Mapping mapping;
    bool is_found = false;

    while (map && next_mapping(&map, &mapping, &(Error){0}) > 0) {
        if (strcasecmp(mapping.template, template) != 0)
            continue;
        memcpy(ret_image, mapping.image, sizeof mapping.image);
        is_found = true;
    }
    return is_found;
}
