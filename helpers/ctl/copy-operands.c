#include "copy-operands.h"

#include "client-files.h"
#include "copy-stdio.h"
#include "verb-errors.h"
#include "verb-output.h"

/* If the operand is NAME:PATH, gives the name and returns the path. Returns NULL for a local path. As with
 * scp, "./a:b" is local, because "./a" is not a valid name. */
static const char *parse_guest_path(const char *operand, char ret_name[static NAME_LENGTH_MAX + 1]) {
    char name[NAME_LENGTH_MAX + 1];

    const char *colon = strchr(operand, ':');
    if (!colon || colon - operand > NAME_LENGTH_MAX)
        return NULL;
    snprintf(name, sizeof name, "%.*s", (int)(colon - operand), operand);
    if (!name_valid(name))
        return NULL;
    memcpy(ret_name, name, sizeof name);
    return colon[1] != '\0' ? colon + 1 : ".";
}

int copy_operands_parse(const Options *options, CopyOperands *ret, Error *error) {
    const char *from = options->operands[0], *to = options->operands[1];
    CopyOperands copy = {0};

    const char *from_guest = parse_guest_path(from, copy.name);
    const char *to_guest = parse_guest_path(to, copy.name);
    if ((from_guest && to_guest) || (!from_guest && !to_guest))
        return bad_usage(
            error, "exactly one side must be NAME:PATH; write a local path that holds a colon as ./PATH");
    copy.goes_in = to_guest != NULL;
    copy.guest_path = to_guest ?: from_guest;
    copy.local_path = to_guest ? from : to;
    if (!copy.goes_in && str_equal(copy.local_path, "-") && options->json)
        return bad_usage(error, "--json cannot share standard output with the file");
    *ret = copy;
    return 0;
}

int copy_operands_run(const CopyOperands *copy, Connection *connection, const char *user, json_t **ret_report,
                      Error *error) {
    FileTarget file = {.path = copy->guest_path, .user = user};
    bool uses_stdio = str_equal(copy->local_path, "-");

    if (uses_stdio && copy->goes_in)
        return copy_from_stdin(connection, &file, ret_report, error);
    if (uses_stdio)
        return copy_to_stdout(connection, &file, error);
    if (copy->goes_in)
        return client_copy_in(connection, copy->local_path, copy->guest_path, user, ret_report, error);
    return client_copy_out(connection, copy->guest_path, copy->local_path, user, ret_report, error);
}

int copy_print_report(const Options *options, const json_t *report) {
    if (!report)
        return 0;
    if (options->json)
        return print_json(report);
    warn_about_copy(report);
    return 0;
}
