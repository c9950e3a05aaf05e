/* Moves the sandbox from state to state, and decides why it ends.
 *
 *     BOOTING -> IDENTIFYING -> UNCLAIMED -> CLAIMING -> RUNNING -> KILLING -> ENDED
 *
 * A template that boots goes from BOOTING to WARMING instead, and ends once it is saved. A member of the
 * pool passes through WARMING before UNCLAIMED, and may then skip CLAIMING. Any state before KILLING can be
 * left for KILLING. */
#include "lifecycle.h"

#include <systemd/sd-daemon.h>

#include "agent-features.h"
#include "agent-link.h"
#include "broker-tunnels.h"
#include "channel-table.h"
#include "control-server.h"
#include "early-claim.h"
#include "exit-outcome.h"
#include "expiry.h"
#include "format.h"
#include "guest-console.h"
#include "guest-identity.h"
#include "guest-ports.h"
#include "guest-volumes.h"
#include "image-start.h"
#include "journal.h"
#include "lost-executions.h"
#include "main-command.h"
#include "owning-client.h"
#include "paths.h"
#include "reporting.h"
#include "salvage-relay.h"
#include "sandbox-spec.h"
#include "save.h"
#include "sleep.h"
#include "status-line.h"
#include "vmm-process.h"
#include "workspace-upload.h"

/* How long a guest that has its identity waits for the client that asked for it. */
#define CLAIM_TIMEOUT (30 * SECOND)
#define WARM_UP_TIMEOUT (5 * MINUTE)
/* A flush of the volumes must end well before the unit's TimeoutStopSec= does. */
#define FLUSH_TIMEOUT_MAX MINUTE

typedef struct Lifecycle {
    State state;
    usec_t deadline;
    Milestones at;
    bool was_claimed, has_new_workspace;
    Outcome ending;
    int ending_errno;
} Lifecycle;

static Lifecycle life;

void lifecycle_init(usec_t started) {
    life = (Lifecycle){
        .state = STATE_BOOTING,
        .deadline = started + setting_number(KEY_BOOT_TIMEOUT),
        .at.started = started,
    };
}

State lifecycle_state(void) {
    return life.state;
}

bool lifecycle_is_ending(void) {
    return life.state == STATE_KILLING || life.state == STATE_ENDED;
}

bool lifecycle_was_claimed(void) {
    return life.was_claimed;
}

const Milestones *lifecycle_milestones(void) {
    return &life.at;
}

const Outcome *lifecycle_ending(void) {
    return &life.ending;
}

int lifecycle_ending_errno(void) {
    return life.ending_errno;
}

usec_t lifecycle_deadline(void) {
    return life.deadline;
}

void lifecycle_set_deadline(usec_t deadline) {
    life.deadline = deadline;
}

static void enter(State state, usec_t deadline) {
    life.state = state;
    life.deadline = deadline;
}

/* Starting */

void lifecycle_on_vmm_spawned(void) {
    life.at.vmm_spawned = now(CLOCK_MONOTONIC);
}

static void begin_warming(void) {
    Fields order = {0};

    fields_add_number(&order, "patience", WARM_UP_TIMEOUT);
    agent_send_fields(FRAME_WARM, 0, &order);
    enter(STATE_WARMING, now(CLOCK_MONOTONIC) + WARM_UP_TIMEOUT + setting_number(KEY_BOOT_TIMEOUT));
}

static void begin_identifying(void) {
    usec_t deadline = life.deadline;

    guest_identity_send();
    /* The agent of a used guest also has to deal with the processes that were saved with it. */
    if (start_is_from_used_guest(sandbox_spec()->start_kind))
        deadline = usec_add(deadline, 2 * setting_number(KEY_AGENT_TIMEOUT));
    enter(STATE_IDENTIFYING, deadline);
}

/* Every guest that may run a workload is sent IDENTIFY here, however it was started. The answer says which
 * features its agent has. */
void lifecycle_on_agent_ready(void) {
    if (sandbox_is_template() && !sandbox_machine()->restored)
        begin_warming();
    else
        begin_identifying();
}

