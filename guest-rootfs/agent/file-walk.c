#include "file-walk.h"

#include "file.h"

/* A larger folder is read several times, so that its size does not decide how much memory a walk takes. */
#define BATCH_MAX ((size_t)8192)

/* The next names of a folder. */
typedef struct Batch {
    char **names;
    size_t count;
    bool has_more;
} Batch;

static int walk_folder(Walk *walk, int folder, unsigned depth, const char *after);

static void batch_truncate(Batch *batch, size_t count) {
    while (batch->count > count) {
        batch->count--;
        free(batch->names[batch->count]);
    }
}

static void batch_done(Batch *batch) {
    batch_truncate(batch, 0);
    free(batch->names);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void keep_first_names(Batch *batch) {
    qsort(batch->names, batch->count, sizeof *batch->names, compare_names);
    if (batch->count > BATCH_MAX)
        batch->has_more = true;
    batch_truncate(batch, BATCH_MAX);
}

/* Reads the first names that come after `floor`. */
static int read_batch(DIR *stream, const char *floor, Batch *batch) {
    batch->names = malloc(2 * BATCH_MAX * sizeof *batch->names);
    if (!batch->names)
        return -ENOMEM;

    rewinddir(stream);
    for (;;) {
        /* At the end of the folder, errno stays 0. */
        errno = 0;
        const struct dirent *found = dir_next(stream);
        if (!found && errno != 0)
            return -errno;
        if (!found)
            break;
        if (strcmp(found->d_name, floor) <= 0)
            continue;

        char *name = strdup(found->d_name);
        if (!name)
            return -ENOMEM;
        batch->names[batch->count++] = name;
        if (batch->count == 2 * BATCH_MAX)
            keep_first_names(batch);
    }
    keep_first_names(batch);
    return 0;
}

static void enter_folder(Walk *walk, const WalkEntry *entry, const char *after) {
    if (!S_ISDIR(entry->st.st_mode) || entry->depth >= walk->depth_max)
        return;

    auto_close int folder = dir_open(entry->dir, entry->name);
    int r = folder < 0 ? folder : walk_folder(walk, folder, entry->depth + 1, after);
    if (r < 0 && r != -ENOENT)
        walk->unreadable++;
}

/* `after` is NULL for an entry that is to be visited. Otherwise the entry has been visited before, and the
 * walk goes on inside it, after that path. */
static void walk_entry(Walk *walk, int dir, const char *name, unsigned depth, const char *after) {
    size_t used = strlen(walk->path);
    WalkEntry entry = {.dir = dir,
                       .name = name,
                       .path = walk->path,
                       .relative = walk->path + walk->relative_at,
                       .depth = depth};

    if (fstatat(dir, name, &entry.st, AT_SYMLINK_NOFOLLOW) < 0) {
        /* An entry that was removed during the walk is not a failure. */
        if (errno != ENOENT)
            walk->unreadable++;
        return;
    }

    snprintf(walk->path + used, sizeof walk->path - used, "/%s", name);
    WalkStep step = after ? WALK_ON : walk->visit(&entry, walk->userdata);
    if (step == WALK_STOP)
        walk->stopped = true;
    if (step == WALK_ON)
        enter_folder(walk, &entry, after ?: "");
    walk->path[used] = '\0';
}

static int walk_folder(Walk *walk, int folder, unsigned depth, const char *after) {
    char floor[NAME_MAX + 1];
    size_t length = strcspn(after, "/");
    bool has_more = true;

    /* This needs the right to search the folder, without which none of its entries could be looked at. */
    auto_closedir DIR *stream = dir_stream(folder, ".");
    if (!stream)
        return -errno;

    snprintf(floor, sizeof floor, "%.*s", (int)length, after);
    if (length > 0 && tree_is_one_component(floor, length))
        walk_entry(walk, folder, floor, depth, after + length + strspn(after + length, "/"));

    while (has_more && !walk->stopped) {
        ON_EXIT(batch_done) Batch batch = {0};

        int r = read_batch(stream, floor, &batch);
        if (r < 0)
            return r;
        for (size_t i = 0; i < batch.count && !walk->stopped; i++)
            walk_entry(walk, folder, batch.names[i], depth, NULL);
        has_more = batch.has_more;
        if (has_more)
            snprintf(floor, sizeof floor, "%s", batch.names[batch.count - 1]);
    }
    return 0;
}

int file_walk(Walk *walk, const char *top) {
    auto_close int folder = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -errno;

    snprintf(walk->path, PATH_MAX, "%s", str_equal(top, "/") ? "" : top);
    walk->relative_at = strlen(walk->path) + 1;
    walk->depth_max = MIN(walk->depth_max, TREE_DEPTH_MAX);
    return walk_folder(walk, folder, 1, walk->after ?: "");
}
