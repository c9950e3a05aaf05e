#include "envd-signature.h"

#include <sodium.h>

#include "access.h"

#define SIGNATURE_PREFIX "v1_"

/* A signature is the SHA-256 of PATH:OPERATION:USER:TOKEN, and of :EXPIRATION if the URL has one. */
typedef struct Signature {
    uint8_t hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_state before_token; /* Every token is tried, so the path is hashed only once. */
    const char *expiration;
} Signature;

static void hash_text(crypto_hash_sha256_state *state, const char *text) {
    crypto_hash_sha256_update(state, (const uint8_t *)text, strlen(text));
}

static bool is_signed_by(const char *token, void *userdata) {
    const Signature *signature = userdata;
    crypto_hash_sha256_state state = signature->before_token;
    uint8_t expected[crypto_hash_sha256_BYTES];

    hash_text(&state, token);
    if (signature->expiration) {
        hash_text(&state, ":");
        hash_text(&state, signature->expiration);
    }
    crypto_hash_sha256_final(&state, expected);
    return sodium_memcmp(expected, signature->hash, sizeof expected) == 0;
}

static bool decode_hash(const char *text, uint8_t ret[static crypto_hash_sha256_BYTES]) {
    const char *encoded = text_after(text, SIGNATURE_PREFIX);
    size_t size = 0;

    if (!encoded)
        return false;
    int r = sodium_base642bin(ret, crypto_hash_sha256_BYTES, encoded, strlen(encoded), NULL, &size, NULL,
                              sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
    return r == 0 && size == crypto_hash_sha256_BYTES;
}

/* Only digits may follow the token, which rules out extending a signed text. */
static int check_expiration(const char *text, Error *error) {
    uint64_t seconds;

    if (!text_to_number(text, &seconds))
        return refuse(error, "unauthorized", "signature_expiration must be a time in Unix seconds");
    if (seconds < now(CLOCK_REALTIME) / SECOND)
        return refuse(error, "unauthorized", "signature is already expired");
    return 0;
}

int signature_admit(Call *call, SignedOperation operation, Error *error) {
    Signature signature = {.expiration = call_argument(call, "signature_expiration")};
    const char *given = call_argument(call, "signature");
    const char *user = call_argument(call, "username") ?: "";

    if (call->sandbox.stored)
        return 0;
    if (!given)
        return refuse(error, "unauthorized", "the request has neither X-Access-Token nor a signature");
    /* With a colon in the user's name, one signed text could be read as another path and operation. */
    if (!decode_hash(given, signature.hash) || strchr(user, ':'))
        return refuse(error, "unauthorized", "invalid signature");
    int r = signature.expiration ? check_expiration(signature.expiration, error) : 0;
    if (r < 0)
        return r;

    crypto_hash_sha256_init(&signature.before_token);
    hash_text(&signature.before_token, call_argument(call, "path") ?: "");
    hash_text(&signature.before_token, operation == SIGNED_READ ? ":read:" : ":write:");
    hash_text(&signature.before_token, user);
    hash_text(&signature.before_token, ":");
    r = access_by_signature(call, is_signed_by, &signature, error);
    if (r < 0)
        return r;

    /* Such a URL is made for a web page to use. It is its own proof, so the page's origin does not matter. */
    return call_add_header(call, "Access-Control-Allow-Origin", "*", error);
}
