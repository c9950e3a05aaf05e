/* Takes a save through its phases, which save.h lists in their order.
 *
 * If a step fails, the guest goes on as it was, unless its VMM cannot be resumed or it is a template's. The
 * supervisor cannot publish a snapshot: it writes the parts to a folder of its own, and its client asks
 * sbx-launch to take them. */
#include "save.h"

#include "agent-features.h"
#include "agent-link.h"
#include "blocking-work.h"
#include "channel-table.h"
#include "expiry.h"
#include "file.h"
#include "format.h"
#include "guest-volumes.h"
#include "journal.h"
#include "lifecycle.h"
#include "message.h"
#include "paths.h"
#include "sandbox-spec.h"
#include "save-parts.h"
#include "status-line.h"
#include "vmm-process.h"

/* How long sbx-launch has to store a sandbox that is being paused. */
#define HOLD_TIMEOUT (30 * MINUTE)

typedef struct Save {
    SavePhase phase;
    SaveOrder order;
    Client *client;
    usec_t began;
    bool vmm_has_saved;
    bool is_finishing; /* A child completes the parts while the guest runs. */

    bool failed;
    Error failure;
    int guest_errno;
} Save;

static Save save = {.phase = SAVE_NONE};

SavePhase save_phase(void) {
    return save.phase;
}

const SaveOrder *save_order(void) {
    return &save.order;
}

bool save_is_in_progress(void) {
    return save.phase != SAVE_NONE && save.phase != SAVE_FINISHED;
}

usec_t save_began(void) {
    return save.began;
}

bool save_belongs_to(const Client *client) {
    return save.client == client;
}

void save_forget_client(const Client *client) {
    if (save.client == client)
        save.client = NULL;
}

int save_make_mark(const char *mark) {
    auto_close int fd = openat(sandbox_files()->saves, mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

    return fd < 0 ? -errno : 0;
}

bool save_pause_is_stored(void) {
    if (save.order.kind != SNAPSHOT_PAUSED)
        return false;
    return faccessat(sandbox_files()->saves, MARK_PAUSED, F_OK, 0) == 0;
}

Outcome save_outcome_of_pause(void) {
    if (!save.order.disks_only)
        return outcome_paused(sandbox_name());
    return outcome_new(STATUS_VANISHED, "paused",
                       "The sandbox is paused. This is not a failure of the code. Only its files are kept; "
                       "sbxctl resume %s brings them back, in a guest that boots anew.",
                       sandbox_name());
}

/* Only the first failure is kept. */
static void note_failure(int code, const char *cause) {
    if (save.failed)
        return;
    save.failed = true;
    error_set(&save.failure, code, "the sandbox was not saved, and goes on as it was: %s", cause);
    error_reason(&save.failure, code, code == -ENOSPC || code == -EDQUOT ? "no_space" : "save_failed");
}

static bool client_awaits_reply(void) {
    return save.client && save.client->task == CLIENT_SAVING;
}

static void report_failure(void) {
    journal_log(EVENT_WARNING, LOG_WARNING, NULL, "A save failed: %s", save.failure.message);
    if (client_awaits_reply()) {
        json_t *reply = message_from_error(&save.failure);
        agent_errno_to_json(json_object_get(reply, "error"), save.guest_errno);
        control_reply(save.client, reply);
    }
    /* There are no parts to keep for this client. */
    save.client = NULL;
}

static void report_success(void) {
    usec_t duration = now(CLOCK_MONOTONIC) - save.began;
    Fields fields = {0};

    fields_add(&fields, "SBX_KIND", snapshot_kind_name(save.order.kind));
    fields_add_number(&fields, "SBX_DURATION_USEC", duration);
    journal_log(EVENT_SAVED, LOG_INFO, &fields, "Saved in %s.", format_time(duration).text);
    if (client_awaits_reply())
        control_reply(save.client, json_pack("{s:b}", "disks_only", save.order.disks_only));
}

static void report_result(void) {
    if (save.phase != SAVE_FINISHED || save.is_finishing)
        return;
    /* The client of a pause had its reply before the guest was held. */
    if (save.failed)
        report_failure();
    else if (save.order.kind != SNAPSHOT_PAUSED)
        report_success();
}

/* The time that the guest stood still counts against no deadline but the host's MaxTTL=. */
static void thaw(void) {
    usec_t duration = now(CLOCK_MONOTONIC) - save.began;

    agent_thaw();
    agent_link_forget_missed_pings();
    channels_postpone(duration);
    expiry_postpone(duration);
    lifecycle_set_deadline(FOREVER);
    save.phase = SAVE_FINISHED;
    status_line_invalidate();
    report_result();
}

static int finish_parts(Error *error) {
    return save_parts_finish(&save.order, error);
}

static void on_parts_finished(int result, Error *error) {
    save.is_finishing = false;
    if (result < 0) {
        save_parts_remove();
        guest_volumes_remove_saved();
        note_failure(result, error->message);
    }
    report_result();
}

static void begin_finishing(void) {
    if (save.failed || save.order.kind == SNAPSHOT_PAUSED || !save_parts_are_unfinished())
        return;
    save.is_finishing = true;
    blocking_work_start(finish_parts, on_parts_finished);
}

static int resume_vmm(Error *error) {
    return vmm_process_resume(save.vmm_has_saved, error);
}

static void on_vmm_resumed(int result, Error *error) {
    if (result < 0) {
        error_prefix(error, result, "its VMM did not go on after a save");
        lifecycle_end(outcome_vanished("vm_died", error->message));
        return;
    }
    save.phase = SAVE_RECONNECTING;
    agent_link_on_guest_resumed();
    begin_finishing();
}

static void begin_resuming(void) {
    save.phase = SAVE_RESUMING;
    lifecycle_set_deadline(now(CLOCK_MONOTONIC) + setting_number(KEY_BOOT_TIMEOUT));
    agent_link_expect_reconnection();
    blocking_work_start(resume_vmm, on_vmm_resumed);
}

static void abandon_save(int code, const char *cause) {
    save_parts_remove();
    guest_volumes_remove_saved();
    note_failure(code, cause);
    begin_resuming();
}

static void begin_holding(void) {
    Error error = {0};

    int r = save_make_mark(MARK_HOLDING);
    if (r < 0) {
        error_system(&error, r, "cannot write to " SBX_STATE_DIR);
        abandon_save(r, error.message);
        return;
    }
    save.phase = SAVE_HOLDING;
    lifecycle_set_deadline(now(CLOCK_MONOTONIC) + HOLD_TIMEOUT);
    report_success();
}

/* sbx-launch renames the mark once it has stored the sandbox. Either that or this removal can succeed, never
 * both, so the sandbox is either stored or goes on. */
static void stop_holding(void) {
    int r = unlinkat(sandbox_files()->saves, MARK_HOLDING, 0);

    if (r < 0 && save_pause_is_stored())
        lifecycle_end(save_outcome_of_pause());
    else
        begin_resuming();
}

static int write_parts(Error *error) {
    int r = save_parts_write(&save.order, save.began, error);
    if (r < 0)
        return r;
    r = guest_volumes_save(save.order.kind);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_STATE_DIR);
    if (!save_parts_are_unfinished())
        return save_parts_offer(error);
    /* A paused guest does not run again, so nothing is gained by finishing later. */
    if (save.order.kind == SNAPSHOT_PAUSED)
        return finish_parts(error);
    return 0;
}

