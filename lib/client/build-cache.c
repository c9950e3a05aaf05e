/* A cache's snapshot is named build-cache-OWNER-NAME-MACHINE-RANDOM. The first three parts are hashes.
 *
 * A step that escapes from its container can change the whole builder, and so the cache. That is why a cache
 * serves one owner, and only those of their builds that give its name. */
#include "build-cache.h"

#include <sodium.h>

#define NAME_PREFIX "build-cache-"
#define OWNER_HASH_SIZE 8
#define NAME_HASH_SIZE 8
#define MACHINE_HASH_SIZE 5
#define RANDOM_LENGTH 6

/* A snapshot's name, or its beginning. */
typedef struct Prefix {
    char text[NAME_LENGTH_MAX + 1];
} Prefix;

static_assert(sizeof NAME_PREFIX + 2 * (size_t)(OWNER_HASH_SIZE + NAME_HASH_SIZE + MACHINE_HASH_SIZE) + 3 +
                      RANDOM_LENGTH <=
                  sizeof(Prefix),
              "a cache's name must be a valid name of a snapshot");

static Prefix append_hash(Prefix prefix, const char *text, size_t size) {
    unsigned char hash[crypto_generichash_BYTES];
    char *end = prefix.text + strlen(prefix.text);

    crypto_generichash(hash, sizeof hash, (const unsigned char *)text, strlen(text), NULL, 0);
    sodium_bin2hex(end, 2 * size + 1, hash, size);
    end[2 * size] = '-';
    end[2 * size + 1] = '\0';
    return prefix;
}

static Prefix prefix_of_owner(const char *tenant) {
    return append_hash((Prefix){NAME_PREFIX}, tenant ?: "", OWNER_HASH_SIZE);
}

static Prefix prefix_of_name(const char *tenant, const char *name) {
    return append_hash(prefix_of_owner(tenant), name, NAME_HASH_SIZE);
}

static Prefix prefix_of_machine(const BuildCache *cache) {
    return append_hash(prefix_of_name(cache->tenant, cache->name), cache->machine, MACHINE_HASH_SIZE);
}

bool build_cache_belongs_to(const char *snapshot, const char *tenant) {
    return text_after(snapshot, prefix_of_owner(tenant).text) != NULL;
}

static int insert_by_age(json_t *list, json_t *snapshot) {
    uint64_t created = json_get_number(snapshot, "created_usec", 0);
    size_t at = 0;

    while (at < json_array_size(list) &&
           json_get_number(json_array_get(list, at), "created_usec", 0) > created)
        at++;
    return json_array_insert(list, at, snapshot);
}

/* Gives the caller's snapshots whose names begin with the prefix, newest first. */
static int list_matching(Prefix prefix, json_t **ret, Error *error) {
    auto_json json_t *all = json_array(), *matching = json_array();
    json_t *snapshot;
    size_t i;

    int r = client_list_snapshots(SNAPSHOT_NAMED, all, error);
    if (r < 0)
        return r;
    json_array_foreach (all, i, snapshot) {
        /* Root's list has the snapshots of all users. */
        if (json_get_number(snapshot, "owner", geteuid()) != geteuid())
            continue;
        if (!text_after(json_get_text(snapshot, "name", ""), prefix.text))
            continue;
        if (insert_by_age(matching, snapshot) < 0)
            return error_oom(error);
    }
    *ret = TAKE(matching);
    return 0;
}

static int remove_all_but_newest(Prefix prefix, size_t kept, Error *error) {
    auto_json json_t *snapshots = NULL;
    int count = 0;

    int r = list_matching(prefix, &snapshots, error);
    if (r < 0)
        return r;
    for (size_t i = kept; i < json_array_size(snapshots); i++) {
        Error cause = {0};

        r = client_remove_snapshot(json_get_text(json_array_get(snapshots, i), "name", ""), &cause);
        /* Another build may have removed it first. */
        if (r < 0 && !str_equal(cause.reason, "no_snapshot")) {
            *error = cause;
            return r;
        }
        count++;
    }
    return count;
}

int build_cache_remove(const char *tenant, const char *cache_name, Error *error) {
    Prefix prefix = cache_name ? prefix_of_name(tenant, cache_name) : prefix_of_owner(tenant);

    return remove_all_but_newest(prefix, 0, error);
}

int build_cache_find(const BuildCache *cache, char ret[static NAME_LENGTH_MAX + 1], Error *error) {
    auto_json json_t *snapshots = NULL;

    int r = list_matching(prefix_of_machine(cache), &snapshots, error);
    if (r < 0)
        return r;
    if (json_array_size(snapshots) == 0)
        return 0;
    snprintf(ret, NAME_LENGTH_MAX + 1, "%s", json_get_text(json_array_get(snapshots, 0), "name", ""));
    return 1;
}

int build_cache_save(const BuildCache *cache, Connection *builder, Saver saver,
                     char ret[static NAME_LENGTH_MAX + 1], Error *error) {
    Prefix name = prefix_of_machine(cache);

    int r = text_random(name.text + strlen(name.text), RANDOM_LENGTH + 1);
    if (r < 0)
        return error_system(error, r, "cannot name the cache");
    /* The guest's memory holds the build's secrets. */
    SaveRequest save = {.kind = SNAPSHOT_NAMED, .name = name.text, .disks_only = true};
    r = client_save_with(saver, builder, &save, NULL, error);
    if (r < 0)
        return r;
    memcpy(ret, name.text, sizeof name.text);
    return 0;
}

int build_cache_remove_older(const BuildCache *cache, bool has_failed, Error *error) {
    int r = remove_all_but_newest(prefix_of_machine(cache), 1, error);
    if (r < 0)
        return r;
    r = remove_all_but_newest(prefix_of_name(cache->tenant, cache->name), has_failed ? 2 : 1, error);
    if (r < 0)
        return r;
    return remove_all_but_newest(prefix_of_owner(cache->tenant), BUILD_CACHES_MAX, error);
}
