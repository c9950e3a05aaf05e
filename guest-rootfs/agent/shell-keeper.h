/* The keeper of a shell: a process of the shell's user that takes calls from the agent, and has bash run
 * them.
 *
 * bash cannot receive a descriptor, and may not open the agent's. So the keeper holds each call's pipes and
 * text, and bash opens them through /proc/KEEPER/fd. The keeper is the agent's program, executed anew so that
 * it has none of the agent's memory. It exits when bash does, or when anything fails. */
#pragma once

#include "shell-script.h"

/* The argument with which the agent's program runs as a keeper. */
#define KEEPER_ARGUMENT "keep-shell"

/* The descriptors that a keeper starts with, counted from KEEPER_FIRST_FD. */
typedef enum KeeperFd {
    KEEPER_CONTROL,     /* The agent sends calls (call-packet.h), and gets a KeeperAnswer for each. */
    KEEPER_BASH_INPUT,  /* bash's own standard input. */
    KEEPER_BASH_OUTPUT, /* bash's own standard output and error. */
    KEEPER_BASH_PIDFD,
    KEEPER_FD_COUNT,
} KeeperFd;
#define KEEPER_FIRST_FD 3

typedef struct KeeperAnswer {
    int folder_errno; /* If this is not 0, the call's folder could not be entered, and the text did not run.
                       */
    ShellReport report;
} KeeperAnswer;

/* Returns only with a negative errno. */
int shell_keeper_run(void);
