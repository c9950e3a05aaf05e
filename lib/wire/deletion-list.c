#include "deletion-list.h"

#include "file.h"
#include "text.h"

#define END_OF_WHOLE_LIST ""
#define END_OF_PARTIAL_LIST "/"
#define PIECE_SIZE_MAX (64 * KIB)

void deletions_done(DeletionList *list) {
    buffer_done(&list->paths);
    *list = (DeletionList){0};
}

static bool has_room(const DeletionList *list, size_t size) {
    return size <= DELETIONS_SIZE_MAX - buffer_size(&list->paths);
}

void deletions_add(DeletionList *list, const char *path) {
    size_t size = strlen(path) + 1;

    bool fits = list->count < TREE_ENTRIES_MAX && has_room(list, size + sizeof END_OF_PARTIAL_LIST);
    if (!fits || buffer_append(&list->paths, path, size) < 0) {
        list->is_partial = true;
        return;
    }
    list->count++;
}

int deletions_send(const DeletionList *list, TreeSink sink, void *userdata) {
    const char *end = list->is_partial ? END_OF_PARTIAL_LIST : END_OF_WHOLE_LIST;
    size_t size = buffer_size(&list->paths);

    for (size_t sent = 0; sent < size; sent += PIECE_SIZE_MAX) {
        int r = sink(buffer_data(&list->paths) + sent, MIN(size - sent, PIECE_SIZE_MAX), userdata);
        if (r < 0)
            return r;
    }
    return sink(end, strlen(end) + 1, userdata);
}

/* Copies the path's first component, and returns the rest, without the slash between them. */
static const char *split_path(const char *path, char name[static NAME_MAX + 1]) {
    size_t length = strcspn(path, "/");

    snprintf(name, NAME_MAX + 1, "%.*s", (int)length, path);
    return path[length] == '/' ? path + length + 1 : path + length;
}

/* Such a path has no way up and no way to the root, so it stays in a folder as long as no link is followed.
 */
static bool is_plain_path(const char *path) {
    char name[NAME_MAX + 1];

    for (unsigned depth = 0; *path; depth++) {
        size_t length = strcspn(path, "/");
        if (length == 0 || length > NAME_MAX || depth > TREE_DEPTH_MAX)
            return false;
        path = split_path(path, name);
        if (!tree_is_one_component(name, length))
            return false;
    }
    return true;
}

static int take_entry(DeletionList *list, Error *error) {
    const char *path = (const char *)buffer_data(&list->paths) + list->entry_start;

    list->is_partial = str_equal(path, END_OF_PARTIAL_LIST);
    if (list->is_partial || str_equal(path, END_OF_WHOLE_LIST)) {
        list->paths.end = list->paths.start + list->entry_start;
        list->has_ended = true;
        return 0;
    }
    if (!is_plain_path(path))
        return error_set(error, EPROTO, "the list of deleted files is malformed");
    if (list->count == TREE_ENTRIES_MAX)
        return error_set(error, E2BIG, "more than the limit of %d deleted files and folders",
                         TREE_ENTRIES_MAX);
    list->count++;
    list->entry_start = buffer_size(&list->paths);
    return 0;
}

ssize_t deletions_receive(DeletionList *list, const void *data, size_t size, Error *error) {
    size_t taken = 0;

    while (taken < size && !list->has_ended) {
        const char *start = (const char *)data + taken;
        const char *nul = memchr(start, '\0', size - taken);
        size_t part = nul ? (size_t)(nul - start) + 1 : size - taken;

        if (!has_room(list, part))
            return error_set(error, E2BIG, "the names of the deleted files pass the limit of 32M");
        if (buffer_append(&list->paths, start, part) < 0)
            return error_oom(error);
        taken += part;
        if (!nul)
            break;
        int r = take_entry(list, error);
        if (r < 0)
            return r;
    }
    return (ssize_t)taken;
}

const char *deletions_next(const DeletionList *list, const char *path) {
    const char *first = (const char *)buffer_data(&list->paths);
    const char *next = path ? path + strlen(path) + 1 : first;

    return next < first + buffer_size(&list->paths) ? next : NULL;
}

static int remove_path(int folder, const char *path) {
    char name[NAME_MAX + 1];

    const char *rest = split_path(path, name);
    if (*rest == '\0')
        return posix_result(unlinkat(folder, name, text_suffix(path, "/") ? AT_REMOVEDIR : 0));

    auto_close int below = dir_open(folder, name);
    if (below < 0)
        return below;
    return remove_path(below, rest);
}

uint64_t deletions_apply(const DeletionList *list, int folder, TreeReport *report) {
    const char *first = (const char *)buffer_data(&list->paths);
    uint64_t removed = 0;

    assert(list->has_ended);
    /* Going backwards empties each folder before its own turn comes. */
    for (size_t size = buffer_size(&list->paths); size > 0;) {
        const char *end_of_previous = memrchr(first, '\0', size - 1);
        const char *path = end_of_previous ? end_of_previous + 1 : first;
        size = (size_t)(path - first);

        int r = remove_path(folder, path);
        if (r >= 0)
            removed++;
        else if (r == -ENOTEMPTY || r == -EEXIST)
            tree_report_skipped(report, "", path, "a deleted folder that holds other files here");
        else if (r != -ENOENT && r != -ENOTDIR && r != -EISDIR && r != -ELOOP)
            tree_report_failed(report, "", path, -r, /* at_sender= */ false);
    }
    return removed;
}
