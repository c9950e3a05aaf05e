/* The sandbox's kept shells. Each is a bash that keeps its folder, variables and functions between calls.
 * The supervisor limits how many there are, and sends a shell one call at a time. */
#pragma once

#include "link.h"

typedef struct Shell Shell;

/* Begins the call that a START frame describes, and starts its shell if there is none. Returns a descriptor
 * that becomes readable when the call has ended. The error is filled in only for a failure that has a
 * reason. */
int shell_call(const Frame *start, const int streams[static STREAM_COUNT], Shell **ret, Error *error);
/* Adds how the call ended to its EXIT frame. The shell may be freed. */
void shell_finish_call(Shell *shell, Fields *exit);
/* For the EXIT frame of a call that could not begin. */
void shell_report_unchanged(const char *name, Fields *exit);

pid_t shell_pid(const Shell *shell);
/* Kills what the running call has started, and ends the call. The shell keeps its state. */
void shell_interrupt(Shell *shell);
/* Kills the shell too. The background jobs of earlier calls keep running. */
void shell_kill(Shell *shell);
/* Signals what the running call has started, or with `main_only` the shell itself. */
void shell_signal(Shell *shell, int signal, bool main_only);

/* Kills the shell of that name, if there is one, and all that it has started. */
void shell_close(const char *name);

/* In a clone, has each shell draw a new seed for $RANDOM before its next call. */
void shells_reseed(void);
/* Whether the process is a keeper, or a bash that runs nothing before it is reseeded. */
bool shells_will_reseed(pid_t pid);
