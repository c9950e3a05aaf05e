#include "template-find.h"

#include "image.h"
#include "paths.h"
#include "service-images.h"
#include "template-map.h"
#include "tenant-images.h"

#define BUILT_IN_MAP "base=dev e2bdev/base=dev code-interpreter-v1=data e2bdev/code-interpreter=data"

int template_refuse_missing(const char *text, Error *error) {
    return refuse(error, "no_image", "template '%.200s' not found", text);
}

static int find_by_tag(Request *request, const TemplateName *name, ImageName *ret_id, Error *error) {
    ImageName image_name;

    if (template_image_name(name->id, name->tag.text, &image_name, &(Error){0}) < 0)
        return 0;
    return tenant_image_find(request, image_name.text, ret_id, error);
}

static int find_by_build(Request *request, const TemplateName *name, ImageName *ret_id, Error *error) {
    auto_template_store TemplateStore store = {0};
    auto_json json_t *build = NULL;

    if (strlen(name->tag.text) != BUILD_ID_SIZE - 1)
        return 0;
    int r = template_store_open(request, &store, error);
    if (r < 0)
        return r;
    r = builds_find(&store, name->id, name->tag.text, &build, error);
    if (r <= 0)
        return r;
    return tenant_image_find(request, json_get_text(build, "image", ""), ret_id, error);
}

int template_find_own(Request *request, const char *text, Template *ret, Error *error) {
    Template template = {.is_own = true};
    ImageName id;

    if (template_name_parse(request->caller.tenant, text, &template.name, &(Error){0}) < 0)
        return 0;
    int r = find_by_tag(request, &template.name, &id, error);
    if (r == 0)
        r = find_by_build(request, &template.name, &id, error);
    /* An image from sbx's own API may have capitals in its name, or be named by its id. */
    if (r == 0)
        r = tenant_image_find(request, text, &id, error);
    if (r <= 0)
        return r;
    memcpy(template.image, id.text, sizeof id.text);
    *ret = template;
    return 1;
}

static bool is_in_map(const Service *service, const char *text, char ret_image[static NAME_LENGTH_MAX + 1]) {
    const char *admins = service->host.of[KEY_E2B_TEMPLATES].text;
    const char *name = text_after(text, "docker.io/library/") ?: text_after(text, "docker.io/") ?: text;
    const char *end = text_suffix(name, ":latest") ?: text_suffix(name, ":" TEMPLATE_DEFAULT_TAG);
    char plain[256];

    if (template_map_find(admins, text, ret_image))
        return true;
    size_t length = end ? (size_t)(end - name) : strlen(name);
    if (length >= sizeof plain)
        return false;
    snprintf(plain, sizeof plain, "%.*s", (int)length, name);
    return template_map_find(admins, plain, ret_image) || template_map_find(BUILT_IN_MAP, plain, ret_image);
}

static bool host_has_image(const char *name) {
    char path[PATH_MAX];

    snprintf(path, sizeof path, SBX_IMAGES_DIR "/%s/" IMAGE_MANIFEST, name);
    return image_check_name(name, &(Error){0}) >= 0 && access(path, F_OK) == 0;
}

int template_find_in_map(const Service *service, const char *text, char ret_image[static NAME_LENGTH_MAX + 1],
                         Error *error) {
    if (!is_in_map(service, text, ret_image))
        return 0;
    if (!host_has_image(ret_image))
        return refuse(
            error, "no_image",
            "template '%.200s' not found: it stands for the image %s, which the host's admin has not built",
            text, ret_image);
    return 1;
}

int template_find(Request *request, const char *text, Template *ret, Error *error) {
    Template template = {0};

    int r = template_find_own(request, text, ret, error);
    if (r != 0)
        return MIN(r, 0);

    bool is_name = template_name_parse(request->caller.tenant, text, &template.name, &(Error){0}) >= 0;
    r = template_find_in_map(request->service, text, template.image, error);
    if (r < 0)
        return r;
    if (r == 0) {
        bool has_default_tag = is_name && str_equal(template.name.tag.text, TEMPLATE_DEFAULT_TAG);
        if (!has_default_tag || !host_has_image(template.name.id))
            return template_refuse_missing(text, error);
        memcpy(template.image, template.name.id, sizeof template.image);
    }

    /* A name in the map may be that of a registry's image, which is no id. */
    if (!is_name) {
        memcpy(template.name.id, template.image, sizeof template.image);
        memcpy(template.name.name, template.image, sizeof template.image);
    }
    *ret = template;
    return 0;
}

int template_read_own(Request *request, const Template *template, json_t **ret_image, json_t **ret_state,
                      Error *error) {
    auto_template_store TemplateStore store = {0};
    auto_json json_t *build = NULL;

    int r = template_store_open(request, &store, error);
    if (r < 0)
        return r;
    r = builds_find_by_image(&store, template->image, &build, error);
    if (r < 0)
        return r;
    r = images_get(request, template->image, ret_image, error);
    if (r < 0)
        return r;
    *ret_state = build ? sql_json(build, "state") : NULL;
    return 0;
}

int template_list_tags(Request *request, const char *id, json_t **ret, Error *error) {
    auto_json json_t *images = json_array(), *tags = json_object();
    json_t *image, *name;
    size_t i, j;

    int r = images_append_own(request, images, error);
    if (r < 0)
        return r;
    json_array_foreach (images, i, image)
        json_array_foreach (json_object_get(image, "names"), j, name) {
            const char *tag = template_tag_of_image_name(id, json_string_value(name));
            if (tag && json_object_set(tags, tag, image) < 0)
                return error_oom(error);
        }
    return description_return(TAKE(tags), ret, error);
}
