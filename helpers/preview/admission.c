/* Decides whether a request may reach a guest. */
#include "admission.h"

#include "e2b-names.h"

/* Each of these returns 1 if it has found the preview, and 0 if not. */
static int find_by_token(Service *service, const Token *token, Admission *admission, Error *error) {
    if (!text_after(token->text, PREVIEW_TOKEN_PREFIX))
        return 0;
    return preview_find(service, &admission->name, token->text, &admission->preview, error);
}

static int find_by_cookie(Service *service, const VisitorRequest *request, Admission *admission,
                          Error *error) {
    for (size_t i = 0; i < request->cookie_count; i++) {
        int r = find_by_token(service, &request->cookie_tokens[i], admission, error);
        if (r != 0)
            return r;
    }
    return 0;
}

static int find_without_cookie(Service *service, const VisitorRequest *request, Admission *admission,
                               Error *error) {
    int r = find_by_token(service, &request->url_token, admission, error);
    admission->is_by_url = r > 0;
    if (r != 0)
        return r;
    r = find_by_token(service, &request->header_token, admission, error);
    if (r != 0)
        return r;
    return preview_find(service, &admission->name, NULL, &admission->preview, error);
}

/* A browser attaches a cookie without being asked, so a cookie proves less than any other token does. */
static int admit_by_cookie(Service *service, const VisitorRequest *request, Admission *admission,
                           Error *error) {
    int r = find_by_cookie(service, request, admission, error);
    if (r < 0)
        return r;
    if (r == 0)
        return refuse(error, "unauthorized", "the request has no valid token");

    if (visitor_request_is_from_elsewhere(request))
        return refuse(error, "cross_origin", "a page of another origin caused the request");
    /* A service worker sees each later link to its origin before the listener does, with the token in it. */
    if (head_value(&request->sent.head, "Service-Worker"))
        return refuse(error, "service_worker", "the request is for a service worker");
    return 0;
}

/* Returns whether the name has the id that E2B's clients know, and leaves sbx's own label in it. */
static bool take_e2b_prefix(PreviewName *name) {
    const char *label = text_after(name->label, E2B_ID_PREFIX);

    if (!label)
        return false;
    memmove(name->label, label, strlen(label) + 1);
    return true;
}

int admission_decide(Service *service, const PreviewBase *base, const VisitorRequest *request,
                     Admission *admission, Error *error) {
    if (!preview_name_parse(base, request->sent.host, &admission->name))
        return refuse(error, "no_route", "the host is not a preview's");
    bool is_for_e2b = take_e2b_prefix(&admission->name);
    /* A redirect would lose the body, and without one the page could read the token from its own address. */
    bool can_be_redirected =
        request_has_method(&request->sent, "GET") || request_has_method(&request->sent, "HEAD");
    if (request->has_token_in_url && !can_be_redirected)
        return refuse(error, "token_in_url", "the method cannot have a token in its URL");

    int r = find_without_cookie(service, request, admission, error);
    if (r != 0)
        return MIN(r, 0);
    r = admit_by_cookie(service, request, admission, error);
    if (r < 0 && is_for_e2b && has_reason(error, "unauthorized"))
        return refuse(error, "no_traffic_token", "%s", error->message);
    return r;
}

void admission_done(Admission *admission) {
    json_decref(TAKE(admission->preview));
}
