/* Shows an execution to sbxctl's caller: its output as it arrives, and then how it ended. With --json, the
 * output is collected instead, and printed as part of one object at the end. */
#pragma once

#include "client-execution.h"
#include "report.h"

typedef struct Printer {
    Follower follower; /* Pass this to client_follow() or client_replay(). */
    /* If this is set, it is shown each of an eval's outputs as it arrives. */
    int (*show_output)(const ReportOutput *output);

    /* Only execution-printer.c uses the rest. */
    bool json;
    Buffer collected[STREAM_COUNT];
    uint64_t discarded[STREAM_COUNT]; /* The bytes that did not fit in `collected`. */
    int write_error;
    ReportReader report;
} Printer;

#define auto_printer ON_EXIT(printer_done)

/* For an execution that this process only watches. */
void printer_init(Printer *printer, bool json);
/* For an execution that this process started. It reads `input`, and is cancelled if this process is
 * interrupted.
 */
void printer_init_foreground(Printer *printer, bool json, int input);
void printer_done(Printer *printer);

/* Connects the caller's terminal to the execution's, until printer_finish() or printer_done(). */
void printer_use_terminal(Printer *printer);

/* For an execution that has a terminal, but gets none of the caller's input. */
void printer_end_terminal_input(Printer *printer);

/* Takes output that does not come through the follower. `dropped` counts the earlier bytes that were lost. */
int printer_add_output(Printer *printer, Stream stream, const Buffer *bytes, uint64_t dropped);

bool printer_write_failed(const Printer *printer);
/* The interpreter's report is always collected. The other streams are collected only with `json`. */
const Buffer *printer_collected(const Printer *printer, Stream stream);

/* Returns the execution's record, with the sandbox's name and the collected output. */
json_t *printer_to_json(const Printer *printer, const char *name, json_t *record);
void printer_warn_about_dropped_output(const Printer *printer);

/* Prints how the execution ended, and returns sbxctl's exit code. `results` is the report on the copy of the
 * results, or NULL. */
int printer_finish(Printer *printer, const char *name, json_t *record, json_t *results);
