/* Shows what the interpreter reported about an `sbxctl eval`: the record's members value, traceback and
 * figures, and each output as it arrives. */
#pragma once

#include "report.h"

/* Writes each figure as a PNG file into `folder`, and adds the file's name to the figure. `path` is the
 * folder's name, for the error. */
int eval_write_figures(int folder, const char *path, json_t *record, Error *error);

/* Prints an output's text. It leaves a figure and the last expression to eval_print_report(). */
int eval_print_output(const ReportOutput *output);
int eval_print_output_as_json(const ReportOutput *output);

void eval_print_report(const json_t *record, bool figures_were_saved);