static void on_warmed(const Frame *done) {
    const char *failure = frame_field(done, "error", NULL);
    Error error = {0};

    if (failure)
        journal_log(EVENT_TEMPLATE, LOG_WARNING, NULL, "The template has no warm interpreter: %.200s.",
                    failure);
    int r = save_begin(NULL, (SaveOrder){.kind = SNAPSHOT_NAMED}, &error);
    if (r < 0)
        lifecycle_end(outcome_failed(&error));
}

void lifecycle_fail_to_start(const char *step, const char *cause) {
    lifecycle_end(outcome_new(STATUS_FAILED, "boot_failed",
                              "The guest could not be %s: %.400s. The code never ran.", step, cause));
}

/* Ends the sandbox if the agent reports that the step failed. Returns whether it did. */
static bool end_if_failed(const char *step, const Frame *done) {
    const char *failure = frame_field(done, "error", NULL);

    if (!failure)
        return false;
    life.ending_errno = agent_errno(done);
    lifecycle_fail_to_start(step, failure);
    return true;
}

/* Volumes are no part of this, because a member of the pool does not hold its volumes yet. */
static void add_claim_fields(Fields *claim, bool has_new_workspace) {
    fields_add(claim, "user", setting_text(KEY_USER));
    fields_add_number(claim, "workspace", has_new_workspace);
}

static void begin_early_claim(void) {
    Fields claim = {0};

    add_claim_fields(&claim, /* has_new_workspace= */ false);
    early_claim_send(&claim);
    /* The agent may take its timeout for each of two commands. */
    enter(STATE_WARMING, usec_add(life.deadline, 2 * setting_number(KEY_AGENT_TIMEOUT)));
    status_line_invalidate();
}

static void await_claim(void) {
    const Spec *spec = sandbox_spec();

    enter(STATE_UNCLAIMED, spec->slot.pooled ? FOREVER : life.at.identified + CLAIM_TIMEOUT);
    status_line_invalidate();

    if (spec->launched) {
        (void)sd_notify(0, "READY=1");
        return;
    }
    /* No client will claim a sandbox that systemctl started, so the supervisor does it. */
    owning_client_configure_from_job_file();
    lifecycle_begin_claim();
}

static void on_identified(const Frame *done) {
    agent_features_learn(done);
    if (end_if_failed("given its identity", done))
        return;
    guest_identity_on_done(done);
    life.at.identified = now(CLOCK_MONOTONIC);
    if (early_claim_is_wanted())
        begin_early_claim();
    else
        await_claim();
}

static void on_claimed_early(const Frame *done) {
    early_claim_on_done(done);
    await_claim();
}

static void on_early_claim_undone(const Frame *done) {
    if (!end_if_failed("made ready", done))
        early_claim_on_undone();
}

/* The time that the sandbox waited in the pool does not count as part of its start or of its life. */
void lifecycle_on_left_pool(void) {
    usec_t current = now(CLOCK_MONOTONIC);
    usec_t waited = current - life.at.identified;

    life.at.started += waited;
    life.at.vmm_spawned += waited;
    life.at.identified = current;
    if (life.state == STATE_UNCLAIMED)
        life.deadline = current + CLAIM_TIMEOUT;
    status_line_invalidate();
}

static void begin_running(void);

void lifecycle_begin_claim(void) {
    bool has_new_workspace = workspace_was_replaced();
    Fields claim = {0};
    Error error = {0};

    if (guest_volumes_add_to_claim(&claim, &error) < 0) {
        lifecycle_end(outcome_failed(&error));
        return;
    }

    /* A caller who brings files or wants results means the commands to run in /workspace. A built
     * image's folder gives way only to files, because its started guest cannot know who wants results. */
    life.has_new_workspace = has_new_workspace;
    bool wants_results_of_workspace = owning_client_wants_results() && !sandbox_spec()->boots_built_image;
    if (!has_new_workspace && !wants_results_of_workspace)
        sandbox_use_image_working_directory();
    add_claim_fields(&claim, has_new_workspace);

    /* From here on only the guest writes to the disk. */
    workspace_upload_close();
    if (early_claim_equals(&claim)) {
        fields_done(&claim);
        begin_running();
        return;
    }
    early_claim_amend(&claim);
    agent_send_fields(FRAME_CLAIM, 0, &claim);
    enter(STATE_CLAIMING, now(CLOCK_MONOTONIC) + setting_number(KEY_BOOT_TIMEOUT));
}

