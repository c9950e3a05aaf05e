/* What counts as changed depends on where the folder is. In the workspace, the stamps and the inventory tell.
 * On the root file system, the overlay's upper layer holds what has changed, and the image what was there at
 * first. Any other file system, such as /dev/shm, started empty. */
#include "child-results.h"

#include "agent-paths.h"
#include "boot.h"
#include "cgroup.h"
#include "file.h"
#include "inventory.h"
#include "results-baseline.h"
#include "text.h"
#include "tree-pack.h"
#include "volumes.h"

#define WORKLOAD_END_TIMEOUT (5 * SECOND)

typedef struct Results {
    char folder[PATH_MAX];     /* It is absolute, and has no link in it. */
    char source[2 * PATH_MAX]; /* What is packed, or "" if nothing has changed. */
    bool lists_deletions;
    DeletionList deletions;
    TreeWriter writer;
} Results;

/* This is a PresenceCheck, whose `userdata` is the folder of the results. */
static int is_present(const char *path, void *userdata) {
    const char *slash = text_suffix(path, "/");
    char whole[PATH_MAX + TREE_PATH_MAX];
    struct stat st;

    /* With a slash at its end, the kernel would follow a link. */
    snprintf(whole, sizeof whole, "%s/%.*s", (const char *)userdata, (int)(strlen(path) - (slash ? 1 : 0)),
             path);
    if (lstat(whole, &st) < 0)
        return errno == ENOENT ? 0 : -errno;
    return S_ISDIR(st.st_mode) == (slash != NULL);
}

/* `relative` is the folder's path in the workspace. */
static void choose_in_workspace(Results *results, const char *relative) {
    results->writer.changed_only = true;
    results->writer.stamped_top = relative[0] ? relative : NULL;
    if (!results->lists_deletions)
        return;
    auto_close int disk = open(WORKSPACE_DISK, O_RDONLY | O_CLOEXEC);
    inventory_find_deletions(disk, relative, is_present, results->folder, &results->deletions);
}

/* One folder of the image. `upper` is the same folder in the upper layer, unless all of it is gone. */
typedef struct Layers {
    int image, upper;
    bool is_gone;
    unsigned depth;
} Layers;

static void compare_with_image(Results *results, const Layers *layers, char path[static TREE_PATH_MAX]);

