/* Finding the route of a request, and the sandbox that it is addressed to. */
#include "route.h"

#include <ctype.h>

#include "e2b-names.h"
#include "session.h"
#include "url.h"

#define DIGITS "0123456789"

static const Route *const tables[] = {control_routes, envd_routes, interpreter_routes, template_routes};

/* A request names a sandbox and a port in two headers, or in a host name of the form PORT-ID.DOMAIN. */
typedef struct Address {
    uint64_t port; /* 0 if there is none. */
    char sandbox[SANDBOX_ID_SIZE];
} Address;

static void read_host_name(const char *host, Address *address) {
    size_t digits = strspn(host, DIGITS);

    if (digits == 0 || host[digits] != '-')
        return;
    const char *label = host + digits + 1;
    size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz" DIGITS);
    if (length == 0 || length >= sizeof address->sandbox || label[length] != '.')
        return;
    address->port = strtoull(host, NULL, 10);
    memcpy(address->sandbox, label, length);
}

static int read_address(Call *call, Address *address, Error *error) {
    const char *sandbox = call_header(call, "E2b-Sandbox-Id"), *port = call_header(call, "E2b-Sandbox-Port");

    read_host_name(call->http.host, address);
    if (port && !text_to_number(port, &address->port))
        return refuse(error, "bad_request", "the header E2b-Sandbox-Port is not a number");
    if (address->port != 0 && !e2b_serves_port(address->port))
        return refuse(error, "no_route",
                      "a sandbox's own ports are served by the preview listener, sbx-preview(8)");
    if (!sandbox && !address->sandbox[0])
        return 0;

    if (sandbox_id_from_e2b(sandbox ?: address->sandbox, call->named_sandbox, error) < 0)
        return refuse(error, "bad_request", "the request names a sandbox by a text that is no id");
    return 0;
}

static int refuse_target(int code, Error *error) {
    if (code == -ENOMEM)
        return error_oom(error);
    if (code == -E2BIG)
        return refuse(error, "bad_request", "the query has over %d parameters", QUERY_PARAMETERS_MAX);
    return refuse(error, "bad_request", "the URL is not percent-encoded UTF-8");
}

static int find_in_tables(Call *call, Error *error) {
    const char *path = call->http.target;
    bool has_other_method = false;

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const Route *route = tables[i]; route->method; route++) {
            /* The preview listener may face a wider network than this one does. */
            if (call->session->is_relayed && route->plane == PLANE_CONTROL)
                continue;
            bool has_method = request_has_method(&call->http, route->method);
            int r = url_match_path(route->path, path, has_method ? call->arguments : NULL);
            if (r < 0)
                return refuse_target(r, error);
            if (r > 0 && has_method) {
                call->route = route;
                return 0;
            }
            has_other_method = has_other_method || r > 0;
        }

    return refuse(error, has_other_method ? "bad_method" : "no_route", "sbx does not offer %.16s %.*s",
                  call->http.method, (int)MIN(strcspn(path, "?"), 200), path);
}

int route_find(Call *call, Error *error) {
    const char *query = strchr(call->http.target, '?');
    Address address = {0};

    call->arguments = json_object();
    if (!call->arguments)
        return error_oom(error);
    /* The query comes first, so that it cannot replace a parameter of the path. */
    int r = url_parse_query(query ? query + 1 : "", call->arguments);
    if (r < 0)
        return refuse_target(r, error);
    r = find_in_tables(call, error);
    if (r < 0)
        return r;
    return read_address(call, &address, error);
}
