#include "build-files.h"

#include "build-result.h"
#include "client-read.h"
#include "client-write.h"
#include "file.h"
#include "format.h"

#define GUEST_FILES "/var/tmp/sbx-build"
#define GUEST_LOGINS GUEST_INPUTS "/logins.json"
#define GUEST_CERTIFICATES GUEST_INPUTS "/certificates"
#define GUEST_IGNORED GUEST_INPUTS "/ignored"
#define HOST_PROGRAMS SBX_LIBEXEC_DIR "/builder"

/* The steps need a PATH, and an image of sbx has none unless it changes the usual one. */
#define DEFAULT_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static int send_bytes(FileWrite *write, const char *path, const void *data, size_t size, Error *error) {
    int r = client_write_open(write, &(WrittenFile){.path = path, .mode = 0600}, error);
    if (r < 0)
        return r;
    r = client_write_data(write, data, size, error);
    if (r < 0)
        return r;
    return client_write_close(write, error);
}

static int send_descriptor(FileWrite *write, const char *path, int fd, Error *error) {
    char block[LINK_CHUNK];
    off_t offset = 0;

    int r = client_write_open(write, &(WrittenFile){.path = path, .mode = 0700}, error);
    if (r < 0)
        return r;
    for (;;) {
        ssize_t n = pread(fd, block, sizeof block, offset);
        if (n < 0)
            return error_system(error, errno, "cannot read what is to become the builder's %s", path);
        if (n == 0)
            return client_write_close(write, error);
        r = client_write_data(write, block, (size_t)n, error);
        if (r < 0)
            return r;
        offset += n;
    }
}

static int send_program(FileWrite *write, const char *from, const char *to, Error *error) {
    auto_close int fd = open(from, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, errno, "cannot read %s", from);
    return send_descriptor(write, to, fd, error);
}

/* The script reads options as words that each end with a NUL, so no shell ever interprets them. */
static int send_list(FileWrite *write, const char *path, char *const *words, char end, Error *error) {
    ON_EXIT(buffer_done) Buffer bytes = {0};

    STRV_EACH (word, words)
        if (buffer_append(&bytes, *word, strlen(*word)) < 0 || buffer_append(&bytes, &end, 1) < 0)
            return error_oom(error);
    return send_bytes(write, path, buffer_data(&bytes), buffer_size(&bytes), error);
}

/* Adds an option of buildah's, unless `value` is NULL. */
static int add_option(char ***options, const char *name, const char *value, Error *error) {
    if (value && strv_take(options, text_format("--%s=%s", name, value)) < 0)
        return error_oom(error);
    return 0;
}

static int send_secret(FileWrite *write, const BuildSecret *secret, char ***options, Error *error) {
    char path[sizeof GUEST_INPUTS + 2 * sizeof secret->id], value[2 * sizeof path];

    snprintf(path, sizeof path, GUEST_INPUTS "/secret-%s", secret->id);
    snprintf(value, sizeof value, "id=%s,src=%s", secret->id, path);
    int r = add_option(options, "secret", value, error);
    if (r < 0)
        return r;
    return send_bytes(write, path, secret->data, secret->size, error);
}

