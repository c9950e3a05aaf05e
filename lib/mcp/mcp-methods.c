/* The results of the protocol's methods. */
#include "mcp-methods.h"

#include "mcp-version.h"

/* How long a client may keep the list of tools. Only an upgrade or other options change it. */
#define CACHE_TIME (10 * MINUTE)
#define META_SUBSCRIPTION MCP_META_PREFIX "subscriptionId"

static json_t *server_info(void) {
    return json_pack("{s:s,s:s}", "name", "sbx", "version", SBX_VERSION);
}

static json_t *capabilities(void) {
    return json_pack("{s:{}}", "tools");
}

/* Takes ownership of the result. It is private because the tools may depend on the caller's rights. */
static json_t *with_cache_hints(json_t *result) {
    auto_json json_t *owned = result;

    json_t *hints = json_pack("{s:I,s:s}", "ttlMs", (json_int_t)(CACHE_TIME / MSEC), "cacheScope", "private");
    if (json_object_update_new(owned, hints) < 0)
        return NULL;
    return TAKE(owned);
}

static int initialize(const McpToolbox *toolbox, const McpMessage *request, json_t **ret, McpFault *fault) {
    const char *wanted = json_get_text(request->params, "protocolVersion", NULL);

    if (!wanted)
        return mcp_refuse(fault, MCP_INVALID_PARAMS, "params.protocolVersion must be a string");
    *ret = json_pack("{s:s,s:o,s:o,s:s*}", "protocolVersion", mcp_negotiate_version(wanted), "capabilities",
                     capabilities(), "serverInfo", server_info(), "instructions", toolbox->instructions);
    return 0;
}

static int ping(const McpToolbox *toolbox, const McpMessage *request, json_t **ret, McpFault *fault) {
    *ret = json_object();
    return 0;
}

static int discover(const McpToolbox *toolbox, const McpMessage *request, json_t **ret, McpFault *fault) {
    *ret = with_cache_hints(json_pack("{s:o,s:o,s:s*}", "supportedVersions", mcp_versions(), "capabilities",
                                      capabilities(), "instructions", toolbox->instructions));
    return 0;
}

static int list_tools(const McpToolbox *toolbox, const McpMessage *request, json_t **ret, McpFault *fault) {
    if (json_get_text(request->params, "cursor", "")[0])
        return mcp_refuse(fault, MCP_INVALID_PARAMS, "there is no such cursor; the list has only one page");
    json_t *list = json_pack("{s:O}", "tools", toolbox->tools);
    *ret = mcp_is_stateless(request) ? with_cache_hints(list) : list;
    return 0;
}

/* Nothing that a client can subscribe to ever changes, so a subscription ends at once. */
static int end_subscription(const McpToolbox *toolbox, const McpMessage *request, json_t **ret,
                            McpFault *fault) {
    *ret = json_pack("{s:{s:O}}", "_meta", META_SUBSCRIPTION, request->id);
    return 0;
}

json_t *mcp_acknowledge_subscription(const McpMessage *request) {
    return mcp_notification(
        "notifications/subscriptions/acknowledged",
        json_pack("{s:{s:O},s:{}}", "_meta", META_SUBSCRIPTION, request->id, "notifications"));
}

static const struct {
    const char *name;
    int (*answer)(const McpToolbox *toolbox, const McpMessage *request, json_t **ret, McpFault *fault);
    bool with_handshake, stateless; /* The generations of the protocol that have it. */
} methods[] = {
    {"initialize", initialize, .with_handshake = true},
    {"ping", ping, .with_handshake = true},
    {"server/discover", discover, .stateless = true},
    {"subscriptions/listen", end_subscription, .stateless = true},
    {"tools/list", list_tools, .with_handshake = true, .stateless = true},
};

int mcp_answer(const McpToolbox *toolbox, const McpMessage *request, json_t **ret, McpFault *fault) {
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        bool exists = mcp_is_stateless(request) ? methods[i].stateless : methods[i].with_handshake;
        if (exists && str_equal(methods[i].name, request->method))
            return methods[i].answer(toolbox, request, ret, fault);
    }
    return mcp_refuse(fault, MCP_METHOD_NOT_FOUND, "there is no method '%.64s'", request->method);
}

int mcp_check_tool_call(const McpToolbox *toolbox, const McpMessage *request, McpFault *fault) {
    const char *name = json_get_text(request->params, "name", NULL);
    const json_t *arguments = json_object_get(request->params, "arguments");
    const json_t *tool;
    size_t i;

    if (!name)
        return mcp_refuse(fault, MCP_INVALID_PARAMS, "params.name must be a string");
    if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
        return mcp_refuse(fault, MCP_INVALID_PARAMS, "params.arguments must be an object");
    json_array_foreach (toolbox->tools, i, tool)
        if (str_equal(json_get_text(tool, "name", ""), name))
            return 0;
    return mcp_refuse(fault, MCP_INVALID_PARAMS, "there is no tool '%.64s'; tools/list gives their names",
                      name);
}

json_t *mcp_respond(const McpMessage *request, json_t *result) {
    auto_json json_t *owned = result;

    if (mcp_is_stateless(request)) {
        auto_json json_t *common = json_pack("{s:s,s:{s:o}}", "resultType", "complete", "_meta",
                                             MCP_META_PREFIX "serverInfo", server_info());
        if (json_object_update_recursive(owned, common) < 0)
            return NULL;
    }
    return mcp_result(request->id, TAKE(owned));
}
