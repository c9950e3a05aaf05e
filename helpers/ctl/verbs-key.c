/* `sbxctl key ...`: manages the keys with which programs call the API. */
#include "verbs-key.h"

#include <sodium.h>

#include "api-client.h"
#include "api-members.h"
#include "order.h"
#include "show-values.h"
#include "verb-errors.h"
#include "verb-output.h"

#define SECRET_PREFIX "sbx_"
#define SECRET_RANDOM_LENGTH 48
#define SECRET_SIZE (sizeof SECRET_PREFIX + SECRET_RANDOM_LENGTH)
#define E2B_SECRET_PREFIX "e2b_"
#define E2B_SECRET_BYTES 20
#define KEY_ROW "%-16s  %-*s  %-16s  %-19s  %-7s  %-12s %s\n"

/* The API receives only the hash of the secret, so it never has the secret to store or to log. */
static int register_key(const Options *options, const char *name, const char *secret, json_t **ret_key,
                        Error *error) {
    uint8_t hash[crypto_hash_sha256_BYTES];
    char hex[2 * sizeof hash + 1];

    auto_json json_t *rights = json_pack("{s:b,s:b,s:b}", "metrics", options->metrics, "public_ports",
                                         options->public_ports, "build", options->may_build);
    int r = api_members_from_options(options, rights, error);
    if (r < 0)
        return r;

    crypto_hash_sha256(hash, (const uint8_t *)secret, strlen(secret));
    sodium_bin2hex(hex, sizeof hex, hash, sizeof hash);
    json_t *tenant = json_object_get(options->api_values, "tenant");
    auto_json json_t *body =
        json_pack("{s:s,s:s*,s:O*,s:O}", "sha256", hex, "name", name, "tenant", tenant, "rights", rights);
    if (!body)
        return error_oom(error);
    return api_call("POST", "/v1/keys", body, ret_key, error);
}

/* Some of E2B's SDKs refuse a key unless it has their prefix, and then only hexadecimal digits. */
static int generate_e2b_secret(char secret[static SECRET_SIZE]) {
    uint8_t bytes[E2B_SECRET_BYTES];

    if (sodium_init() < 0)
        return -EIO;
    randombytes_buf(bytes, sizeof bytes);
    char *digits = stpcpy(secret, E2B_SECRET_PREFIX);
    sodium_bin2hex(digits, 2 * sizeof bytes + 1, bytes, sizeof bytes);
    return 0;
}

static int generate_secret(char secret[static SECRET_SIZE]) {
    return text_random(stpcpy(secret, SECRET_PREFIX), SECRET_RANDOM_LENGTH + 1);
}

int verb_key_create(const Options *options, Connection *connection, Error *error) {
    const char *name = options->operand_count > 0 ? options->operands[0] : NULL;
    char secret[SECRET_SIZE];
    auto_json json_t *key = NULL;

    if (name && !name_valid(name))
        return bad_usage(error, "'%.64s' is not a key's name; " NAME_RULE, name);
    int r = options->for_e2b ? generate_e2b_secret(secret) : generate_secret(secret);
    if (r < 0)
        return error_system(error, r, "cannot generate a key");
    r = register_key(options, name, secret, &key, error);
    if (r < 0)
        return r;

    if (!options->json)
        return print_line(secret);
    json_object_set_new(key, "secret", json_string(secret));
    return print_json(key);
}

static void print_key_row(const json_t *key, int name_width) {
    const json_t *rights = json_object_get(key, "rights");
    auto_free char *grants = order_join(json_object_get(rights, "grants"));
    auto_free char *allow = order_join(json_object_get(rights, "allow"));
    const char *state = json_object_get(key, "revoked") ? "revoked" : "active";

    printf(KEY_ROW, show(key, "id").text, name_width, show(key, "name").text, show(key, "tenant").text,
           show_date(key, "created").text, state, grants ?: "-", allow ?: "none");
}

int verb_key_list(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *keys = NULL;
    const json_t *key;
    size_t i;

    int r = api_get_list("/v1/keys", "", &keys, error);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(keys);

    int name_width = name_column_width(keys);
    printf(KEY_ROW, "ID", name_width, "NAME", "TENANT", "CREATED", "STATE", "GRANTS", "NETWORK");
    json_array_foreach (keys, i, key)
        print_key_row(key, name_width);
    return 0;
}

static void print_stopped_work(const json_t *key) {
    const json_t *stopped = json_object_get(key, "stopped"), *id;
    size_t i;

    json_array_foreach (json_object_get(stopped, "sandboxes"), i, id)
        printf("Stopped %s\n", show_text(json_string_value(id)).text);
    json_array_foreach (json_object_get(stopped, "tasks"), i, id)
        printf("Cancelled %s\n", show_text(json_string_value(id)).text);

    uint64_t unknown = json_get_number(stopped, "unknown_count", 0);
    if (unknown > 0)
        say("the tenant %s has %" PRIu64 " more sandboxes or tasks from before sbx recorded keys, which were "
            "left alone; see sbxctl list and sbxctl task list",
            show(key, "tenant").text, unknown);
}

int verb_key_revoke(const Options *options, Connection *connection, Error *error) {
    const char *id = options->operands[0];
    auto_json json_t *key = NULL;
    ApiPath path;

    /* The message does not repeat the operand, because the user may have given the secret by mistake. */
    if (!text_after(id, "key_"))
        return bad_usage(error, "name the key by its id, which starts with key_; sbxctl key list shows them");
    int r = api_path("/v1/keys/", id, options->stop ? "?stop=true" : "", &path, error);
    if (r < 0)
        return r;
    r = api_call("DELETE", path.text, NULL, &key, error);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(key);
    print_stopped_work(key);
    return 0;
}
