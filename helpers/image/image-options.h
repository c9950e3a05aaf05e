/* Parses the command line of `sbxctl image`. */
#pragma once

#include "base.h"

typedef enum ImageVerb {
    IMAGE_HELP,
    IMAGE_BUILD,
    IMAGE_IMPORT,
    IMAGE_LIST,
    IMAGE_REMOVE,
    IMAGE_TAG,
    IMAGE_WARM,
} ImageVerb;

/* An option that was not given is NULL, 0 or false, except for `images` and `max_size`, which have defaults.
 */
typedef struct ImageOptions {
    ImageVerb verb;
    const char *images; /* The folder with the images. */
    const char *name;
    bool json;

    /* For a build or an import: */
    char *kernel; /* An absolute path if it has a slash. */
    char **environment;
    uint64_t memory;

    /* For a build: */
    const char *base;
    const char *recipe_file;
    const char *suite;
    char **packages; /* Each element of these two lists can hold several words. */
    char **pip;

    /* For an import: */
    const char *source; /* For tag, it is the image that gets the name. */
    const char *authfile;
    const char *cwd;
    const char *kernel_from;
    bool own_kernel;
    uint64_t max_size;
} ImageOptions;

extern const char image_usage[];

void image_options_done(ImageOptions *options);

/* `options` must be all zeroes, and needs image_options_done() after a failure too. */
int image_options_parse(int argc, char **argv, ImageOptions *options, Error *error);
