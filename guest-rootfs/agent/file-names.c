/* Looks at files, lists folders, makes them, and removes both. */
#include "file-entry.h"
#include "file-questions.h"
#include "file-walk.h"
#include "file.h"

int answer_stat(const Query *query, Error *error) {
    char path[PATH_MAX];

    int r = file_path_argument(&query->arguments, "path", path, error);
    if (r < 0)
        return r;
    return file_entry_answer(path, error);
}

typedef struct Listing {
    uint64_t depth, left;
    Fields record;
} Listing;

static WalkStep list_entry(const WalkEntry *entry, void *userdata) {
    Listing *listing = userdata;

    file_entry_add(&listing->record, entry->path, &entry->st);
    fields_add(&listing->record, "relative", entry->relative);

    bool is_entered = S_ISDIR(entry->st.st_mode) && entry->depth < listing->depth;
    if (is_entered && faccessat(entry->dir, entry->name, R_OK | X_OK, 0) < 0)
        fields_add_number(&listing->record, "unreadable", 1);
    query_answer(&listing->record);

    listing->left--;
    return listing->left > 0 ? WALK_ON : WALK_STOP;
}

int answer_list(const Query *query, Error *error) {
    const Frame *arguments = &query->arguments;
    Listing listing = {
        .depth = frame_number(arguments, "depth", 1),
        .left = frame_number(arguments, "limit", 1),
    };
    Walk walk = {
        .visit = list_entry,
        .userdata = &listing,
        .depth_max = (unsigned)listing.depth,
        .after = frame_field(arguments, "after", NULL),
    };
    char path[PATH_MAX];

    int r = file_path_argument(arguments, "path", path, error);
    if (r < 0)
        return r;
    r = file_walk(&walk, path);
    fields_done(&listing.record);
    if (r < 0)
        return error_system(error, r, "cannot list %s", path);
    return 0;
}

static int make_folder(const char *path, const Frame *arguments) {
    char parent[PATH_MAX];
    struct stat st;

    file_split_path(path, parent);
    int r = dir_make(parent, 0777);
    if (r < 0)
        return r;

    mode_t mode = (mode_t)frame_number(arguments, "mode", 0755);
    r = posix_result(mkdir(path, mode));
    /* The umask must not change a mode that was asked for. */
    if (r >= 0 && frame_field(arguments, "mode", NULL))
        return posix_result(chmod(path, mode));
    if (r != -EEXIST || frame_number(arguments, "exclusive", 0))
        return r;

    if (stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
        return -EEXIST;
    return 0;
}

int answer_make_dir(const Query *query, Error *error) {
    char path[PATH_MAX];

    int r = file_path_argument(&query->arguments, "path", path, error);
    if (r < 0)
        return r;
    r = file_create_as_owner(&query->arguments, error);
    if (r < 0)
        return r;
    r = make_folder(path, &query->arguments);
    if (r < 0)
        return error_system(error, r, "cannot make the folder %s", path);
    return file_entry_answer(path, error);
}

static int remove_path(const char *path, bool recursive) {
    char name[NAME_MAX + 1];
    struct stat st;

    if (lstat(path, &st) < 0)
        return -errno;
    if (!S_ISDIR(st.st_mode))
        return posix_result(unlink(path));

    /* As rm(1) does, this refuses "/" and a path that ends in "..", and does so before it removes anything.
     */
    tree_top_name(path, name);
    if (name[0] == '\0')
        return -EBUSY;
    int r = posix_result(rmdir(path));
    if (r != -ENOTEMPTY || !recursive)
        return r;
    r = remove_tree(AT_FDCWD, path);
    /* A mount point is in the way. */
    return r == -EXDEV ? -EBUSY : r;
}

int answer_remove(const Query *query, Error *error) {
    ON_EXIT(fields_done) Fields record = {0};
    char path[PATH_MAX];

    int r = file_path_argument(&query->arguments, "path", path, error);
    if (r < 0)
        return r;
    r = remove_path(path, frame_number(&query->arguments, "recursive", 0));
    bool is_excused = r == -ENOENT && frame_number(&query->arguments, "missing_ok", 0);
    if (r < 0 && !is_excused)
        return error_system(error, r, "cannot remove %s", path);

    fields_add_number(&record, "removed", r >= 0);
    query_answer(&record);
    return 0;
}
