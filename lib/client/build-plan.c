#include "build-plan.h"

#include <poll.h>
#include <sodium.h>

#include "build-ignore.h"
#include "environment.h"
#include "file.h"
#include "format.h"
#include "image.h"
#include "paths.h"

#define DEFAULT_DISK (8 * GIB)
#define DEFAULT_TIMEOUT HOUR
/* What the builder may take besides its steps: copying, packing, storing and saving. */
#define TIME_BESIDE_STEPS HOUR
#define SETTINGS_ORIGIN "the build"

void local_image_done(LocalImage *image) {
    fd_close(&image->root);
    json_decref(TAKE(image->manifest));
}

int local_image_find_on_host(const char *name, LocalImage *ret, Error *error) {
    ON_EXIT(image_done) Image image = {0};
    char path[PATH_MAX];

    snprintf(path, sizeof path, SBX_IMAGES_DIR "/%s/" IMAGE_MANIFEST, name);
    if (image_check_name(name, &(Error){0}) < 0 || access(path, F_OK) < 0)
        return 0;
    int r = image_open(SBX_IMAGES_DIR, name, NULL, &image, error);
    if (r < 0)
        return r;

    snprintf(path, sizeof path, "%s/" IMAGE_ROOT, image.path);
    int root = open(path, O_RDONLY | O_CLOEXEC);
    if (root < 0)
        return error_system(error, errno, "cannot read the image %s", name);
    *ret = (LocalImage){.root = root, .manifest = json_incref(image.manifest)};
    snprintf(ret->version, sizeof ret->version, "%s", basename(image.path));
    return 1;
}

void build_plan_done(BuildPlan *plan) {
    free(plan->dockerfile);
    outline_done(&plan->outline);
    strv_clear(&plan->ignored);
    settings_done(&plan->settings);
    for (size_t i = 0; i < plan->image_count; i++)
        local_image_done(&plan->images[i].image);
    free(plan->machine);
}

static int check_secrets(const BuildRequest *request, Error *error) {
    if (request->secret_count > BUILD_SECRETS_MAX)
        return error_set(error, E2BIG, "a build may have at most %d secrets", BUILD_SECRETS_MAX);
    for (size_t i = 0; i < request->secret_count; i++) {
        const BuildSecret *secret = &request->secrets[i];

        if (!name_valid(secret->id))
            return error_set(error, EINVAL, "a secret has a bad id; " NAME_RULE);
        if (secret->size > BUILD_SECRET_SIZE_MAX)
            return error_set(error, E2BIG, "the secret %s is larger than the limit of %s", secret->id,
                             format_size(BUILD_SECRET_SIZE_MAX).text);
    }
    size_t for_registries =
        MAX(strlen(request->registry_logins ?: ""), strlen(request->registry_certificates ?: ""));
    if (for_registries > BUILD_SECRET_SIZE_MAX)
        return error_set(error, E2BIG, "the logins or certificates are larger than the limit of %s",
                         format_size(BUILD_SECRET_SIZE_MAX).text);
    return 0;
}

static int check_request(const BuildRequest *request, Error *error) {
    auto_strv char **arguments = NULL;

    if (strlen(request->dockerfile) > DOCKERFILE_MAX)
        return error_set(error, E2BIG, "the Dockerfile is larger than the limit of %s",
                         format_size(DOCKERFILE_MAX).text);
    if (request->target && strlen(request->target) > OUTLINE_WORD_MAX)
        return error_set(error, EINVAL, "the target is longer than the limit of %d bytes", OUTLINE_WORD_MAX);
    int r = environment_merge(&arguments, request->arguments, error);
    if (r < 0)
        return error_prefix(error, r, "a build argument");
    return check_secrets(request, error);
}

static int read_dockerfile(BuildPlan *plan, Error *error) {
    plan->dockerfile = dockerfile_normalize(plan->request->dockerfile);
    if (!plan->dockerfile)
        return error_oom(error);
    int r = outline_parse(plan->dockerfile, plan->request->arguments, &plan->outline, error);
    if (r < 0)
        return r;
    if (buffer_size(&plan->outline.steps) == 0)
        return error_set(error, EINVAL, "the Dockerfile has no line that begins with FROM");
    return 0;
}

/* The patterns are sent to the builder. So through a link, a cloned repository could read any of the caller's
 * files. A broken link is refused too, or nothing would be ignored. */
static bool is_link_out_of(const char *folder, const char *path) {
    struct stat st;

    if (lstat(path, &st) < 0 || !S_ISLNK(st.st_mode))
        return false;
    auto_free char *top = realpath(folder, NULL);
    auto_free char *target = realpath(path, NULL);
    const char *below = top && target ? text_after(target, top) : NULL;
    return !below || below[0] != '/';
}

