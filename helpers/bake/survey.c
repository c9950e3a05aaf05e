#include "survey.h"

#include <fcntl.h>
#include <ftw.h>

#include "format.h"
#include "mkfs.h"
#include "tree.h"

typedef struct Survey {
    const char *label;
    uint64_t bytes, entries, entries_max;
    Error *error;
} Survey;

/* This is global because nftw() has no argument for its callback's data. */
static Survey survey;

/* Sets errno if it returns false. */
static bool is_readable(const char *path, const struct stat *st, int kind) {
    if (kind == FTW_DNR || kind == FTW_NS)
        return false;
    if (!S_ISREG(st->st_mode))
        return true;
    /* Without AT_EACCESS, the kernel would ignore this process's capabilities. */
    return faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0;
}

static int survey_entry(const char *path, const struct stat *st, int kind, struct FTW *place) {
    if (place->level == 0 && kind == FTW_D)
        return 0;
    if (!is_readable(path, st, kind)) {
        /* An entry that has been removed meanwhile will not be copied either. */
        if (errno == ENOENT)
            return 0;
        return error_set(survey.error, EACCES,
                         "%s%s is not readable by uid %u; change its mode, or move it out", survey.label,
                         path + 1, getuid());
    }
    if (place->level > TREE_DEPTH_MAX)
        return error_set(survey.error, ELOOP, "its folders are nested deeper than the limit of %d",
                         TREE_DEPTH_MAX);
    survey.entries++;
    if (survey.entries > survey.entries_max)
        return error_set(survey.error, E2BIG, "it holds more than the limit of %" PRIu64 " files and folders",
                         survey.entries_max);
    /* Holes stay holes, and a hard link shares its blocks. */
    uint64_t bytes = roundup(MIN((uint64_t)st->st_size, (uint64_t)st->st_blocks * 512), DISK_BLOCK_SIZE);
    if (S_ISREG(st->st_mode))
        survey.bytes += bytes / MAX(st->st_nlink, 1);
    return 0;
}

int survey_needed_size(const char *label, uint64_t entries_max, uint64_t *ret, Error *error) {
    survey = (Survey){.label = label, .entries_max = entries_max, .error = error};
    error->message[0] = '\0';
    if (nftw(".", survey_entry, TREE_DEPTH_MAX + 2, FTW_PHYS) != 0)
        return error->message[0] ? -EINVAL : error_system(error, errno, "cannot read it");
    *ret = MAX(survey.bytes, survey.entries * DISK_BYTES_FOR_EACH_INODE);
    return 0;
}

int survey_current_folder(int disk, const char *label, Error *error) {
    uint64_t needed = 0;
    struct stat st;

    if (fstat(disk, &st) < 0)
        return error_system(error, errno, "cannot look at the disk");
    int r = survey_needed_size(label, TREE_ENTRIES_MAX, &needed, error);
    if (r < 0)
        return r;

    uint64_t size = (uint64_t)st.st_size;
    if (needed > size)
        return error_set(error, EFBIG,
                         "it holds %s in %" PRIu64
                         " files, which does not fit on a disk of %s; raise Disk= or --disk to at least %s",
                         format_size(survey.bytes).text, survey.entries, format_size(size).text,
                         format_size(roundup(needed + needed / 8, 8 * MIB)).text);
    return 0;
}
