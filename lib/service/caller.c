/* Who is calling, and whether they may make a request at this moment. */
#include "caller.h"

#include <sodium.h>

#include "named-lock.h"
#include "published-port.h"
#include "rate-limit.h"
#include "refusal.h"
#include "registry.h"
#include "storage.h"

#define CONNECTIONS_FOR_EACH_CALLER 256
#define USER_MAX_TASKS 100000
#define USER_MAX_RATE 1000

static int caller_from_row(const json_t *row, Caller *caller, Error *error) {
    if (!row)
        return refuse(error, "unauthorized", "this host has no such key, or it was revoked");

    snprintf(caller->key, sizeof caller->key, "%s", json_get_text(row, "id", ""));
    snprintf(caller->tenant, sizeof caller->tenant, "%s", json_get_text(row, "tenant", ""));
    caller->rights = sql_json(row, "rights");
    if (!caller->rights)
        return refuse(error, "bad_store", "the key's record is damaged");
    return 0;
}

/* A key is long and random, so a fast hash protects it well enough. The lookup compares hashes, so its timing
 * reveals nothing about a key. */
int caller_from_key(Service *service, const char *secret, size_t size, Caller *caller, Error *error) {
    uint8_t hash[crypto_hash_sha256_BYTES];
    char hash_text[2 * sizeof hash + 1];
    auto_json json_t *row = NULL;
    Sql *registry;

    crypto_hash_sha256(hash, (const uint8_t *)secret, size);
    sodium_bin2hex(hash_text, sizeof hash_text, hash, sizeof hash);

    int r = registry_open(service, &registry, error);
    if (r < 0)
        return r;
    r = sql_row(registry, &row, error,
                "SELECT id, tenant, rights FROM keys WHERE sha256 = $1 AND revoked IS NULL",
                SQL_TEXT(hash_text));
    if (r < 0)
        return r;
    return caller_from_row(row, caller, error);
}

int caller_from_key_id(Service *service, const char *id, Caller *caller, Error *error) {
    auto_json json_t *row = NULL;
    Sql *registry;

    int r = registry_open(service, &registry, error);
    if (r < 0)
        return r;
    r = sql_row(registry, &row, error,
                "SELECT id, tenant, rights FROM keys WHERE id = $1 AND revoked IS NULL", SQL_TEXT(id));
    if (r < 0)
        return r;
    return caller_from_row(row, caller, error);
}

int caller_from_uid(uid_t uid, Caller *caller, Error *error) {
    /* A relay is in the group sbx only to have sandboxes woken. */
    if (uid_is_port_relay(uid))
        return refuse(error, "not_allowed", "the relay of a published port may not use the API");

    snprintf(caller->tenant, sizeof caller->tenant, "%s", account_of_uid(uid).text);
    caller->is_user = true;
    caller->is_root = uid == 0;
    caller->uid = uid;
    caller->rights = json_pack("{s:i,s:i}", "max_tasks", USER_MAX_TASKS, "max_rate", USER_MAX_RATE);
    if (!caller->rights)
        return error_oom(error);
    return 0;
}

int caller_check_key(Service *service, const Caller *caller, Error *error) {
    Sql *registry;

    if (caller->is_user)
        return 0;
    int r = registry_open(service, &registry, error);
    if (r < 0)
        return r;
    r = sql_run(registry, error, "SELECT id FROM keys WHERE id = $1 AND revoked IS NOT NULL",
                SQL_TEXT(caller->key));
    if (r > 0)
        return refuse(error, "unauthorized", "the key was revoked while this request was under way");
    return r;
}

void caller_done(Caller *caller) {
    json_decref(TAKE(caller->rights));
}

uint64_t caller_limit(const Caller *caller, const char *name) {
    return (uint64_t)json_number_value(json_object_get(caller->rights, name));
}

/* Connections and requests are counted for each key, even if several keys share a tenant. */
static const char *counted_name(const Caller *caller) {
    return caller->is_user ? caller->tenant : caller->key;
}

void counted_connection_done(CountedConnection *connection) {
    fd_close(&connection->lock);
}

/* A proxy may send the requests of several callers over one connection. It then counts against the latest. */
int caller_count_connection(const Service *service, const Caller *caller, CountedConnection *connection,
                            Error *error) {
    const char *who = counted_name(caller);

    if (caller->is_root)
        return 0;
    if (connection->lock >= 0 && str_equal(connection->who, who))
        return 0;

    counted_connection_done(connection);
    int lock = lock_take_one_of(service->folder, "connection", who, CONNECTIONS_FOR_EACH_CALLER, 0);
    if (lock < 0)
        return refuse(error, "rate_limited", "you have reached your limit of %d connections",
                      CONNECTIONS_FOR_EACH_CALLER);
    connection->lock = lock;
    snprintf(connection->who, sizeof connection->who, "%s", who);
    return 0;
}

int caller_check_rate(const Caller *caller, Error *error) {
    uint64_t limit = caller_limit(caller, "max_rate");

    if (caller->is_root)
        return 0;
    if (!rate_allows(counted_name(caller), limit))
        return refuse(error, "rate_limited", "that is above your limit of %" PRIu64 " requests a second",
                      limit);
    return 0;
}

int caller_check_metrics(const Caller *caller, Error *error) {
    if (caller->is_root || json_get_flag(caller->rights, "metrics"))
        return 0;
    return refuse(error, "not_allowed", "only a key whose rights include \"metrics\" may read the metrics");
}

int caller_check_root(const Caller *caller, Error *error) {
    if (caller->is_root)
        return 0;
    return refuse(error, "not_allowed", "only root may do this, on the host's local socket");
}
