/* Starts a runner: the process that holds one context's state, and carries out its calls.
 *
 * A runner talks to the agent over a SOCK_SEQPACKET socket. docs/protocols.md has the details, under
 * "Contexts". */
#pragma once

#include "cgroup.h"
#include "link.h"

/* A program that runner_exec() starts finds its end of the socket at this number. */
#define RUNNER_CONTROL_FD 3
#define PYTHON_RUNNER PYTHON_DIR "/sbx_interpreter.py"

typedef struct RunnerStart {
    const char *language;
    const Frame *call; /* The START frame of the first call. Its `user`, `env` and `cwd` are the sandbox's. */
    int control;       /* The runner's end of the socket. */
    int error_stream;  /* The first call's standard error, on which a failure to start can be explained. */
    const Cgroup *cgroup;
} RunnerStart;

/* Starts the runner of a language, and returns its pid. It must lead a process group of its own. */
int runner_start(const RunnerStart *start, int *ret_pidfd, Error *error);

/* Starts a program as the runner, with the sandbox's user, environment and folder. Returns its pid. */
int runner_exec(const RunnerStart *start, char *const *argv, int *ret_pidfd);
/* Whether the sandbox's PATH has the program. */
bool runner_finds_program(const RunnerStart *start, const char *name);
/* Moves the socket to RUNNER_CONTROL_FD, and keeps it open across an exec. It runs in the child. */
int runner_place_control(int control);
