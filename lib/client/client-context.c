/* The requests about a sandbox's contexts. */
#include "client-context.h"

#include "client-feature.h"

int client_list_contexts(Connection *connection, json_t **ret, Error *error) {
    auto_json json_t *reply = NULL;

    int r = client_call_with_feature(connection, LINK_FEATURE_CONTEXTS, "contexts", NULL, CALL_TIMEOUT,
                                     &reply, error);
    if (r < 0)
        return r;
    *ret = json_incref(json_object_get(reply, "contexts"));
    if (!*ret)
        return error_set(error, EBADMSG, "the supervisor's reply is malformed");
    return 0;
}

static int ask_about_context(Connection *connection, const char *verb, const char *name, json_t **ret_reply,
                             Error *error) {
    json_t *arguments = json_pack("{s:o}", "context", json_lossy(name, strlen(name)));

    return client_call_with_feature(connection, LINK_FEATURE_CONTEXTS, verb, arguments, CALL_TIMEOUT,
                                    ret_reply, error);
}

int client_restart_context(Connection *connection, const char *name, json_t **ret, Error *error) {
    return ask_about_context(connection, "restart_context", name, ret, error);
}

int client_remove_context(Connection *connection, const char *name, Error *error) {
    auto_json json_t *reply = NULL;

    int r = ask_about_context(connection, "remove_context", name, &reply, error);
    if (r < 0)
        return r;
    return json_get_flag(reply, "removed");
}
