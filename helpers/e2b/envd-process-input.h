/* The calls of process.Process that send something to a running process. */
#pragma once

#include "call.h"

typedef struct TerminalSize {
    int rows, columns;
} TerminalSize;

/* Reads envd's PTY message. A side that is missing gets the usual size. */
int terminal_size_parse(const json_t *pty, TerminalSize *ret, Error *error);

int envd_send_input(Call *call, Error *error);
int envd_stream_input(Call *call, Error *error);
int envd_close_stdin(Call *call, Error *error);
int envd_send_signal(Call *call, Error *error);
int envd_update(Call *call, Error *error);
