/* The host's messages say what happened, and name the setting that would help. But they speak to a user, who
 * can change a setting. So this adds who is at fault, and what a model can do itself. */
#include "tool-endings.h"

#include "client-launch.h"
#include "format.h"

#define YOUR_CALL "The mistake is in your call, and the sandbox is fine. "
#define NOT_YOUR_CODE "Your code is not at fault. "

typedef struct Advice {
    const char *reasons; /* Each has a space before and after it. */
    const char *text;
    bool is_about_limits;
} Advice;

static const Advice advice_for_failures[] = {
    {" bad_argument bad_pattern bad_path name_too_long link_loop too_large file_exists ",
     YOUR_CALL "Correct it and call again."},
    {" no_file not_a_folder ",
     YOUR_CALL "A relative path starts at /workspace, and search_files lists what is there."},
    {" is_a_folder ", YOUR_CALL "Name a file, or list the folder with search_files."},
    {" special_file ", YOUR_CALL "Use shell for it."},
    {" no_match ambiguous_match ",
     YOUR_CALL "The file is unchanged. Read it, and call again with text that occurs exactly once."},
    {" permission_denied read_only ", YOUR_CALL "Use another path, or change the permissions with shell."},
    {" file_changed file_busy ", "A process in the sandbox is using the file. Call again, or stop it first."},
    {" disk_full ", "The sandbox's disk is full. Delete some files and call again."},
    {" port_closed ", YOUR_CALL "Start the server with shell and background, check its log, and call again."},
    {" no_resources too_many_open ",
     "Too much is running in the sandbox. Stop some of your processes and call again."},
    {" not_found not_executable ",
     "Your code did not run, because the sandbox lacks that program. Use another tool or language."},
    {" capacity not_ready unresponsive in_progress rate_limited no_broker ",
     NOT_YOUR_CODE "This should pass, so wait a moment and call again."},
    {" over_limit not_allowed has_secrets ", NOT_YOUR_CODE "Calling again will not help.", true},
    {" previews_off ", NOT_YOUR_CODE "Tell the user. Inside the sandbox, the port works as localhost."},
};

static const Advice *find_advice(const char *reason) {
    static const Advice otherwise = {
        .text = NOT_YOUR_CODE "The problem is on the host, where you cannot mend it, so tell the user."};

    Formatted word;
    snprintf(word.text, sizeof word.text, " %s ", reason);
    for (size_t i = 0; i < COUNT_OF(advice_for_failures); i++)
        if (strstr(advice_for_failures[i].reasons, word.text))
            return &advice_for_failures[i];
    return &otherwise;
}

static void note_message(ToolCall *call, const char *lead, const char *message) {
    const ToolSandbox *sandbox = call->sandbox;

    auto_json json_t *reworded = sandbox->reword ? sandbox->reword(message) : NULL;
    const char *text = json_string_value(reworded) ?: message;
    tool_note(call, "%s%s%s", lead, text, text_suffix(text, ".") ? "" : ".");
}

static void note_limits(ToolCall *call) {
    tool_note(call, "%s", call->sandbox->how_to_change_limits);
}

static void explain_refusal(ToolCall *call, const Error *why) {
    const Advice *advice = find_advice(why->reason);

    note_message(call, "Failed: ", why->message);
    tool_note(call, "%s", advice->text);
    if (advice->is_about_limits)
        note_limits(call);
}

static void explain_loss(ToolCall *call, const Error *why) {
    const ToolSandbox *sandbox = call->sandbox;
    auto_json json_t *checkpoints = json_array();

    sandbox->forget(sandbox->userdata);
    note_message(call, "", why->message);
    tool_note(call, "Your next call starts a new sandbox by itself.");
    (void)sandbox->list_checkpoints(sandbox->userdata, checkpoints, &(Error){0});
    if (json_array_size(checkpoints) > 0)
        tool_note(call, "Your checkpoints are kept, so restore brings your work back.");
}

