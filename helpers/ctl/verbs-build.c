#include "verbs-build.h"

#include "build-cache.h"
#include "build-secrets.h"
#include "client-image.h"
#include "file.h"
#include "format.h"
#include "value.h"
#include "verb-errors.h"
#include "verb-output.h"

typedef struct BuildCommand {
    const Options *options;
    ImageName name, cache_name;
    char *dockerfile;
    char *ignore_file;
    char *logins, *certificates;
    SecretList secrets;
    json_t *start;  /* The members of the image's configuration that describe its start command. */
    Settings guest; /* What the image's started guest takes from the options. */
    char *other_inputs;
    LocalImage previous;
    json_t *description;
} BuildCommand;

static void build_command_done(BuildCommand *command) {
    free(command->dockerfile);
    free(command->ignore_file);
    free(command->logins);
    free(command->certificates);
    secret_list_done(&command->secrets);
    json_decref(command->start);
    settings_done(&command->guest);
    free(command->other_inputs);
    local_image_done(&command->previous);
    json_decref(command->description);
}

static bool words_name_dockerfile(char *const *words) {
    STRV_EACH (word, words) {
        const char *rest = text_after(*word, "--file") ?: text_after(*word, "--context");
        if (text_after(*word, "-f") || (rest && (rest[0] == '\0' || rest[0] == '=')))
            return true;
    }
    return false;
}

bool words_are_about_dockerfiles(char *const *words) {
    while (words[0] && str_equal(words[0], "--json"))
        words++;
    if (words[0] && str_equal(words[0], "build"))
        return words_name_dockerfile(words + 1);
    return words[0] && str_equal(words[0], "remove-cache");
}

/* A NULL path gives no text. */
static int read_text(const char *path, size_t limit, char **ret, Error *error) {
    size_t size = 0;

    if (!path)
        return 0;
    int r = read_callers_file(path, limit, ret, &size, error);
    if (r < 0)
        return r;
    if (strlen(*ret) != size)
        return bad_usage(error, "%s has NUL bytes; save it as UTF-8", path);
    return 0;
}

