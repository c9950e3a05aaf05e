/* Starts the channel of a query.
 *
 * The supervisor knows none of the questions, and never parses an answer. So a new question needs only a new
 * agent and a new client, and no change here. */
#include "guest-query.h"

#include "channel-table.h"
#include "control-requests.h"
#include "guest-volumes.h"
#include "sandbox-spec.h"

#define QUERY_TIMEOUT_MAX HOUR

/* Each argument is wrapped in a field of one name, so that it cannot pass for any other field of START. */
static int add_arguments(Fields *start, const json_t *arguments) {
    for (size_t i = 0; i < json_array_size(arguments); i++) {
        auto_free char *assignment = NULL;

        int r = json_to_bytes(json_array_get(arguments, i), &assignment);
        if (r < 0)
            return r;
        fields_add(start, "with", assignment);
    }
    return 0;
}

static int start_query(Client *client, ChannelKind kind, const json_t *request, Error *error) {
    usec_t timeout = json_get_number(request, "timeout_usec", QUERY_TIMEOUT_MAX);
    ChannelOptions options = {.kind = kind, .timeout = MIN(timeout, QUERY_TIMEOUT_MAX)};
    ON_EXIT(fields_done) Fields start = {0};
    Channel *channel;

    fields_add(&start, "query", json_get_text(request, "question", ""));
    fields_add(&start, "user", json_get_text(request, "user", setting_text(KEY_USER)));
    int r = add_arguments(&start, json_object_get(request, "arguments"));
    if (r < 0)
        return request_refuse(error, "bad_request", "the request is malformed");

    r = channel_start(&options, &start, &channel, error);
    if (r < 0)
        return r;
    uint64_t disk_bytes = setting_number(KEY_DISK) + guest_volumes_size();
    control_reply(client, json_pack("{s:I}", "disk_bytes", (json_int_t)disk_bytes));
    streams_run_in_foreground(channel, client);
    return 0;
}

int query_handle_request(Client *client, const json_t *request, Error *error) {
    return start_query(client, CHANNEL_QUERY, request, error);
}

int query_handle_observation(Client *client, const json_t *request, Error *error) {
    return start_query(client, CHANNEL_OBSERVATION, request, error);
}
