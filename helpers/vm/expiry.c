/* Ends a sandbox whose time to live has run out, or that has been idle for too long. */
#include "expiry.h"

#include "channel-table.h"
#include "execution-token.h"
#include "format.h"
#include "guest-ports.h"
#include "journal.h"
#include "lifecycle.h"
#include "owning-client.h"
#include "sandbox-spec.h"
#include "save.h"
#include "sleep.h"

/* A client has at least this long to send its workspace, however short the TTL is. */
#define UNCLAIMED_TTL_MIN HOUR
/* The time in which to fetch the results of a command that outlasted the default TTL. */
#define TIME_FOR_RESULTS MINUTE

typedef struct Expiry {
    usec_t ttl_deadline;
    usec_t last_activity;
    SavedExpiry before_pause; /* Zero, unless the sandbox was resumed. */
} Expiry;

static Expiry expiry;

void expiry_init(void) {
    expiry = (Expiry){.ttl_deadline = FOREVER};
}

void expiry_on_configured(void) {
    usec_t ttl = setting_number(KEY_TTL);

    expiry.ttl_deadline = usec_add(now(CLOCK_MONOTONIC), MAX(ttl, UNCLAIMED_TTL_MIN));
}

void expiry_start(usec_t current) {
    bool resumed = sandbox_spec()->start_kind == START_PAUSED;

    expiry.last_activity = current;
    expiry.ttl_deadline = usec_add(current, resumed ? expiry.before_pause.ttl_left : setting_number(KEY_TTL));
}

void expiry_note_activity(void) {
    expiry.last_activity = now(CLOCK_MONOTONIC);
}

void expiry_postpone(usec_t time) {
    expiry.ttl_deadline = usec_add(expiry.ttl_deadline, time);
    expiry_note_activity();
}

void expiry_renew(usec_t current) {
    usec_t fresh = usec_add(current, setting_number(KEY_TTL));

    expiry.ttl_deadline = MAX(expiry.ttl_deadline, fresh);
}

/* When MaxTTL= runs out. The life before a pause counts, and the wait in the pool does not. */
static usec_t host_ceiling(void) {
    usec_t most = setting_number(KEY_MAX_TTL);

    if (most == FOREVER || sandbox_spec()->slot.pooled)
        return FOREVER;
    usec_t used = MIN(most, expiry.before_pause.age);
    return usec_add(lifecycle_milestones()->started, most - used);
}

int expiry_extend(usec_t time, Error *error) {
    usec_t current = now(CLOCK_MONOTONIC), ceiling = host_ceiling();
    usec_t from = MAX(expiry.ttl_deadline, current);
    usec_t deadline = usec_add(from, time);

    if (deadline > ceiling) {
        error_set(error, ERANGE, "that would pass this host's ceiling of MaxTTL=%s; %s more is the most",
                  setting_text(KEY_MAX_TTL), format_time(time_until(ceiling, from)).text);
        return error_reason(error, ERANGE, "over_limit");
    }
    expiry.ttl_deadline = deadline;
    journal_log(EVENT_EXTENDED, LOG_INFO, NULL, "The time to live was extended by %s.",
                format_time(time).text);
    return 0;
}

int expiry_check_ttl(usec_t time, Error *error) {
    usec_t most = time_until(host_ceiling(), now(CLOCK_MONOTONIC));

    if (time <= most)
        return 0;
    error_set(error, ERANGE, "that would pass this host's ceiling of MaxTTL=%s; %s from now is the most",
              setting_text(KEY_MAX_TTL), format_time(most).text);
    return error_reason(error, ERANGE, "over_limit");
}

void expiry_set_ttl(usec_t time) {
    expiry.ttl_deadline = usec_add(now(CLOCK_MONOTONIC), time);
}

void expiry_allow_for_results(usec_t current) {
    if (!setting_was_asked(KEY_TTL) && current >= expiry.ttl_deadline)
        expiry.ttl_deadline = current + TIME_FOR_RESULTS;
}

usec_t expiry_deadline(void) {
    usec_t ceiling = host_ceiling();

    return MIN(expiry.ttl_deadline, ceiling);
}

/* The TTL waits for a save. A default TTL also waits for a command whose timeout was asked for. */
static bool ttl_is_suspended(void) {
    if (save_is_in_progress())
        return true;
    if (setting_was_asked(KEY_TTL))
        return false;
    CHANNEL_EACH (channel)
        if (channel->outlasts_default_ttl)
            return true;
    return false;
}

static bool is_idle(void) {
    if (lifecycle_state() != STATE_RUNNING || channels_are_active())
        return false;
    if (save_is_in_progress() || execution_token_is_pending() || guest_ports_are_opening())
        return false;
    /* The client that started the sandbox for one command is about to send that, or to fetch its results. */
    if (sandbox_is_for_one_command() && owning_client())
        return false;
    return true;
}

usec_t expiry_ttl_deadline(void) {
    return ttl_is_suspended() ? FOREVER : expiry.ttl_deadline;
}

usec_t expiry_idle_deadline(void) {
    return is_idle() ? usec_add(expiry.last_activity, setting_number(KEY_IDLE)) : FOREVER;
}

usec_t expiry_settle(usec_t current) {
    usec_t idle_limit = setting_number(KEY_IDLE);
    bool ttl_waits = ttl_is_suspended() || sleep_replaces_ending(KEY_ON_TTL);
    usec_t ttl_deadline = ttl_waits ? host_ceiling() : expiry_deadline();
    usec_t idle_deadline = sleep_replaces_ending(KEY_ON_IDLE) ? FOREVER : expiry_idle_deadline();
    char cause[96];

    if (current >= ttl_deadline)
        lifecycle_end(outcome_vanished("ttl", "its time to live ran out"));
    else if (current >= idle_deadline) {
        snprintf(cause, sizeof cause, "it was reclaimed after being idle for %s",
                 format_time(idle_limit).text);
        lifecycle_end(outcome_vanished("idle", cause));
    }
    return MIN(ttl_deadline, idle_deadline);
}

SavedExpiry expiry_save(usec_t frozen_at) {
    usec_t left = time_until(expiry.ttl_deadline, frozen_at);
    /* A sandbox that pauses itself wakes with a whole TTL. */
    usec_t least = sleep_is_saving() ? setting_number(KEY_TTL) : 0;

    return (SavedExpiry){
        .ttl_left = MAX(left, least),
        .age = expiry.before_pause.age + frozen_at - lifecycle_milestones()->started,
    };
}

void expiry_restore(SavedExpiry saved) {
    expiry.before_pause = saved;
}
