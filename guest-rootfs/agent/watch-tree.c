#include "watch-tree.h"

#include <fcntl.h>
#include <sys/inotify.h>

#include "file-entry.h"
#include "file-walk.h"
#include "text.h"

#define FOLDERS_MAX 65536
/* A workload that never stops writing must not keep the watcher from answering. */
#define READS_MAX 16
#define EVENT_MASK                                                                                           \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR |  \
     IN_EXCL_UNLINK)

static char *full_path(const WatchTree *tree, const char *relative) {
    if (str_equal(relative, "."))
        return strdup(tree->top);
    return text_format("%s/%s", str_equal(tree->top, "/") ? "" : tree->top, relative);
}

static void add_event(WatchTree *tree, const char *type, const char *relative) {
    ON_EXIT(fields_done) Fields event = {0};
    struct stat st;

    fields_add(&event, "type", type);
    fields_add(&event, "name", relative);
    if (tree->with_entries && !str_equal(type, "remove") && !str_equal(type, "rename")) {
        auto_free char *path = full_path(tree, relative);
        if (path && lstat(path, &st) == 0)
            file_entry_add(&event, path, &st);
    }
    watch_queue_add(&tree->queue, &event);
}

/* A file may get its name only once it has its content, and the kernel then reports no write to that name. */
static void add_creation(WatchTree *tree, const char *relative) {
    struct stat st;

    add_event(tree, "create", relative);
    auto_free char *path = full_path(tree, relative);
    if (path && lstat(path, &st) == 0 && S_ISREG(st.st_mode) && st.st_size > 0)
        add_event(tree, "write", relative);
}

/* Folders */

static int compare_descriptor(const void *key, const void *element) {
    int wanted = *(const int *)key, found = ((const WatchedFolder *)element)->descriptor;

    return (wanted > found) - (wanted < found);
}

static WatchedFolder *find_folder(const WatchTree *tree, int descriptor) {
    return bsearch(&descriptor, tree->folders, tree->folder_count, sizeof *tree->folders, compare_descriptor);
}

static int watch_folder(WatchTree *tree, const char *relative) {
    auto_free char *path = full_path(tree, relative);
    auto_free char *copy = strdup(relative);

    if (!path || !copy)
        return -ENOMEM;
    if (tree->folder_count == FOLDERS_MAX)
        return -ENOSPC;
    uint32_t follow = str_equal(relative, ".") ? 0 : IN_DONT_FOLLOW;
    int descriptor = inotify_add_watch(tree->inotify, path, EVENT_MASK | follow);
    if (descriptor < 0)
        return -errno;

    WatchedFolder *folder = find_folder(tree, descriptor);
    if (folder)
        free(folder->relative);
    else
        folder = &tree->folders[tree->folder_count++];
    *folder = (WatchedFolder){.descriptor = descriptor, .relative = TAKE(copy)};
    return 0;
}

/* Stops watching a folder and those below it. */
static void forget_folders(WatchTree *tree, const char *relative) {
    size_t kept = 0;

    for (size_t i = 0; i < tree->folder_count; i++) {
        WatchedFolder folder = tree->folders[i];
        const char *rest = text_after(folder.relative, relative);

        if (str_equal(relative, ".") || (rest && (rest[0] == '\0' || rest[0] == '/'))) {
            (void)inotify_rm_watch(tree->inotify, folder.descriptor);
            free(folder.relative);
        } else
            tree->folders[kept++] = folder;
    }
    tree->folder_count = kept;
}

/* A folder that is gone again, or that the user may not read, is not watched, and that is no failure. */
static int watch_if_possible(WatchTree *tree, const char *relative) {
    int r = watch_folder(tree, relative);

    return r == -ENOENT || r == -ENOTDIR || r == -EACCES ? 0 : r;
}

typedef struct Scan {
    WatchTree *tree;
    size_t relative_at; /* Where the part below the tree's top starts in an entry's path. */
    bool reports_entries;
    int result;
} Scan;

static WalkStep scan_entry(const WalkEntry *entry, void *userdata) {
    Scan *scan = userdata;
    const char *relative = entry->path + scan->relative_at;

    if (scan->reports_entries && !tree_is_part_name(entry->name))
        add_creation(scan->tree, relative);
    if (S_ISDIR(entry->st.st_mode))
        scan->result = watch_if_possible(scan->tree, relative);
    return scan->result < 0 ? WALK_STOP : WALK_ON;
}

