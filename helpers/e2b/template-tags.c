#include "template-tags.h"

#include "members.h"
#include "service-images.h"
#include "snapshot-names.h"
#include "template-find.h"
#include "timestamps.h"

static int parse_name(const Call *call, const char *text, TemplateName *ret, Error *error) {
    return template_name_parse(call->request.caller.tenant, text, ret, error);
}

/* Returns 1 with the id of a template of the tenant's that has that name, whatever its tags are, or 0. */
static int find_any_tag(Call *call, const char *text, TemplateName *ret, Error *error) {
    auto_json json_t *tags = NULL;

    if (parse_name(call, text, ret, &(Error){0}) < 0 || ret->has_tag)
        return 0;
    int r = template_list_tags(&call->request, ret->id, &tags, error);
    if (r < 0)
        return r;
    return json_object_size(tags) > 0;
}

static int reply_with_alias(Call *call, const char *id, bool is_public, Error *error) {
    return call_reply_json(call, 200, json_pack("{s:s,s:b}", "templateID", id, "public", is_public), error);
}

int handle_find_alias(Call *call, Error *error) {
    const char *text = call_argument(call, "alias");
    auto_json json_t *snapshot = NULL;
    Template template;

    int r = snapshot_lookup(call, text, &snapshot, error);
    if (r != 0)
        return r < 0 ? r : reply_with_alias(call, json_get_text(snapshot, "id", text), false, error);
    r = find_any_tag(call, text, &template.name, error);
    if (r != 0)
        return r < 0 ? r : reply_with_alias(call, template.name.id, false, error);
    r = template_find(&call->request, text, &template, error);
    if (r < 0)
        return r;
    return reply_with_alias(call, template.name.id, !template.is_own, error);
}

/* The SDKs need a UUID also for an image from sbx's own API, which no build of this front's has made. */
static int find_build_id(Request *request, const char *image, BuildId *ret, Error *error) {
    auto_template_store TemplateStore store = {0};
    auto_json json_t *build = NULL;

    int r = template_store_open(request, &store, error);
    if (r < 0)
        return r;
    r = builds_find_by_image(&store, image, &build, error);
    if (r < 0)
        return r;
    if (r > 0)
        snprintf(ret->text, sizeof ret->text, "%s", json_get_text(build, "id", ""));
    else
        *ret = build_id_from_hash(hash_texts("image", image));
    return 0;
}

/* Reads a body that has the template in `member`, and its tags. */
static int read_tag_request(Call *call, const char *member, json_t **ret_body, TemplateName *ret_name,
                            char ***tags, Error *error) {
    int r = images_check_right(&call->request, error);
    if (r < 0)
        return r;
    r = call_read_json(call, ret_body, error);
    if (r < 0)
        return r;
    r = parse_name(call, json_get_text(*ret_body, member, ""), ret_name, error);
    if (r < 0)
        return r;
    r = template_tags_parse(ret_name, member_get(*ret_body, "tags"), tags, error);
    if (r < 0)
        return r;
    if (!*tags)
        return refuse(error, "bad_request", "tags must have at least one tag");
    return 0;
}

static int assign_tag(Request *request, const Template *template, const char *tag, Error *error) {
    auto_json json_t *description = NULL;
    ImageName name;

    int r = template_image_name(template->name.id, tag, &name, error);
    if (r < 0)
        return r;
    return images_tag(request, template->image, name.text, &description, error);
}

int handle_assign_tags(Call *call, Error *error) {
    auto_json json_t *body = NULL;
    auto_strv char **tags = NULL;
    Template template;
    BuildId build;

    int r = read_tag_request(call, "target", &body, &template.name, &tags, error);
    if (r < 0)
        return r;
    const char *target = json_get_text(body, "target", "");
    r = template_find_own(&call->request, target, &template, error);
    if (r <= 0)
        return r < 0 ? r : template_refuse_missing(target, error);

    STRV_EACH (tag, tags) {
        r = assign_tag(&call->request, &template, *tag, error);
        if (r < 0)
            return r;
    }
    r = find_build_id(&call->request, template.image, &build, error);
    if (r < 0)
        return r;
    return call_reply_json(
        call, 201, json_pack("{s:s,s:o}", "buildID", build.text, "tags", json_from_strv(tags)), error);
}

/* Returns 1, or 0 if the template has no such tag. The image goes with its last one. */
static int remove_tag(Request *request, const char *id, const char *tag, Error *error) {
    ImageName name;

    int r = template_image_name(id, tag, &name, error);
    if (r < 0)
        return r;
    r = images_delete(request, name.text, error);
    if (r >= 0)
        return 1;
    if (!has_reason(error, "no_image"))
        return r;
    *error = (Error){0};
    return 0;
}

