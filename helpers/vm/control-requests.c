/* The table of control requests, and the handlers that need no file of their own.
 *
 * To add a request, write a handler and give it a row in `verbs`. */
#include "control-requests.h"

#include "agent-features.h"
#include "channel-table.h"
#include "context-table.h"
#include "early-claim.h"
#include "execution-record.h"
#include "execution-start.h"
#include "execution-token.h"
#include "expiry.h"
#include "guest-ports.h"
#include "guest-query.h"
#include "input-request.h"
#include "lifecycle.h"
#include "message.h"
#include "owning-client.h"
#include "paths.h"
#include "process-requests.h"
#include "reporting.h"
#include "sandbox-labels.h"
#include "sandbox-spec.h"
#include "save-disks.h"
#include "shell-table.h"
#include "sleep.h"
#include "transfer.h"
#include "update-request.h"
#include "workspace-upload.h"

int request_refuse(Error *error, const char *reason, const char *message) {
    error_set(error, EINVAL, "%s", message);
    return error_reason(error, EINVAL, reason);
}

/* Also returns the ids of User=, which the client needs to bake a workspace. */
static int apply_configuration(const json_t *request, uid_t *ret_uid, gid_t *ret_gid, Error *error) {
    int r = sandbox_apply_workload(json_object_get(request, "settings"),
                                   json_object_get(request, "environment"), error);
    if (r < 0)
        return r;
    r = sleep_check_requested(json_object_get(request, "settings"), error);
    if (r < 0)
        return r;
    r = sandbox_labels_apply(request, error);
    if (r < 0)
        return r;
    /* A used guest takes no workspace, and has no manifest to look the user up in. */
    if (start_is_from_used_guest(sandbox_spec()->start_kind))
        return 0;
    return spec_find_user(sandbox_spec(), ret_uid, ret_gid, error);
}

static int handle_configure(Client *client, const json_t *request, Error *error) {
    uid_t uid = 0;
    gid_t gid = 0;

    if (sandbox_is_configured() || sandbox_spec()->slot.pooled)
        return request_refuse(error, "bad_request", "the sandbox is being claimed by another client");
    /* An older client does not say whether it brings a workspace. */
    if (!json_is_false(json_object_get(request, "has_workspace")))
        early_claim_undo();
    if (early_claim_is_being_undone())
        return REQUEST_NOT_YET;

    owning_client_configure(client, request);
    /* Baking a workspace can take long. The sandbox ends if this client goes away meanwhile. */
    lifecycle_set_deadline(FOREVER);
    if (json_get_flag(request, "has_secrets"))
        sandbox_note_secrets();

    int r = apply_configuration(request, &uid, &gid, error);
    if (r < 0) {
        error_reason(error, r, "bad_request");
        lifecycle_end(outcome_failed(error));
        return r;
    }
    expiry_on_configured();
    control_reply(client, json_pack("{s:I,s:I,s:I}", "disk_bytes", (json_int_t)sandbox_disk_size(), "uid",
                                    (json_int_t)uid, "gid", (json_int_t)gid));
    return 0;
}

static int handle_claim(Client *client, const json_t *request, Error *error) {
    control_set_task(client, CLIENT_CLAIMING, NULL);
    lifecycle_begin_claim();
    return 0;
}

static int handle_exec(Client *client, const json_t *request, Error *error) {
    Channel *channel;

    usec_t start_by = json_get_number(request, "start_by_usec", FOREVER);
    if (now(CLOCK_REALTIME) > start_by)
        return request_refuse(error, "over_limit",
                              "it waited for its turn until the sandbox had too little time left");
    /* Each context and each shell runs one call at a time. */
    if (json_get_flag(request, "eval") && context_is_busy(request))
        return REQUEST_NOT_YET;
    const Channel *earlier = shell_running_call(json_get_text(request, "shell", ""));
    /* A call that has its outcome is about to end, so it is always waited for. */
    if (earlier && earlier->outcome.status == STATUS_RUNNING && json_get_flag(request, "no_wait"))
        return request_refuse(error, "shell_busy", "the shell is running another call");
    if (earlier)
        return REQUEST_NOT_YET;
    if (!execution_token_prepare())
        return REQUEST_NOT_YET;
    int r = execution_start(request, &channel, error);
    if (r < 0)
        return r;

    control_set_wants_results(client, json_get_flag(request, "wants_results"));
    control_reply(client, json_pack("{s:I,s:O*,s:b}", "id", (json_int_t)execution_id(channel->execution),
                                    "record", execution_record(channel->execution), "pid_follows",
                                    execution_awaits_pid(channel)));
    if (json_get_flag(request, "detach")) {
        DetachOptions options = {
            .takes_input = json_get_flag(request, "takes_input"),
            .lossless = json_get_flag(request, "lossless"),
            .paced = json_get_flag(request, "paced"),
            .tied_to = json_get_flag(request, "tied") ? client : NULL,
        };
        streams_run_detached(channel, options);
    } else
        streams_run_in_foreground(channel, client);
    return 0;
}

