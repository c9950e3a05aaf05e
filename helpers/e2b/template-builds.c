#include "template-builds.h"

#include "build-uploads.h"
#include "credential.h"
#include "description.h"
#include "machine-size.h"
#include "members.h"
#include "network-order.h"
#include "rights.h"
#include "service-build.h"
#include "snapshot-names.h"
#include "template-context.h"
#include "template-find.h"
#include "template-registry.h"
#include "template-runner.h"

/* E2B waits this long for a template to get ready. */
#define READY_TIMEOUT (10 * MINUTE)
#define DEFAULT_BASE "e2bdev/base"
#define REGISTRY_CA_CREDENTIAL "sbx.e2b.registry-ca"

/* Takes ownership of the members. */
static int add_members(json_t *object, json_t *members, Error *error) {
    return json_object_update_new(object, members) < 0 ? error_oom(error) : 0;
}

/* Gives the BuildRequest for a template, without its Dockerfile. The image gets the first tag. */
static int make_order(Request *request, const char *template, const json_t *wish, json_t **ret,
                      Error *error) {
    const char *tag = json_string_value(json_array_get(json_object_get(wish, "tags"), 0));
    usec_t ceiling = rights_ceiling(request, KEY_TIMEOUT);
    ImageName name;

    int r = template_image_name(template, tag ?: TEMPLATE_DEFAULT_TAG, &name, error);
    if (r < 0)
        return r;
    auto_json json_t *order = json_pack("{s:s,s:I}", "name", name.text, "ready_timeout_seconds",
                                        (json_int_t)MAX(MIN(READY_TIMEOUT, ceiling) / SECOND, 1U));
    r = add_members(order, json_incref(json_object_get(wish, "machine")), error);
    if (r < 0)
        return r;
    r = network_order_all_allowed(request, order, error);
    if (r < 0)
        return r;
    *ret = TAKE(order);
    return 0;
}

/* Requesting a build */

/* The default tag is given only if no other is. */
static int read_tags(const json_t *body, const TemplateName *name, char ***tags, Error *error) {
    int r = template_tags_parse(name, member_get(body, "tags"), tags, error);
    if (r < 0)
        return r;
    if (*tags && !name->has_tag)
        return 0;
    auto_json json_t *own = json_pack("[s]", name->tag.text);
    if (!own)
        return error_oom(error);
    return template_tags_parse(name, own, tags, error);
}

static int read_wish(Call *call, TemplateName *ret_name, json_t **ret_wish, Error *error) {
    auto_json json_t *body = NULL, *machine = json_object();
    auto_strv char **tags = NULL;

    int r = call_read_json(call, &body, error);
    if (r < 0)
        return r;
    /* Older SDKs call the name an alias. */
    const char *name = json_get_text(body, "name", json_get_text(body, "alias", ""));
    r = template_name_parse(call->request.caller.tenant, name, ret_name, error);
    if (r < 0)
        return r;
    r = read_tags(body, ret_name, &tags, error);
    if (r < 0)
        return r;
    r = machine_size_read(body, machine, error);
    if (r < 0)
        return r;
    return description_return(json_pack("{s:o,s:O}", "tags", json_from_strv(tags), "machine", machine),
                              ret_wish, error);
}

int handle_request_build(Call *call, Error *error) {
    auto_template_store TemplateStore store = {0};
    auto_json json_t *wish = NULL, *order = NULL;
    TemplateName name;
    BuildId id;

    int r = read_wish(call, &name, &wish, error);
    if (r < 0)
        return r;
    /* So a build that the key may not make is refused before its files are uploaded. */
    r = make_order(&call->request, name.id, wish, &order, error);
    if (r < 0)
        return r;
    r = build_check(&call->request, order, error);
    if (r < 0)
        return r;

    build_uploads_sweep(call->request.service);
    r = template_store_open(&call->request, &store, error);
    if (r < 0)
        return r;
    r = builds_add(&store, name.id, wish, &id, error);
    if (r < 0)
        return r;
    return call_reply_json(call, 202,
                           json_pack("{s:s,s:s,s:b,s:[s],s:[s],s:O}", "templateID", name.id, "buildID",
                                     id.text, "public", false, "names", name.name, "aliases", name.name,
                                     "tags", json_object_get(wish, "tags")),
                           error);
}

/* Starting it */

int call_find_build(Call *call, TemplateStore *store, json_t **ret, Error *error) {
    const char *id = call_argument(call, "build");
    TemplateName name;

    int r = template_name_parse(call->request.caller.tenant, call_argument(call, "template"), &name, error);
    if (r < 0)
        return r;
    r = template_store_open(&call->request, store, error);
    if (r < 0)
        return r;
    r = builds_find(store, name.id, id, ret, error);
    if (r == 0)
        return refuse(error, "no_image", "build '%.100s' of template '%s' not found", id, name.name);
    return MIN(r, 0);
}

/* This owns what a TemplateBase points to. */
typedef struct Base {
    const char *title;
    char *reference;
    json_t *image, *state;
} Base;

static void base_done(Base *base) {
    free(base->reference);
    json_decref(base->image);
    json_decref(base->state);
}

static int use_local_image(Base *base, const char *image, Error *error) {
    base->reference = text_format("localhost/%s", image);
    return base->reference ? 0 : error_oom(error);
}