/* It gives no_image for a template that has no tag. */
static int require_tags(Request *request, const TemplateName *name, json_t **ret, Error *error) {
    int r = template_list_tags(request, name->id, ret, error);
    if (r < 0)
        return r;
    return json_object_size(*ret) > 0 ? 0 : template_refuse_missing(name->name, error);
}

int handle_remove_tags(Call *call, Error *error) {
    auto_json json_t *body = NULL, *existing = NULL;
    auto_strv char **tags = NULL;
    TemplateName name;

    int r = read_tag_request(call, "name", &body, &name, &tags, error);
    if (r < 0)
        return r;
    if (name.has_tag)
        return refuse(error, "bad_request", "name must have no tag; put the tags to remove in tags");
    if (strv_contains(tags, TEMPLATE_DEFAULT_TAG))
        return refuse(error, "bad_request",
                      "the tag '" TEMPLATE_DEFAULT_TAG "' cannot be removed; delete the template");
    r = require_tags(&call->request, &name, &existing, error);
    if (r < 0)
        return r;

    STRV_EACH (tag, tags) {
        r = remove_tag(&call->request, name.id, *tag, error);
        if (r < 0)
            return r;
    }
    return call_reply_empty(call, 204, error);
}

int handle_list_tags(Call *call, Error *error) {
    auto_json json_t *tags = NULL, *list = json_array();
    TemplateName name;
    const char *tag;
    json_t *image;

    int r = parse_name(call, call_argument(call, "template"), &name, error);
    if (r < 0)
        return r;
    r = require_tags(&call->request, &name, &tags, error);
    if (r < 0)
        return r;
    json_object_foreach (tags, tag, image) {
        usec_t created = (usec_t)(json_number_value(json_object_get(image, "created")) * SECOND);
        BuildId build;

        r = find_build_id(&call->request, json_get_text(image, "id", ""), &build, error);
        if (r < 0)
            return r;
        json_t *item = json_pack("{s:s,s:s,s:o}", "tag", tag, "buildID", build.text, "createdAt",
                                 timestamp_to_json(created));
        if (json_array_append_new(list, item) < 0)
            return error_oom(error);
    }
    return call_reply_json(call, 200, TAKE(list), error);
}

/* Returns how many things were removed. */
static int remove_all_tags(Request *request, const char *id, Error *error) {
    auto_json json_t *tags = NULL;
    const char *tag;
    json_t *image;

    int r = template_list_tags(request, id, &tags, error);
    if (r < 0)
        return r;
    /* Builds that have all failed leave a cache, which goes by the template's plain name. */
    if (json_object_size(tags) == 0)
        return remove_tag(request, id, TEMPLATE_DEFAULT_TAG, error);
    json_object_foreach (tags, tag, image) {
        r = remove_tag(request, id, tag, error);
        if (r < 0)
            return r;
    }
    return (int)json_object_size(tags);
}

/* Returns as remove_all_tags() does. */
static int remove_template(Request *request, const TemplateName *name, Error *error) {
    auto_template_store TemplateStore store = {0};

    int r = template_store_open(request, &store, error);
    if (r < 0)
        return r;
    r = builds_count_running(&store, name->id, error);
    if (r < 0)
        return r;
    /* The build would bring the template back. */
    if (r > 0)
        return refuse(error, "not_finished", "the template %s is being built; wait for that build to end",
                      name->name);

    int tags = remove_all_tags(request, name->id, error);
    if (tags < 0)
        return tags;
    int builds = builds_forget(&store, name->id, error);
    return builds < 0 ? builds : tags + builds;
}

static int remove_template_or_tag(Call *call, const char *text, Error *error) {
    TemplateName name;

    /* A snapshot that is gone must give 404, also to a key that may not build. */
    if (parse_name(call, text, &name, &(Error){0}) < 0)
        return 0;
    if (images_check_right(&call->request, &(Error){0}) < 0) {
        auto_json json_t *tags = NULL;

        int r = require_tags(&call->request, &name, &tags, error);
        return r < 0 ? r : images_check_right(&call->request, error);
    }
    if (name.has_tag)
        return remove_tag(&call->request, name.id, name.tag.text, error);
    return remove_template(&call->request, &name, error);
}

int handle_remove_template(Call *call, Error *error) {
    const char *text = call_argument(call, "template");

    int r = snapshot_remove_named(call, text, error);
    if (r == 0)
        r = remove_template_or_tag(call, text, error);
    if (r <= 0)
        return r < 0 ? r : template_refuse_missing(text, error);
    return call_reply_empty(call, 204, error);
}
