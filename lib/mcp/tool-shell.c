/* The tool `shell`. */
#include "tool-shell.h"

#include <poll.h>

#include "client-process-list.h"
#include "tool-execution.h"

#define COMMAND_SIZE_MAX MIB
/* Calls that arrive together take turns in the shell. After this long, a call no longer waits for another. */
#define TURN_TIMEOUT SECOND
#define TURN_POLL_INTERVAL (20 * MSEC)

/* The job's text comes as standard input, so that nothing in it needs quoting. */
#define START_JOB                                                                                            \
    "mkdir -p " TOOL_OUTPUT_FOLDER " && : >%1$s && { sbx_job=$(cat); "                                       \
    "(eval \"$sbx_job\") >%1$s 2>&1 </dev/null & unset sbx_job; "                                            \
    "echo \"Started process $!. Its output goes to %1$s\"; }"

/* Returns 0 if another call has kept the shell busy, and nothing has run. */
static int run_in_kept_shell(ToolExecution *execution, const char *text, Error *error) {
    struct pollfd interrupt = {.fd = client_interrupt_fd(), .events = POLLIN};
    usec_t deadline = now(CLOCK_MONOTONIC) + TURN_TIMEOUT;

    do {
        json_t *request =
            json_pack("{s:[s],s:s,s:b}", "argv", text, "shell", TOOL_SHELL_NAME, "no_wait", true);
        int r = tool_execution_run(execution, request, error);
        if (r >= 0)
            return 1;
        if (!str_equal(error->reason, "shell_busy"))
            return r;
        *error = (Error){0};
        if (poll(&interrupt, 1, TURN_POLL_INTERVAL / MSEC) > 0)
            return client_interrupted(error);
    } while (now(CLOCK_MONOTONIC) < deadline);
    return 0;
}

/* Returns a path to the kept shell's current folder, or NULL if the shell is no longer busy. */
static json_t *find_folder_of_shell(const Connection *sandbox) {
    auto_connection Connection second = CONNECTION_NONE;
    auto_json json_t *processes = NULL;
    const json_t *process;
    size_t i;

    memcpy(second.name, sandbox->name, sizeof second.name);
    if (client_list_processes(&second, &processes, &(Error){0}) < 0)
        return NULL;
    json_array_foreach (processes, i, process) {
        uint64_t pid = json_get_number(process, "pid", 0);
        if (pid > 0 && str_equal(json_get_text(process, "shell", ""), TOOL_SHELL_NAME))
            return json_sprintf("/proc/%" PRIu64 "/cwd", pid);
    }
    return NULL;
}

static int run_text(ToolExecution *execution, const char *text, Error *error) {
    ToolCall *call = execution->call;
    json_t *folder = NULL;

    /* Without an answer about the shell, the call goes on waiting for its turn. */
    while (!folder) {
        int r = run_in_kept_shell(execution, text, error);
        if (r != 0)
            return r;
        folder = find_folder_of_shell(call->sandbox->connection);
    }
    tool_note(call,
              "Another call was still using the shell. So this ran in a second bash, in the same folder "
              "but without the shell's variables, and its own are not kept.");
    json_t *request = json_pack("{s:[s,s,s],s:o}", "argv", "bash", "-c", text, "cwd", folder);
    return tool_execution_run(execution, request, error);
}

static int start_job(ToolExecution *execution, const char *command, Error *error) {
    char log[sizeof TOOL_OUTPUT_FOLDER + 32], id[7];

    int r = text_random(id, sizeof id);
    if (r < 0)
        return error_system(error, r, "cannot name the job's log");
    snprintf(log, sizeof log, TOOL_OUTPUT_FOLDER "/job-%s.log", id);
    auto_free char *text = text_format(START_JOB, log);
    if (!text)
        return error_oom(error);

    execution->input = command;
    execution->input_size = strlen(command);
    return run_text(execution, text, error);
}

static int run_shell(ToolCall *call, Error *error) {
    const char *command = json_get_text(call->arguments, "command", "");
    auto_execution ToolExecution execution = {.call = call};

    if (strlen(command) > COMMAND_SIZE_MAX)
        return tool_refuse(error, "the command has more than 1M; put its data in a file with write_file");
    int r = tool_connect(call, error);
    if (r < 0)
        return r;
    if (json_get_flag(call->arguments, "background"))
        r = start_job(&execution, command, error);
    else
        r = run_text(&execution, command, error);
    if (r < 0)
        return r;
    return tool_execution_conclude(&execution, error);
}

const Tool tool_shell = {
    .name = "shell",
    .description =
        "Run a bash command in your Linux sandbox. Use it to build, test, install and explore. The "
        "folder, variables and jobs carry over to the next call. There is no terminal or stdin.",
    .arguments =
        {
            {"command", MEMBER_TEXT, .is_required = true},
            TIMEOUT_ARGUMENT,
            {"background", MEMBER_FLAG,
             "For servers and long jobs: return at once with a pid and a log file"},
        },
    .results = {EXECUTION_RESULTS},
    .traits = TOOL_DESTROYS | TOOL_REACHES_OUT,
    .run = run_shell,
};
