#include "tool-sandbox.h"

#include "image.h"
#include "paths.h"

static bool is_built(const char *name) {
    ON_EXIT(image_done) Image image = {0};

    return image_open(SBX_IMAGES_DIR, name, NULL, &image, &(Error){0}) >= 0;
}

const char *tool_sandbox_choose_image(const Settings *host, bool has_workspace) {
    /* A workspace is usually a project to build, and only data can draw charts. */
    const char *first = has_workspace ? "dev" : "data";
    const char *second = has_workspace ? "data" : "dev";

    /* The admin has chosen an image. */
    if (host->of[KEY_IMAGE].origin)
        return NULL;
    if (is_built(first))
        return first;
    return is_built(second) ? second : NULL;
}