/* A new folder may have been filled before it was watched, so what it holds can be reported as new too. */
static int watch_below(WatchTree *tree, const char *relative, bool reports_entries) {
    Scan scan = {
        .tree = tree,
        .relative_at = str_equal(tree->top, "/") ? 1 : strlen(tree->top) + 1,
        .reports_entries = reports_entries,
    };
    Walk walk = {.visit = scan_entry, .userdata = &scan, .depth_max = TREE_DEPTH_MAX};

    auto_free char *path = full_path(tree, relative);
    if (!path)
        return -ENOMEM;
    (void)file_walk(&walk, path);
    return scan.result;
}

int watch_tree_start(WatchTree *tree) {
    tree->folders = calloc(FOLDERS_MAX, sizeof *tree->folders);
    if (!tree->folders)
        return -ENOMEM;
    tree->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (tree->inotify < 0)
        return -errno;

    int r = watch_folder(tree, ".");
    if (r < 0 || !tree->recursive)
        return r;
    return watch_below(tree, ".", /* reports_entries= */ false);
}

/* Events */

static void on_new_entry(WatchTree *tree, const char *relative, bool is_folder) {
    add_creation(tree, relative);
    if (!is_folder || !tree->recursive)
        return;

    int r = watch_if_possible(tree, relative);
    if (r >= 0)
        r = watch_below(tree, relative, /* reports_entries= */ true);
    if (r < 0)
        watch_queue_add_overflow(&tree->queue);
}

static void on_lost_entry(WatchTree *tree, const char *type, const char *relative, bool is_folder) {
    add_event(tree, type, relative);
    if (is_folder)
        forget_folders(tree, relative);
}

static void on_entry_event(WatchTree *tree, uint32_t mask, const char *relative) {
    if (mask & (IN_CREATE | IN_MOVED_TO))
        on_new_entry(tree, relative, mask & IN_ISDIR);
    else if (mask & (IN_DELETE | IN_DELETE_SELF))
        on_lost_entry(tree, "remove", relative, mask & (IN_ISDIR | IN_DELETE_SELF));
    else if (mask & (IN_MOVED_FROM | IN_MOVE_SELF))
        on_lost_entry(tree, "rename", relative, mask & (IN_ISDIR | IN_MOVE_SELF));
    else if (mask & IN_MODIFY)
        add_event(tree, "write", relative);
    else if (mask & IN_ATTRIB)
        add_event(tree, "chmod", relative);
}

/* The kernel calls a file with no name "#INODE". Such a file is only ever written and changed. */
static bool is_about_unnamed_file(const WatchTree *tree, const struct inotify_event *event,
                                  const char *relative) {
    if (event->name[0] != '#' || !(event->mask & (IN_MODIFY | IN_ATTRIB)))
        return false;
    auto_free char *path = full_path(tree, relative);
    return path && faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
}

static void on_kernel_event(WatchTree *tree, const struct inotify_event *event) {
    if (event->mask & IN_Q_OVERFLOW) {
        watch_queue_add_overflow(&tree->queue);
        if (tree->recursive)
            (void)watch_below(tree, ".", /* reports_entries= */ false);
        return;
    }

    const WatchedFolder *folder = find_folder(tree, event->wd);
    if (!folder)
        return;
    bool is_top = str_equal(folder->relative, ".");
    /* What happens to any folder but the top is reported by its parent too. */
    if (event->len == 0) {
        if (is_top)
            on_entry_event(tree, event->mask, ".");
        return;
    }

    auto_free char *relative =
        is_top ? strdup(event->name) : text_format("%s/%s", folder->relative, event->name);
    if (!relative)
        watch_queue_add_overflow(&tree->queue);
    else if (!tree_is_part_name(event->name) && !is_about_unnamed_file(tree, event, relative))
        on_entry_event(tree, event->mask, relative);
}

void watch_tree_read(WatchTree *tree) {
    _Alignas(struct inotify_event) char events[64 * KIB];

    for (unsigned i = 0; i < READS_MAX; i++) {
        ssize_t size = read(tree->inotify, events, sizeof events);
        if (size <= 0)
            return;

        for (const char *next = events; next < events + size;) {
            const struct inotify_event *event = (const void *)next;

            on_kernel_event(tree, event);
            next += sizeof *event + event->len;
        }
    }
}