static void announce_ready(void) {
    owning_client_on_claimed();
    if (sandbox_spec()->launched)
        return;

    if (sandbox_is_for_one_command() && !main_command_has_started())
        main_command_start_from_job_file();
    status_line_send();
    (void)sd_notify(0, "READY=1");
}

static void begin_running(void) {
    const Spec *spec = sandbox_spec();

    /* The teardown gives back a snapshot's single use unless it finds this mark, so the mark must exist
     * before the workload runs. */
    if (start_is_from_used_guest(spec->start_kind)) {
        int r = save_make_mark(MARK_THAWED);
        if (r == -ENOSPC || r == -EDQUOT) {
            lifecycle_end(outcome_new(STATUS_FAILED, "no_space",
                                      "The host's disk is full; free some space under " SBX_STATE_DIR
                                      ". The code never ran."));
            return;
        }
        if (r < 0) {
            lifecycle_fail_to_start("thawed", strerror(-r));
            return;
        }
    }
    agent_thaw();
    enter(STATE_RUNNING, FOREVER);
    life.was_claimed = true;
    status_line_invalidate();

    usec_t current = now(CLOCK_MONOTONIC);
    agent_link_start_pings(current);
    expiry_start(current);
    sleep_on_started(current);
    channels_postpone(current - life.at.started);
    channels_take_over();
    lost_executions_finish();
    report_started();
    if (!image_start_begin(life.has_new_workspace))
        announce_ready();
}

static void on_claimed(const Frame *done) {
    if (!end_if_failed("made ready", done))
        begin_running();
}

static void kill_vmm(void) {
    guest_volumes_end_flush();
    enter(STATE_KILLING, now(CLOCK_MONOTONIC) + GRACE);
    vmm_process_kill();
}

int lifecycle_on_done(const Frame *done) {
    if (guest_volumes_are_flushing()) {
        guest_volumes_on_frozen(done);
        if (!guest_volumes_begin_trim(kill_vmm))
            kill_vmm();
    }
    if (lifecycle_is_ending())
        return 0;

    if (save_phase() == SAVE_FREEZING)
        save_on_frozen(done);
    else if (life.state == STATE_WARMING && !sandbox_is_template())
        on_claimed_early(done);
    else if (life.state == STATE_UNCLAIMED && early_claim_is_being_undone())
        on_early_claim_undone(done);
    else if (life.state == STATE_WARMING && save_phase() == SAVE_NONE)
        on_warmed(done);
    else if (life.state == STATE_IDENTIFYING)
        on_identified(done);
    else if (life.state == STATE_CLAIMING)
        on_claimed(done);
    else
        return -EPROTO;
    return 0;
}

/* Ending */

void lifecycle_end(Outcome ending) {
    if (guest_volumes_are_flushing() && str_equal(ending.why.reason, "vm_died"))
        kill_vmm();
    if (lifecycle_is_ending())
        return;
    life.ending = ending;
    status_line_invalidate();

    /* The ending is settled, so all that a guest can do with this time is to use it up. */
    if (guest_volumes_begin_flush(&ending, life.state == STATE_RUNNING))
        enter(STATE_KILLING,
              now(CLOCK_MONOTONIC) + MIN(setting_number(KEY_AGENT_TIMEOUT), FLUSH_TIMEOUT_MAX));
    else
        kill_vmm();
}

static Outcome failure_to_boot(const char *cause) {
    if (host_disk_is_full())
        return outcome_new(
            STATUS_FAILED, "no_space",
            "The sandbox did not boot: %s. The host's disk is full; free some space under " SBX_STATE_DIR
            ". The code never ran.",
            cause);
    return outcome_new(STATUS_FAILED, "boot_failed",
                       "The sandbox did not boot: %s. The code never ran. The end of the console is in "
                       "journalctl -u %s.",
                       cause, job_unit(sandbox_name()).text);
}

/* Gives a death of the VM a more exact reason, where there is one. */
static void refine_death(const char *cause) {
    if (vmm_process_was_oom_killed())
        life.ending = outcome_vanished("host_oom", "the host ran out of memory for it and killed it");
    else if (!life.was_claimed)
        life.ending = failure_to_boot(cause);
}

