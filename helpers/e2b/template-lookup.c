#include "template-lookup.h"

#include "template-find.h"
#include "tenant-images.h"

static int add_defaults(Request *request, const Template *template, json_t *found, Error *error) {
    auto_json json_t *image = NULL, *state = NULL;

    int r = template_read_own(request, template, &image, &state, error);
    if (r < 0)
        return r;
    /* An image always has a folder. If no step has chosen it, each command starts in its user's home. */
    bool has_folder = !state || json_get_text(state, "folder", "")[0] != '\0';
    json_t *defaults = json_pack("{s:s,s:O*}", "user", json_get_text(image, "user", "root"), "folder",
                                 has_folder ? json_object_get(image, "cwd") : NULL);
    if (json_object_update_new(found, defaults) < 0)
        return error_oom(error);
    return 0;
}

int template_lookup(Call *call, const char *name, json_t **ret, Error *error) {
    Template template;

    int r = template_find(&call->request, name, &template, error);
    if (r < 0)
        return r;
    auto_json json_t *found =
        json_pack("{s:s,s:s,s:{s:s,s:b}}", "id", template.name.id, "alias", template.name.name, "order",
                  "image", template.image, ORDER_HOST_IMAGE, !template.is_own);
    if (!found)
        return error_oom(error);
    if (template.is_own) {
        r = add_defaults(&call->request, &template, found, error);
        if (r < 0)
            return r;
    }
    *ret = TAKE(found);
    return 0;
}
