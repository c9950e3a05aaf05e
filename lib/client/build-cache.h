/* The caches of builds. Each is a snapshot of a builder's disks, whose name says whose cache it is. */
#pragma once

#include "client-snapshot.h"

/* The most caches that one owner keeps. A further one replaces the oldest. */
#define BUILD_CACHES_MAX 16

/* Whether the snapshot is a cache of that tenant's. In this file, a NULL tenant is the calling user. */
bool build_cache_belongs_to(const char *snapshot, const char *tenant);
/* Removes the cache of that name, or with NULL all of them. Returns how many snapshots it removed. */
int build_cache_remove(const char *tenant, const char *cache_name, Error *error);

/* The rest is for client_build(). */

typedef struct BuildCache {
    const char *tenant;
    const char *name;
    const char *machine; /* Describes the builder. A cache serves only the kind that it was saved from. */
} BuildCache;

/* Returns 1 with the name of the cache's snapshot, or 0 if it has none. */
int build_cache_find(const BuildCache *cache, char ret[static NAME_LENGTH_MAX + 1], Error *error);
/* Gives the name of the new snapshot. Remove that, or else call build_cache_remove_older(). */
int build_cache_save(const BuildCache *cache, Connection *builder, Saver saver,
                     char ret[static NAME_LENGTH_MAX + 1], Error *error);
/* Removes the snapshots that the newest one replaces. A failed build may have had the wrong machine or
 * network, so it leaves one cache of another kind. */
int build_cache_remove_older(const BuildCache *cache, bool has_failed, Error *error);
