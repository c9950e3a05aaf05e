/* Finding a built image by its name, and reading its configuration. */
#include "built-image.h"

#include "architecture.h"
#include "environment.h"
#include "file.h"
#include "paths.h"

#define ACCOUNTS_MAX 4096

bool built_image_has_id(const char *text) {
    const char *random = text_after(text, IMAGE_ID_PREFIX);

    if (!random)
        return false;
    return strspn(random, "abcdefghijklmnopqrstuvwxyz0123456789") >=
           IMAGE_ID_LENGTH - strlen(IMAGE_ID_PREFIX);
}

static bool is_id(const char *text) {
    return built_image_has_id(text) && strlen(text) == IMAGE_ID_LENGTH;
}

int built_image_parse_name(const char *text, ImageName *ret, Error *error) {
    if (!image_name_valid(text) || text[0] == '.' || text[0] == '-') {
        error_set(error, EINVAL,
                  "'%.100s' is not an image's name; " IMAGE_NAME_RULE ", and no '.' or '-' in front", text);
        return error_reason(error, EINVAL, "bad_request");
    }
    if (built_image_has_id(text)) {
        error_set(error, EINVAL, "'%s' looks like an image's id, so it cannot be a name", text);
        return error_reason(error, EINVAL, "bad_request");
    }
    const char *end = text_suffix(text, ":latest") ?: text + strlen(text);
    snprintf(ret->text, sizeof ret->text, "%.*s", (int)(end - text), text);
    return 0;
}

ImageName built_image_untagged(const char *name) {
    ImageName untagged;

    snprintf(untagged.text, sizeof untagged.text, "%.*s", (int)strcspn(name, ":"), name);
    return untagged;
}

JobPath built_image_name_entry(const ImageName *name) {
    JobPath entry;

    snprintf(entry.text, sizeof entry.text, "%s" BUILT_IMAGE_NAME_SUFFIX, name->text);
    return entry;
}

static bool read_name(int folder, const char *entry, ImageName *ret_id) {
    char target[sizeof ret_id->text] = "";

    if (readlinkat(folder, entry, target, sizeof target - 1) < 0 || !built_image_has_id(target))
        return false;
    snprintf(ret_id->text, sizeof ret_id->text, "%.*s", IMAGE_ID_LENGTH, target);
    return true;
}

int built_image_find(int folder, const char *name, ImageName *ret_id) {
    ImageName parsed, id;

    if (is_id(name))
        snprintf(id.text, sizeof id.text, "%s", name);
    else {
        if (built_image_parse_name(name, &parsed, &(Error){0}) < 0)
            return -ENOENT;
        if (!read_name(folder, built_image_name_entry(&parsed).text, &id))
            return -ENOENT;
    }

    int image = dir_open(folder, snapshot_entry(id.text, SNAPSHOT_IMAGE).text);
    if (image >= 0)
        *ret_id = id;
    return image;
}

int built_image_find_of_user(uid_t owner, const char *name, ImageName *ret_id) {
    char path[sizeof SBX_SNAPSHOTS_DIR + 16];

    snprintf(path, sizeof path, SBX_SNAPSHOTS_DIR "/%u", owner);
    auto_close int folder = dir_open(AT_FDCWD, path);
    if (folder < 0)
        return folder;
    return built_image_find(folder, name, ret_id);
}

int built_image_names(int folder, json_t **ret) {
    auto_json json_t *names = json_object();

    auto_closedir DIR *stream = dir_stream(folder, ".");
    if (!stream)
        return -errno;
    DIR_EACH (entry, stream) {
        const char *end = text_suffix(entry->d_name, BUILT_IMAGE_NAME_SUFFIX);
        ImageName name, id;

        if (!end || !read_name(folder, entry->d_name, &id))
            continue;
        snprintf(name.text, sizeof name.text, "%.*s", (int)(end - entry->d_name), entry->d_name);
        if (json_object_set_new(names, name.text, json_string(id.text)) < 0)
            return -ENOMEM;
    }
    *ret = TAKE(names);
    return 0;
}

static int bad_member(const char *member, const char *rule, Error *error) {
    error_set(error, EINVAL, "the image's %s %s", member, rule);
    return error_reason(error, EINVAL, "bad_image");
}

/* The value must be one that the setting takes. The message leaves it out, because root reads the messages of
 * the planner. */
static int check_setting(const json_t *config, const char *member, Key key, Error *error) {
    const json_t *value = json_object_get(config, member);
    ON_EXIT(settings_done) Settings settings = {0};

    if (!value)
        return 0;
    if (json_string_length(value) == 0)
        return bad_member(member, "is empty", error);
    if (settings_set(&settings, key, json_string_value(value), NULL, &(Error){0}) < 0)
        return bad_member(member, "is not valid", error);
    return 0;
}

static int check_command(const json_t *config, const char *member, Error *error) {
    const json_t *command = json_object_get(config, member);

    if (command && (!json_is_string(command) || json_string_length(command) > BUILT_IMAGE_COMMAND_MAX))
        return bad_member(member, "must be a text of at most 32K", error);
    return 0;
}

