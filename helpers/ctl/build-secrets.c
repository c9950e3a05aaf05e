#include "build-secrets.h"

#include "file.h"
#include "format.h"
#include "verb-errors.h"

#define SECRET_FORMS "write id=ID,src=FILE or id=ID,env=VARIABLE"

typedef struct SecretSource {
    const char *id, *type, *file, *variable;
} SecretSource;

int read_callers_file(const char *path, size_t limit, char **ret, size_t *ret_size, Error *error) {
    auto_close int fd = str_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                             : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    int r = fd < 0 ? -errno : fd_read_all(fd, limit, ret, ret_size);
    if (r == -EFBIG)
        return bad_usage(error, "%s is larger than the limit of %s", path, format_size(limit).text);
    if (r < 0)
        return bad_usage(error, "cannot read %s: %s", path, strerror(-r));
    return 0;
}

void secret_list_done(SecretList *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].data);
    list->count = 0;
}

static int parse_source(char *rest, SecretSource *ret, Error *error) {
    SecretSource source = {.type = "file"};

    for (char *value; (value = strsep(&rest, ","));) {
        const char *key = strsep(&value, "=");

        if (value && str_equal(key, "id"))
            source.id = value;
        else if (value && str_equal(key, "type"))
            source.type = value;
        else if (value && (str_equal(key, "src") || str_equal(key, "source")))
            source.file = value;
        else if (value && str_equal(key, "env"))
            source.variable = value;
        else
            return bad_usage(error, "--secret: " SECRET_FORMS);
    }
    bool is_variable = str_equal(source.type, "env");
    if (!source.id || (source.file && source.variable) || (!is_variable && !str_equal(source.type, "file")))
        return bad_usage(error, "--secret: " SECRET_FORMS);
    if (!name_valid(source.id))
        return bad_usage(error, "--secret: the id is not valid; " NAME_RULE);

    if (is_variable && source.file)
        source.variable = TAKE(source.file);
    *ret = source;
    return 0;
}

static int read_value(const SecretSource *source, BuildSecret *secret, Error *error) {
    if (source->file)
        return read_callers_file(source->file, BUILD_SECRET_SIZE_MAX, &secret->data, &secret->size, error);

    const char *value = getenv(source->variable ?: source->id);
    if (!value)
        return bad_usage(
            error,
            "--secret id=%s: you have no such variable; export it, or name a file with src=", source->id);
    secret->data = strdup(value);
    if (!secret->data)
        return error_oom(error);
    secret->size = strlen(value);
    return 0;
}

static int add_secret(SecretList *list, const char *option, Error *error) {
    SecretSource source = {.id = ""};
    BuildSecret secret = {0};

    if (list->count == COUNT_OF(list->items))
        return bad_usage(error, "--secret: a build may have at most %d", BUILD_SECRETS_MAX);
    auto_free char *copy = strdup(option);
    if (!copy)
        return error_oom(error);
    int r = parse_source(copy, &source, error);
    if (r < 0)
        return r;
    r = read_value(&source, &secret, error);
    if (r < 0)
        return r;
    snprintf(secret.id, sizeof secret.id, "%s", source.id);
    list->items[list->count++] = secret;
    return 0;
}

int secret_list_read(SecretList *list, char *const *options, Error *error) {
    STRV_EACH (option, options) {
        int r = add_secret(list, *option, error);
        if (r < 0)
            return r;
    }
    return 0;
}
