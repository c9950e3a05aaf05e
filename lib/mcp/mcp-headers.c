/* The rules for the headers of a message that comes over Streamable HTTP. */
#include "mcp-headers.h"

#include "mcp-version.h"
#include "text.h"

/* A name that a header cannot hold is sent in base64, between these two. */
#define BASE64_START "=?base64?"
#define BASE64_END "?="

bool mcp_origin_is_allowed(const char *origin, const char *host) {
    static const char *const loopback_names[] = {"localhost", "127.0.0.1", "[::1]"};

    if (!origin)
        return true;
    const char *authority = text_after(origin, "http://") ?: text_after(origin, "https://");
    if (!authority || !host || !str_equal(authority, host))
        return false;
    for (size_t i = 0; i < COUNT_OF(loopback_names); i++) {
        const char *rest = text_after(host, loopback_names[i]);
        if (rest && (rest[0] == '\0' || rest[0] == ':'))
            return true;
    }
    return false;
}

const char *mcp_headers_negotiated(const McpHeaders *headers) {
    return mcp_find_handshake_version(headers->version ?: MCP_VERSION_WITH_BATCHES);
}

static bool name_matches(const char *header, const char *name) {
    ON_EXIT(buffer_done) Buffer decoded = {0};

    const char *start = text_after(header, BASE64_START);
    const char *end = start ? text_suffix(start, BASE64_END) : NULL;
    if (!end)
        return str_equal(header, name);

    auto_json json_t *encoded = json_stringn(start, (size_t)(end - start));
    if (!encoded || json_from_base64(encoded, &decoded) < 0)
        return false;
    return buffer_size(&decoded) == strlen(name) && memcmp(buffer_data(&decoded), name, strlen(name)) == 0;
}

static int refuse_header(const char *header, const char *member, McpFault *fault) {
    return mcp_refuse(fault, MCP_HEADER_MISMATCH, "the header %s must be there, and be equal to %s", header,
                      member);
}

static int check_method_and_name(const McpHeaders *headers, const McpMessage *message, McpFault *fault) {
    bool are_required = message->kind == MCP_REQUEST && mcp_is_stateless(message);

    if (headers->method ? !str_equal(headers->method, message->method) : are_required)
        return refuse_header("Mcp-Method", "the message's method", fault);

    const char *name = json_get_text(message->params, "name", NULL);
    if (!name || !str_equal(message->method, "tools/call"))
        return 0;
    if (headers->name ? !name_matches(headers->name, name) : are_required)
        return refuse_header("Mcp-Name", "the tool's name", fault);
    return 0;
}

static int check_version(const McpHeaders *headers, const McpMessage *request, McpFault *fault) {
    const char *stated = json_string_value(mcp_message_meta(request, MCP_META_VERSION));

    if (stated && !str_equal(headers->version ?: "", stated))
        return refuse_header("MCP-Protocol-Version", "the version in params._meta", fault);
    /* A client may send the version that it hopes for with `initialize`, and must get a counter-offer. */
    if (!headers->version || str_equal(request->method, "initialize"))
        return 0;
    return mcp_check_version(headers->version, fault);
}

static int admit_message(const McpHeaders *headers, const json_t *value, McpMessage *message,
                         McpFault *fault) {
    int r = mcp_message_read(value, message, fault);
    if (r < 0 || message->kind == MCP_RESPONSE)
        return r;
    r = check_version(headers, message, fault);
    if (r < 0)
        return r;
    r = check_method_and_name(headers, message, fault);
    if (r < 0 || message->kind == MCP_NOTIFICATION)
        return r;
    return mcp_check_request(message, mcp_headers_negotiated(headers), fault);
}

int mcp_headers_admit(const McpHeaders *headers, const json_t *value, McpMessage *message, McpFault *fault) {
    if (!json_is_array(value))
        return admit_message(headers, value, message, fault);

    *message = (McpMessage){.kind = MCP_NOTIFICATION};
    int r = mcp_check_batch(value, mcp_headers_negotiated(headers), fault);
    if (r < 0)
        return r;
    for (size_t i = 0; i < json_array_size(value); i++) {
        McpMessage part;

        r = admit_message(headers, json_array_get(value, i), &part, fault);
        if (r < 0)
            return r;
        if (part.kind == MCP_REQUEST)
            message->kind = MCP_REQUEST;
    }
    return 0;
}
