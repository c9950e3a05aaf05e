/* How much one account keeps on this host, and whether more fits; sbx.storage(7) has the rules.
 *
 * An account is a user or a tenant of the API. To make a new kind of thing count, add a StorageKind, fill it
 * in where a Storage is counted, and call storage_check() before storing one. sbx-launch-config counts for
 * users (storage-questions.c), and lib/service for tenants (storage-quota.c). */
#pragma once

#include "json.h"
#include "text.h"

typedef enum StorageKind {
    STORAGE_SNAPSHOTS,
    STORAGE_PAUSED,
    STORAGE_FORKS,
    STORAGE_RUNNING, /* saved state that exists only because a running sandbox started from it */
    STORAGE_TASKS,
    STORAGE_IMAGES,
    STORAGE_VOLUMES,
    STORAGE_KIND_COUNT,
} StorageKind;

typedef struct Storage {
    uint64_t bytes[STORAGE_KIND_COUNT];
    uint64_t limit; /* FOREVER stands for no limit. */
} Storage;

const char *storage_kind_name(StorageKind kind);

uint64_t storage_used(const Storage *storage);
/* It is 0 for an account that is over its limit. */
uint64_t storage_room(const Storage *storage);
/* Refuses with the reason "quota" if `wanted` more bytes do not fit. `limit_name` tells an admin which
 * setting to raise. */
int storage_check(const Storage *storage, uint64_t wanted, const char *limit_name, Error *error);

/* The members are those of Storage in sdk/openapi.yaml. */
json_t *storage_to_json(const Storage *storage);
Storage storage_from_json(const json_t *object);

typedef struct AccountName {
    char text[NAME_LENGTH_MAX + 8];
} AccountName;

/* A user's account has the name of the user, so that it is the same on every host of a fleet. It cannot
 * collide with the tenant of a key, which never contains a colon. */
AccountName account_of_uid(uid_t uid);
/* The name that a user without one gets. It finds the same tally, and takes no look-up. */
AccountName account_by_number(uid_t uid);
/* Whether it is the uid of sbx-api, sbx-worker and sbx-sleep. */
bool uid_is_api(uid_t uid);
bool account_is_user(const char *account);
/* Returns false for a tenant, and for a user who no longer exists. */
bool account_find_uid(const char *account, uid_t *ret);

/* A tally is the number of bytes that an account keeps of one kind, written down by the program that stores
 * that kind for the programs that cannot count it. `folder` is the API's state folder. Reading a tally that
 * was never written gives -ENOENT. */
int tally_read(const char *folder, const char *account, StorageKind kind, uint64_t *ret);
int tally_write(const char *folder, const char *account, StorageKind kind, uint64_t bytes);
/* Appends the accounts that have a tally of that kind. */
int tally_list(const char *folder, StorageKind kind, char ***accounts);
