/* Starts a job file's Exec=, and keeps the outcome of the sandbox's main command. */
#include "main-command.h"

#include "execution-record.h"
#include "execution-start.h"
#include "execution-token.h"
#include "lifecycle.h"
#include "sandbox-spec.h"
#include "save.h"

typedef struct MainCommand {
    bool waiting, started;
    Outcome outcome; /* Its status is STATUS_RUNNING until the command has ended. */
    int guest_errno;
} MainCommand;

static MainCommand command = {.outcome.status = STATUS_RUNNING};

bool main_command_has_started(void) {
    return command.started;
}

bool main_command_has_ended(void) {
    return command.outcome.status != STATUS_RUNNING;
}

const Outcome *main_command_outcome(void) {
    return &command.outcome;
}

int main_command_errno(void) {
    return command.guest_errno;
}

void main_command_on_started(void) {
    command.started = true;
}

void main_command_on_ended(const Outcome *outcome, int guest_errno) {
    command.outcome = *outcome;
    command.guest_errno = guest_errno;
}

void main_command_start_from_job_file(void) {
    Error error = {0};
    Channel *channel;

    command.waiting = true;
    if (save_is_in_progress())
        return;
    if (!execution_token_prepare())
        return;
    command.waiting = false;

    json_t *argv = json_from_strv(sandbox_spec()->settings.of[KEY_EXEC].list);
    auto_json json_t *request = json_pack("{s:o,s:b}", "argv", argv, "main", true);
    int r = execution_start(request, &channel, &error);
    if (r < 0) {
        lifecycle_end(outcome_failed(&error));
        return;
    }
    execution_log_output(channel->execution);
    streams_run_detached(channel, (DetachOptions){0});
}

uint32_t main_command_running_id(void) {
    CHANNEL_EACH (channel)
        if (channel->execution && execution_is_main(channel->execution))
            return execution_id(channel->execution);
    return 0;
}

void main_command_restore(uint32_t id) {
    Channel *channel = execution_find(id);

    if (!channel)
        return;
    execution_make_main(channel->execution);
    execution_log_output(channel->execution);
    command.started = true;
}

bool main_command_retry(void) {
    if (!command.waiting || lifecycle_state() != STATE_RUNNING)
        return false;
    main_command_start_from_job_file();
    return !command.waiting;
}

void main_command_done(void) {
    command = (MainCommand){.outcome.status = STATUS_RUNNING};
}