/* A snapshot is a saved machine, and a builder needs a tree of files. */
static int refuse_snapshot(Call *call, const char *name, Error *error) {
    auto_json json_t *snapshot = NULL;

    int r = snapshot_lookup(call, name, &snapshot, error);
    if (r > 0)
        return refuse(error, "bad_request",
                      "fromTemplate: '%.200s' is a snapshot, and a build cannot start from one", name);
    return r;
}

static int use_template(Call *call, Base *base, TemplateJob *job, Error *error) {
    Template template;

    int r = refuse_snapshot(call, base->title, error);
    if (r < 0)
        return r;
    r = template_find(&call->request, base->title, &template, error);
    if (r < 0)
        return r;
    r = use_local_image(base, template.image, error);
    if (r < 0)
        return r;
    if (template.is_own)
        return template_read_own(&call->request, &template, &base->image, &base->state, error);
    memcpy(job->host_image, template.image, sizeof job->host_image);
    return 0;
}

static int use_registry(const json_t *body, Base *base, TemplateJob *job, Error *error) {
    auto_free char *logins = NULL, *authorities = NULL;
    json_t *credentials = NULL;

    int r = registry_qualify_image(base->title, &base->reference, error);
    if (r < 0)
        return r;
    r = member_object(body, "fromImageRegistry", &credentials, error);
    if (r < 0)
        return r;
    if (credentials) {
        r = registry_make_logins(base->reference, credentials, &logins, error);
        if (r < 0)
            return r;
    }
    r = credential_read(REGISTRY_CA_CREDENTIAL, &authorities, error);
    if (r < 0)
        return r;
    return add_members(job->order,
                       json_pack("{s:s*,s:s*}", "registry_auth", logins, "registry_ca", authorities), error);
}

static int choose_base(Call *call, const json_t *body, Base *base, TemplateJob *job, Error *error) {
    const char *image = NULL, *template = NULL;

    int r = member_text(body, "fromImage", &image, error);
    if (r < 0)
        return r;
    r = member_text(body, "fromTemplate", &template, error);
    if (r < 0)
        return r;
    if (image && template)
        return refuse(error, "bad_request", "give only one of fromImage and fromTemplate");

    base->title = template ?: image ?: DEFAULT_BASE;
    if (template)
        return use_template(call, base, job, error);

    r = template_find_in_map(call->request.service, base->title, job->host_image, error);
    if (r < 0)
        return r;
    if (r > 0)
        return use_local_image(base, job->host_image, error);
    return use_registry(body, base, job, error);
}

static int make_plan(TemplateStore *store, const json_t *body, const Base *base, TemplateJob *job,
                     Error *error) {
    auto_json json_t *earlier = NULL;
    const char *command = NULL;
    bool is_forced = false;

    int r = member_flag(body, "force", &is_forced, error);
    if (r < 0)
        return r;
    r = member_text(body, "startCmd", &command, error);
    if (r < 0)
        return r;
    r = member_text(body, "readyCmd", &command, error);
    if (r < 0)
        return r;
    r = builds_find_last_ready(store, json_get_text(job->build, "template", ""), &earlier, error);
    if (r < 0)
        return r;

    auto_json json_t *earlier_state = earlier ? sql_json(earlier, "state") : NULL;
    TemplateOrder order = {
        .body = body,
        .base = {.reference = base->reference,
                 .title = base->title,
                 .state = base->state,
                 .image = base->image},
        .build_id = json_get_text(job->build, "id", ""),
        .earlier_state = earlier_state,
    };
    r = template_plan_make(&order, &job->plan, error);
    if (r < 0)
        return r;
    r = add_members(job->order, json_incref(job->plan.commands), error);
    if (r < 0)
        return r;
    const char *dockerfile = (const char *)buffer_data(&job->plan.dockerfile);
    return add_members(job->order, json_pack("{s:s,s:b}", "dockerfile", dockerfile, "no_cache", is_forced),
                       error);
}

static int prepare_job(Call *call, TemplateStore *store, const json_t *body, TemplateJob *job, Error *error) {
    auto_json json_t *wish = sql_json(job->build, "wish");
    ON_EXIT(base_done) Base base = {0};

    int r = make_order(&call->request, json_get_text(job->build, "template", ""), wish, &job->order, error);
    if (r < 0)
        return r;
    r = choose_base(call, body, &base, job, error);
    if (r < 0)
        return r;
    r = make_plan(store, body, &base, job, error);
    if (r < 0)
        return r;
    r = build_check(&call->request, job->order, error);
    if (r < 0)
        return r;
    return template_context_check(&call->request, &job->plan, error);
}

int handle_start_build(Call *call, Error *error) {
    auto_template_store TemplateStore store = {0};
    ON_EXIT(template_job_done) TemplateJob job = {0};
    auto_json json_t *body = NULL;

    int r = call_read_json(call, &body, error);
    if (r < 0)
        return r;
    r = call_find_build(call, &store, &job.build, error);
    if (r < 0)
        return r;
    r = prepare_job(call, &store, body, &job, error);
    if (r < 0)
        return r;
    r = template_job_start(&store, &job, error);
    if (r < 0)
        return r;
    return call_reply_empty(call, 202, error);
}
