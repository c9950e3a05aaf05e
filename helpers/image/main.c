/* sbx-image builds, imports, lists and removes images. `sbxctl image` runs it. See sbx-image(8). */
#include <signal.h>

#include "build-image.h"
#include "file.h"
#include "format.h"
#include "image-options.h"
#include "image.h"
#include "import-image.h"
#include "list-images.h"
#include "outcome.h"
#include "own-images.h"
#include "paths.h"
#include "process.h"
#include "remove-image.h"

static int print_json(const json_t *value, Error *error) {
    int r = json_print(value);
    if (r < 0)
        return error_system(error, r, "cannot write to standard output");
    return 0;
}

static int flush_output(Error *error) {
    if (fflush(stdout) != 0)
        return error_system(error, errno, "cannot write to standard output");
    return 0;
}

/* A member of the pool would keep the old version of its image. */
static void stop_outdated_members(void) {
    auto_closedir DIR *members = dir_stream(AT_FDCWD, SBX_POOL_DIR);
    auto_free char *output = NULL;

    if (members && dir_next(members))
        (void)process_run((char *[]){SBX_LIBEXEC_DIR "/sbx-launch", "trim-pool", NULL}, -1, &output);
}

/* A failure here is only a warning, because the verb has already done its work. */
static void remove_unused_versions(const char *images) {
    stop_outdated_members();
    int r = image_collect(images, SBX_JOBS_DIR);
    if (r < 0)
        say("cannot remove the unused versions in %s/" IMAGE_STORE ": %s", images, strerror(-r));
}

/* Runs `make`, which is build_image() or import_image(), and reports the new image. */
static int make_image(const ImageOptions *options, int (*make)(const ImageOptions *, Error *),
                      const char *past_tense, Error *error) {
    usec_t start = now(CLOCK_MONOTONIC);

    int r = make(options, error);
    if (r < 0)
        return r;
    remove_unused_versions(options->images);

    auto_json json_t *row = describe_image(options->images, options->name);
    if (json_object_get(row, "error"))
        return error_set(error, EBADMSG, "%s", json_get_text(row, "error", ""));
    uint64_t seconds = (now(CLOCK_MONOTONIC) - start) / SECOND;
    uint64_t size = json_get_number(row, "size", 0);
    say("%s '%s' in %s: %s, kernel %s", past_tense, options->name, format_time(seconds * SECOND).text,
        format_size(size).text, json_get_text(row, "kernel", ""));

    if (options->json)
        return print_json(row, error);
    return 0;
}

static int verb_list(const ImageOptions *options, Error *error) {
    auto_json json_t *rows = NULL;

    int r = list_images(options->images, &rows, error);
    if (r < 0)
        return r;
    r = list_own_images(options, rows, error);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(rows, error);
    print_image_table(rows);
    return flush_output(error);
}

static int verb_remove(const ImageOptions *options, Error *error) {
    int was_own = remove_own_image(options, error);
    if (was_own < 0)
        return was_own;
    if (!was_own) {
        int r = remove_image(options->images, options->name, error);
        if (r < 0)
            return r;
        remove_unused_versions(options->images);
    }

    if (!options->json)
        return 0;
    auto_json json_t *row = json_pack("{s:s, s:s}", "name", options->name, "state", "removed");
    return print_json(row, error);
}

/* `change` is tag_own_image() or warm_own_image(). */
static int change_own_image(const ImageOptions *options,
                            int (*change)(const ImageOptions *, json_t **, Error *), Error *error) {
    auto_json json_t *row = NULL;

    int r = change(options, &row, error);
    if (r < 0 || !options->json)
        return r;
    return print_json(row, error);
}

static int run(int argc, char **argv, Error *error) {
    ON_EXIT(image_options_done) ImageOptions options = {0};

    int r = image_options_parse(argc, argv, &options, error);
    if (r < 0)
        return r;

    switch (options.verb) {
    case IMAGE_BUILD:
        return make_image(&options, build_image, "built", error);
    case IMAGE_IMPORT:
        return make_image(&options, import_image, "imported", error);
    case IMAGE_LIST:
        return verb_list(&options, error);
    case IMAGE_REMOVE:
        return verb_remove(&options, error);
    case IMAGE_TAG:
        return change_own_image(&options, tag_own_image, error);
    case IMAGE_WARM:
        return change_own_image(&options, warm_own_image, error);
    case IMAGE_HELP:
        break;
    }
    fputs(image_usage, stdout);
    return flush_output(error);
}

int main(int argc, char **argv) {
    Error error = {0};

    program_invocation_short_name = "sbxctl image";
    /* The caller's umask must not change the modes of the files in an image. */
    umask(022);
    /* If the caller ignores SIGCHLD, this process inherits that, and could not learn how a child ended. */
    (void)signal(SIGCHLD, SIG_DFL);

    if (run(argc, argv, &error) < 0) {
        say("%s", error.message);
        return EXIT_SBX_FAILED;
    }
    return EXIT_SUCCESS;
}
