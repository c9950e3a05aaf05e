/* The processes of one kept shell: bash, its keeper, and the background jobs of its earlier calls.
 *
 * bash shares its cgroup only with what the current call has started. So a timeout kills exactly those
 * processes, and the cgroup's counters are the call's. */
#pragma once

#include <signal.h>

#include "cgroup.h"
#include "link.h"

/* A shell remembers the background jobs of this many calls. Earlier ones keep running when it is closed. */
#define JOB_CGROUPS_MAX 64

typedef struct ShellProcess {
    pid_t pid;
    int pidfd;
    Cgroup cgroup;
} ShellProcess;

typedef struct ShellProcesses {
    ShellProcess bash, keeper;
    int control;       /* The agent's end of the keeper's socket. */
    int failure_pipe;  /* It holds a ChildFailure if bash could not be started. */
    ino_t input_inode; /* Of the pipe from which bash reads the keeper's lines. */
    Cgroup jobs[JOB_CGROUPS_MAX];
    size_t job_count;
} ShellProcesses;

/* Starts bash with the user, the folder and the environment of a START frame. Call shell_processes_end()
 * afterwards, even if this fails. */
int shell_processes_start(ShellProcesses *shell, const Frame *start);
/* Kills bash and the keeper, and frees everything. Any other process keeps running. Returns the result of
 * waitid() for bash. */
siginfo_t shell_processes_end(ShellProcesses *shell);
bool shell_processes_are_alive(const ShellProcesses *shell);

/* Waits a moment for bash to finish starting a command. A signal would miss a command that is not forked yet,
 * and be swallowed by one that still has bash's handlers. */
void shell_processes_await_rest(const ShellProcesses *shell);
/* Signals what the current call has started. With `stops_text`, bash also gives up the rest of the call's
 * text, and this returns whether there was any. */
bool shell_processes_signal_call(ShellProcesses *shell, int signal, bool stops_text);
/* Kills what is left of a call that has ended. */
void shell_processes_kill_leftovers(ShellProcesses *shell);
/* Kills bash, the keeper and what the current call has started. */
void shell_processes_kill(ShellProcesses *shell);
void shell_processes_kill_jobs(ShellProcesses *shell);
/* Makes bash's cgroup ready for the next call. */
void shell_processes_end_call(ShellProcesses *shell);
