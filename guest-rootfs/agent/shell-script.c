/* Writes the lines that make bash run one call, and reads bash's report.
 *
 * The text of an earlier call may have defined any function or alias, and set any option. So each command is
 * called through `\builtin`, and the report needs no command at all: it is the prompt PS2, which bash prints
 * when it asks for the rest of a line. */
#include "shell-script.h"

#include <ctype.h>

#include "format.h"
#include "text.h"

#define REPORT_BEGIN '\001'
#define REPORT_END '\002'

#define TEXT_OF(number) #number
#define NUMBER_TEXT(macro) TEXT_OF(macro)

#define SETUP "set +o history +o histexpand; unset HISTFILE MAILCHECK; PS1=\n"

/* An interactive bash answers SIGINT by unwinding every function and loop, and by resetting its parser. */
#define INTERRUPT_SELF "\\builtin trap - INT; \\builtin kill -INT "

/* The signal may be handled just after the text has ended. It must then leave the report alone. */
#define SET_TRAPS                                                                                            \
    "\\builtin trap - INT; "                                                                                 \
    "\\builtin trap '{ [[ -z ${BASH_SOURCE[0]-} ]] || { " INTERRUPT_SELF "\"$$\""                            \
    "; }; } 2>/dev/null' " NUMBER_TEXT(SHELL_STOP_SIGNAL) "; "

/* Under `set -e`, a failure on the left of this does not end the shell. It leaves $? as it is. */
#define KEEP_STATUS " && ((1))"

/* After a syntax error within $(...), bash 5.2.15 corrupts its heap at the next quote that it reads, unless
 * its parser is reset first. So the report has no quotes, and a failed call is followed by a reset. */
#define REPORT "PS2=\\\\001sbx:$?; \\builtin declare PS2+=+; PS2+=\\\\002\n\\\n\n"

/* Lines for add_for_each(). An assignment in front of `builtin` would last only for the text's first command.
 * So a call's own variable is exported, and the command that declares its old value is saved. */
#define EXPORT_VARIABLE "\\builtin export %=~" KEEP_STATUS "\n"
#define SAVE_VARIABLE "__sbx_old_%=${%+${%[*]@A}}\n"
#define RESTORE_VARIABLE                                                                                     \
    "\\builtin unset -v %" KEEP_STATUS "; \\builtin eval \"${__sbx_old_%-}\"" KEEP_STATUS                    \
    "; \\builtin unset -v __sbx_old_%\n"

typedef struct Writer {
    Buffer *script;
    bool failed;
} Writer;

static void add_bytes(Writer *writer, const char *bytes, size_t size) {
    if (buffer_append(writer->script, bytes, size) < 0)
        writer->failed = true;
}

static void add(Writer *writer, const char *text) {
    add_bytes(writer, text, strlen(text));
}

/* The result is plain ASCII on one line, so it means the same in every locale. */
static void add_quoted(Writer *writer, const char *value) {
    add(writer, "$'");
    for (const char *next = value; *next; next++) {
        unsigned char byte = (unsigned char)*next;
        char escape[sizeof "\\377"];

        if (byte < 0x80 && (isalnum(byte) || strchr(" +,-./:=@_", byte))) {
            add_bytes(writer, next, 1);
            continue;
        }
        snprintf(escape, sizeof escape, "\\%03o", byte);
        add(writer, escape);
    }
    add(writer, "'");
}

/* Returns 0 unless the text starts with the name of a variable and "=". */
static size_t name_length(const char *assignment) {
    size_t length = strspn(assignment, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");

    if (assignment[length] != '=' || isdigit((unsigned char)assignment[0]))
        return 0;
    return length;
}

/* Adds the line once for each assignment, with its name in place of each % and its quoted value in place of
 * each ~. A word that is no assignment is left out, because bash might take it for a command. */
static void add_for_each(Writer *writer, char *const *assignments, const char *line) {
    STRV_EACH (assignment, assignments) {
        size_t length = name_length(*assignment);
        if (length == 0)
            continue;

        for (const char *next = line; *next; next++) {
            if (*next == '%')
                add_bytes(writer, *assignment, length);
            else if (*next == '~')
                add_quoted(writer, *assignment + length + 1);
            else
                add_bytes(writer, next, 1);
        }
    }
}

/* Each change has a line of its own, because bash drops the rest of a line if a variable is read-only. */
static void add_lasting_changes(Writer *writer, const ShellCall *call) {
    if (call->seed) {
        add(writer, "RANDOM=");
        add(writer, format_count(*call->seed).text);
        add(writer, "\n");
    }
    if (call->hostname) {
        add(writer, "HOSTNAME=");
        add_quoted(writer, call->hostname);
        add(writer, "\n");
    }
    add_for_each(writer, call->exported, EXPORT_VARIABLE);
    if (call->folder) {
        add(writer, "\\builtin cd ");
        add_quoted(writer, call->folder);
        add(writer, KEEP_STATUS "\n");
    }
}

/* Standard input is redirected last, because the agent takes that for the sign that the text runs. */
static void add_source_command(Writer *writer, const ShellCall *call) {
    add(writer, "\\builtin source ");
    add(writer, call->text);
    add(writer, " >|");
    add(writer, call->out);
    add(writer, " 2>|");
    add(writer, call->err);
    add(writer, " <");
    add(writer, call->in);
    add(writer, KEEP_STATUS "\n");
}

/* The pid is written out, because $$ without quotes would be split if $IFS held a digit. */
static void add_parser_reset(Writer *writer, pid_t pid) {
    add(writer, INTERRUPT_SELF);
    add(writer, format_count((uint64_t)pid).text);
    add(writer, "\n");
}

int shell_script_add_setup(Buffer *script) {
    return buffer_append(script, SETUP, strlen(SETUP));
}

int shell_script_add_call(Buffer *script, const ShellCall *call) {
    Writer writer = {.script = script};

    if (call->last_status != 0)
        add_parser_reset(&writer, call->pid);
    add_for_each(&writer, call->expired, RESTORE_VARIABLE);
    add_lasting_changes(&writer, call);
    add_for_each(&writer, call->variables, SAVE_VARIABLE EXPORT_VARIABLE);
    add(&writer, SET_TRAPS);
    if (call->last_status != 0) {
        add(&writer, "(\\builtin exit ");
        add(&writer, format_count((uint64_t)call->last_status).text);
        add(&writer, ")" KEEP_STATUS "; ");
    }
    add_source_command(&writer, call);
    add(&writer, REPORT);
    return writer.failed ? -ENOMEM : 0;
}

/* `text` is "sbx:STATUS", and has a "+" at its end if `builtin` still works. */
static bool parse_report(char *text, ShellReport *ret) {
    uint64_t status;

    const char *plus = text_suffix(text, "+");
    if (plus)
        text[plus - text] = '\0';
    const char *digits = text_after(text, "sbx:");
    if (!digits || !text_to_number(digits, &status) || status > UINT8_MAX)
        return false;
    *ret = (ShellReport){.status = (int)status, .is_usable = plus != NULL};
    return true;
}

bool shell_report_read(ReportReader *reader, char byte, ShellReport *ret) {
    if (byte == REPORT_BEGIN) {
        *reader = (ReportReader){.text = {REPORT_BEGIN}, .length = 1};
        return false;
    }
    if (reader->length == 0)
        return false;
    if (byte == REPORT_END) {
        reader->length = 0;
        return parse_report(reader->text + 1, ret);
    }

    if (reader->length < sizeof reader->text - 1)
        reader->text[reader->length++] = byte;
    else
        reader->length = 0;
    return false;
}
