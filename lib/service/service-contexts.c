/* Listing, restarting and removing the contexts in a tenant's sandboxes. */
#include "service-contexts.h"

#include "client-context.h"

/* A folder whose name is not UTF-8 can come only from sbxctl, and is shown as none. */
static json_t *describe_context(const json_t *context) {
    const char *running = json_get_text(context, "execution", NULL);

    /* clang-format off */
    return json_pack("{s:s,s:s,s:s,s:s?,s:o,s:o?}",
        "id", json_get_text(context, "name", ""),
        "object", "context",
        "language", json_get_text(context, "language", ""),
        "cwd", json_get_text(context, "cwd", NULL),
        "created", describe_seconds(context, "started_usec") ?: json_integer(0),
        "execution", running ? json_sprintf(EXECUTION_ID_PREFIX "%s", running) : NULL);
    /* clang-format on */
}

int context_list(Request *request, const char *sandbox, const Page *page, json_t **ret, Error *error) {
    auto_json json_t *contexts = NULL, *described = json_array();
    const json_t *context;
    size_t i;

    int r = target_find_and_connect(request, sandbox, error);
    if (r < 0)
        return r;
    r = client_list_contexts(&request->target.connection, &contexts, error);
    if (r < 0)
        return r;

    json_array_foreach (contexts, i, context)
        if (json_array_append_new(described, describe_context(context)) < 0)
            return error_oom(error);
    return describe_page_of_all(page, described, ret, &request->blame, error);
}

int context_restart(Request *request, ContextId id, json_t **ret, Error *error) {
    auto_json json_t *context = NULL;

    int r = target_find_and_connect(request, id.sandbox, error);
    if (r < 0)
        return r;
    r = client_restart_context(&request->target.connection, id.name, &context, error);
    if (r < 0)
        return r;
    return description_return(describe_context(context), ret, error);
}

int context_remove(Request *request, ContextId id, Error *error) {
    int r = target_find_and_connect(request, id.sandbox, error);
    if (r < 0)
        return r;
    return client_remove_context(&request->target.connection, id.name, error);
}
