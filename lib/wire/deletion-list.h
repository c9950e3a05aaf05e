/* The list of what a job has deleted, which may come before the tree stream of its results.
 *
 * Each entry is a path from the top of the results, and ends in a NUL. A folder's path ends in a slash, and
 * comes before the paths in it. The entry "" ends the list. So does "/", which says that the sender could not
 * find everything out. */
#pragma once

#include "buffer.h"
#include "tree-writer.h"

/* A list also has at most TREE_ENTRIES_MAX entries. */
#define DELETIONS_SIZE_MAX (32 * MIB)

/* All zeroes is an empty list. */
typedef struct DeletionList {
    Buffer paths;
    size_t count;
    bool is_partial;

    /* While the list is being received: */
    size_t entry_start;
    bool has_ended;
} DeletionList;

void deletions_done(DeletionList *list);

/* An entry that passes a limit is left out, and makes the list partial. */
void deletions_add(DeletionList *list, const char *path);
int deletions_send(const DeletionList *list, TreeSink sink, void *userdata);

/* Takes the next bytes of a list that hostile code may have written. Returns how many of them belonged to it,
 * which is all of them unless the list has ended. */
ssize_t deletions_receive(DeletionList *list, const void *data, size_t size, Error *error);

/* Gives the entry after `path`, the first for NULL, and NULL after the last. */
const char *deletions_next(const DeletionList *list, const char *path);

/* Removes the entries from `folder`, and returns how many it removed. It follows no link, and removes a
 * folder only if that is empty. An entry that is missing, or is of the other kind, is passed over. */
uint64_t deletions_apply(const DeletionList *list, int folder, TreeReport *report);
