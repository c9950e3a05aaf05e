/* Turns the fields of an EXIT frame into an outcome. The agent may lie about its own command, so every number
 * is cut to its range, and only reasons that are the guest's to know are accepted. */
#include "exit-outcome.h"

#include <sys/statvfs.h>

#include "format.h"
#include "sandbox-spec.h"

/* With less free space than this, the host's disk counts as full. */
#define HOST_DISK_FREE_MIN MIB

static bool has_flag(const Frame *frame, const char *key) {
    return frame_number(frame, key, 0) != 0;
}

bool host_disk_is_full(void) {
    struct statvfs fs;

    if (fstatvfs(sandbox_files()->workspace, &fs) < 0)
        return false;
    return (uint64_t)fs.f_bavail * fs.f_frsize < HOST_DISK_FREE_MIN;
}

static const char *failure_reason(const Frame *exit) {
    static const char *const accepted[] = {"not_found", "not_executable", "bad_directory", "unknown_user",
                                           "other_user"};
    const char *reason = frame_field(exit, "reason", NULL) ?: "";

    for (size_t i = 0; i < COUNT_OF(accepted); i++)
        if (str_equal(reason, accepted[i]))
            return accepted[i];
    return "no_resources";
}

/* `how` is a sentence that says how the process ended. */
static Outcome describe_exit(const Frame *exit, const char *how, const char *reason) {
    if (has_flag(exit, "volume_failed") && sandbox_machine()->writable_volumes != 0)
        return outcome_new(STATUS_EXITED, "disk_full",
                           "%s " HOST_DISK_FAILED
                           ", and a volume has taken no writes since. That is not a fault in "
                           "the code. Once the host has room, start a new sandbox with the volume.",
                           how);
    if (host_disk_is_full() || has_flag(exit, "write_failed"))
        return outcome_new(STATUS_EXITED, "disk_full",
                           "%s " HOST_DISK_FAILED ", so its writes may have been lost. "
                           "That is not a fault in the code; an admin must free some space.",
                           how);
    if (has_flag(exit, "disk_full") && sandbox_machine()->writable_volumes != 0)
        return outcome_new(
            STATUS_EXITED, "disk_full",
            "%s A volume or a disk of the sandbox (%s) ran full meanwhile, so files may be cut "
            "short. df in the sandbox shows which. Delete some files, or use a larger one.",
            how, format_size(setting_number(KEY_DISK)).text);
    if (has_flag(exit, "disk_full"))
        return outcome_new(STATUS_EXITED, "disk_full",
                           "%s A disk of the sandbox (%s) ran full meanwhile, so files may be cut short. "
                           "Delete some, or start a sandbox with a larger --disk.",
                           how, format_size(setting_number(KEY_DISK)).text);
    return outcome_new(STATUS_EXITED, reason, "%s", how);
}

static Outcome killed_by_signal(const Frame *exit, int signal) {
    char how[96];

    snprintf(how, sizeof how, "The command was killed by signal %d (%s).", signal,
             sigdescr_np(signal) ?: "unknown");
    Outcome outcome = describe_exit(exit, how, "signal");
    outcome.exit_code = 128 + signal;
    outcome.signal = signal;
    return outcome;
}

static Outcome exited_with_code(const Frame *exit, int code) {
    char how[96];

    snprintf(how, sizeof how, "The command exited with code %d.", code);
    Outcome outcome = describe_exit(exit, how, NULL);
    outcome.exit_code = code;
    return outcome;
}

Outcome exit_outcome(const Frame *exit) {
    const char *failure = frame_field(exit, "error", NULL);
    int signal = (int)(frame_number(exit, "signal", 0) & 0x7f);
    int code = (int)(frame_number(exit, "code", 1) & 0xff);

    if (failure)
        return outcome_new(STATUS_FAILED, failure_reason(exit), "%.600s", failure);
    if (has_flag(exit, "oom"))
        return outcome_new(STATUS_OUT_OF_MEMORY, NULL,
                           "The sandbox ran out of memory (it has %s, less what its kernel takes), and the "
                           "command was killed. Use less memory, or start a sandbox with a larger --memory.",
                           format_size(sandbox_machine()->memory).text);
    if (signal != 0)
        return killed_by_signal(exit, signal);
    return exited_with_code(exit, code);
}

bool exit_kept_variables(const Frame *exit) {
    return !has_flag(exit, "lost") && !has_flag(exit, "lost_before");
}

static const char *describe_variables(Status status, const Frame *exit) {
    if (has_flag(exit, "lost"))
        return "The interpreter has ended, and its variables are lost; the next eval starts a new one.";
    if (has_flag(exit, "lost_before"))
        return "The interpreter had ended since the last eval, so this one began with no variables.";
    if (status == STATUS_TIMED_OUT || status == STATUS_ABORTED)
        return "The interpreter's variables are kept.";
    return NULL;
}

void exit_outcome_explain_interpreter(Outcome *outcome, const Frame *exit) {
    const char *addition = describe_variables(outcome->status, exit);
    Error before = outcome->why;

    if (addition)
        error_set(&outcome->why, 0, "%s %s", before.message, addition);
}
