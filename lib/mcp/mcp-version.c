/* The versions of the protocol that are served. */
#include "mcp-version.h"

#define STATELESS_VERSION "2026-07-28"
#define META_CAPABILITIES MCP_META_PREFIX "clientCapabilities"

/* They differ in nothing that a server of tools must leave out, because a client ignores unknown members. */
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", MCP_VERSION_WITH_BATCHES,
                                                 "2024-11-05"};

json_t *mcp_versions(void) {
    auto_json json_t *versions = json_pack("[s]", STATELESS_VERSION);

    for (size_t i = 0; i < COUNT_OF(handshake_versions); i++)
        if (json_array_append_new(versions, json_string(handshake_versions[i])) < 0)
            return NULL;
    return TAKE(versions);
}

const char *mcp_find_handshake_version(const char *version) {
    for (size_t i = 0; i < COUNT_OF(handshake_versions); i++)
        if (str_equal(handshake_versions[i], version))
            return handshake_versions[i];
    return NULL;
}

const char *mcp_negotiate_version(const char *wanted) {
    return mcp_find_handshake_version(wanted) ?: handshake_versions[0];
}

int mcp_check_version(const char *version, McpFault *fault) {
    if (str_equal(version, STATELESS_VERSION) || mcp_find_handshake_version(version))
        return 0;
    fault->data = json_pack("{s:o,s:o}", "supported", mcp_versions(), "requested",
                            json_lossy(version, strnlen(version, MCP_ID_MAX)));
    return mcp_refuse(
        fault, MCP_UNSUPPORTED_VERSION,
        "this version of the protocol is not served; the newest that is served is " STATELESS_VERSION);
}

static int check_stateless_request(const McpMessage *request, McpFault *fault) {
    const char *version = json_string_value(mcp_message_meta(request, MCP_META_VERSION));

    if (!version)
        return mcp_refuse(fault, MCP_INVALID_PARAMS, "params._meta must have the string " MCP_META_VERSION);
    int r = mcp_check_version(version, fault);
    if (r < 0)
        return r;
    if (!json_is_object(mcp_message_meta(request, META_CAPABILITIES)))
        return mcp_refuse(fault, MCP_INVALID_PARAMS, "params._meta must have the object " META_CAPABILITIES);
    return 0;
}

int mcp_check_request(const McpMessage *request, const char *negotiated, McpFault *fault) {
    if (mcp_is_stateless(request) || str_equal(request->method, "server/discover"))
        return check_stateless_request(request, fault);
    if (negotiated || str_equal(request->method, "initialize") || str_equal(request->method, "ping"))
        return 0;
    return mcp_refuse(fault, MCP_INVALID_PARAMS,
                      "params._meta must have " MCP_META_VERSION
                      ", unless the client begins with initialize");
}

int mcp_check_batch(const json_t *batch, const char *negotiated, McpFault *fault) {
    if (!str_equal(negotiated ?: "", MCP_VERSION_WITH_BATCHES))
        return mcp_refuse(fault, MCP_INVALID_REQUEST,
                          "only version " MCP_VERSION_WITH_BATCHES " of the protocol has batches");
    if (json_array_size(batch) == 0 || json_array_size(batch) > MCP_BATCH_MAX)
        return mcp_refuse(fault, MCP_INVALID_REQUEST, "a batch must have 1 to %d messages", MCP_BATCH_MAX);
    return 0;
}