static int read_dockerfile(BuildCommand *command, Error *error) {
    const BuildOptions *build = &command->options->build;

    auto_free char *path = build->file ? strdup(build->file) : text_format("%s/Dockerfile", build->context);
    if (!path)
        return error_oom(error);
    int r = read_text(path, DOCKERFILE_MAX, &command->dockerfile, error);
    if (r < 0)
        return r;

    /* As with Docker, a Dockerfile may have a list of its own beside it. */
    auto_free char *ignore_file = text_format("%s.dockerignore", path);
    if (!ignore_file)
        return error_oom(error);
    if (faccessat(AT_FDCWD, ignore_file, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        command->ignore_file = TAKE(ignore_file);
    return 0;
}

static int read_start_options(BuildCommand *command, Error *error) {
    const BuildOptions *build = &command->options->build;
    usec_t timeout = BUILT_IMAGE_READY_TIMEOUT;

    if (build->ready_timeout && parse_time(build->ready_timeout, &timeout, error) < 0)
        return bad_usage(error, "--ready-timeout %.64s: write a time, such as 90s", build->ready_timeout);
    command->start = json_pack("{s:s*, s:s*, s:I}", "start_command", build->start_command, "ready_command",
                               build->ready_command, "ready_timeout_usec", (json_int_t)timeout);
    if (!command->start)
        return bad_usage(error, "--start-command and --ready-command must be UTF-8");
    /* A mistake is reported now, and not after the whole build. */
    int r = built_image_check_config(command->start, error);
    if (r < 0)
        return error_reason(error, r, "bad_request");
    return 0;
}

/* The image takes the builder's CPUs, memory and network, but a build needs far more disk than a sandbox. */
static int choose_guest(BuildCommand *command, Error *error) {
    auto_json json_t *shape = settings_to_request(&command->options->settings, SCOPE_SHAPE);
    if (!shape)
        return error_oom(error);
    json_object_del(shape, key_name(KEY_IMAGE));
    json_object_del(shape, key_name(KEY_DISK));
    int r = settings_init(&command->guest, error);
    if (r < 0)
        return r;
    r = settings_apply_request(&command->guest, shape, SCOPE_SHAPE, error);
    if (r < 0)
        return r;

    auto_json json_t *inputs = json_pack("[O, O]", command->start, shape);
    command->other_inputs = json_dumps(inputs, JSON_COMPACT | JSON_SORT_KEYS);
    if (!command->other_inputs)
        return error_oom(error);
    return 0;
}

/* All tags of a name share a cache. */
static int choose_cache_name(const char *text, ImageName *ret, Error *error) {
    int r = built_image_parse_name(text, ret, error);
    if (r < 0)
        return r;
    *strchrnul(ret->text, ':') = '\0';
    return 0;
}

static int read_inputs(BuildCommand *command, Error *error) {
    const Options *options = command->options;
    const BuildOptions *build = &options->build;

    int r = built_image_parse_name(options->operands[0], &command->name, error);
    if (r < 0)
        return r;
    r = choose_cache_name(build->cache ?: command->name.text, &command->cache_name, error);
    if (r < 0)
        return r;
    r = read_start_options(command, error);
    if (r < 0)
        return r;
    r = choose_guest(command, error);
    if (r < 0)
        return r;
    r = read_dockerfile(command, error);
    if (r < 0)
        return r;
    r = read_text(build->authfile, BUILD_SECRET_SIZE_MAX, &command->logins, error);
    if (r < 0)
        return r;
    r = read_text(build->registry_ca, BUILD_SECRET_SIZE_MAX, &command->certificates, error);
    if (r < 0)
        return r;
    return secret_list_read(&command->secrets, build->secrets, error);
}

static int print_log_line(void *userdata, const char *line) {
    return fprintf(stderr, "%s\n", line) < 0 ? -errno : 0;
}

static int find_own_image(const char *name, LocalImage *ret, Error *error) {
    ImageName id;

    int r = client_image_open(name, &ret->root, &ret->manifest, &id, error);
    if (r > 0)
        snprintf(ret->version, sizeof ret->version, "%s", id.text);
    return r;
}

static int find_image(void *userdata, const char *name, LocalImage *ret, Error *error) {
    int r = find_own_image(name, ret, error);
    if (r != 0)
        return r;
    return local_image_find_on_host(name, ret, error);
}

static int store_image(void *userdata, const BuiltImage *built, Error *error) {
    BuildCommand *command = userdata;

    auto_json json_t *config = json_deep_copy(built->config);
    if (json_object_update(config, command->start) < 0)
        return error_oom(error);
    NewImage image = {.root = built->root, .config = config, .guest = &command->guest};
    return client_image_add(&image, command->name.text, &command->description, error);
}

static BuildRequest make_request(BuildCommand *command) {
    const BuildOptions *build = &command->options->build;

    return (BuildRequest){
        .dockerfile = command->dockerfile,
        .cache_name = command->cache_name.text,
        .settings = &command->options->settings,
        .front = {.store = store_image,
                  .find_image = find_image,
                  .log = build->quiet ? NULL : print_log_line,
                  .userdata = command},
        .context_folder = build->context,
        .ignore_file = command->ignore_file,
        .arguments = build->arguments,
        .target = build->target,
        .secrets = command->secrets.items,
        .secret_count = command->secrets.count,
        .registry_logins = command->logins,
        .registry_certificates = command->certificates,
        .no_cache = build->no_cache,
        .previous_key = json_get_text(command->previous.manifest, "build_key", NULL),
        .other_inputs = command->other_inputs,
    };
}

static int report_failed_step(const Options *options, const BuildReport *report, int code, Error *error) {
    if (!options->json) {
        /* Otherwise the log has shown it. */
        if (options->build.quiet)
            fprintf(stderr, "%s\n", report->output);
        return code;
    }
    Outcome outcome = outcome_failed(error);
    json_t *line = report->line > 0 ? json_integer(report->line) : json_null();
    auto_json json_t *record =
        outcome_to_json(&outcome, json_pack("{s:o, s:s}", "line", line, "output", report->output));
    (void)print_json(record);
    return outcome_exit_code(&outcome);
}

int verb_image_build(const Options *options, Connection *connection, Error *error) {
    ON_EXIT(build_command_done) BuildCommand command = {.options = options, .previous = LOCAL_IMAGE_NONE};
    ON_EXIT(build_report_done) BuildReport report = {0};

    int r = read_inputs(&command, error);
    if (r < 0)
        return r;
    /* An image that is damaged is simply built again. */
    (void)find_own_image(command.name.text, &command.previous, &(Error){0});

    BuildRequest request = make_request(&command);
    r = client_build(connection, &request, &report, error);
    if (r < 0 && report.output)
        return report_failed_step(options, &report, r, error);
    if (r < 0)
        return r;
    if (report.unchanged) {
        r = client_image_describe(command.name.text, &command.description, error);
        if (r < 0)
            return r;
    }

    if (!options->json)
        return print_line(json_get_text(command.description, "id", ""));
    if (json_object_set_new(command.description, "unchanged", json_boolean(report.unchanged)) < 0)
        return error_oom(error);
    return print_json(command.description);
}

int verb_image_remove_cache(const Options *options, Connection *connection, Error *error) {
    bool all = options->operand_count == 0;
    ImageName name = {0};

    if (!all) {
        int r = choose_cache_name(options->operands[0], &name, error);
        if (r < 0)
            return r;
    }
    int removed = build_cache_remove(/* tenant= */ NULL, all ? NULL : name.text, error);
    if (removed < 0)
        return removed;
    auto_json json_t *reply = json_pack("{s:i}", "removed", removed);
    return print_if_json(options, reply);
}
