#include "access.h"

#include "lifecycle.h"
#include "route.h"
#include "session.h"
#include "tokens.h"

/* What a request presents in place of a key. A member may be NULL. */
typedef struct Proof {
    const char *access_token, *traffic_token;
    bool (*matches)(const char *token, void *userdata);
    void *userdata;
} Proof;

static int access_by_key(Call *call, Error *error) {
    const char *secret = call_header(call, "X-API-Key");
    Request *request = &call->request;

    if (!secret)
        return refuse(error, "unauthorized", "send a key, as X-API-Key; an admin of the host makes keys");
    int r = caller_from_key(request->service, secret, strlen(secret), &request->caller, error);
    if (r < 0)
        return r;
    return session_admit(call->session, &request->caller, error);
}

int access_by_key_id(Call *call, const char *key, Error *error) {
    Request *request = &call->request;

    int r = caller_from_key_id(request->service, key, &request->caller, error);
    if (r < 0)
        return r;
    return session_admit(call->session, &request->caller, error);
}

static bool proves(const Proof *proof, const json_t *pair) {
    const char *access = json_get_text(pair, "access", "");

    if (proof->matches)
        return proof->matches(access, proof->userdata);
    return token_equals(proof->access_token, access) ||
           token_equals(proof->traffic_token, json_get_text(pair, "traffic", ""));
}

static int open_sandbox(Call *call, const json_t *pair, Error *error) {
    int r = access_by_key_id(call, json_get_text(pair, "key", ""), error);
    if (r < 0 && has_reason(error, "unauthorized"))
        return refuse(error, "unauthorized", "the key that this token was given to has been revoked");
    if (r < 0)
        return r;
    return sandbox_record_load(&call->request, json_get_text(pair, "resource", ""), &call->sandbox, error);
}

/* An unknown sandbox and a wrong token get the same answer. */
static int access_by_proof(Call *call, const Proof *proof, Error *error) {
    auto_json json_t *pairs = NULL;
    const json_t *pair;
    size_t i;

    int r = tokens_list(call->request.service, call->named_sandbox[0] ? call->named_sandbox : NULL, &pairs,
                        error);
    if (r < 0)
        return r;
    json_array_foreach (pairs, i, pair)
        if (proves(proof, pair))
            return open_sandbox(call, pair, error);
    return refuse(error, "unauthorized", "%s",
                  proof->matches ? "invalid signature"
                                 : "the request has no valid access token for this sandbox");
}

static int access_and_wake(Call *call, const Proof *proof, Error *error) {
    int r = access_by_proof(call, proof, error);
    if (r < 0)
        return r;
    return lifecycle_resume_for_traffic(&call->request, &call->sandbox, error);
}

int access_by_token_alone(Call *call, Error *error) {
    return access_by_proof(call, &(Proof){.access_token = call_header(call, "X-Access-Token")}, error);
}

int access_by_signature(Call *call, bool (*matches)(const char *token, void *userdata), void *userdata,
                        Error *error) {
    return access_and_wake(call, &(Proof){.matches = matches, .userdata = userdata}, error);
}

int access_check(Call *call, Error *error) {
    Proof proof = {.access_token = call_header(call, "X-Access-Token")};

    switch (call->route->access) {
    case ACCESS_KEY:
        return access_by_key(call, error);
    case ACCESS_BY_HANDLER:
        return 0;
    case ACCESS_TOKEN_OR_SIGNATURE:
        if (!proof.access_token)
            return 0;
        break;
    case ACCESS_TRAFFIC_TOKEN:
        proof.traffic_token = call_header(call, "E2B-Traffic-Access-Token");
        break;
    case ACCESS_TOKEN:
        break;
    }
    return access_and_wake(call, &proof, error);
}

int access_connect(Call *call, Error *error) {
    return target_find_and_connect(&call->request, call->sandbox.id, error);
}