static void compare_entry(Results *results, const Layers *parent, const char *name,
                          char path[static TREE_PATH_MAX]) {
    struct stat st;

    if (fstatat(parent->image, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || parent->depth == TREE_DEPTH_MAX) {
        results->deletions.is_partial = true;
        return;
    }
    size_t used = strlen(path);
    snprintf(path + used, TREE_PATH_MAX - used, "%s%s", name, S_ISDIR(st.st_mode) ? "/" : "");

    int present = parent->is_gone ? 0 : is_present(path, results->folder);
    if (present < 0)
        results->deletions.is_partial = true;
    if (present == 0)
        deletions_add(&results->deletions, path);

    /* Nothing has changed in a folder that is there, and that the upper layer does not have. */
    auto_close int upper = S_ISDIR(st.st_mode) && present > 0 ? dir_open(parent->upper, name) : -1;
    if (S_ISDIR(st.st_mode) && (present == 0 || upper >= 0)) {
        auto_close int image = dir_open(parent->image, name);
        compare_with_image(results, &(Layers){image, upper, present == 0, parent->depth + 1}, path);
    }
    path[used] = '\0';
}

static void compare_with_image(Results *results, const Layers *layers, char path[static TREE_PATH_MAX]) {
    auto_closedir DIR *stream = dir_stream(layers->image, ".");

    if (!stream)
        results->deletions.is_partial = true;
    DIR_EACH (entry, stream)
        compare_entry(results, layers, entry->d_name, path);
}

/* Opens an absolute path in a layer. A link is not followed, because it would lead out of the layer. */
static int open_in_layer(const char *layer, const char *path) {
    auto_close int folder = posix_result(open(layer, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    char components[PATH_MAX], *rest = NULL;

    snprintf(components, sizeof components, "%s", path);
    for (char *name = strtok_r(components, "/", &rest); name && folder >= 0;
         name = strtok_r(NULL, "/", &rest)) {
        auto_close int parent = take_fd(&folder);
        folder = dir_open(parent, name);
    }
    return take_fd(&folder);
}

/* No path leads to the overlay's layers, so they are reached through the agent's own descriptors. */
static int choose_in_root(Results *results) {
    char upper_layer[64], image_layer[64];
    static char path[TREE_PATH_MAX];

    snprintf(upper_layer, sizeof upper_layer, "/proc/%d/fd/%d/upper", getppid(), boot_scratch_fd());
    snprintf(image_layer, sizeof image_layer, "/proc/%d/fd/%d", getppid(), boot_base_fd());
    if (access(upper_layer, F_OK) < 0)
        return -errno;
    auto_close int upper = open_in_layer(upper_layer, results->folder);
    if (upper == -ENOENT) {
        results->source[0] = '\0';
        return 0;
    }
    if (upper < 0)
        return upper;
    snprintf(results->source, sizeof results->source, "%s%s/.", upper_layer, results->folder);
    results->writer.skips_whiteouts = true;

    auto_close int image = open_in_layer(image_layer, results->folder);
    if (results->lists_deletions && image >= 0)
        compare_with_image(results, &(Layers){.image = image, .upper = upper}, path);
    return 0;
}

static int choose_source(Results *results, const char *wanted) {
    struct stat folder, root;

    if (!realpath(wanted, results->folder))
        return -errno;
    if (stat(results->folder, &folder) < 0 || stat("/", &root) < 0)
        return -errno;
    if (!S_ISDIR(folder.st_mode))
        return -ENOTDIR;
    snprintf(results->source, sizeof results->source, "%s/.", results->folder);

    int has_baseline = baseline_apply(results->folder, &results->writer);
    if (has_baseline > 0 && results->lists_deletions)
        baseline_find_deletions(is_present, results->folder, &results->deletions);
    if (has_baseline != 0)
        return has_baseline;

    const char *relative =
        str_equal(results->folder, WORKSPACE) ? "" : text_after(results->folder, WORKSPACE "/");
    if (relative)
        choose_in_workspace(results, relative);
    else if (folder.st_dev == root.st_dev)
        return choose_in_root(results);
    return 0;
}

bool child_wants_chosen_results(const Frame *start) {
    if (frame_field(start, "results_from", NULL))
        return true;
    return frame_number(start, "changed", 0) && frame_number(start, "extended", 0) && baseline_exists();
}

int child_send_results(const Frame *start, Error *error) {
    const char *wanted = frame_field(start, "results_from", NULL) ?: WORKSPACE;
    static int output = STDOUT_FILENO;
    static Results results;

    /* A job's final results are read only once nothing can change them any more. */
    if (frame_number(start, "final", 0))
        (void)cgroup_kill_workload(now(CLOCK_MONOTONIC) + WORKLOAD_END_TIMEOUT);

    results.lists_deletions = frame_number(start, "deletions", 0);
    results.writer.sink = tree_sink_fd;
    results.writer.userdata = &output;
    results.writer.extended = true;
    results.writer.skips = volumes_skip;
    results.writer.skips_userdata = results.folder;
    int r = choose_source(&results, wanted);
    if (r < 0)
        return error_system(error, r, "cannot read %s", wanted);

    if (results.lists_deletions) {
        r = deletions_send(&results.deletions, tree_sink_fd, &output);
        if (r < 0)
            return error_system(error, r, "cannot send the deletions");
    }
    if (results.source[0] == '\0')
        return tree_writer_finish(&results.writer);
    tree_pack_limit(results.source, &results.writer, frame_number(start, "size_max", 0));
    return tree_pack(results.source, &results.writer, error);
}
