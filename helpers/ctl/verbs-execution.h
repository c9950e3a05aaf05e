/* The verbs that act on an execution that has already started: attach, cancel and logs. */
#pragma once

#include "verb-table.h"

VerbFunction verb_attach, verb_cancel, verb_logs;

/* Parses the operands NAME and ID. */
int parse_execution_operands(const Options *options, Connection *connection, uint32_t *ret_id, Error *error);
