/* Parses the options and operands that follow a verb. */
#pragma once

#include "verb-options.h"

/* `argv` holds the words after the verb. After a failure, `json` and `help` are still valid. */
int options_parse(const Verb *verb, char **argv, Options *options, Error *error);
