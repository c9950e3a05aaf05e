/* The results and warnings that several verbs print. */
#include "verb-output.h"

#include <poll.h>
#include <signal.h>

#include "text.h"

#define PROCESS_LIST_MAX 900

int print_json(const json_t *value) {
    if (json_print(value) < 0)
        return EXIT_SBX_FAILED;
    return 0;
}

int print_if_json(const Options *options, const json_t *value) {
    if (!options->json)
        return 0;
    return print_json(value);
}

int print_line(const char *text) {
    if (puts(text) < 0)
        return EXIT_SBX_FAILED;
    if (fflush(stdout) != 0)
        return EXIT_SBX_FAILED;
    return 0;
}

static bool reader_has_gone(void) {
    struct pollfd output = {.fd = STDOUT_FILENO};

    return poll(&output, 1, 0) > 0;
}

int close_standard_output(int exit_code) {
    bool is_lost = fflush(stdout) != 0 || ferror(stdout);

    /* Like a program that SIGPIPE has killed, say nothing about a reader that wanted no more. */
    if (is_lost && reader_has_gone())
        return exit_code == 0 ? 128 + SIGPIPE : exit_code;
    /* NFS may report a full disk only when the file is closed. */
    if (fclose(stdout) == 0 && !is_lost)
        return exit_code;
    say("cannot write all of the output; its disk may be full");
    return EXIT_SBX_FAILED;
}

static void list_deletions(const json_t *report) {
    const json_t *names = json_object_get(report, "deleted");
    uint64_t count = json_get_number(report, "deleted_count", 0);
    char shown[1000];

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i)) ?: "";
        text_escape(shown, sizeof shown, name, strlen(name));
        say("deleted: %s", shown);
    }
    if (count > json_array_size(names))
        say("%" PRIu64 " more were deleted", count - json_array_size(names));
}

void warn_about_copy(const json_t *report) {
    bool complete = json_get_flag(report, "complete");
    bool salvaged = json_get_flag(report, "salvaged");
    uint64_t skipped = json_get_number(report, "skipped", 0);

    list_deletions(report);
    if (!complete || salvaged || skipped > 0)
        say("%s", json_get_text(report, "message", ""));
}

void warn_about_unseeded_processes(const json_t *state) {
    char list[PROCESS_LIST_MAX] = "";
    const json_t *process;
    size_t i;

    uint64_t count = json_get_number(state, "not_reseeded_count", 0);
    if (count == 0)
        return;
    json_array_foreach (json_object_get(state, "not_reseeded"), i, process) {
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s[%" PRIu64 "]", i > 0 ? ", " : "",
                 json_get_text(process, "name", "?"), json_get_number(process, "pid", 0));
    }

    if (count == 1)
        say("1 live process was not reseeded, so its random state is the same in every clone: %s", list);
    else
        say("%" PRIu64
            " live processes were not reseeded, so their random state is the same in every clone: %s",
            count, list);
}