static void explain_vanishing(ToolCall *call, const Error *why) {
    if (str_equal(why->reason, "paused"))
        tool_note(call,
                  "The sandbox was paused before this call could finish, with nothing lost. " NOT_YOUR_CODE
                  "A command that had started goes on when it wakes, so check what was done before you "
                  "repeat it. If it stays paused, ask the user to resume it.");
    else if (str_equal(why->reason, "rolled_back"))
        tool_note(call, "A checkpoint was restored while this ran, which ended it. " NOT_YOUR_CODE
                        "Run it again if you still need it.");
    else if (str_equal(why->reason, "rebooted"))
        tool_note(call,
                  "The sandbox was restarted while this ran, and only its files are kept. " NOT_YOUR_CODE
                  "Run it again.");
    else
        explain_loss(call, why);
}

void tool_explain_failure(ToolCall *call, int code, Error *error) {
    Outcome outcome = client_explain(call->sandbox->connection, code, error);

    call->is_error = true;
    /* A sandbox that ended long ago has no record left, and its name may be another's by now. */
    if (str_equal(outcome.why.reason, "no_sandbox"))
        outcome = outcome_vanished("stopped", "it has ended");
    if (outcome.status == STATUS_VANISHED)
        explain_vanishing(call, &outcome.why);
    else
        explain_refusal(call, &outcome.why);
}

static bool has_lost_state(const json_t *record) {
    return json_get_flag(record, "state_lost") || json_is_false(json_object_get(record, "variables_kept"));
}

static void explain_exit(ToolCall *call, const json_t *record, const Outcome *outcome) {
    bool ran_full = str_equal(outcome->why.reason, "disk_full");

    if (outcome->exit_code != 0 || ran_full || has_lost_state(record))
        note_message(call, "", outcome->why.message);
    if (ran_full)
        note_limits(call);
    else if (outcome->exit_code != 0 && !json_object_get(record, "hint"))
        tool_note(call, "The sandbox is fine, so the cause is in what you ran. Read the output, and correct "
                        "that if you meant it to succeed.");
}

static void explain_timeout(ToolCall *call, const json_t *record, usec_t timeout) {
    usec_t most = call->sandbox->timeout_max;

    tool_note(call, "It was killed at its timeout of %s. The sandbox is fine, and %s.",
              format_time(timeout).text,
              has_lost_state(record) ? "its files are kept, but your variables are lost"
                                     : "your files and variables are kept");
    tool_note(call, "Your code was too slow, or was waiting for something. Make it faster, or run it with "
                    "shell and background.");
    if (timeout < most)
        tool_note(call, "Or raise timeout_seconds, up to %" PRIu64 ".", most / SECOND);
}

static void explain_network(ToolCall *call, const char *hint) {
    note_message(call, "", hint);
    tool_note(call,
              "If that made something fail, your code is not at fault, and trying again will not help.");
    note_limits(call);
}

void tool_explain_execution(ToolCall *call, const json_t *record, usec_t timeout) {
    const char *hint = json_get_text(record, "hint", NULL);
    Outcome outcome = outcome_from_json(record);

    call->is_error = outcome.status != STATUS_EXITED || outcome.exit_code != 0;
    switch (outcome.status) {
    case STATUS_EXITED:
        explain_exit(call, record, &outcome);
        break;
    case STATUS_TIMED_OUT:
        explain_timeout(call, record, timeout);
        break;
    case STATUS_OUT_OF_MEMORY:
        note_message(call, "", outcome.why.message);
        tool_note(call, "Your code needed more than the sandbox has. Its files are kept.");
        note_limits(call);
        break;
    case STATUS_ABORTED:
        note_message(call, "", outcome.why.message);
        tool_note(call, "Ask the user before you run it again.");
        break;
    case STATUS_VANISHED:
        explain_vanishing(call, &outcome.why);
        break;
    default:
        explain_refusal(call, &outcome.why);
    }
    if (hint)
        explain_network(call, hint);
}
