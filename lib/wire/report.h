/* Reads the interpreter's report on a call. A guest wrote it, so every size and count is limited, and only
 * known members of the expected types are copied.
 *
 * A report is a line of JSON for each output, followed by a summary that has no newline. The interpreter of
 * release 0.1.0 sends only the summary. */
#pragma once

#include "json.h"

/* This holds the largest report that the interpreter's own limits allow, with its images in base64. */
#define REPORT_SIZE_MAX (48 * MIB)
#define REPORT_OUTPUTS_MAX 1000
#define REPORT_FIGURES_MAX 32
/* A parsed value takes a hundred times the memory of its text, so the values are counted first. */
#define REPORT_LINE_VALUES_MAX 100000
#define REPORT_VALUES_MAX 250000
#define REPORT_DEPTH_MAX 64

typedef struct ReportOutput {
    json_t *bundle; /* An object from MIME type to content. */
    bool is_main;   /* It shows the value of the last expression. */
    bool is_figure; /* Its PNG is also one of the call's figures. */
} ReportOutput;

/* Finds the outputs in a report that arrives in pieces. All zeroes is a reader at the start. */
typedef struct ReportReader {
    Buffer pending;
    size_t received;     /* The count of all bytes so far. */
    size_t output_count; /* How many outputs it has given. */

    size_t searched; /* This much of `pending` has no newline. */
    size_t line_count, value_count;
} ReportReader;

/* Bytes beyond REPORT_SIZE_MAX are ignored. */
int report_reader_add(ReportReader *reader, const void *data, size_t size);
/* Gives the next output, whose bundle the caller owns. Returns false if no more have arrived. A line that is
 * malformed or over a limit is skipped. */
bool report_reader_next(ReportReader *reader, ReportOutput *ret);
void report_reader_done(ReportReader *reader);

/* Returns a new reference to the text that shows an output best, or NULL if it has none. */
json_t *report_choose_text(const json_t *bundle);

/* Whether parsing these bytes may take much more memory than a usual request has. */
bool report_is_large(const Buffer *bytes);

/* Adds the members value, traceback, figures and outputs from a whole report. If they are known, it also adds
 * main_output and execution_count. */
void report_add_to_record(json_t *record, const Buffer *bytes);