/* These clients wait for a step that can no longer finish. */
static void fail_waiting_clients(void) {
    const Error ended = {.reason = "ended", .message = "the sandbox has ended"};

    CLIENT_EACH (client)
        if (client->task == CLIENT_CLAIMING || client->task == CLIENT_SENDING_WORKSPACE ||
            client->task == CLIENT_SAVING)
            control_reply_error(client, &ended);
}

static void finish_after_vmm(const char *cause) {
    lifecycle_end(outcome_vanished("vm_died", cause));

    bool died = str_equal(life.ending.why.reason, "vm_died");
    if (died)
        refine_death(cause);
    if (died || str_equal(life.ending.why.reason, "boot_failed"))
        guest_console_log();

    life.at.ended = now(CLOCK_MONOTONIC);
    enter(STATE_ENDED, life.at.ended + GRACE);
    broker_tunnels_close();
    guest_ports_close();
    channels_finish_all(&life.ending);
    fail_waiting_clients();
}

void lifecycle_on_vmm_exit(const char *how) {
    if (life.state == STATE_ENDED)
        return;
    guest_console_drain();
    agent_link_drain();

    /* If the supervisor killed the VMM, then how the VMM exited says nothing about the cause. */
    const char *cause = guest_console_cause_of_death();
    if (!cause)
        cause = lifecycle_is_ending() ? "its guest did not keep to the protocol" : how;
    finish_after_vmm(cause);
}

/* The console is not asked, so that a guest cannot pass an attack on its VMM off as a panic of its own. */
void lifecycle_on_vmm_crash(const char *how) {
    if (life.state == STATE_ENDED)
        return;
    agent_link_drain();

    /* The supervisor may have noticed an effect of the crash first, such as a link that closed. */
    if (str_equal(life.ending.why.reason, "vm_died"))
        life.ending = outcome_vanished("vm_died", how);
    finish_after_vmm(how);
}

static void end_for_boot_timeout(void) {
    char cause[96];

    snprintf(cause, sizeof cause, "its agent did not answer within BootTimeout=%s",
             format_time(setting_number(KEY_BOOT_TIMEOUT)).text);
    lifecycle_end(failure_to_boot(cause));
}

static void on_deadline(void) {
    switch (life.state) {
    case STATE_BOOTING:
    case STATE_WARMING:
    case STATE_IDENTIFYING:
    case STATE_CLAIMING:
        end_for_boot_timeout();
        break;
    case STATE_UNCLAIMED:
        lifecycle_end(outcome_vanished("stopped", "the client that asked for it never claimed it"));
        break;
    case STATE_RUNNING:
        /* Only a save sets a deadline in this state. */
        lifecycle_end(outcome_vanished("vm_died", "its guest stopped answering while it was being saved"));
        break;
    case STATE_KILLING:
        /* A VMM that outlasts its kill is stuck in the kernel. systemd deals with it when the unit stops. */
        if (guest_volumes_are_flushing())
            kill_vmm();
        else
            lifecycle_on_vmm_exit("its VMM hung");
        break;
    case STATE_ENDED:
        break;
    }
}

usec_t lifecycle_settle(usec_t current) {
    bool image_is_ready = false;

    if (image_start_settle(&image_is_ready)) {
        if (image_is_ready) {
            expiry_renew(current);
            announce_ready();
        }
        return current;
    }
    /* The new command's channel has a deadline, so the loop must settle again at once. */
    if (main_command_retry())
        return current;
    owning_client_end_sandbox_if_unneeded();
    if (current >= life.deadline)
        on_deadline();
    if (lifecycle_is_ending())
        return life.deadline;

    usec_t expiry = expiry_settle(current);
    return lifecycle_is_ending() ? life.deadline : MIN(life.deadline, expiry);
}

/* The supervisor stays only for results. Whatever else a client has not read is in the run's record. */
static bool results_are_awaited(void) {
    if (life.was_claimed && owning_client_awaits_results())
        return true;
    if (salvage_is_running())
        return true;
    CLIENT_EACH (client) {
        if (life.was_claimed && client->wants_results)
            return true;
        /* The end of a salvage may still be in a client's queue. */
        if (salvage_was_started() && link_pending(&client->link))
            return true;
    }
    return false;
}

bool lifecycle_is_over(void) {
    if (life.state != STATE_ENDED)
        return false;
    if (now(CLOCK_MONOTONIC) >= life.deadline)
        return true;
    return !results_are_awaited();
}
