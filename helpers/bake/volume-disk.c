#include "volume-disk.h"

#include <sys/stat.h>

#include "mkfs.h"
#include "populate.h"
#include "survey.h"
#include "volume.h"

#define VOLUME_ENTRIES_MAX 20000000

/* The tables of inodes take a 32nd of the disk, and the journal at most an eighth of a small one. The rest of
 * the margin is for folders and for the trees of extents. */
static uint64_t comfortable_size(uint64_t needed) {
    return roundup(needed + needed / 4 + 16 * MIB, 16 * MIB);
}

static int choose_size(int disk, uint64_t needed, Error *error) {
    struct stat st;

    if (fstat(disk, &st) < 0)
        return error_system(error, errno, "cannot look at the disk");
    uint64_t size = (uint64_t)st.st_size;
    if (size == 0)
        size = MIN(MAX(comfortable_size(needed), VOLUME_SIZE_DEFAULT), VOLUME_SIZE_MAX);
    if (needed > size)
        return error_set(error, EFBIG, "it does not fit in a volume of %s; ask for at least %s",
                         format_size(size).text, format_size(comfortable_size(needed)).text);
    if (ftruncate(disk, (off_t)size) < 0)
        return error_system(error, errno, "cannot make a temporary disk; set TMPDIR to another folder");
    return 0;
}

int bake_volume(int disk, const char *folder, Error *error) {
    uint64_t needed = 0;
    int r = 0;

    if (folder && chdir(folder) < 0)
        return error_system(error, errno, "cannot enter the folder");
    if (folder)
        r = survey_needed_size(folder, VOLUME_ENTRIES_MAX, &needed, error);
    if (r < 0)
        return r;
    r = choose_size(disk, needed, error);
    if (r < 0)
        return r;
    r = make_volume_file_system(disk, error);
    if (r < 0)
        return r;
    return populate_volume(disk, folder, error);
}
