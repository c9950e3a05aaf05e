/* Runs a verb that takes several names. */
#pragma once

#include "verb-options.h"

/* Does the verb's work for one name. With --json it gives the object to print. */
typedef int OperandFunction(const Options *options, const char *name, Connection *connection, json_t **ret,
                            Error *error);

/* A single name gives its object or its failure, as any other verb does. With several, this goes on after a
 * failure, prints an array with --json, and returns the exit code of the first failure. */
int run_for_each_operand(const Options *options, OperandFunction *function, Connection *connection,
                         Error *error);