static void on_parts_written(int result, Error *error) {
    save.vmm_has_saved = result >= 0 && !save.order.disks_only;

    /* A template's guest exists only to be saved. */
    if (sandbox_is_template())
        lifecycle_end(result < 0 ? outcome_failed(error) : (Outcome){.status = STATUS_EXITED});
    else if (result < 0)
        abandon_save(result, error->message);
    else if (save.order.kind == SNAPSHOT_PAUSED)
        begin_holding();
    else
        begin_resuming();
}

static void begin_writing(void) {
    save.phase = SAVE_WRITING;
    /* The child has a time limit of its own. */
    lifecycle_set_deadline(FOREVER);
    if (save.failed)
        on_parts_written(-EIO, &save.failure);
    else
        blocking_work_start(write_parts, on_parts_written);
}

bool save_can_begin(void) {
    return save.phase == SAVE_NONE && !blocking_work_is_running();
}

int save_begin(Client *client, SaveOrder order, Error *error) {
    usec_t agent_timeout = setting_number(KEY_AGENT_TIMEOUT);
    Fields freeze = {0};

    int r = save_parts_check_room(&order, error);
    if (r < 0)
        return r;
    save = (Save){.phase = SAVE_FREEZING, .order = order, .client = client, .began = now(CLOCK_MONOTONIC)};
    /* The agent may take its timeout to freeze, and as long again to answer. Writing the parts may take as
     * long as a boot. */
    lifecycle_set_deadline(save.began + 2 * agent_timeout + setting_number(KEY_BOOT_TIMEOUT));
    status_line_invalidate();

    /* "patience" is the link's name for a timeout. */
    fields_add_number(&freeze, "patience", agent_timeout);
    fields_add_number(&freeze, "claimed", lifecycle_was_claimed());
    fields_add_number(&freeze, "wipe", !order.disks_only && !order.for_rollback);
    agent_send_fields(FRAME_FREEZE, 0, &freeze);
    agent_link_quiesce();
    return 0;
}

/* Even after a failure the link must fall quiet, because the agent has been sent QUIESCE already. */
void save_on_frozen(const Frame *done) {
    const char *failure = frame_field(done, "error", NULL);
    Error cause = {0};

    guest_volumes_on_frozen(done);
    save.phase = SAVE_QUIESCING;
    if (!failure)
        return;
    error_set(&cause, EIO, "%.400s", failure);
    note_failure(-EIO, cause.message);
    save.guest_errno = agent_errno(done);
}

void save_settle(usec_t current) {
    if (lifecycle_is_ending())
        return;

    if (save.phase == SAVE_QUIESCING && agent_link_is_quiet())
        begin_writing();
    else if (save.phase == SAVE_HOLDING && (!save.client || current >= lifecycle_deadline()))
        stop_holding();

    if (save.phase == SAVE_RECONNECTING && !agent_link_is_quiescing())
        thaw();
    if (save.phase == SAVE_FINISHED && !save.is_finishing && !save.client) {
        save_parts_remove();
        guest_volumes_remove_saved();
        save.phase = SAVE_NONE;
    }
}

void save_done(void) {
    save = (Save){.phase = SAVE_NONE};
}
