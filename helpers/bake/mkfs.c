#include "mkfs.h"

#include "ext4-superblock.h"
#include "file.h"
#include "image.h"
#include "inventory.h"
#include "process.h"

/* The features are named in full, so that a disk does not depend on the host's mke2fs.conf. There is no
 * journal: a disk outlives its VM only to be salvaged, and salvage needs the metadata in its final place. */
#define FEATURES                                                                                             \
    "none,dir_index,dir_nlink,ext_attr,extent,extra_isize,filetype,flex_bg,huge_file,large_file,"            \
    "metadata_csum,metadata_csum_seed,sparse_super,sparse_super2"

#define OPTIONS "lazy_itable_init=1,nodiscard,num_backup_sb=0"

static int run_mkfs(int disk, char *features, char *options, Error *error) {
    auto_free char *mkfs = NULL, *output = NULL;

    if (program_find("mke2fs", &mkfs) < 0)
        return error_set(error, ENOENT, "mkfs.ext4 is not installed; run apt install e2fsprogs");
    /* clang-format off */
    char *argv[] = {
        mkfs, "-qF", "-t", "ext4", "-b", "4096", "-I", "256", "-i", "8192", "-m", "0", "-O", features,
        "-E", options, "/proc/self/fd/0", NULL,
    };
    /* clang-format on */
    (void)setenv("LC_ALL", "C", 1);
    int r = process_run(argv, disk, &output);
    if (r < 0)
        return error_system(error, r, "cannot run mkfs.ext4");
    if (r == 0)
        return 0;
    output[strcspn(output, "\n")] = '\0';
    return error_set(error, EIO, "mkfs.ext4 failed: %s", output);
}

int make_file_system(int disk, Error *error) {
    int r = run_mkfs(disk, FEATURES, OPTIONS, error);
    if (r < 0)
        return r;
    if (!file_system_is(disk, "ext4"))
        return error_set(error, EIO, "what mkfs.ext4 made is not an ext4 file system");
    r = inventory_write_header(disk, 0, 0, /* is_partial= */ false);
    if (r < 0)
        return error_system(error, r, "cannot write to the disk");
    return 0;
}

/* The disk is a new sparse file, so its journal reads as zeroes without being written. */
int make_volume_file_system(int disk, Error *error) {
    char options[128];

    snprintf(options, sizeof options, OPTIONS ",lazy_journal_init=1,root_owner=%d:%d", VOLUME_USER_ID,
             VOLUME_USER_ID);
    return run_mkfs(disk, FEATURES ",has_journal", options, error);
}
