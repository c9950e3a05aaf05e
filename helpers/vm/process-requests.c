/* Signals an execution's processes, and lists the executions that run. */
#include "process-requests.h"

#include "agent-features.h"
#include "agent-link.h"
#include "control-requests.h"
#include "execution-record.h"
#include "signal-name.h"

/* A list waits this long for the pid of an execution that has just started. */
#define PID_TIMEOUT (20 * SECOND)

/* Unlike a cancel, a signal decides no outcome. The execution ends as its process does, if it does. */
int process_handle_signal(Client *client, const json_t *request, Error *error) {
    Channel *channel = execution_find(json_get_number(request, "id", 0));
    uint64_t signal = json_get_number(request, "signal", 0);
    Fields order = {0};

    /* An older agent would ignore the number, and kill the command. */
    int r = agent_require_feature(LINK_FEATURE_PROCESS, error);
    if (r < 0)
        return r;
    if (signal == 0 || signal > SIGNAL_MAX)
        return request_refuse(error, "bad_request", "the request has no valid signal");
    if (!channel) {
        control_reply(client, json_pack("{s:b}", "sent", false));
        return 0;
    }

    if (!channel->exited) {
        fields_add_number(&order, "signal", signal);
        fields_add_number(&order, "main_only", json_get_flag(request, "main_only"));
        fields_add_number(&order, "ends_wait", json_get_flag(request, "ends_wait"));
        agent_send_fields(FRAME_KILL, channel->id, &order);
    }
    control_reply(client, json_pack("{s:b,s:O*}", "sent", !channel->exited, "record",
                                    execution_record(channel->execution)));
    return 0;
}

/* `id` is 0 for every execution. */
static bool is_listed(const Channel *channel, uint64_t id) {
    if (!channel->execution)
        return false;
    if (id != 0)
        return execution_id(channel->execution) == id;
    return !channel->exited;
}

/* Returns the listed execution that was started next after the one with the id `after`. */
static const Channel *next_listed(uint64_t id, uint32_t after) {
    const Channel *next = NULL;

    CHANNEL_EACH (channel) {
        if (!is_listed(channel, id) || execution_id(channel->execution) <= after)
            continue;
        if (!next || execution_id(channel->execution) < execution_id(next->execution))
            next = channel;
    }
    return next;
}

int process_handle_list(Client *client, const json_t *request, Error *error) {
    uint64_t id = json_get_number(request, "id", 0);
    usec_t current = now(CLOCK_MONOTONIC);

    CHANNEL_EACH (channel)
        if (is_listed(channel, id) && execution_awaits_pid(channel) &&
            current - channel->started < PID_TIMEOUT)
            return REQUEST_NOT_YET;

    json_t *list = json_array();
    for (const Channel *channel = next_listed(id, 0); channel;
         channel = next_listed(id, execution_id(channel->execution))) {
        json_t *process = json_copy(execution_record(channel->execution));

        if (id == 0)
            (void)json_object_update(process, execution_details(channel->execution));
        if (id == 0 && channel->terminal)
            (void)json_object_set_new(process, "terminal", json_true());
        json_array_append_new(list, process);
    }
    control_reply(client, json_pack("{s:o}", "processes", list));
    return 0;
}