static int read_ignore_file(BuildPlan *plan, Error *error) {
    const BuildRequest *request = plan->request;
    auto_free char *text = NULL;
    size_t size = 0;

    if (!request->context_folder)
        return 0;
    auto_closedir DIR *folder = dir_stream(AT_FDCWD, request->context_folder);
    if (!folder)
        return error_system(error, errno, "cannot read the context %s", request->context_folder);

    auto_free char *usual = text_format("%s/.dockerignore", request->context_folder);
    if (!usual)
        return error_oom(error);
    const char *path = request->ignore_file ?: usual;
    if (is_link_out_of(request->context_folder, path))
        return error_set(error, ELOOP, "%s is a link to no file in the context; replace it with a copy",
                         path);

    int r = file_read(AT_FDCWD, path, IGNORE_FILE_MAX, &text, &size);
    if (r == -ENOENT && !request->ignore_file)
        return 0;
    if (r < 0)
        return error_system(error, r, "cannot read %s", path);
    r = ignore_parse(text, size, &plan->ignored, error);
    if (r < 0)
        return error_prefix(error, r, "%s", path);
    return 0;
}

/* Sets the key, unless the caller has. `ceiling` keeps a default from being refused. */
static int set_default(Settings *settings, Key key, uint64_t value, uint64_t ceiling, Error *error) {
    const char *unit = key == KEY_DISK ? "" : "us";
    char text[32] = "infinity";

    if (settings->of[key].asked)
        return 0;
    if (MIN(value, ceiling) != FOREVER)
        snprintf(text, sizeof text, "%" PRIu64 "%s", MIN(value, ceiling), unit);
    return settings_set(settings, key, text, SETTINGS_ORIGIN, error);
}

static int choose_limits(Settings *settings, Error *error) {
    ON_EXIT(settings_done) Settings host = {0};

    /* The start applies the ceilings whatever is read here, and reports a broken file. */
    (void)settings_load_host(&host, KEYS_SANDBOXES, &(Error){0});

    int r = set_default(settings, KEY_DISK, DEFAULT_DISK, host.of[KEY_MAX_DISK].number, error);
    if (r < 0)
        return r;
    r = set_default(settings, KEY_TIMEOUT, DEFAULT_TIMEOUT, host.of[KEY_MAX_TIMEOUT].number, error);
    if (r < 0)
        return r;
    usec_t life = usec_add(settings->of[KEY_TIMEOUT].number, TIME_BESIDE_STEPS);
    r = set_default(settings, KEY_TTL, life, host.of[KEY_MAX_TTL].number, error);
    if (r < 0)
        return r;
    return set_default(settings, KEY_IDLE, settings->of[KEY_TTL].number, FOREVER, error);
}

static int choose_settings(BuildPlan *plan, Error *error) {
    const Setting *image = &plan->request->settings->of[KEY_IMAGE];
    const struct {
        Key key;
        const char *text;
    } fixed[] = {
        {KEY_IMAGE, image->asked ? image->text : BUILDER_IMAGE},
        {KEY_USER, "root"},
        {KEY_WORKING_DIRECTORY, "/"},
        {KEY_ON_TTL, "stop"},
        {KEY_ON_IDLE, "stop"},
    };

    auto_json json_t *copy = settings_to_json(plan->request->settings);
    if (!copy || settings_from_json(&plan->settings, copy) < 0)
        return error_oom(error);
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        int r = settings_set(&plan->settings, fixed[i].key, fixed[i].text, SETTINGS_ORIGIN, error);
        if (r < 0)
            return r;
    }
    return choose_limits(&plan->settings, error);
}

static int find_image(const BuildFront *front, const char *name, LocalImage *ret, Error *error) {
    if (front->find_image)
        return front->find_image(front->userdata, name, ret, error);
    return local_image_find_on_host(name, ret, error);
}

/* As with Docker, NAME, NAME:latest and localhost/NAME all find a local image first. */
static int add_if_local(BuildPlan *plan, const char *reference, Error *error) {
    const char *name = text_after(reference, "localhost/") ?: reference;
    const char *end = text_suffix(name, ":latest") ?: name + strlen(name);
    PlannedImage found = {.image = LOCAL_IMAGE_NONE};

    snprintf(found.name, sizeof found.name, "%.*s", (int)(end - name), name);
    if (strpbrk(found.name, "/@"))
        return 0;
    for (size_t i = 0; i < plan->image_count; i++)
        if (str_equal(plan->images[i].name, found.name))
            return 0;

    int r = find_image(&plan->request->front, found.name, &found.image, error);
    if (r <= 0)
        return r;
    if (plan->image_count == BUILD_LOCAL_IMAGES_MAX) {
        local_image_done(&found.image);
        return error_set(error, E2BIG, "the Dockerfile names more than the limit of %d local images",
                         BUILD_LOCAL_IMAGES_MAX);
    }
    plan->images[plan->image_count++] = found;
    return 0;
}

/* Gives the versions of the builder and of the local images, by name. */
static int find_images(BuildPlan *plan, json_t **ret, Error *error) {
    ON_EXIT(local_image_done) LocalImage builder = LOCAL_IMAGE_NONE;

    /* If it is missing, the start says how to build it. */
    int r = find_image(&plan->request->front, plan->settings.of[KEY_IMAGE].text, &builder, error);
    if (r < 0)
        return r;
    STRV_EACH (reference, plan->outline.images) {
        r = add_if_local(plan, *reference, error);
        if (r < 0)
            return r;
    }

    auto_json json_t *versions = json_pack("{s:s}", "", builder.version);
    for (size_t i = 0; i < plan->image_count; i++) {
        const PlannedImage *each = &plan->images[i];
        if (json_object_set_new(versions, each->name, json_string(each->image.version)) < 0)
            return error_oom(error);
    }
    *ret = TAKE(versions);
    return 0;
}

