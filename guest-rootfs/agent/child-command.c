/* Finds and runs a command as a shell would, and explains a failure to do so. */
#include "child-command.h"

#include <limits.h>

#include "node-preload.h"
#include "text.h"

static bool is_path(const char *command) {
    return strchr(command, '/') != NULL;
}

/* This is a faster way through PATH for the usual case. execvp() tries an exec in each folder, and the kernel
 * builds an address space for each try before it finds that there is no file. */
static void exec_first_in_path(char **argv) {
    const char *folder = getenv("PATH") ?: "";

    for (;;) {
        char path[PATH_MAX];

        size_t length = strcspn(folder, ":");
        if (length == 0)
            return;
        int size = snprintf(path, sizeof path, "%.*s/%s", (int)length, folder, argv[0]);
        if (size < PATH_MAX && access(path, F_OK) == 0) {
            execv(path, argv);
            return;
        }

        folder += length;
        if (folder[0] == ':')
            folder++;
    }
}

static int explain_exec_failure(const char *command, int code, Error *error) {
    if (code == ENOENT && !is_path(command))
        error_set(error, code, "%s: command not found in the sandbox", command);
    else if (code == ENOENT && access(command, F_OK) == 0)
        error_set(error, code,
                  "%s: the interpreter that it names was not found (CRLF line ends do that to a script)",
                  command);
    else
        error_system(error, code, "%s", command);

    if (code == ENOENT || code == ENOTDIR)
        return error_reason(error, code, "not_found");
    return error_reason(error, code, "not_executable");
}

int child_exec_command(const Frame *start, Error *error) {
    auto_strv char **argv = NULL;
    const char *word = NULL;

    while ((word = frame_field(start, "arg", word)))
        if (strv_add(&argv, word) < 0)
            return error_oom(error);
    if (!argv)
        return error_set(error, EINVAL, "the command is empty");

    node_preload_adapt_to(argv);
    if (!is_path(argv[0]))
        exec_first_in_path(argv);
    /* execvp() handles all other cases, such as a script with no "#!" line. */
    execvp(argv[0], argv);
    return explain_exec_failure(argv[0], errno, error);
}
