#include "client-asset.h"

#include "client-ask.h"

/* Takes ownership of the arguments. */
static int ask(json_t *arguments, json_t **ret, Error *error) {
    auto_connection Connection unnamed = CONNECTION_NONE;
    auto_json json_t *reply = NULL;

    if (!arguments)
        return error_oom(error);
    LaunchRequest request = {.verb = "asset", .arguments = arguments, .ret_reply = &reply};
    int r = client_ask(&unnamed, &request, error);
    /* An sbx-launch of an earlier release runs on after an upgrade, until it is idle. */
    if (r < 0 && str_equal(error->message, "unknown request")) {
        *error = (Error){0};
        error_set(error, EAGAIN, "sbx-launch is still of an older version of sbx; try again in a minute");
        return error_reason(error, EAGAIN, "not_ready");
    }
    if (r < 0)
        return r;
    *ret = json_incref(json_object_get(reply, "answer"));
    return 0;
}

int client_ask_about_snapshot(const char *name, json_t **ret, Error *error) {
    return ask(json_pack("{s:s}", "snapshot", name), ret, error);
}

int client_ask_about_volume(const char *name, bool read_only, json_t **ret, Error *error) {
    return ask(json_pack("{s:s,s:b}", "volume", name, "read_only", read_only), ret, error);
}

static int lend(const char *kind, const char *name, bool read_only, LoanText *ret, Error *error) {
    auto_json json_t *answer = NULL;

    int r = ask(json_pack("{s:s,s:b}", kind, name, "read_only", read_only), &answer, error);
    if (r < 0)
        return r;
    *ret = loan_format(name, geteuid(), json_get_text(answer, "proof", ""));
    return 0;
}

int client_lend_snapshot(const char *name, LoanText *ret, Error *error) {
    return lend("snapshot", name, /* read_only= */ true, ret, error);
}

int client_lend_volume(const char *name, bool read_only, LoanText *ret, Error *error) {
    return lend("volume", name, read_only, ret, error);
}
