#include "lost-executions.h"

#include "execution-record.h"

static struct {
    json_t *channels;
    Outcome ending;
} lost;

Outcome outcome_lost_with_memory(void) {
    return outcome_new(STATUS_VANISHED, "rebooted",
                       "The command is gone, because only the disks of its sandbox were saved. This is not a "
                       "failure of the code. The files that it had written are kept; run it again.");
}

Outcome outcome_lost_to_rollback(void) {
    return outcome_new(
        STATUS_VANISHED, "rolled_back",
        "The command was ended by a rollback of its sandbox. This is not a failure of the code. "
        "The sandbox now has the files and the processes of the snapshot.");
}

Outcome lost_execution_hold_for_rollback(const Execution *execution) {
    json_t *time = json_integer((json_int_t)now(CLOCK_REALTIME));

    json_object_set_new(execution_record(execution), "rollback_began_usec", time);
    return outcome_new(
        STATUS_VANISHED, "paused",
        "The sandbox was paused for a rollback. This is not a failure of the code. The command "
        "goes on only if the sandbox is resumed without being rolled back.");
}

void lost_executions_note(json_t *channels, Outcome ending) {
    lost.channels = json_incref(channels);
    lost.ending = ending;
}

void lost_executions_set_ending(Outcome ending) {
    lost.ending = ending;
}

/* A user may have written the saved channel, so it gets no more trust than a request. */
static void finish(const json_t *saved) {
    uint32_t id = (uint32_t)json_get_number(saved, "execution", 0);
    Channel channel = {
        .started = now(CLOCK_MONOTONIC) - json_get_number(saved, "elapsed_usec", 0),
        .outcome = outcome_from_json(saved),
    };

    /* A copy has no record. */
    if (id == 0)
        return;
    /* As at the end of a VM, a timeout or a cancel stands. */
    if (channel.outcome.status != STATUS_TIMED_OUT && channel.outcome.status != STATUS_ABORTED)
        channel.outcome = lost.ending;
    channel.execution = execution_restore(id, json_object_get(saved, "record"));
    if (!channel.execution)
        return;
    execution_finish(&channel);
    execution_free(&channel.execution);
}

void lost_executions_finish(void) {
    size_t count = MIN(json_array_size(lost.channels), CHANNELS_MAX);

    for (size_t i = 0; i < count; i++)
        finish(json_array_get(lost.channels, i));
    lost_executions_done();
}

void lost_executions_done(void) {
    json_decref(TAKE(lost.channels));
}
