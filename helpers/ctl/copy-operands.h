/* What `sbxctl cp` and `sbxctl volume cp` share: one operand is local or "-", and the other is NAME:PATH. */
#pragma once

#include "verb-options.h"

typedef struct CopyOperands {
    char name[NAME_LENGTH_MAX + 1];
    const char *guest_path, *local_path;
    bool goes_in;
} CopyOperands;

int copy_operands_parse(const Options *options, CopyOperands *ret, Error *error);
/* `user` is as in client-files.h. A copy to standard output gives no report. */
int copy_operands_run(const CopyOperands *copy, Connection *connection, const char *user, json_t **ret_report,
                      Error *error);
/* Returns sbxctl's exit code. `report` may be NULL. */
int copy_print_report(const Options *options, const json_t *report);
