#include "mcp-checkpoints.h"

#include <sodium.h>

#include "client-snapshot.h"
#include "tool-sandbox.h"

#define MARK ".mcp."
#define RANDOM_LENGTH 4
/* A longer name of a sandbox would not fit in a snapshot's, and so its end is replaced by a hash. */
#define SANDBOX_LENGTH_MAX                                                                                   \
    (NAME_LENGTH_MAX - (sizeof MARK - 1) - CHECKPOINT_NAME_LENGTH_MAX - 1 - RANDOM_LENGTH)
#define HASH_LENGTH 12

typedef struct Prefix {
    char text[SANDBOX_LENGTH_MAX + sizeof MARK];
} Prefix;

static Prefix prefix_of(const char *sandbox) {
    unsigned char hash[crypto_hash_sha256_BYTES];
    char hex[HASH_LENGTH + 1];
    Prefix prefix;

    if (strlen(sandbox) <= SANDBOX_LENGTH_MAX) {
        snprintf(prefix.text, sizeof prefix.text, "%s" MARK, sandbox);
        return prefix;
    }
    crypto_hash_sha256(hash, (const unsigned char *)sandbox, strlen(sandbox));
    sodium_bin2hex(hex, sizeof hex, hash, HASH_LENGTH / 2);
    snprintf(prefix.text, sizeof prefix.text, "%.*s%s" MARK, (int)(SANDBOX_LENGTH_MAX - HASH_LENGTH), sandbox,
             hex);
    return prefix;
}

int list_own_snapshots(SnapshotKind kind, json_t *list, Error *error) {
    auto_json json_t *all = json_array();
    json_t *snapshot;
    size_t i;

    int r = client_list_snapshots(kind, all, error);
    if (r < 0)
        return r;
    json_array_foreach (all, i, snapshot) {
        if (json_get_number(snapshot, "owner", geteuid()) != geteuid())
            continue;
        if (json_array_append(list, snapshot) < 0)
            return error_oom(error);
    }
    return 0;
}

static int insert_by_age(json_t *list, json_t *checkpoint) {
    uint64_t created = json_get_number(checkpoint, "created_usec", 0);
    size_t place = json_array_size(list);

    while (place > 0 && json_get_number(json_array_get(list, place - 1), "created_usec", 0) > created)
        place--;
    return json_array_insert_new(list, place, checkpoint);
}

int local_checkpoints_list(const char *sandbox, json_t *list, Error *error) {
    auto_json json_t *snapshots = json_array();
    Prefix prefix = prefix_of(sandbox);
    const json_t *snapshot;
    size_t i;

    int r = list_own_snapshots(SNAPSHOT_NAMED, snapshots, error);
    if (r < 0)
        return r;
    json_array_foreach (snapshots, i, snapshot) {
        const char *id = json_get_text(snapshot, "name", "");
        const char *name = text_after(id, prefix.text);
        const char *dot = name ? strchr(name, '.') : NULL;

        /* With more after the dot, it belongs to a sandbox whose own name has the mark in it. */
        if (!dot || strlen(dot + 1) != RANDOM_LENGTH)
            continue;
        json_t *checkpoint = json_pack("{s:s,s:s%,s:O*}", "id", id, "name", name, (size_t)(dot - name),
                                       "created_usec", json_object_get(snapshot, "created_usec"));
        if (insert_by_age(list, checkpoint) < 0)
            return error_oom(error);
    }
    return 0;
}

int local_checkpoint_save(Connection *connection, const char *name, bool copy_secrets, Error *error) {
    char random[RANDOM_LENGTH + 1];

    int r = text_random(random, sizeof random);
    if (r < 0)
        return error_system(error, r, "cannot name the checkpoint");
    auto_free char *id = text_format("%s%s.%s", prefix_of(connection->name).text, name, random);
    if (!id)
        return error_oom(error);

    SaveRequest save = {.kind = SNAPSHOT_NAMED, .name = id, .copy_secrets = copy_secrets};
    return client_save(connection, &save, NULL, error);
}

int local_checkpoints_remove_all(const char *sandbox, Error *error) {
    auto_json json_t *checkpoints = json_array();
    const json_t *checkpoint;
    size_t i;

    int r = local_checkpoints_list(sandbox, checkpoints, error);
    if (r < 0)
        return r;
    json_array_foreach (checkpoints, i, checkpoint) {
        r = client_remove_snapshot(json_get_text(checkpoint, "id", ""), error);
        if (r < 0)
            return r;
    }
    return 0;
}