static int handle_attach(Client *client, const json_t *request, Error *error) {
    Channel *channel = execution_find(json_get_number(request, "id", 0));

    if (!channel) {
        control_reply(client, json_pack("{s:b,s:b}", "running", false, "terminal", false));
        return 0;
    }
    bool gets_input = !json_get_flag(request, "watch") && streams_terminal_is_free(channel);
    control_reply(client, json_pack("{s:b,s:b}", "running", true, "terminal", gets_input));
    streams_attach(channel, client, gets_input);
    control_set_paces(client, json_get_flag(request, "paced"));
    if (client->paces)
        streams_start_pacing(channel);
    return 0;
}

static int handle_cancel(Client *client, const json_t *request, Error *error) {
    Channel *channel = execution_find(json_get_number(request, "id", 0));

    if (!channel) {
        control_reply(client, json_object());
        return 0;
    }
    channel_kill(channel, outcome_aborted());
    if (!channel->streams.foreground) {
        control_set_task(client, CLIENT_CANCELLING, channel);
        return 0;
    }
    /* A stalled foreground client can keep the channel from ending, so this reply does not wait for that. */
    json_t *record = json_copy(execution_record(channel->execution));
    control_reply(client, json_pack("{s:o}", "outcome", channel_outcome_to_json(channel, record)));
    return 0;
}

static int handle_status(Client *client, const json_t *request, Error *error) {
    control_reply(client, report_status());
    return 0;
}

static int handle_extend(Client *client, const json_t *request, Error *error) {
    int r = expiry_extend(json_get_limit(request, "usec", 0), error);
    if (r < 0)
        return r;
    control_reply(client, report_status());
    return 0;
}

static int check_save_is_allowed(SnapshotKind kind, const json_t *request, Error *error) {
    if (kind == SNAPSHOT_PAUSED && sandbox_is_for_one_command())
        return request_refuse(
            error, "bad_request",
            "a sandbox that was started for one command cannot be paused; one from sbxctl create can");
    if (kind == SNAPSHOT_FORK && setting_number(KEY_MAX_FORKS) == 0)
        return request_refuse(error, "over_limit",
                              "this host forbids forks, with MaxForks=0 in " SBX_HOST_CONF);

    /* A secret may move to one later sandbox. Giving it to several needs the caller's consent. */
    bool is_used_once = kind == SNAPSHOT_PAUSED || (kind == SNAPSHOT_NAMED && json_get_flag(request, "once"));
    if (sandbox_spec()->has_secrets && !is_used_once && !json_get_flag(request, "copy_secrets"))
        return request_refuse(error, "has_secrets",
                              "the sandbox was given a secret, and its memory keeps what it has seen; add "
                              "--copy-secrets if every clone may have that");
    return 0;
}

static int handle_save(Client *client, const json_t *request, Error *error) {
    SnapshotKind kind = snapshot_kind_from_name(json_get_text(request, "kind", ""));

    /* A client's second save would wait for ever for the files of its first to be removed. */
    if (kind >= SNAPSHOT_IMAGE || save_belongs_to(client))
        return request_refuse(error, "bad_request", "the request is malformed");
    int r = check_save_is_allowed(kind, request, error);
    if (r < 0)
        return r;
    SaveOrder order = {
        .kind = kind,
        .disks_only = json_get_flag(request, "disks_only"),
        .keeps_changes = json_get_flag(request, "keeps_changes"),
        .for_rollback = json_get_flag(request, "for_rollback"),
        .clones = kind == SNAPSHOT_FORK ? MIN(json_get_number(request, "count", 1), FORK_COUNT_MAX) : 0,
    };
    if (!save_disks_prepare(client, &order))
        return REQUEST_NOT_YET;
    r = save_begin(client, order, error);
    if (r < 0)
        return r;
    control_set_task(client, CLIENT_SAVING, NULL);
    return 0;
}

static int handle_release(Client *client, const json_t *request, Error *error) {
    const json_t *results = json_object_get(request, "results");

    if (results)
        report_results(results);
    owning_client_release(client);
    control_reply(client, json_object());
    return 0;
}

/* A set of states. */
#define IN(state) (1U << (state))
#define IN_ANY_STATE (~0U)

