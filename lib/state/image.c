/* Finding an image by its name, and reading its manifest. */
#include "image.h"

#include "architecture.h"
#include "file.h"
#include "text.h"

#define RESOLVE_TRIES_MAX 3

void image_done(Image *image) {
    free(image->path);
    json_decref(image->manifest);
    strv_clear(&image->environment);
    *image = (Image){0};
}

static bool is_image_name(const char *name) {
    return name_valid(name) && name[0] != '.';
}

int image_check_name(const char *name, Error *error) {
    if (is_image_name(name))
        return 0;
    return error_set(error, EINVAL, "'%s' is not an image name; " NAME_RULE ", and no '.' in front", name);
}

int image_names(const char *images, char ***ret) {
    auto_strv char **names = NULL;
    size_t count = 0;

    auto_closedir DIR *stream = dir_stream(AT_FDCWD, images);
    if (!stream && errno != ENOENT)
        return -errno;
    DIR_EACH (entry, stream) {
        char first;

        if (!is_image_name(entry->d_name))
            continue;
        /* A name is a link, and anything else in the folder is not an image. */
        if (readlinkat(dirfd(stream), entry->d_name, &first, 1) < 0)
            continue;
        count++;
        if (count > IMAGE_COUNT_MAX)
            return -E2BIG;
        if (strv_add(&names, entry->d_name) < 0)
            return -ENOMEM;
    }
    strv_sort(names);
    *ret = TAKE(names);
    return 0;
}

int image_missing(const char *images, const char *name, Error *error) {
    auto_strv char **names = NULL;
    char list[256] = "";

    (void)image_names(images, &names);
    STRV_EACH (each, names) {
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "", *each);
    }
    return error_set(error, ENOENT,
                     "there is no image '%s' in %s (it has %s); run 'sbxctl image build %s' as root, or add "
                     "--file for a Dockerfile",
                     name, images, names ? list : "none", name);
}

int image_damaged(const char *name, const char *path, const char *file, const char *why, Error *error) {
    return error_set(error, EBADMSG,
                     "image '%s' is damaged: %s/%s: %s; run 'sbxctl image build %s', or import it again",
                     name, path, file, why, name);
}

static int resolve(const char *images, const char *name, Image *image, Error *error) {
    struct stat st;
    auto_free char *link = text_format("%s/%s", images, name);
    if (!link)
        return error_oom(error);
    if (lstat(link, &st) < 0) {
        if (errno == ENOENT)
            return image_missing(images, name, error);
        return error_system(error, errno, "cannot read %s", link);
    }
    image->path = realpath(link, NULL);
    if (!image->path)
        return image_damaged(name, images, name, strerror(errno), error);
    return 0;
}

static int read_manifest(const char *name, Image *image, Error *error) {
    auto_free char *path = text_format("%s/" IMAGE_MANIFEST, image->path);
    if (!path)
        return error_oom(error);

    int r = json_read_file(AT_FDCWD, path, &image->manifest);
    if (r == -ENOMEM || r == -EACCES)
        return error_system(error, r, "cannot read %s/" IMAGE_MANIFEST, image->path);
    if (r < 0)
        return image_damaged(name, image->path, IMAGE_MANIFEST, r == -EBADMSG ? "not JSON" : strerror(-r),
                             error);

    uint64_t format = json_get_number(image->manifest, "format", 0);
    if (format > IMAGE_FORMAT)
        return error_set(error, EPROTONOSUPPORT,
                         "image '%s' has format %" PRIu64 " and this sbx reads format %d; upgrade sbx, or "
                         "run 'sbxctl image build %s'",
                         name, format, IMAGE_FORMAT, name);
    r = json_to_strv(json_object_get(image->manifest, "environment"), &image->environment);
    if (r < 0 || format == 0 || !json_get_text(image->manifest, "name", NULL))
        return image_damaged(name, image->path, IMAGE_MANIFEST, "not an image's manifest", error);
    r = architecture_check(image->manifest, error);
    if (r < 0)
        return error_prefix(error, r, "image '%s' must be built or imported again on this host", name);
    image->memory = json_get_number(image->manifest, "memory", 0);
    return 0;
}

/* A rebuild may remove the version while it is being read. The name then leads to a newer one, so try again.
 */
static int load(const char *images, const char *name, Image *image, Error *error) {
    int r = -EBADMSG;
    for (unsigned i = 0; r == -EBADMSG && i < RESOLVE_TRIES_MAX; i++) {
        image_done(image);
        r = resolve(images, name, image, error);
        if (r >= 0)
            r = read_manifest(name, image, error);
    }
    return r;
}

int image_open(const char *images, const char *name, const char *pin, Image *ret, Error *error) {
    ON_EXIT(image_done) Image image = {0};

    int r = image_check_name(name, error);
    if (r < 0)
        return r;
    r = load(images, name, &image, error);
    if (r < 0)
        return r;
    if (pin) {
        r = image_pin(images, image.path, pin);
        if (r < 0)
            return error_system(error, r, "cannot create %s", pin);
    }
    *ret = image;
    image = (Image){0};
    return 0;
}

int image_find_user(const Image *image, const char *user, uid_t *ret_uid, gid_t *ret_gid) {
    const json_t *accounts = json_object_get(image->manifest, "accounts");
    uint64_t number = 0;

    /* To the kernel, the highest uid means "leave it as it is", which here would be root. */
    bool numeric = text_to_number(user, &number) && number < UINT32_MAX;
    for (size_t i = 0; i < json_array_size(accounts); i++) {
        const json_t *account = json_array_get(accounts, i);
        uint64_t uid = json_get_number(account, "uid", UINT32_MAX);
        uint64_t gid = json_get_number(account, "gid", UINT32_MAX);
        bool match = numeric ? uid == number : str_equal(json_get_text(account, "name", ""), user);
        if (match && uid < UINT32_MAX && gid < UINT32_MAX) {
            *ret_uid = (uid_t)uid;
            *ret_gid = (gid_t)gid;
            return 0;
        }
    }
    if (!numeric)
        return -ESRCH;
    *ret_uid = (uid_t)number;
    *ret_gid = (gid_t)number;
    return 0;
}