static int send_for_registries(FileWrite *write, const BuildRequest *request, char ***options, Error *error) {
    const struct {
        const char *text, *path, *option, *value;
    } files[] = {
        {request->registry_logins, GUEST_LOGINS, "authfile", GUEST_LOGINS},
        {request->registry_certificates, GUEST_CERTIFICATES "/ca.crt", "cert-dir", GUEST_CERTIFICATES},
    };

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (!files[i].text)
            continue;
        int r = add_option(options, files[i].option, files[i].value, error);
        if (r < 0)
            return r;
        r = send_bytes(write, files[i].path, files[i].text, strlen(files[i].text), error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_request_options(const BuildPlan *plan, char ***options, Error *error) {
    const BuildRequest *request = plan->request;

    STRV_EACH (argument, request->arguments) {
        int r = add_option(options, "build-arg", *argument, error);
        if (r < 0)
            return r;
    }
    const char *stage = request->target ? outline_find_stage(&plan->outline, request->target) : NULL;
    int r = add_option(options, "target", stage ?: request->target, error);
    if (r < 0)
        return r;
    /* For a stream, buildah finds the context's own .dockerignore. */
    return add_option(options, "ignorefile", request->context_folder ? GUEST_IGNORED : NULL, error);
}

static int send_options(FileWrite *write, const BuildPlan *plan, Error *error) {
    const BuildRequest *request = plan->request;
    auto_strv char **options = NULL;

    int r = add_request_options(plan, &options, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < request->secret_count; i++) {
        r = send_secret(write, &request->secrets[i], &options, error);
        if (r < 0)
            return r;
    }
    r = send_for_registries(write, request, &options, error);
    if (r < 0)
        return r;
    return send_list(write, GUEST_INPUTS "/options", options, '\0', error);
}

static int finish_write(FileWrite *write, Error *error) {
    auto_json json_t *entries = NULL;

    return client_write_finish(write, &entries, error);
}

int build_send_inputs(Connection *builder, const BuildPlan *plan, Error *error) {
    auto_write FileWrite write = {0};

    int r = client_write_begin(builder, NULL, NULL, &write, error);
    if (r < 0)
        return r;
    r = send_program(&write, HOST_PROGRAMS "/build", GUEST_BUILD_SCRIPT, error);
    if (r < 0)
        return r;
    r = send_program(&write, HOST_PROGRAMS "/finish-tree", GUEST_INPUTS "/finish-tree", error);
    if (r < 0)
        return r;
    r = send_bytes(&write, GUEST_INPUTS "/Dockerfile", plan->outline.adapted, strlen(plan->outline.adapted),
                   error);
    if (r < 0)
        return r;
    r = send_list(&write, GUEST_IGNORED, plan->ignored, '\n', error);
    if (r < 0)
        return r;
    r = send_options(&write, plan, error);
    if (r < 0)
        return r;
    return finish_write(&write, error);
}

int build_send_context(Connection *builder, BuildPlan *plan, Error *error) {
    auto_json json_t *report = NULL;

    int r = client_send_tree(builder, GUEST_FILES "/context", NULL, build_plan_produce_context, plan, &report,
                             error);
    if (r < 0 && r != -EINTR)
        return error_prefix(error, r, "cannot copy the context");
    return r;
}

/* Gives the options of `buildah config` for an image's defaults. */
static int describe_image(const json_t *manifest, char ***options, Error *error) {
    const json_t *variable;
    size_t i;

    int r = add_option(options, "env", DEFAULT_PATH, error);
    if (r < 0)
        return r;
    json_array_foreach (json_object_get(manifest, "environment"), i, variable) {
        r = add_option(options, "env", json_string_value(variable), error);
        if (r < 0)
            return r;
    }
    r = add_option(options, "workingdir", json_get_text(manifest, "working_directory", NULL), error);
    if (r < 0)
        return r;
    return add_option(options, "user", json_get_text(manifest, "user", NULL), error);
}

int build_send_image(Connection *builder, const LocalImage *image, Error *error) {
    auto_write FileWrite write = {0};
    auto_strv char **options = NULL;

    int r = describe_image(image->manifest, &options, error);
    if (r < 0)
        return r;
    r = client_write_begin(builder, NULL, NULL, &write, error);
    if (r < 0)
        return r;
    r = send_list(&write, GUEST_INPUTS "/image-settings", options, '\0', error);
    if (r < 0)
        return r;
    r = send_descriptor(&write, GUEST_FILES "/image.erofs", image->root, error);
    if (r < 0)
        return r;
    return finish_write(&write, error);
}

static int fetch(Connection *builder, const char *path, uint64_t size_max, TreeSink sink, void *userdata,
                 Error *error) {
    auto_read FileRead read = {0};

    int r = client_read_file(builder, &(FileTarget){.path = path}, NULL, size_max, &read, error);
    if (r < 0)
        return r;
    for (;;) {
        TreeEvent event;

        r = client_read_next(&read, &event, error);
        if (r < 0)
            return r;
        if (event.type == TREE_EVENT_END)
            return 0;
        if (event.type != TREE_EVENT_DATA)
            continue;
        r = sink(event.data, event.size, userdata);
        if (r < 0)
            return error_system(error, r, "cannot keep the built image in the folder for temporary files");
    }
}

/* The reader's own message would name a path of the builder's, which means nothing to the caller. */
static int explain_size(int code, const char *what, uint64_t size_max, Error *error) {
    if (!str_equal(error->reason, "too_large"))
        return code;
    error_set(error, code, "%s is larger than the limit of %s", what, format_size(size_max).text);
    return error_reason(error, code, "too_large");
}

static int append_to_buffer(const void *data, size_t size, void *userdata) {
    return buffer_append(userdata, data, size);
}

int build_fetch_config(Connection *builder, json_t **ret, Error *error) {
    ON_EXIT(buffer_done) Buffer text = {0};

    int r = fetch(builder, GUEST_FILES "/config.json", BUILD_CONFIG_MAX, append_to_buffer, &text, error);
    if (r < 0)
        return explain_size(r, "the description of the image", BUILD_CONFIG_MAX, error);
    return build_result_parse(buffer_data(&text), buffer_size(&text), ret, error);
}

int build_fetch_root(Connection *builder, uint64_t size_max, uint64_t *ret_size, Error *error) {
    struct stat st;

    auto_close int root = client_temporary_file(error);
    if (root < 0)
        return root;
    int r = fetch(builder, GUEST_FILES "/root.erofs", size_max, tree_sink_fd, &root, error);
    if (r < 0)
        return explain_size(r, "the image", size_max, error);
    if (fstat(root, &st) < 0 || lseek(root, 0, SEEK_SET) < 0)
        return error_system(error, errno, "cannot read the built image");
    *ret_size = (uint64_t)st.st_size;
    return take_fd(&root);
}