static bool is_ignored(const char *path, bool is_folder, const void *userdata) {
    return ignore_skips(userdata, path, is_folder);
}

int build_plan_produce_context(TreeWriter *writer, void *userdata, Error *error) {
    const BuildPlan *plan = userdata;
    const BuildRequest *request = plan->request;

    if (request->produce_context)
        return request->produce_context(writer, request->context_userdata, error);
    if (!request->context_folder)
        return tree_writer_finish(writer);

    /* The dot leaves the folder's own name out of the stream. */
    auto_free char *path = text_format("%s/.", request->context_folder);
    if (!path)
        return error_oom(error);
    writer->skips = is_ignored;
    writer->skips_userdata = plan->ignored;
    return tree_pack(path, writer, error);
}

typedef struct Digest {
    crypto_generichash_state state;
    uint64_t room;
    bool is_full;
} Digest;

static int digest_sink(const void *data, size_t size, void *userdata) {
    Digest *digest = userdata;
    struct pollfd interrupt = {.fd = client_interrupt_fd(), .events = POLLIN};

    if (poll(&interrupt, 1, 0) > 0)
        return -EINTR;
    digest->is_full = size > digest->room;
    if (digest->is_full)
        return -EFBIG;
    digest->room -= size;
    crypto_generichash_update(&digest->state, data, size);
    return 0;
}

static int digest_context(BuildPlan *plan, Digest *digest, Error *error) {
    auto_free TreeWriter *writer = calloc(1, sizeof *writer);
    if (!writer)
        return error_oom(error);
    writer->sink = digest_sink;
    writer->userdata = digest;
    writer->extended = true;

    int r = build_plan_produce_context(writer, plan, error);
    if (r == -EINTR)
        return client_interrupted(error);
    if (!digest->is_full)
        return r;
    error_set(error, EFBIG,
              "the context is larger than the builder's disk of %s; leave files out with a .dockerignore, or "
              "give the build a larger disk",
              format_size(plan->settings.of[KEY_DISK].number).text);
    return error_reason(error, EFBIG, "too_large");
}

/* The secrets are left out, as they are of buildah's own cache. A hash of one would let it be guessed. */
static int compute_key(BuildPlan *plan, json_t *versions, Error *error) {
    const BuildRequest *request = plan->request;
    Digest digest = {.room = plan->settings.of[KEY_DISK].number};
    unsigned char hash[BUILD_KEY_SIZE / 2];

    auto_json json_t *inputs =
        json_pack("[s, O, o, o, o, o, o]", SBX_VERSION, versions, json_bytes(plan->dockerfile),
                  json_from_strv(request->arguments), json_bytes(request->target ?: ""),
                  json_from_strv(plan->ignored), json_bytes(request->other_inputs ?: ""));
    auto_free char *text = json_dumps(inputs, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text)
        return error_oom(error);

    crypto_generichash_init(&digest.state, NULL, 0, sizeof hash);
    crypto_generichash_update(&digest.state, (const unsigned char *)text, strlen(text) + 1);
    int r = digest_context(plan, &digest, error);
    if (r < 0)
        return r;
    crypto_generichash_final(&digest.state, hash, sizeof hash);
    sodium_bin2hex(plan->key, sizeof plan->key, hash, sizeof hash);
    return 0;
}

/* A snapshot keeps its machine and its network. It also holds the local images that it was sent. */
static int describe_machine(BuildPlan *plan, json_t *versions, Error *error) {
    json_t *shape = settings_to_request(&plan->settings, SCOPE_SHAPE);
    auto_json json_t *machine = json_pack("[s, o, O]", SBX_VERSION, shape, versions);

    plan->machine = json_dumps(machine, JSON_COMPACT | JSON_SORT_KEYS);
    if (!plan->machine)
        return error_oom(error);
    return 0;
}

static int read_request(BuildPlan *plan, Error *error) {
    int r = check_request(plan->request, error);
    if (r < 0)
        return r;
    r = read_dockerfile(plan, error);
    if (r < 0)
        return r;
    r = read_ignore_file(plan, error);
    if (r < 0)
        return r;
    return choose_settings(plan, error);
}

int build_plan_make(const BuildRequest *request, BuildPlan *plan, Error *error) {
    auto_json json_t *versions = NULL;

    plan->request = request;
    if (sodium_init() < 0)
        return error_set(error, EIO, "cannot set up libsodium");
    int r = read_request(plan, error);
    if (r < 0)
        return error_reason(error, r, "bad_request");
    r = find_images(plan, &versions, error);
    if (r < 0)
        return r;
    r = describe_machine(plan, versions, error);
    if (r < 0)
        return r;
    return compute_key(plan, versions, error);
}
