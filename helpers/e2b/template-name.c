#include "template-name.h"

#include <ctype.h>

#include "refusal.h"
#include "text-hash.h"

/* This leaves room for a tag. */
#define ID_LENGTH_MAX 48
#define ID_HASH_LENGTH 12
/* To sbx, NAME:latest is NAME. To E2B it is a tag like any other, and no tag of E2B's has capitals. */
#define LATEST_AS_STORED "LATEST"

/* Copies `length` bytes in lower case, and returns whether they make a name. */
static bool copy_name(char *out, size_t out_size, const char *text, size_t length) {
    if (length == 0 || length >= out_size)
        return false;
    for (size_t i = 0; i < length; i++)
        out[i] = (char)tolower((unsigned char)text[i]);
    out[length] = '\0';
    return strspn(out, "abcdefghijklmnopqrstuvwxyz0123456789_.-") == length;
}

static int parse_tag(const char *text, TemplateTag *ret, Error *error) {
    if (copy_name(ret->text, sizeof ret->text, text, strlen(text)))
        return 0;
    return refuse(error, "bad_request", "invalid tag '%.100s': " NAME_RULE, text);
}

static void derive_id(TemplateName *template) {
    if (strlen(template->name) <= ID_LENGTH_MAX) {
        snprintf(template->id, sizeof template->id, "%.*s", ID_LENGTH_MAX, template->name);
        return;
    }
    snprintf(template->id, sizeof template->id, "%.*s-%.*s", ID_LENGTH_MAX - ID_HASH_LENGTH - 1,
             template->name, ID_HASH_LENGTH, hash_texts("template", template->name).text);
}

int template_name_parse(const char *tenant, const char *text, TemplateName *ret, Error *error) {
    TemplateName template = {.tag = {TEMPLATE_DEFAULT_TAG}};
    const char *name = text;

    if (strncasecmp(name, tenant, strlen(tenant)) == 0 && name[strlen(tenant)] == '/')
        name += strlen(tenant) + 1;
    const char *end = strchrnul(name, ':');
    if (!copy_name(template.name, sizeof template.name, name, (size_t)(end - name)))
        return refuse(error, "bad_request",
                      "invalid template name '%.200s': use 1 to %d letters, digits, '_', '.' or '-'", text,
                      TEMPLATE_NAME_MAX);

    template.has_tag = *end == ':';
    if (template.has_tag) {
        int r = parse_tag(end + 1, &template.tag, error);
        if (r < 0)
            return r;
    }
    derive_id(&template);
    *ret = template;
    return 0;
}

int template_tags_parse(const TemplateName *template, const json_t *array, char ***tags, Error *error) {
    const json_t *item;
    size_t i;

    if (array && !json_is_null(array) && !json_is_array(array))
        return refuse(error, "bad_request", "tags must be an array");
    if (json_array_size(array) > TEMPLATE_TAGS_MAX)
        return refuse(error, "bad_request", "a request may have at most %d tags", TEMPLATE_TAGS_MAX);
    json_array_foreach (array, i, item) {
        TemplateTag tag;

        int r = parse_tag(json_string_value(item) ?: "", &tag, error);
        if (r < 0)
            return r;
        r = template_image_name(template->id, tag.text, &(ImageName){0}, error);
        if (r < 0)
            return r;
        if (!strv_contains(*tags, tag.text) && strv_add(tags, tag.text) < 0)
            return error_oom(error);
    }
    return 0;
}

int template_image_name(const char *id, const char *tag, ImageName *ret, Error *error) {
    char text[2 * sizeof ret->text];

    if (str_equal(tag, TEMPLATE_DEFAULT_TAG))
        return built_image_parse_name(id, ret, error);
    snprintf(text, sizeof text, "%s:%s", id, str_equal(tag, "latest") ? LATEST_AS_STORED : tag);
    if (strlen(text) > NAME_LENGTH_MAX)
        return refuse(error, "bad_request",
                      "invalid tag '%s': a tag of the template %s may have %zu characters", tag, id,
                      NAME_LENGTH_MAX - 1 - strlen(id));
    return built_image_parse_name(text, ret, error);
}

const char *template_tag_of_image_name(const char *id, const char *image_name) {
    const char *rest = text_after(image_name, id);

    if (!rest)
        return NULL;
    if (rest[0] == '\0')
        return TEMPLATE_DEFAULT_TAG;
    if (rest[0] != ':')
        return NULL;
    return str_equal(rest + 1, LATEST_AS_STORED) ? "latest" : rest + 1;
}
