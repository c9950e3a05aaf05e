/* The SDKs send no key with an upload, so its URL is its own proof. The URL is signed for one key, one hash
 * and a limited time. The upload then acts with that key's rights, so a revocation ends the key's URLs. */
#include "template-uploads.h"

#include <sodium.h>

#include "access.h"
#include "build-uploads.h"
#include "format.h"
#include "service-images.h"
#include "template-store.h"
#include "tokens.h"

#define URL_LIFETIME HOUR
#define HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.:[]-"

static_assert(UPLOAD_SECRET_SIZE == crypto_auth_KEYBYTES, "the secret is a key for crypto_auth()");

/* The URL's parameters. `expires` is in seconds since the epoch. */
typedef struct Grant {
    const char *hash, *key, *expires;
} Grant;

typedef struct Signature {
    char text[2 * crypto_auth_BYTES + 1];
} Signature;

static int sign(Request *request, const Grant *grant, Signature *ret, Error *error) {
    auto_template_store TemplateStore store = {0};
    uint8_t secret[UPLOAD_SECRET_SIZE], code[crypto_auth_BYTES];

    /* As JSON, no part can pass for the end of another. */
    auto_json json_t *parts = json_pack("[s,s,s]", grant->hash, grant->key, grant->expires);
    auto_free char *text = json_dumps(parts, JSON_COMPACT);
    if (!text)
        return error_oom(error);
    int r = template_store_open(request, &store, error);
    if (r < 0)
        return r;
    r = template_store_secret(&store, secret, error);
    if (r < 0)
        return r;
    crypto_auth(code, (const uint8_t *)text, strlen(text), secret);
    sodium_bin2hex(ret->text, sizeof ret->text, code, sizeof code);
    return 0;
}

int handle_upload_url(Call *call, Error *error) {
    Formatted expires = format_count((now(CLOCK_REALTIME) + URL_LIFETIME) / SECOND);
    Grant grant = {
        .hash = call_argument(call, "hash"), .key = call->request.caller.key, .expires = expires.text};
    const char *host = call->http.host ?: "";
    Signature signature;

    int r = images_check_right(&call->request, error);
    if (r < 0)
        return r;
    if (host[0] == '\0' || strspn(host, HOST_CHARACTERS) != strlen(host))
        return refuse(error, "bad_request",
                      "the header Host must name this server, since the URL is made from it");
    auto_close int file = build_upload_open(&call->request, grant.hash, error);
    if (file < 0 && file != -ENOENT)
        return file;
    *error = (Error){0};
    r = sign(&call->request, &grant, &signature, error);
    if (r < 0)
        return r;

    /* A client that forces an upload needs a URL although the files are present. */
    json_t *url = json_sprintf("%s://%s/templates/uploads/%s?key=%s&expires=%s&signature=%s",
                               call_uses_tls(call) ? "https" : "http", host, grant.hash, grant.key,
                               grant.expires, signature.text);
    return call_reply_json(call, 201, json_pack("{s:b,s:o}", "present", file >= 0, "url", url), error);
}

static int check_url(Call *call, Error *error) {
    Grant grant = {
        .hash = call_argument(call, "hash"),
        .key = call_argument(call, "key") ?: "",
        .expires = call_argument(call, "expires") ?: "",
    };
    Signature signature;
    uint64_t expires = 0;

    int r = sign(&call->request, &grant, &signature, error);
    if (r < 0)
        return r;
    if (!token_equals(call_argument(call, "signature"), signature.text))
        return refuse(error, "unauthorized", "the URL's signature is not valid");
    if (!text_to_number(grant.expires, &expires) || expires < now(CLOCK_REALTIME) / SECOND)
        return refuse(error, "unauthorized", "the URL has expired; ask for a new one");
    return access_by_key_id(call, grant.key, error);
}

/* build_upload_store() applies the limits. */
static ssize_t read_body(void *call, const uint8_t **ret_data, Error *error) {
    return call_read_body(call, UINT64_MAX, ret_data, error);
}

int handle_upload(Call *call, Error *error) {
    int r = check_url(call, error);
    if (r < 0)
        return r;
    r = build_upload_store(&call->request, call_argument(call, "hash"), read_body, call, error);
    if (r < 0)
        return r;
    return call_reply_empty(call, 200, error);
}
