/* Counts, lists and closes the kept shells.
 *
 * The names come from clients. The guest only says, at the end of a call, whether the shell was there before
 * the call and whether it still is. So a list of shells holds nothing that a guest wrote. */
#include "shell-table.h"

#include "agent-features.h"
#include "agent-link.h"
#include "control-requests.h"
#include "execution-record.h"
#include "sandbox-spec.h"

typedef struct Shell {
    char name[NAME_LENGTH_MAX + 1];
    char user[NAME_LENGTH_MAX + 1];
    usec_t started;
    bool has_state; /* A call has ended in it, so a caller may count on what that call left. */
    bool is_gone;   /* It is in the table only so that its next call can report the loss. */
} Shell;

/* The oldest comes first. */
static Shell shells[SHELLS_MAX];
static size_t shell_count;

static Shell *find_shell(const char *name) {
    for (size_t i = 0; i < shell_count; i++)
        if (str_equal(shells[i].name, name))
            return &shells[i];
    return NULL;
}

static void set_user(Shell *shell, const char *user) {
    text_escape(shell->user, sizeof shell->user, user, strlen(user));
}

static void remove_shell(Shell *shell) {
    shell_count--;
    memmove(shell, shell + 1, (size_t)(shells + shell_count - shell) * sizeof *shell);
}

static Shell *find_gone_shell(void) {
    for (size_t i = 0; i < shell_count; i++)
        if (shells[i].is_gone)
            return &shells[i];
    return NULL;
}

static bool has_room_for(const char *name) {
    return find_shell(name) || shell_count < SHELLS_MAX || find_gone_shell();
}

/* Finds or adds the shell. has_room_for() must be true. */
static Shell *open_shell(const char *name, const char *user, usec_t started) {
    Shell *shell = find_shell(name);

    if (shell && !shell->is_gone)
        return shell;
    if (!shell) {
        if (shell_count == SHELLS_MAX)
            remove_shell(find_gone_shell());
        shell = &shells[shell_count++];
        *shell = (Shell){0};
        snprintf(shell->name, sizeof shell->name, "%s", name);
    }
    shell->is_gone = false;
    shell->started = started;
    set_user(shell, user);
    return shell;
}

const char *channel_shell(const Channel *channel) {
    if (!channel->execution)
        return NULL;
    return json_get_text(execution_record(channel->execution), "shell", NULL);
}

Channel *shell_running_call(const char *name) {
    CHANNEL_EACH (channel) {
        const char *shell = channel_shell(channel);
        if (shell && str_equal(shell, name))
            return channel;
    }
    return NULL;
}

static int check_name(const char *name, Error *error) {
    if (name_valid(name))
        return 0;
    error_set(error, EINVAL, "'%.64s' is not a name for a shell; " NAME_RULE, name);
    return error_reason(error, EINVAL, "bad_request");
}

int shells_check_room(const char *name, Error *error) {
    int r = check_name(name, error);
    if (r < 0)
        return r;
    if (has_room_for(name))
        return 0;
    error_set(error, ERANGE, "the sandbox has its limit of %d kept shells; close one first", SHELLS_MAX);
    return error_reason(error, ERANGE, "over_limit");
}

void shells_on_call(const char *name, const char *user) {
    (void)open_shell(name, user, now(CLOCK_REALTIME));
}

static const char *describe_state(bool lost_before, bool lost_now, Status status) {
    if (lost_now)
        return "The shell has ended, and its folder, variables and functions are lost; the next call starts "
               "a "
               "new one.";
    if (lost_before)
        return "The shell had ended since the last call, so this call began without its folder, variables "
               "and functions.";
    if (status == STATUS_TIMED_OUT || status == STATUS_ABORTED)
        return "The shell's state and its earlier background jobs are kept.";
    return NULL;
}

/* The shell's process is new, though its name is not. */
static void note_restart(Shell *shell, const Execution *execution) {
    set_user(shell, json_get_text(execution_details(execution), "user", setting_text(KEY_USER)));
    shell->started = json_get_number(execution_record(execution), "started_usec", 0);
}

