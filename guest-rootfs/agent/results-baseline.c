/* The baseline is a file in RAM. It has the folder's path, and then an Entry and a path for everything in the
 * folder. Each path ends in a NUL. Only a child of the agent runs this code, so its state can be static. */
#include "results-baseline.h"

#include <search.h>

#include "agent-paths.h"
#include "file.h"
#include "tree-pack.h"

#define BASELINE_NAME "baseline"
#define BASELINE_FILE SHARED_DIR "/" BASELINE_NAME
/* This is room for about a million entries. */
#define BASELINE_SIZE_MAX (64 * MIB)

/* The kernel replaces the ctime on any change. The inode tells apart files whose folders have swapped names.
 */
typedef struct Entry {
    uint64_t inode;
    struct timespec changed;
} Entry;

static struct {
    char folder[PATH_MAX];
    dev_t device;

    /* While it is made: */
    Buffer made;
    int failure;

    /* Once it has been read: */
    char *text;
    const char *first_path, *end;
    void *paths; /* A tree for tsearch(), whose keys point into the text. */
} baseline;

typedef struct EntryPath {
    char text[TREE_PATH_MAX + 1];
} EntryPath;

/* A folder's path ends in a slash, as in a deletion list. */
static EntryPath entry_path(const char *path, const struct stat *st) {
    EntryPath entry;

    snprintf(entry.text, sizeof entry.text, "%s%s", path, S_ISDIR(st->st_mode) ? "/" : "");
    return entry;
}

/* What is mounted below the folder, such as /proc or a volume, is no part of its results. */
static bool is_other_file_system(const char *path, bool is_folder, const void *userdata) {
    char whole[PATH_MAX + TREE_PATH_MAX];
    struct stat st;

    if (!is_folder)
        return false;
    snprintf(whole, sizeof whole, "%s/%s", baseline.folder, path);
    return lstat(whole, &st) == 0 && st.st_dev != baseline.device;
}

static int stay_on_file_system(TreeWriter *writer) {
    struct stat st;

    if (stat(baseline.folder, &st) < 0)
        return -errno;
    baseline.device = st.st_dev;
    writer->skips = is_other_file_system;
    return 0;
}

static int append_entry(const char *path, const struct stat *st) {
    Entry entry = {.inode = st->st_ino, .changed = st->st_ctim};
    EntryPath name = entry_path(path, st);
    size_t name_size = strlen(name.text) + 1;

    if (buffer_size(&baseline.made) + sizeof entry + name_size > BASELINE_SIZE_MAX)
        return -EFBIG;
    int r = buffer_append(&baseline.made, &entry, sizeof entry);
    if (r < 0)
        return r;
    return buffer_append(&baseline.made, name.text, name_size);
}

/* The walk is that of the results. It wants no entry, so it reads no file. */
static bool note_entry(const char *path, const struct stat *st) {
    if (baseline.failure == 0)
        baseline.failure = append_entry(path, st);
    return false;
}

static int discard(const void *data, size_t size, void *userdata) {
    return 0;
}

static int note_entries(Error *error) {
    static TreeWriter writer = {.sink = discard, .chooses = note_entry};
    char source[PATH_MAX + 2];

    int r = stay_on_file_system(&writer);
    if (r < 0)
        return error_system(error, r, "cannot read %s", baseline.folder);
    if (buffer_append(&baseline.made, baseline.folder, strlen(baseline.folder) + 1) < 0)
        return error_oom(error);
    snprintf(source, sizeof source, "%s/.", baseline.folder);
    r = tree_pack(source, &writer, error);
    if (r < 0)
        return r;
    if (baseline.failure < 0)
        return error_system(error, baseline.failure, "cannot list what is in %s", baseline.folder);
    return 0;
}

/* File times move in ticks. A change in the same tick as the one before it would leave the ctime as it is. */
static void wait_for_next_tick(void) {
    usec_t tick = now(CLOCK_MONOTONIC_COARSE);

    while (now(CLOCK_MONOTONIC_COARSE) == tick)
        usleep(500);
}

int answer_baseline(const Query *query, Error *error) {
    const char *wanted = frame_field(&query->arguments, "path", NULL) ?: WORKSPACE;
    struct stat st;

    (void)unlink(BASELINE_FILE);
    /* If the command makes the folder, all that is in it is new. */
    if (!realpath(wanted, baseline.folder) || stat(baseline.folder, &st) < 0 || !S_ISDIR(st.st_mode))
        return 0;
    int r = note_entries(error);
    if (r < 0)
        return r;
    auto_close int shared = dir_open(AT_FDCWD, SHARED_DIR);
    r = file_replace(shared, BASELINE_NAME, 0600, buffer_data(&baseline.made), buffer_size(&baseline.made));
    if (r < 0)
        return error_system(error, r, "cannot write " BASELINE_FILE);
    wait_for_next_tick();
    return 0;
}

bool baseline_exists(void) {
    return access(BASELINE_FILE, F_OK) == 0;
}

/* The text ends in a NUL of file_read()'s, so a file that the guest's root has cut short is safe to walk. */
static const char *next_path(const char *path) {
    size_t step = strlen(path) + 1 + sizeof(Entry);

    return step < (size_t)(baseline.end - path) ? path + step : NULL;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(a, b);
}

static bool has_changed(const char *path, const struct stat *st) {
    Entry entry;

    const char *const *found = tfind(entry_path(path, st).text, &baseline.paths, compare_paths);
    if (!found)
        return true;
    memcpy(&entry, *found - sizeof entry, sizeof entry);
    if (entry.changed.tv_sec != st->st_ctim.tv_sec || entry.changed.tv_nsec != st->st_ctim.tv_nsec)
        return true;
    /* An overlay does not keep the inode numbers of its folders. */
    return !S_ISDIR(st->st_mode) && entry.inode != st->st_ino;
}

int baseline_apply(const char *folder, TreeWriter *writer) {
    size_t size;

    int r = file_read(AT_FDCWD, BASELINE_FILE, BASELINE_SIZE_MAX, &baseline.text, &size);
    if (r == -ENOENT)
        return 0;
    if (r < 0)
        return r;
    if (!str_equal(baseline.text, folder))
        return 0;

    snprintf(baseline.folder, sizeof baseline.folder, "%s", folder);
    baseline.end = baseline.text + size;
    baseline.first_path = next_path(baseline.text);
    for (const char *path = baseline.first_path; path; path = next_path(path))
        if (!tsearch(path, &baseline.paths, compare_paths))
            return -ENOMEM;
    r = stay_on_file_system(writer);
    if (r < 0)
        return r;
    writer->chooses = has_changed;
    return 1;
}

void baseline_find_deletions(PresenceCheck *check, void *userdata, DeletionList *list) {
    for (const char *path = baseline.first_path; path; path = next_path(path)) {
        int present = check(path, userdata);
        if (present == 0 || present == -ENOTDIR)
            deletions_add(list, path);
        else if (present < 0)
            list->is_partial = true;
    }
}
