/* Tells systemd what the sandbox is doing. */
#include "status-line.h"

#include <systemd/sd-daemon.h>

#include "execution-record.h"
#include "lifecycle.h"
#include "main-command.h"
#include "owning-client.h"
#include "reporting.h"
#include "sandbox-spec.h"
#include "save.h"
#include "sleep.h"

/* Each update wakes PID 1, and a row of short commands should not have to share the CPU with that. */
#define UPDATE_DELAY (250 * MSEC)

static struct {
    bool is_stale;
    usec_t due; /* When a delayed update is sent. It is 0 if none is waiting. */
} line;

void status_line_invalidate(void) {
    line.is_stale = true;
}

static const char *running_main_command(void) {
    CHANNEL_EACH (channel)
        if (channel->execution && execution_is_main(channel->execution))
            return json_get_text(execution_record(channel->execution), "command", "");
    return NULL;
}

/* Returns a fixed text, or writes to the buffer and returns that. */
static const char *describe_work(char *buffer, size_t size) {
    const char *command = running_main_command();
    unsigned count = execution_running_count();

    /* Any user can read a unit's status, so it names the program but not its arguments. */
    if (command) {
        snprintf(buffer, size, "Running %.*s.", (int)strcspn(command, " "), command);
        return buffer;
    }
    if (save_is_in_progress())
        return "Saving.";
    if (main_command_has_ended())
        return "Copying out the results.";
    if (count == 0 && sleep_problem())
        return "Idle, and could not pause itself; the journal says why.";
    if (count == 0)
        return "Idle; waiting for commands.";
    snprintf(buffer, size, "Running %u command%s.", count, count == 1 ? "" : "s");
    return buffer;
}

static const char *describe_state(char *buffer, size_t size) {
    switch (lifecycle_state()) {
    case STATE_BOOTING:
    case STATE_IDENTIFYING:
    case STATE_CLAIMING:
        return sandbox_machine()->restored ? "Restoring the guest." : "Booting the guest.";
    case STATE_WARMING:
        if (!sandbox_is_template())
            return "Warming up for the pool.";
        return save_is_in_progress() ? "Saving." : "Booting the guest.";
    case STATE_UNCLAIMED:
        return sandbox_spec()->slot.pooled ? "Ready; waiting in the pool." : "Ready; waiting for its caller.";
    case STATE_RUNNING:
        return describe_work(buffer, size);
    case STATE_KILLING:
    case STATE_ENDED:
        return "Ending.";
    }
    return "";
}

void status_line_send(void) {
    char buffer[320];

    if (!line.is_stale)
        return;
    line.is_stale = false;
    const char *job_file_note = report_job_file_is_missing() ? " No job file was found." : "";
    const char *emulation_note = sandbox_machine()->emulated ? " " EMULATION_NOTE : "";
    (void)sd_notifyf(0, "STATUS=%s%s%s", describe_state(buffer, sizeof buffer), job_file_note,
                     emulation_note);
}

usec_t status_line_settle(usec_t current) {
    bool may_delay = lifecycle_state() == STATE_RUNNING && !sandbox_is_for_one_command();

    if (line.due == 0)
        line.due = current + UPDATE_DELAY;
    if (line.is_stale && may_delay && current < line.due)
        return line.due;
    status_line_send();
    line.due = 0;
    return FOREVER;
}

void status_line_done(void) {
    line.is_stale = false;
    line.due = 0;
}
