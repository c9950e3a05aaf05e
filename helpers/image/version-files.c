/* Writes the root file system and the manifest of a new version of an image, in WORK_VERSION. */
#include "version-files.h"

#include "external-tool.h"
#include "file.h"
#include "image.h"
#include "process.h"
#include "text.h"
#include "work-folder.h"

/* A guest's kernel has pages of 4K, and mounts no larger blocks. A mkfs.erofs that has this option takes the
 * host's page size by default. One that lacks it always takes 4K. */
static int choose_block_size(char ***argv, Error *error) {
    auto_free char *help = NULL;

    int r = process_run(ARGV("/usr/bin/mkfs.erofs", "--help"), -1, &help);
    if (r < 0)
        return error_system(error, r, "cannot run mkfs.erofs");
    if (strstr(help, " -b#") && strv_add(argv, "-b4096") < 0)
        return error_oom(error);
    return 0;
}

int version_pack_root(Error *error) {
    auto_strv char **argv = NULL;

    /* The file system is not compressed, because a guest's CPU may be emulated and slow. Extended inodes keep
     * each file's own mtime, which Python needs to trust its bytecode and Go to keep its cache. */
    if (tool_add_arguments(&argv, ARGV("mkfs.erofs", "--quiet", "-Eforce-inode-extended")) < 0)
        return error_oom(error);
    int r = choose_block_size(&argv, error);
    if (r < 0)
        return r;
    if (tool_add_arguments(&argv, ARGV(WORK_VERSION "/" IMAGE_ROOT, WORK_ROOT)) < 0)
        return error_oom(error);
    return tool_run_quietly(argv, error);
}

static json_t *manifest_to_json(const Manifest *manifest, json_t *files) {
    const char *description = manifest->description ?: "";

    /* clang-format off */
    return json_pack("{s:i, s:s, s:s, s:o, s:s*, s:s, s:b, s:I, s:I, s:o, s:s*, s:O, s:O}",
                     "format", IMAGE_FORMAT,
                     "architecture", SBX_ARCHITECTURE,
                     "name", manifest->name,
                     "description", json_lossy(description, strlen(description)),
                     "suite", manifest->suite,
                     "kernel", manifest->kernel,
                     "own_kernel", manifest->own_kernel,
                     "built", (json_int_t)time(NULL),
                     "memory", (json_int_t)manifest->memory,
                     "environment", json_from_strv(manifest->environment),
                     "working_directory", manifest->working_directory,
                     "accounts", manifest->accounts,
                     "files", files);
    /* clang-format on */
}

int version_write_manifest(int dir, const Manifest *manifest, Error *error) {
    auto_json json_t *files = NULL;

    auto_close int version = dir_open(dir, WORK_VERSION);
    if (version < 0)
        return error_system(error, version, "cannot read the new image");
    int r = image_describe_files(version, &files);
    if (r < 0)
        return error_system(error, r, "cannot read the new image");

    auto_json json_t *json = manifest_to_json(manifest, files);
    if (!json)
        return error_system(error, ENOMEM, "cannot write " IMAGE_MANIFEST);
    /* image_open() would refuse a larger manifest. */
    if (json_dumpb(json, NULL, 0, JSON_COMPACT) >= JSON_FILE_MAX)
        return error_set(error, E2BIG, "the image's variables and accounts take more than the limit of 4M");
    r = json_write_file(version, IMAGE_MANIFEST, 0644, json);
    if (r < 0)
        return error_system(error, r, "cannot write " IMAGE_MANIFEST);
    return 0;
}
