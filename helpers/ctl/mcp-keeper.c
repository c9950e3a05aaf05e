#include "mcp-keeper.h"

#include <fcntl.h>
#include <signal.h>

#include "client-launch.h"
#include "client-listen.h"
#include "client-process.h"
#include "client-results.h"
#include "detached-process.h"
#include "file.h"
#include "mcp-checkpoints.h"
#include "mcp-temporary.h"
#include "tool-shell.h"
#include "verb-errors.h"
#include "verb-output.h"

void keeper_done(Keeper *keeper) {
    fd_close(&keeper->results);
    fd_close(&keeper->name_lock);
    for (size_t end = 0; end < 2; end++) {
        fd_close(&keeper->lifeline[end]);
        fd_close(&keeper->verdict[end]);
    }
}

static int fetch_results(const Keeper *keeper, Error *error) {
    auto_connection Connection connection = CONNECTION_NONE;

    int r = client_name(&connection, keeper->sandbox, error);
    if (r < 0)
        return r;
    r = client_connect_same(&connection, keeper->first_run, error);
    if (r < 0) {
        Outcome outcome = client_explain(&connection, r, error);
        *error = (Error){0};
        return verb_error(error, EIO, "copy_failed", "no results were fetched from %s: %s", keeper->sandbox,
                          outcome.why.message);
    }
    /* This ends the background jobs. A file that changed while it was read would not arrive. */
    if (keeper->is_temporary)
        (void)client_close_shell(&connection, TOOL_SHELL_NAME, &(Error){0});

    auto_json json_t *report =
        client_fetch_results(&connection, keeper->results, &keeper->options->settings, NULL);
    warn_about_copy(report);
    if (!json_get_flag(report, "complete"))
        return verb_error(error, EIO, "copy_failed",
                          "%s was not stopped, since its results did not all arrive; fetch the rest with "
                          "sbxctl cp, and then use sbxctl stop",
                          keeper->sandbox);
    return 0;
}

static int clean_up(const Keeper *keeper, Error *error) {
    if (!*keeper->was_used)
        return 0;
    /* After a failure, the sandbox and its checkpoints may have the only copy of the results. */
    if (keeper->results >= 0 && keeper->first_run->name[0] != '\0') {
        int r = fetch_results(keeper, error);
        if (r < 0)
            return r;
    }
    if (!keeper->is_temporary)
        return 0;

    int r = temporary_sandbox_remove(keeper->sandbox, error);
    if (r < 0)
        return r;
    return local_checkpoints_remove_all(keeper->sandbox, error);
}

static void keep(void *userdata) {
    const Keeper *keeper = userdata;
    Error error = {0};
    char byte;

    /* At a logout, every process of the session is sent these. The server then ends, and this must not. */
    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGHUP, SIG_IGN);
    temporary_sandboxes_sweep();
    (void)TEMP_FAILURE_RETRY(read(keeper->lifeline[0], &byte, 1));

    if (clean_up(keeper, &error) >= 0)
        error = (Error){0};
    /* A server that was killed cannot show the error. */
    if (write_all(keeper->verdict[1], &error, sizeof error) < 0 && error.message[0] != '\0')
        say("%s", error.message);
}

int keeper_start(Keeper *keeper, Error *error) {
    if (pipe2(keeper->lifeline, O_CLOEXEC) < 0 || pipe2(keeper->verdict, O_CLOEXEC) < 0)
        return error_system(error, errno, "cannot make a pipe");

    int kept[] = {keeper->lifeline[0], keeper->verdict[1], keeper->results, keeper->name_lock};
    int r = detached_process_start(keep, keeper, kept, COUNT_OF(kept));
    if (r < 0)
        return error_system(error, r, "cannot start the process that cleans up");
    fd_close(&keeper->verdict[1]);
    return 0;
}

int keeper_finish(Keeper *keeper, Error *error) {
    Error verdict;

    fd_close(&keeper->lifeline[1]);
    /* It is smaller than PIPE_BUF, and so arrives in one piece. */
    ssize_t size = TEMP_FAILURE_RETRY(read(keeper->verdict[0], &verdict, sizeof verdict));
    /* The keeper has been killed. */
    if (size != sizeof verdict)
        return clean_up(keeper, error);
    if (verdict.message[0] == '\0')
        return 0;
    *error = verdict;
    return -EIO;
}
