#include "volume-mount.h"

#define SEPARATORS " \t,\"'"
#define NO_BREAK_SPACE "\xc2\xa0"
#define SYNTAX "write NAME:PATH or NAME:PATH:ro, as in data:/data:ro"

/* The agent needs these folders as they are. */
static const struct {
    const char *path;
    bool with_subfolders;
} reserved_folders[] = {
    {"/dev", true}, {"/etc", false}, {"/proc", true}, {"/run", true}, {"/sys", true}, {"/workspace", false},
};

Formatted volume_drive_name(size_t index) {
    Formatted name;

    snprintf(name.text, sizeof name.text, "volume%zu", index);
    return name;
}

static bool is_within(const char *path, const char *folder) {
    const char *rest = text_after(path, folder);

    return rest && (rest[0] == '\0' || rest[0] == '/');
}

static int parse_name(const char *name, VolumeMount *mount, Error *error) {
    mount->is_lent = loan_parse(name, &mount->loan);
    if (mount->is_lent)
        name = mount->loan.name;
    if (strchr(name, '/') || str_equal(name, "."))
        return error_set(error, EINVAL,
                         "a folder of the host cannot be mounted; sbxctl volume create --from makes a volume "
                         "of one");
    if (!name_valid(name))
        return error_set(error, EINVAL, "'%.100s' is not a volume's name; " NAME_RULE, name);
    snprintf(mount->name, sizeof mount->name, "%s", name);
    return 0;
}

static int check_not_reserved(const char *path, Error *error) {
    if (path[0] == '\0')
        return error_set(error, EINVAL, "a volume cannot be mounted at /; choose a folder such as /data");
    for (size_t i = 0; i < COUNT_OF(reserved_folders); i++) {
        const char *folder = reserved_folders[i].path;

        if (reserved_folders[i].with_subfolders ? is_within(path, folder) : str_equal(path, folder))
            return error_set(error, EINVAL, "the guest needs %s for itself; choose a folder such as /data",
                             folder);
    }
    return 0;
}

/* A path is shown in messages and stored in JSON, so it must be text that needs no escaping. */
static bool is_plain_text(const char *path) {
    char escaped[VOLUME_PATH_MAX + 8];

    text_escape(escaped, sizeof escaped, path, strlen(path));
    return str_equal(escaped, path);
}

static int parse_path(char *path, VolumeMount *mount, Error *error) {
    char *rest = path, *component;
    size_t length = 0;

    if (path[0] != '/')
        return error_set(error, EINVAL, "the path in the guest must start with /; " SYNTAX);
    if (strlen(path) > VOLUME_PATH_MAX)
        return error_set(error, ENAMETOOLONG, "the path is longer than the limit of %d bytes",
                         VOLUME_PATH_MAX);
    if (!is_plain_text(path))
        return error_set(error, EINVAL, "the path must be UTF-8, with no control character");
    /* A slip such as data:/data;ro would otherwise mount the volume for writing, and in another place. */
    if (strchr(path, ';') || strstr(path, NO_BREAK_SPACE))
        return error_set(error, EINVAL, "the path has a semicolon or a no-break space; " SYNTAX);

    while ((component = strtok_r(NULL, "/", &rest))) {
        if (str_equal(component, ".") || str_equal(component, ".."))
            return error_set(error, EINVAL, "write the path without . and ..");
        length += (size_t)snprintf(mount->path + length, sizeof mount->path - length, "/%s", component);
    }
    return check_not_reserved(mount->path, error);
}

static int parse_word(char *word, VolumeMount *mount, Error *error) {
    char *rest = word;

    const char *name = strsep(&rest, ":");
    char *path = strsep(&rest, ":");
    if (!path)
        return error_set(error, EINVAL, "'%.100s' has no path; " SYNTAX ", with no space in the path", name);
    if (rest && !str_equal(rest, "ro") && !str_equal(rest, "rw"))
        return error_set(error, EINVAL, "'%.64s' is neither ro nor rw; " SYNTAX, rest);
    mount->read_only = rest && str_equal(rest, "ro");

    int r = parse_name(name, mount, error);
    if (r < 0)
        return r;
    return parse_path(path, mount, error);
}

static int add_mount(VolumeMounts *mounts, const VolumeMount *mount, Error *error) {
    for (const VolumeMount *other = mounts->of; other < mounts->of + mounts->count; other++) {
        if (str_equal(other->name, mount->name))
            return error_set(error, EINVAL, "the volume %s is named twice", mount->name);
        if (is_within(other->path, mount->path) || is_within(mount->path, other->path))
            return error_set(error, EINVAL, "%s and %s overlap; give each volume a folder of its own",
                             other->path, mount->path);
    }
    if (mounts->count == VOLUME_MOUNTS_MAX)
        return error_set(error, E2BIG, "more than the limit of %d volumes", VOLUME_MOUNTS_MAX);
    mounts->of[mounts->count++] = *mount;
    return 0;
}

static int compare_mounts(const void *left, const void *right) {
    const VolumeMount *a = left, *b = right;

    if (a->read_only != b->read_only)
        return a->read_only ? -1 : 1;
    return strcmp(a->path, b->path);
}

int volume_mounts_parse(const char *text, VolumeMounts *ret, Error *error) {
    VolumeMounts mounts = {0};

    auto_free char *copy = strdup(text ?: "");
    if (!copy)
        return error_oom(error);

    char *rest = copy, *word;
    while ((word = strtok_r(NULL, SEPARATORS, &rest))) {
        VolumeMount mount = {0};

        int r = parse_word(word, &mount, error);
        if (r < 0)
            return r;
        r = add_mount(&mounts, &mount, error);
        if (r < 0)
            return r;
    }
    qsort(mounts.of, mounts.count, sizeof *mounts.of, compare_mounts);
    *ret = mounts;
    return 0;
}