void shells_on_exit(const Channel *channel, const Frame *exit, Outcome *outcome) {
    Shell *shell = find_shell(channel_shell(channel));
    bool was_found = frame_number(exit, "shell_found", 0) != 0;
    /* A shell that is not in the table was closed during the call. */
    bool is_kept = shell && frame_number(exit, "shell_kept", 0) != 0;
    bool lost_before = shell && shell->has_state && !was_found;
    bool lost_now = !is_kept && (was_found || outcome->status != STATUS_FAILED);

    json_object_set_new(execution_record(channel->execution), "state_lost",
                        json_boolean(lost_before || lost_now));
    const char *addition = describe_state(lost_before, lost_now, outcome->status);
    if (addition) {
        Error before = outcome->why;
        const char *separator = outcome->status == STATUS_FAILED ? ". " : " ";

        error_set(&outcome->why, 0, "%s%s%s", before.message, separator, addition);
    }

    if (!shell)
        return;
    if (lost_before)
        note_restart(shell, channel->execution);
    shell->has_state = true;
    if (!is_kept)
        remove_shell(shell);
}

static json_t *describe_shell(const Shell *shell) {
    return json_pack("{s:s,s:s,s:I}", "name", shell->name, "user", shell->user, "started_usec",
                     (json_int_t)shell->started);
}

int shells_handle_list(Client *client, const json_t *request, Error *error) {
    json_t *list = json_array();

    for (size_t i = 0; i < shell_count; i++) {
        if (shells[i].is_gone)
            continue;
        const Channel *call = shell_running_call(shells[i].name);
        json_t *id = call ? json_object_get(execution_record(call->execution), "id") : NULL;
        json_t *entry = describe_shell(&shells[i]);

        json_object_set(entry, "execution", id ?: json_null());
        json_array_append_new(list, entry);
    }
    control_reply(client, json_pack("{s:o}", "shells", list));
    return 0;
}

int shells_handle_close(Client *client, const json_t *request, Error *error) {
    const char *name = json_get_text(request, "shell", "");
    Fields order = {0};

    int r = agent_require_feature(LINK_FEATURE_SHELL, error);
    if (r < 0)
        return r;
    r = check_name(name, error);
    if (r < 0)
        return r;

    Shell *shell = find_shell(name);
    bool was_open = shell && !shell->is_gone;
    if (shell) {
        remove_shell(shell);
        fields_add(&order, "shell", name);
        agent_send_fields(FRAME_KILL, 0, &order);
    }
    Channel *call = shell_running_call(name);
    if (call)
        channel_kill(call, outcome_aborted());
    control_reply(client, json_pack("{s:s,s:b}", "name", name, "closed", was_open));
    return 0;
}

json_t *shells_save(void) {
    json_t *list = json_array();

    for (size_t i = 0; i < shell_count; i++) {
        json_t *entry = describe_shell(&shells[i]);

        json_object_set_new(entry, "has_state", json_boolean(shells[i].has_state));
        json_object_set_new(entry, "is_gone", json_boolean(shells[i].is_gone));
        json_array_append_new(list, entry);
    }
    return list;
}

/* The saved state may be a user's own bytes, so it gets the checks that a request does. */
static void restore_shell(const json_t *saved, bool is_gone) {
    const char *name = json_get_text(saved, "name", "");

    if (!name_valid(name) || !has_room_for(name))
        return;
    Shell *shell =
        open_shell(name, json_get_text(saved, "user", ""), json_get_number(saved, "started_usec", 0));
    shell->has_state = json_get_flag(saved, "has_state");
    shell->is_gone = is_gone || json_get_flag(saved, "is_gone");
}

void shells_restore(const json_t *saved) {
    for (size_t i = 0; i < json_array_size(saved); i++)
        restore_shell(json_array_get(saved, i), false);
}

void shells_restore_as_gone(const json_t *saved) {
    for (size_t i = 0; i < json_array_size(saved); i++)
        restore_shell(json_array_get(saved, i), true);
}

void shells_done(void) {
    shell_count = 0;
}
