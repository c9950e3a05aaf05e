/* sbx-bake makes a guest's disk in a file, with mkfs.ext4 and libext2fs: no loop device, and no mount on the
 * host. It also writes the initramfs for a boot. It needs no privilege, and reads a folder with whatever
 * rights it was started with.
 *
 * The disk is standard input, a sparse file that has its final size. An error message is the only output, and
 * the parent passes it on. */
#include <sys/stat.h>

#include "initrd.h"
#include "mkfs.h"
#include "outcome.h"
#include "paths.h"
#include "populate.h"
#include "survey.h"
#include "text.h"
#include "volume-disk.h"

static int parse_id(const char *text, uint32_t *ret, Error *error) {
    uint64_t number;

    if (!text_to_number(text, &number) || number >= UINT32_MAX)
        return error_set(error, EINVAL, "'%s' is not a uid or gid", text);
    *ret = (uint32_t)number;
    return 0;
}

/* Copies the current directory. `label` names that directory in errors. */
static int bake_folder(const char *label, const char *uid_text, const char *gid_text, Error *error) {
    uid_t uid = 0;
    gid_t gid = 0;

    int r = parse_id(uid_text, &uid, error);
    if (r < 0)
        return r;
    r = parse_id(gid_text, &gid, error);
    if (r < 0)
        return r;
    r = survey_current_folder(STDIN_FILENO, label, error);
    if (r < 0)
        return r;
    r = make_file_system(STDIN_FILENO, error);
    if (r < 0)
        return r;
    return populate_disk(STDIN_FILENO, label, uid, gid, error);
}

static int run_verb(int argc, char **argv, Error *error) {
    if (argc == 2 && str_equal(argv[1], "blank"))
        return make_file_system(STDIN_FILENO, error);
    if (argc == 3 && str_equal(argv[1], "initrd"))
        return write_initrd(STDIN_FILENO, argv[2], error);
    if ((argc == 2 || argc == 3) && str_equal(argv[1], "volume"))
        return bake_volume(STDIN_FILENO, argv[2], error);
    if (argc == 5 && str_equal(argv[1], "current"))
        return bake_folder(argv[2], argv[3], argv[4], error);
    if (argc != 5 || !str_equal(argv[1], "folder"))
        return error_set(error, EINVAL, "sbx-bake is run by sbx-disk and by sbxctl; see sbx-disk(8)");
    if (chdir(argv[2]) < 0)
        return error_system(error, errno, "cannot enter the folder");
    return bake_folder(argv[2], argv[3], argv[4], error);
}

int main(int argc, char **argv) {
    Error error = {0};

    umask(022);
    int r = run_verb(argc, argv, &error);
    if (r >= 0)
        return EXIT_SUCCESS;
    fputs(error.message, stderr);
    return r == -ENOSPC || r == -EDQUOT ? BAKE_EXIT_NO_SPACE : EXIT_SBX_FAILED;
}
