#include "sandbox-list.h"

#include "labels.h"
#include "paging.h"
#include "sandbox-info.h"
#include "timestamps.h"
#include "url.h"

typedef struct Filter {
    bool shows_running, shows_paused;
    const char *template;
    usec_t started_after;
    json_t *metadata;
} Filter;

static void filter_done(Filter *filter) {
    json_decref(filter->metadata);
}

static int read_states(const char *text, Filter *filter, Error *error) {
    auto_free char *copy = strdup(text);
    char *rest = copy;

    if (!copy)
        return error_oom(error);
    while (rest) {
        const char *state = strsep(&rest, ",");
        if (str_equal(state, "running"))
            filter->shows_running = true;
        else if (str_equal(state, "paused"))
            filter->shows_paused = true;
        else
            return refuse(error, "bad_request", "state takes running and paused, with a comma between them");
    }
    return 0;
}

static int read_filter(const Call *call, const char *states, Filter *filter, Error *error) {
    const char *started_after = call_argument(call, "startedAfter");

    filter->template = call_argument(call, "template");
    if (started_after && !timestamp_parse(started_after, &filter->started_after))
        return refuse(error, "bad_request", "startedAfter must be a time such as 2030-01-31T12:00:00Z");
    if (url_parse_metadata(call_argument(call, "metadata") ?: "", &filter->metadata) < 0)
        return refuse(error, "bad_request", "metadata must be at most %d percent-encoded pairs",
                      QUERY_PARAMETERS_MAX);
    return read_states(states, filter, error);
}

static bool matches(const Filter *filter, const json_t *info) {
    if (description_has_state(info, "paused") ? !filter->shows_paused : !filter->shows_running)
        return false;
    if (filter->template && !str_equal(json_get_text(info, "templateID", ""), filter->template) &&
        !str_equal(json_get_text(info, "alias", ""), filter->template))
        return false;
    return labels_match(json_object_get(info, "metadata"), filter->metadata);
}

static int add_sandbox(Call *call, const json_t *row, void *userdata, json_t *items, Error *error) {
    const Filter *filter = userdata;
    auto_record SandboxRecord sandbox = {0};
    auto_json json_t *info = NULL;

    /* A build's sandboxes are no concern of E2B's clients. */
    if (json_get_number(row, "closed", 0))
        return 0;
    if (json_get_number(row, "started", 0) < filter->started_after)
        return 0;
    int r = sandbox_record_load(&call->request, json_get_text(row, "id", ""), &sandbox, error);
    if (r >= 0)
        r = sandbox_describe_info(call, &sandbox, &info, error);
    /* It has ended since the rows were read. */
    if (r < 0 && has_reason(error, "no_sandbox")) {
        *error = (Error){0};
        return 0;
    }
    if (r <= 0 || !matches(filter, info))
        return MIN(r, 0);
    return json_array_append(items, info) < 0 ? error_oom(error) : 0;
}

static int list(Call *call, const char *states, bool is_unpaged, Error *error) {
    const char *order = call_argument(call, "order") ?: "desc";
    ON_EXIT(filter_done) Filter filter = {0};

    if (!str_equal(order, "asc") && !str_equal(order, "desc"))
        return refuse(error, "bad_request", "order must be asc or desc");
    int r = read_filter(call, states, &filter, error);
    if (r < 0)
        return r;
    Listing listing = {
        .kind = RESOURCE_SANDBOX,
        .is_ascending = str_equal(order, "asc"),
        .is_unpaged = is_unpaged,
        .add_item = add_sandbox,
        .userdata = &filter,
    };
    return paging_reply(call, &listing, error);
}

int handle_list(Call *call, Error *error) {
    const char *states = call_argument(call, "state");

    return list(call, states && states[0] ? states : "running,paused", /* is_unpaged= */ false, error);
}

int handle_list_running(Call *call, Error *error) {
    return list(call, "running", /* is_unpaged= */ true, error);
}
