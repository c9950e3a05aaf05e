/* Chooses and starts the runner of a context. */
#include "runner.h"

#include <fcntl.h>
#include <limits.h>

#include "account.h"
#include "child.h"
#include "languages.h"
#include "text.h"

int runner_place_control(int control) {
    if (dup2(control, RUNNER_CONTROL_FD) < 0)
        return -errno;
    /* dup2() leaves close-on-exec set if the descriptor has that number already. */
    return posix_result(fcntl(RUNNER_CONTROL_FD, F_SETFD, 0));
}

/* Runs in the child. */
static int prepare_runner(void *userdata) {
    const RunnerStart *start = userdata;

    if (dup2(start->error_stream, STDERR_FILENO) < 0)
        return -errno;
    return runner_place_control(start->control);
}

/* The runner enters the folder of each call itself, and reports a failure to do so. */
static const char *choose_first_folder(const Frame *call) {
    const char *folder = frame_field(call, "cwd", NULL) ?: WORKSPACE;

    if (folder[0] == '/' && access(folder, F_OK) == 0)
        return folder;
    return WORKSPACE;
}

int runner_exec(const RunnerStart *start, char *const *argv, int *ret_pidfd) {
    ON_EXIT(fields_done) Fields fields = {0};
    RunnerStart for_child = *start;
    const char *assignment = NULL;

    STRV_EACH (argument, argv)
        fields_add(&fields, "arg", *argument);
    while ((assignment = frame_field(start->call, "env", assignment)))
        fields_add(&fields, "env", assignment);
    fields_add(&fields, "user", frame_field(start->call, "user", NULL));
    fields_add(&fields, "cwd", choose_first_folder(start->call));
    return child_start_own(&fields, prepare_runner, &for_child, start->cgroup, ret_pidfd);
}

/* Returns the value of PATH in the frame's "env" fields, or NULL. */
static const char *find_search_path(const Frame *frame) {
    const char *assignment = NULL;

    while ((assignment = frame_field(frame, "env", assignment)))
        if (text_after(assignment, "PATH="))
            return text_after(assignment, "PATH=");
    return NULL;
}

bool runner_finds_program(const RunnerStart *start, const char *name) {
    ON_EXIT(fields_done) Fields of_account = {0};
    Account account;

    if (account_find(frame_field(start->call, "user", NULL) ?: "", &account, &(Error){0}) < 0)
        return false;
    account_add_environment(&account, &of_account);
    Frame defaults = fields_as_frame(&of_account);

    const char *folder = find_search_path(start->call) ?: find_search_path(&defaults);
    while (folder && folder[0] != '\0') {
        size_t length = strcspn(folder, ":");
        char path[PATH_MAX];

        int size = snprintf(path, sizeof path, "%.*s/%s", (int)length, folder, name);
        if (size < PATH_MAX && access(path, X_OK) == 0)
            return true;
        folder += length;
        folder += strspn(folder, ":");
    }
    return false;
}

/* A sandbox whose PATH has no python3 still gets the image's. */
static const char *find_python(const RunnerStart *start) {
    if (runner_finds_program(start, "python3"))
        return "python3";
    if (access("/usr/local/bin/python3", X_OK) == 0)
        return "/usr/local/bin/python3";
    if (access("/usr/bin/python3", X_OK) == 0)
        return "/usr/bin/python3";
    return NULL;
}

static int start_python(const RunnerStart *start, int *ret_pidfd, Error *error) {
    const char *python = find_python(start);
    if (!python) {
        error_set(error, ENOENT, "the sandbox has no python3; use --image python");
        return error_reason(error, ENOENT, "not_found");
    }
    return runner_exec(start, (char *[]){(char *)python, PYTHON_RUNNER, NULL}, ret_pidfd);
}

int runner_start(const RunnerStart *start, int *ret_pidfd, Error *error) {
    if (str_equal(start->language, "python"))
        return start_python(start, ret_pidfd, error);
    return language_start(start, find_python(start), ret_pidfd, error);
}