typedef struct Verb {
    const char *name;
    int (*handler)(Client *client, const json_t *request, Error *error);
    unsigned states;
    bool owner_only;     /* Only the owning client may ask for it. */
    bool waits_for_save; /* It needs the agent, which a save has frozen. */
    bool starts_channel; /* It waits its turn while the table of channels is full. */
    bool leaves_idle;    /* It does not restart the idle time. */
} Verb;

static const Verb verbs[] = {
    {"configure", handle_configure, IN(STATE_UNCLAIMED)},
    {"workspace", workspace_upload_begin, IN(STATE_UNCLAIMED), .owner_only = true},
    {"claim", handle_claim, IN(STATE_UNCLAIMED), .owner_only = true},
    {"exec", handle_exec, IN(STATE_RUNNING), .waits_for_save = true, .starts_channel = true},
    {"input", input_handle_request, IN(STATE_RUNNING), .waits_for_save = true},
    {"signal", process_handle_signal, IN(STATE_RUNNING), .waits_for_save = true},
    {"processes", process_handle_list, IN(STATE_RUNNING), .leaves_idle = true},
    {"shells", shells_handle_list, IN(STATE_RUNNING), .leaves_idle = true},
    {"close_shell", shells_handle_close, IN(STATE_RUNNING), .waits_for_save = true},
    {"contexts", contexts_handle_list, IN(STATE_RUNNING), .leaves_idle = true},
    {"restart_context", contexts_handle_restart, IN(STATE_RUNNING), .waits_for_save = true},
    {"remove_context", contexts_handle_remove, IN(STATE_RUNNING), .waits_for_save = true},
    {"send", transfer_copy_out, IN(STATE_RUNNING), .waits_for_save = true, .starts_channel = true},
    {"receive", transfer_copy_in, IN(STATE_RUNNING), .waits_for_save = true, .starts_channel = true},
    {"query", query_handle_request, IN(STATE_RUNNING), .waits_for_save = true, .starts_channel = true},
    {"observe", query_handle_observation, IN(STATE_RUNNING), .waits_for_save = true, .starts_channel = true,
     .leaves_idle = true},
    {"port", guest_ports_open, IN(STATE_RUNNING), .waits_for_save = true},
    {"save", handle_save, IN(STATE_RUNNING)},
    {"extend", handle_extend, IN(STATE_RUNNING)},
    {"stay", sleep_handle_stay, IN_ANY_STATE},
    {"update", update_handle_request, IN(STATE_RUNNING), .waits_for_save = true},
    {"attach", handle_attach, IN_ANY_STATE},
    {"cancel", handle_cancel, IN_ANY_STATE},
    {"results", transfer_results, IN_ANY_STATE, .starts_channel = true},
    {"release", handle_release, IN_ANY_STATE, .owner_only = true, .leaves_idle = true},
    {"status", handle_status, IN_ANY_STATE, .leaves_idle = true},
};

static const Verb *find_verb(const char *name) {
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (str_equal(verbs[i].name, name))
            return &verbs[i];
    return NULL;
}

static int check_state(const Verb *verb, Error *error) {
    if (verb->states & IN(lifecycle_state()))
        return 0;
    if (lifecycle_is_ending())
        return request_refuse(error, "ended", "the sandbox has ended");
    if (lifecycle_was_claimed())
        return request_refuse(error, "bad_request", "the sandbox is claimed already");
    return request_refuse(error, "not_ready", "the sandbox is still starting; try again in a moment");
}

int request_dispatch(Client *client, const json_t *request, Error *error) {
    const Verb *verb = find_verb(json_get_text(request, "request", ""));

    int r = message_check_version(request, error);
    if (r < 0)
        return r;
    if (client->is_relay && !guest_ports_request_is_published(request))
        return request_refuse(error, "not_allowed", "a relay may only open a port that is published");
    if (verb && verb->owner_only && client != owning_client())
        return request_refuse(error, "bad_request",
                              "only the client that configured the sandbox may ask for that");
    if (verb) {
        r = check_state(verb, error);
        if (r < 0)
            return r;
    }
    /* A newer client's request may have a verb that is unknown here too. Its needs give the better reason. */
    r = agent_check_needs(json_object_get(request, "needs"), error);
    if (r < 0)
        return r;
    if (sleep_client_is_service(client))
        return sleep_serve_service(client, request, error);
    if (!verb)
        return request_refuse(error, "bad_request", "this sandbox's supervisor does not take that request");

    if (!verb->leaves_idle)
        expiry_note_activity();
    if (verb->waits_for_save && save_is_in_progress())
        return REQUEST_NOT_YET;
    if (verb->starts_channel && channels_should_wait())
        return REQUEST_NOT_YET;
    return verb->handler(client, request, error);
}
