#include "port-questions.h"

#include "published-port.h"
#include "sleep-terms.h"
#include "snapshot-store.h"

/* These are version, request, caller, name, instance and wake. */
#define REQUEST_MEMBERS 6

static bool caller_is_relay(const json_t *request) {
    return uid_is_port_relay((uid_t)json_get_number(request, "caller", UINT32_MAX));
}

static int refuse_relay(const char *reason, const char *message, Error *error) {
    error_set(error, EPERM, "%s", message);
    return error_reason(error, EPERM, reason);
}

int check_caller_is_no_relay(const json_t *request, Error *error) {
    if (caller_is_relay(request))
        return refuse_relay("not_allowed", "the relay of a published port may only wake a sandbox", error);
    return 0;
}

int answer_port(const json_t *request, json_t *answer, Error *error) {
    auto_json json_t *record = NULL;
    PublishedPort port;
    SleepTerms terms;

    if (!caller_is_relay(request))
        return refuse_relay("not_allowed", "only the relay of a published port may ask for that", error);
    /* sbx-launch passes other members on to the start, where they could ask for a rollback. */
    if (json_object_size(request) != REQUEST_MEMBERS || !json_object_get(request, "wake"))
        return refuse_relay("bad_request", "the request is malformed", error);
    /* sbx-launch acts on the request's name, so that must be the name that is checked here. */
    if (!published_port_from_instance(json_get_text(request, "instance", ""), &port) ||
        !str_equal(port.sandbox.name, json_get_text(request, "name", "")))
        return refuse_relay("bad_request", "the request is malformed", error);

    auto_close int pause = paused_open(port.sandbox.name, &record);
    if (pause < 0 || !published_port_is_in(&port, json_object_get(record, "machine")))
        return refuse_relay("no_sandbox", "no paused sandbox publishes that port", error);
    bool is_asleep = sleep_terms_of_snapshot(record, &terms) && terms.wakes;
    if (json_get_flag(request, "wake") && !is_asleep)
        return refuse_relay("paused", "the sandbox is paused, and a connection may not wake it", error);

    if (json_object_set(answer, "owner", json_object_get(record, "owner")) < 0)
        return error_oom(error);
    return 0;
}
