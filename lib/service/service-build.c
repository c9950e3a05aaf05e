/* Building one of a tenant's images from a Dockerfile. */
#include "service-build.h"

#include "build-context.h"
#include "build-sandbox.h"
#include "client-image.h"
#include "client-launch.h"
#include "order.h"
#include "registry.h"
#include "resource.h"
#include "rights.h"
#include "service-images.h"
#include "storage-quota.h"
#include "tenant-images.h"

/* What an order comes to, once it has been held to the caller's rights. */
typedef struct Job {
    Request *request;
    const TenantBuild *build;
    ImageName name;
    Settings builder, guest;
    json_t *start; /* the members of the image's configuration that describe its start command */
    char **arguments;
    BuildSecret secrets[BUILD_SECRETS_MAX];
    size_t secret_count;
    char *dockerfile;
    BuildContext context;
} Job;

static void job_done(Job *job) {
    settings_done(&job->builder);
    settings_done(&job->guest);
    json_decref(job->start);
    strv_clear(&job->arguments);
    free(job->dockerfile);
    build_context_done(&job->context);
}

/* Reading the order */

static int read_machine(Request *request, const json_t *order, bool is_builder, Settings *ret, Error *error) {
    static const Key keys[] = {KEY_VCPUS, KEY_MEMORY, KEY_NETWORK, KEY_ALLOW,
                               KEY_DENY,  KEY_DISK,   KEY_TIMEOUT};
    auto_json json_t *machine =
        json_pack("{s:s*,s:b}", "image", is_builder ? BUILDER_IMAGE : NULL, ORDER_HOST_IMAGE, true);
    const char *member = NULL;

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *value = json_object_get(order, order_member(keys[i]));
        /* A build needs far more disk and time than the image's sandboxes do. */
        if (!value || (!is_builder && (keys[i] == KEY_DISK || keys[i] == KEY_TIMEOUT)))
            continue;
        if (json_object_set(machine, order_member(keys[i]), value) < 0)
            return error_oom(error);
    }
    int r = rights_apply_to_sandbox(request, machine, error);
    if (r < 0)
        return r;
    r = settings_init(ret, error);
    if (r < 0)
        return r;
    r = order_to_settings(machine, ret, &member, error);
    return r < 0 ? blame_member(&request->blame, member, r) : 0;
}

static int read_start(Job *job, const json_t *order, Error *error) {
    usec_t ceiling = rights_ceiling(job->request, KEY_TIMEOUT);
    usec_t timeout = order_convert(json_object_get(order, "ready_timeout_seconds"), KEY_TIMEOUT,
                                   MAX(SECOND, MIN(BUILT_IMAGE_READY_TIMEOUT, ceiling)));

    if (timeout > MAX(SECOND, ceiling)) {
        int r = refuse(error, "over_limit", "is above this key's ceiling for a timeout");
        return blame_member(&job->request->blame, "ready_timeout_seconds", r);
    }
    job->start = json_pack("{s:O*,s:O*,s:I}", "start_command", json_object_get(order, "start_command"),
                           "ready_command", json_object_get(order, "ready_command"), "ready_timeout_usec",
                           (json_int_t)timeout);
    if (!job->start)
        return error_oom(error);
    return built_image_check_config(job->start, error);
}

/* The secrets point into the order. */
static int read_variables(Job *job, const json_t *order, Error *error) {
    const char *name;
    json_t *value;

    json_object_foreach (json_object_get(order, "args"), name, value)
        if (strv_take(&job->arguments, text_format("%s=%s", name, json_string_value(value))) < 0)
            return error_oom(error);
    strv_sort(job->arguments);

    json_object_foreach (json_object_get(order, "secrets"), name, value) {
        if (job->secret_count == BUILD_SECRETS_MAX)
            return refuse(error, "bad_request", "a build may have %d secrets", BUILD_SECRETS_MAX);
        BuildSecret *secret = &job->secrets[job->secret_count++];
        snprintf(secret->id, sizeof secret->id, "%s", name);
        secret->data = (char *)json_string_value(value);
        secret->size = json_string_length(value);
    }
    return 0;
}

static int read_order(Job *job, const json_t *order, Error *error) {
    int r = images_check_right(job->request, error);
    if (r < 0)
        return r;
    r = built_image_parse_name(json_get_text(order, "name", ""), &job->name, error);
    if (r < 0)
        return blame_member(&job->request->blame, "name", r);
    r = read_machine(job->request, order, /* is_builder= */ true, &job->builder, error);
    if (r < 0)
        return r;
    r = read_machine(job->request, order, /* is_builder= */ false, &job->guest, error);
    if (r < 0)
        return r;
    r = read_start(job, order, error);
    if (r < 0)
        return r;
    return read_variables(job, order, error);
}

int build_check(Request *request, const json_t *order, Error *error) {
    ON_EXIT(job_done) Job job = {.request = request};

    return read_order(&job, order, error);
}

int build_admit(Request *request, const json_t *order, Error *error) {
    int r = build_check(request, order, error);
    if (r < 0)
        return r;
    /* A build keeps its context and its result in /var/tmp. */
    return request_begin_transfer(request, error);
}

static bool has_context(const TenantBuild *build) {
    return !build->produce_context && lseek(build->context, 0, SEEK_END) > 0;
}

