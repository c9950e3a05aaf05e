/* Starts copies and the fetching of results.
 *
 * Files travel as a tree stream, which the supervisor relays and never parses. The stream of results comes
 * from the agent, or from sbx-salvage once the VM is gone. */
#include "transfer.h"

#include "agent-features.h"
#include "channel-table.h"
#include "control-requests.h"
#include "guest-volumes.h"
#include "lifecycle.h"
#include "main-command.h"
#include "owning-client.h"
#include "salvage-relay.h"
#include "sandbox-spec.h"
#include "save.h"

#define TRANSFER_TIMEOUT HOUR

/* The first reply, after which the stream follows. The client limits what it unpacks by the disks' size. */
static void announce_stream(Client *client, bool salvaged) {
    uint64_t disk_bytes = setting_number(KEY_DISK) + guest_volumes_size();
    bool extended = salvaged || agent_has_feature(LINK_FEATURE_EXTENDED_TREE);

    control_reply(client,
                  json_pack("{s:I,s:b,s:b,s:b}", "disk_bytes", (json_int_t)disk_bytes, "salvaged", salvaged,
                            "extended", extended, "chosen", client->results_format.folder[0] != '\0'));
}

static int start_transfer(Client *client, ChannelKind kind, Fields *start, Error *error) {
    ChannelOptions options = {
        .kind = kind,
        .timeout = TRANSFER_TIMEOUT,
        /* A default TTL waits for the main command, and fetching its results is part of that. */
        .outlasts_default_ttl = client == owning_client(),
    };
    bool is_wide = kind == CHANNEL_COPY_OUT && streams_may_widen();
    Channel *channel;

    if (is_wide)
        fields_add_number(start, "wide_window", 1);
    int r = channel_start(&options, start, &channel, error);
    if (r < 0)
        return r;
    if (is_wide)
        streams_widen(channel);
    announce_stream(client, false);
    streams_run_in_foreground(channel, client);
    return 0;
}

static int start_copy(Client *client, ChannelKind kind, const json_t *request, Error *error) {
    auto_free char *path = NULL, *name = NULL;
    Fields start = {0};

    int r = json_to_bytes(json_object_get(request, "path"), &path);
    if (r < 0)
        return request_refuse(error, "bad_request", "the request is malformed");
    r = json_to_bytes(json_object_get(request, "name"), &name);
    if (r < 0)
        return request_refuse(error, "bad_request", "the request is malformed");

    fields_add(&start, kind == CHANNEL_COPY_IN ? "receive" : "send", path);
    fields_add(&start, "name", name);
    fields_add_number(&start, "parents", json_get_flag(request, "parents"));
    fields_add(&start, "user", json_get_text(request, "user", setting_text(KEY_USER)));
    if (json_get_flag(request, "extended") && agent_has_feature(LINK_FEATURE_EXTENDED_TREE))
        fields_add_number(&start, "extended", 1);
    return start_transfer(client, kind, &start, error);
}

int transfer_copy_out(Client *client, const json_t *request, Error *error) {
    return start_copy(client, CHANNEL_COPY_OUT, request, error);
}

int transfer_copy_in(Client *client, const json_t *request, Error *error) {
    return start_copy(client, CHANNEL_COPY_IN, request, error);
}

static int fetch_results_from_agent(Client *client, Error *error) {
    const ResultsFormat *format = &client->results_format;
    Fields start = {0};

    if (format->folder[0]) {
        int r = agent_require_feature(LINK_FEATURE_RESULTS_CHOICE, error);
        if (r < 0)
            return r;
        fields_add(&start, "results_from", format->folder);
        fields_add_number(&start, "deletions", format->lists_deletions);
    }
    fields_add(&start, "send", "/workspace/.");
    fields_add(&start, "user", "0");
    fields_add(&start, "cwd", "/");
    fields_add_number(&start, "changed", 1);
    fields_add_number(&start, "final", client == owning_client());
    if (client->results_format.extended && agent_has_feature(LINK_FEATURE_EXTENDED_TREE)) {
        fields_add_number(&start, "extended", 1);
        fields_add_number(&start, "size_max", client->results_format.size_max);
    }
    return start_transfer(client, CHANNEL_COPY_OUT, &start, error);
}

static int fetch_results_from_disk(Client *client, Error *error) {
    int r = salvage_start(client, error);
    if (r < 0)
        return r;
    announce_stream(client, true);
    control_set_task(client, CLIENT_SALVAGING, NULL);
    return 0;
}

static int send_results(Client *client, Error *error) {
    if (!lifecycle_was_claimed())
        return request_refuse(error, "not_ready", "the job never started, so it has no results");
    if (lifecycle_state() == STATE_ENDED)
        return fetch_results_from_disk(client, error);
    /* The disk cannot be salvaged while the VMM may still write to it. */
    if (lifecycle_state() == STATE_KILLING) {
        control_set_task(client, CLIENT_AWAITING_RESULTS, NULL);
        return 0;
    }
    return fetch_results_from_agent(client, error);
}

static int choose_results(const json_t *request, ResultsFormat *format, Error *error) {
    const json_t *from = json_object_get(request, "from");
    auto_free char *path = NULL;

    if (!from)
        return 0;
    if (!format->extended || json_to_bytes(from, &path) < 0)
        return request_refuse(error, "bad_request", "the request is malformed");
    int length =
        snprintf(format->folder, sizeof format->folder, "%s%s", path[0] == '/' ? "" : "/workspace/", path);
    if ((size_t)length >= sizeof format->folder)
        return request_refuse(error, "bad_request", "the path of the folder is too long");
    format->lists_deletions = json_get_flag(request, "deletions");
    return 0;
}

int transfer_results(Client *client, const json_t *request, Error *error) {
    uint64_t size_max = json_get_number(request, "size_max", UINT64_MAX);

    client->results_format = (ResultsFormat){
        .extended = json_get_flag(request, "extended"),
        .size_max = MIN(size_max, setting_number(KEY_DISK)),
    };

    int r = choose_results(request, &client->results_format, error);
    if (r < 0)
        return r;

    /* The owning client asks early, and is answered when the main command or the VM has ended. */
    if (client == owning_client()) {
        control_set_task(client, CLIENT_AWAITING_RESULTS, NULL);
        return 0;
    }
    if (lifecycle_state() == STATE_RUNNING && save_is_in_progress())
        return REQUEST_NOT_YET;
    control_set_wants_results(client, true);
    return send_results(client, error);
}

static bool results_are_due(void) {
    if (lifecycle_state() == STATE_ENDED)
        return true;
    if (lifecycle_state() != STATE_RUNNING || save_is_in_progress())
        return false;
    return main_command_has_ended();
}

void transfer_settle(void) {
    if (!results_are_due())
        return;
    CLIENT_EACH (client) {
        if (client->task != CLIENT_AWAITING_RESULTS)
            continue;
        Error error = {0};
        int r = send_results(client, &error);
        if (r < 0)
            control_reply_error(client, &error);
    }
}
