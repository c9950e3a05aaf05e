/* The lines that the keeper of a shell types into bash, and the report with which bash answers them.
 *
 * bash runs as an interactive shell with no terminal. Only such a shell survives a syntax error, and gives up
 * a whole command on SIGINT while it keeps its state. A call's text is never typed: bash sources it from a
 * file, so nothing in it can run on into the lines that follow. */
#pragma once

#include "buffer.h"

/* With this signal and SIGINT, bash gives up the running text. SIGINT alone is not enough, because bash goes
 * on with the next command if the one that it waited for did not die of SIGINT. */
#define SHELL_STOP_SIGNAL 62

typedef struct ShellCall {
    /* The paths at which bash opens the call's text and its streams. */
    const char *text, *in, *out, *err;

    char *const *variables; /* Assignments for this call alone. */
    char *const *expired;   /* The `variables` of the call before, which get their old values back. */
    char *const *exported;  /* Assignments that stay. */
    const char *folder;     /* An absolute path to change to first, or NULL. */
    const char *hostname;   /* The new value of $HOSTNAME, or NULL. */
    const uint32_t *seed;   /* The new seed of $RANDOM, or NULL. */
    int last_status;        /* The status of the call before, which the text finds in $?. */
    pid_t pid;              /* bash's own. */
} ShellCall;

/* Both append to `script`. The first is for a bash that has just started. */
int shell_script_add_setup(Buffer *script);
int shell_script_add_call(Buffer *script, const ShellCall *call);

typedef struct ShellReport {
    int status;
    bool is_usable; /* If this is false, the text has replaced `builtin`, which every call needs. */
} ShellReport;

/* Finds a report among whatever else bash prints, such as prompts and traces. All zeroes is a new reader. */
typedef struct ReportReader {
    char text[16];
    size_t length; /* It is 0 outside a report. */
} ReportReader;

/* Returns true if the byte completes a report. */
bool shell_report_read(ReportReader *reader, char byte, ShellReport *ret);