static int read_files(Job *job, Error *error) {
    const char *text = json_get_text(job->build->order, "dockerfile", NULL);
    const char *path = text ? NULL : json_get_text(job->build->order, "file", "Dockerfile");

    if (text) {
        job->dockerfile = strdup(text);
        if (!job->dockerfile)
            return error_oom(error);
    }
    if (!has_context(job->build) && !text)
        return refuse(error, "bad_request", "give the member dockerfile, or a context that has a Dockerfile");
    if (!has_context(job->build))
        return 0;
    job->context.tar = job->build->context;
    job->context.size_max = service_setting(job->request->service, KEY_API_MAX_TRANSFER);
    return build_context_read(&job->context, path, &job->dockerfile, error);
}

/* What client_build() calls back */

static int pass_on_log(void *userdata, const char *line) {
    const TenantBuild *build = ((Job *)userdata)->build;

    return build->log(build->userdata, line);
}

static int find_own_image(Request *request, const char *name, LocalImage *ret, Error *error) {
    ImageName id;

    int r = tenant_image_find(request, name, &id, error);
    if (r <= 0)
        return r;
    snprintf(ret->version, sizeof ret->version, "%s", id.text);
    return client_image_open(id.text, &ret->root, &ret->manifest, &(ImageName){0}, error);
}

static int find_image(void *userdata, const char *name, LocalImage *ret, Error *error) {
    const Job *job = userdata;

    bool is_of_host = str_equal(name, job->build->host_image ?: "");
    int r = is_of_host ? 0 : find_own_image(job->request, name, ret, error);
    if (r != 0)
        return r;
    return local_image_find_on_host(name, ret, error);
}

static int start_builder(void *userdata, Connection *connection, const Claim *claim, Error *error) {
    return build_sandbox_start(((Job *)userdata)->request, connection, claim, error);
}

static int store_on_host(Job *job, const BuiltImage *built, const char *id, Error *error) {
    ON_EXIT(save_turn_done) SaveTurn turn = save_turn_new(job->request);

    auto_json json_t *config = json_deep_copy(built->config);
    if (json_object_update(config, job->start) < 0)
        return error_oom(error);
    NewImage image = {
        .root = built->root,
        .config = config,
        .guest = &job->guest,
        .id = id,
        .before_keep = save_turn_take,
        .after_keep = save_turn_release,
        .userdata = &turn,
        .start = build_sandbox_start,
        .start_userdata = job->request,
    };
    return client_image_store(&image, &(ImageName){0}, error);
}

static int store_image(void *userdata, const BuiltImage *built, Error *error) {
    Job *job = userdata;
    auto_creation Creation creation = creation_new(job->request, RESOURCE_IMAGE, 1);
    ResourceId id = resource_id(job->request, RESOURCE_IMAGE, 0);

    int r = creation_begin(&creation, NULL, error);
    if (r < 0)
        return r;
    /* Otherwise a power cut could leave an image with no owner. */
    r = registry_sync(job->request->service, error);
    if (r < 0)
        return r;
    r = store_on_host(job, built, id.text, error);
    if (r < 0)
        return r;
    r = creation_commit(&creation, error);
    if (r < 0)
        return r;
    return tenant_image_tag(job->request, id.text, job->name.text, error);
}

/* Building */

static BuildRequest make_request(Job *job) {
    const json_t *order = job->build->order;

    return (BuildRequest){
        .dockerfile = job->dockerfile,
        .settings = &job->builder,
        .front = {.store = store_image,
                  .find_image = find_image,
                  .log = pass_on_log,
                  .start = start_builder,
                  .userdata = job,
                  .saver = storage_saver(job->request)},
        .tenant = job->request->caller.tenant,
        .produce_context = has_context(job->build) ? build_context_produce : job->build->produce_context,
        .context_userdata = has_context(job->build) ? &job->context : job->build->userdata,
        .arguments = job->arguments,
        .target = json_get_text(order, "target", NULL),
        .secrets = job->secrets,
        .secret_count = job->secret_count,
        .registry_logins = json_get_text(order, "registry_auth", NULL),
        .registry_certificates = json_get_text(order, "registry_ca", NULL),
        .no_cache = json_get_flag(order, "no_cache"),
        .size_max = rights_ceiling(job->request, KEY_DISK),
    };
}

static int run(Job *job, BuildReport *report, Error *error) {
    ON_EXIT(local_image_done) LocalImage previous = LOCAL_IMAGE_NONE;
    Connection *connection = &job->request->target.connection;
    ImageName cache_name = built_image_untagged(job->name.text);
    BuildRequest request = make_request(job);

    auto_json json_t *inputs = json_pack("[O,o]", job->start, settings_to_request(&job->guest, SCOPE_SHAPE));
    auto_free char *other_inputs = json_dumps(inputs, JSON_COMPACT | JSON_SORT_KEYS);
    if (!other_inputs)
        return error_oom(error);
    /* An image that is damaged is simply built again. */
    (void)find_own_image(job->request, job->name.text, &previous, &(Error){0});
    request.cache_name = cache_name.text;
    request.other_inputs = other_inputs;
    request.previous_key = json_get_text(previous.manifest, "build_key", NULL);

    int r = client_build(connection, &request, report, error);
    if (r != -ESHUTDOWN)
        return r;
    /* request_conclude() could not explain it, because the builder is not the request's target. */
    Outcome ending = client_explain(connection, r, error);
    return refuse(error, "build_failed", "the builder ended: %s", ending.why.message);
}

int build_run(Request *request, const TenantBuild *build, BuildReport *report, json_t **ret, Error *error) {
    ON_EXIT(job_done) Job job = {.request = request, .build = build};

    int r = read_order(&job, build->order, error);
    if (r < 0)
        return r;
    r = read_files(&job, error);
    if (r < 0)
        return r;
    request_follow_hangup(request);
    r = run(&job, report, error);
    if (r < 0)
        return r;
    return images_get(request, job.name.text, ret, error);
}
