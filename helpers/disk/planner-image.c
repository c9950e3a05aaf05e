#include "planner-image.h"

#include "built-image.h"
#include "file.h"
#include "paths.h"
#include "text.h"

#define IMAGE_TRIES_MAX 3

/* The version is not pinned yet, so a rebuild may remove it during the check. Then take the newer one. */
static int open_verified_image(const char *name, Image *image, Error *error) {
    for (unsigned tries = 1;; tries++) {
        int r = image_open(SBX_IMAGES_DIR, name, NULL, image, error);
        if (r < 0)
            return r;
        r = image_verify(image, error);
        if (r >= 0 || tries == IMAGE_TRIES_MAX)
            return r;
        if (faccessat(AT_FDCWD, image->path, F_OK, AT_EACCESS) == 0)
            return r;
        image_done(image);
    }
}

static int name_image(json_t *answer, const char *name, Error *error) {
    if (json_object_set_new(answer, "image", json_string(name)) < 0)
        return error_oom(error);
    return 0;
}

int plan_image(Spec *spec, json_t *answer, Error *error) {
    const Setting *image = &spec->settings.of[KEY_IMAGE];
    Setting *memory = &spec->settings.of[KEY_MEMORY];

    int r = open_verified_image(image->text, &spec->image, error);
    if (r < 0) {
        if (image->origin)
            settings_blame(&spec->settings, KEY_IMAGE, r, error);
        return error_reason(error, r, "bad_image");
    }
    /* An image can raise the built-in default, but not a size that somebody chose. */
    if (!memory->origin)
        memory->number = MAX(memory->number, spec->image.memory);
    return name_image(answer, image->text, error);
}

/* Only the image's path is taken, because its variables and its working directory are not the sandbox's. */
static bool borrow_kernel(Spec *spec, const char *name, bool may_be_its_own) {
    ON_EXIT(image_done) Image image = {0};

    if (open_verified_image(name, &image, &(Error){0}) < 0)
        return false;
    if (json_get_flag(image.manifest, "own_kernel") && !may_be_its_own)
        return false;
    spec->image.path = TAKE(image.path);
    return true;
}

/* An image with the distribution's kernel is preferred to one with a kernel of its own. */
static const char *borrow_any_kernel(Spec *spec, char *const *names) {
    STRV_EACH (name, names)
        if (borrow_kernel(spec, *name, /* may_be_its_own= */ false))
            return *name;
    STRV_EACH (name, names)
        if (borrow_kernel(spec, *name, /* may_be_its_own= */ true))
            return *name;
    return NULL;
}

/* The kernel is always one that this host's admin installed, and never comes from a snapshot or a build. Any
 * image's will do, because a kernel's modules are in its initramfs and not in the root file system. */
int plan_any_kernel(Spec *spec, json_t *answer, Error *error) {
    auto_strv char **names = NULL;

    int r = image_names(SBX_IMAGES_DIR, &names);
    if (r < 0)
        return error_system(error, r, "cannot list the images in " SBX_IMAGES_DIR);
    const char *lender = borrow_any_kernel(spec, names);
    if (!lender) {
        error_set(error, ENOENT, "the saved disks need the kernel of an image, and this host has no image");
        return error_reason(error, ENOENT, "bad_image");
    }
    return name_image(answer, lender, error);
}

int plan_kernel(Spec *spec, json_t *answer, Error *error) {
    const char *own = spec->settings.of[KEY_IMAGE].text;

    auto_close int built = built_image_find_of_user(spec->slot.owner, own, &(ImageName){0});
    if (built < 0 && borrow_kernel(spec, own, /* may_be_its_own= */ true))
        return name_image(answer, own, error);
    int r = plan_any_kernel(spec, answer, error);
    if (r < 0 || built >= 0)
        return r;

    json_t *warning =
        json_sprintf("The image %s is missing or damaged, so the saved disks boot with the kernel of %s.",
                     own, json_get_text(answer, "image", ""));
    if (json_object_set_new(answer, "warning", warning) < 0)
        return error_oom(error);
    return 0;
}