static int read_environment(const json_t *config, char ***environment, Error *error) {
    auto_strv char **assignments = NULL;

    int r = json_to_strv(json_object_get(config, "environment"), &assignments);
    if (r >= 0)
        r = environment_merge(environment, assignments, &(Error){0});
    if (r < 0)
        return bad_member("environment", "is not a list of KEY=VALUE, or is too large", error);
    return 0;
}

const ImageDefault built_image_sizes[BUILT_IMAGE_SIZE_COUNT] = {
    {"vcpus", KEY_VCPUS},
    {"memory", KEY_MEMORY},
    {"disk", KEY_DISK},
};

static int check_settings(const json_t *config, Error *error) {
    for (size_t i = 0; i < BUILT_IMAGE_SIZE_COUNT; i++) {
        int r = check_setting(config, built_image_sizes[i].member, built_image_sizes[i].key, error);
        if (r < 0)
            return r;
    }
    int r = check_setting(config, "user", KEY_USER, error);
    if (r < 0)
        return r;
    return check_setting(config, "working_directory", KEY_WORKING_DIRECTORY, error);
}

int built_image_check_config(const json_t *config, Error *error) {
    usec_t ready_timeout = json_get_number(config, "ready_timeout_usec", BUILT_IMAGE_READY_TIMEOUT);
    auto_strv char **environment = NULL;

    if (ready_timeout < SECOND || ready_timeout > BUILT_IMAGE_READY_TIMEOUT_MAX)
        return bad_member("time to get ready", "must be from 1s to 30min", error);
    if (json_array_size(json_object_get(config, "accounts")) > ACCOUNTS_MAX)
        return bad_member("accounts", "are more than 4096", error);
    int r = check_command(config, "start_command", error);
    if (r < 0)
        return r;
    r = check_command(config, "ready_command", error);
    if (r < 0)
        return r;
    r = check_settings(config, error);
    if (r < 0)
        return r;
    return read_environment(config, &environment, error);
}

int built_image_read_config(int file, Image *ret, Error *error) {
    ON_EXIT(image_done) Image image = {0};
    auto_free char *text = NULL;
    size_t size = 0;

    int r = fd_read_all(file, BUILT_IMAGE_CONFIG_MAX, &text, &size);
    if (r >= 0)
        r = json_parse_object(text, size, &image.manifest);
    uint64_t format = json_get_number(image.manifest, "format", 0);
    if (r < 0 || format == 0)
        return bad_member("configuration", "is damaged; build the image again", error);
    if (format > BUILT_IMAGE_FORMAT)
        return bad_member("configuration", "is from a newer sbx; upgrade this one, or build the image again",
                          error);

    r = architecture_check(image.manifest, error);
    if (r < 0)
        return error_reason(error, r, "bad_image");
    r = built_image_check_config(image.manifest, error);
    if (r < 0)
        return r;
    r = read_environment(image.manifest, &image.environment, error);
    if (r < 0)
        return r;
    *ret = image;
    image = (Image){0};
    return 0;
}

int built_image_read(int image, Image *ret, Error *error) {
    auto_close int file = openat(image, part_names[PART_SANDBOX], O_RDONLY | O_CLOEXEC);

    return built_image_read_config(file, ret, error);
}

int built_image_apply_sizes(const json_t *config, Settings *settings, Error *error) {
    for (size_t i = 0; i < BUILT_IMAGE_SIZE_COUNT; i++) {
        const char *text = json_get_text(config, built_image_sizes[i].member, NULL);
        Key key = built_image_sizes[i].key;

        if (!text || settings->of[key].asked)
            continue;
        /* With no origin it is a default, which a ceiling lowers and does not refuse. */
        int r = settings_set(settings, key, text, NULL, error);
        if (r < 0)
            return r;
    }
    return 0;
}

ImageName built_image_guest_name(const char *id, bool has_network) {
    ImageName name;

    snprintf(name.text, sizeof name.text, "%.*s-started%s", IMAGE_ID_LENGTH, id,
             has_network ? "-network" : "");
    return name;
}

ImageName built_image_lent_name(const char *id, uid_t owner) {
    ImageName name;

    snprintf(name.text, sizeof name.text, "%.*s.%u", IMAGE_ID_LENGTH, id, owner);
    return name;
}

bool built_image_parse_lent_name(const char *text, ImageName *ret_id, uid_t *ret_owner) {
    uint64_t owner;

    if (!built_image_has_id(text) || text[IMAGE_ID_LENGTH] != '.')
        return false;
    if (!text_to_number(text + IMAGE_ID_LENGTH + 1, &owner) || owner >= UINT32_MAX)
        return false;
    snprintf(ret_id->text, sizeof ret_id->text, "%.*s", IMAGE_ID_LENGTH, text);
    *ret_owner = (uid_t)owner;
    return true;
}

int built_image_missing(const char *name, Error *error) {
    error_set(error, ENOENT, "you have no image %.100s", name);
    return error_reason(error, ENOENT, "no_image");
}
