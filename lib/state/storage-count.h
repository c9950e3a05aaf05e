/* Measuring the saved guests of one account. Nothing is cached, so no crash can leave a count wrong. */
#pragma once

#include "snapshot.h"
#include "storage.h"

typedef struct StorageCount {
    Storage storage;
    uint64_t snapshots;   /* how many count against MaxSnapshotsPerUser= */
    json_t *known_bases;  /* the set of the bases that cost nothing more */
    json_t *known_memory; /* the same for the images of memory */
} StorageCount;

/* Notes the root file systems of the images in that folder. A snapshot that links to one takes no room for
 * it. */
int storage_count_begin(StorageCount *count, const char *images);
void storage_count_done(StorageCount *count);

/* Chooses the entries of an owner's folder that belong to the account. */
typedef bool SnapshotFilter(const char *name, SnapshotKind kind, const void *userdata);

/* Adds the snapshots, pauses and forks in one owner's folder. A NULL filter takes them all. */
int storage_count_folder(StorageCount *count, int folder, SnapshotFilter *filter, const void *userdata);

/* Both return how much more room the thing takes, and add nothing to count->storage. Snapshots share a base
 * by hard links, so each base has its size only the first time. */
uint64_t storage_measure_snapshot(StorageCount *count, int snapshot);
uint64_t storage_measure_base(StorageCount *count, int dir, const char *path);

/* Lists the images of memory that the account has paid for, as far as they fit in a request to sbx-launch. */
int storage_count_list_memory(const StorageCount *count, json_t *list);
/* Makes only the images in such a list cost nothing more. */
void storage_count_set_memory(StorageCount *count, const json_t *list);
