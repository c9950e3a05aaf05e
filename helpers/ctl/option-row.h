/* A row of the table in verb-options.c, for the parser in option-parser.c. */
#pragma once

#include "verb-options.h"

typedef struct Option Option;
struct Option {
    OptionGroup groups;
    const char *name; /* Without the dashes. NULL for a setting, whose key has the name. */
    char letter;
    /* `value` is NULL if the option takes none. */
    int (*set)(Options *options, const Option *option, const char *value, Error *error);
    Key key;       /* For set_setting(). */
    size_t member; /* For set_text() and set_flag(): the offset in Options. */

    const char *value_name; /* NULL if the option takes no value. */
    const char *help;
};

const char *option_name(const Option *option);
bool verb_takes(const Verb *verb, const Option *option);

/* A lone "-" is an operand. It stands for standard input or output. */
bool looks_like_option(const char *word);
/* Finds the option that the first `length` characters of `word` name. Verbs may have different options of one
 * name. If this verb has none, another's is returned. */
const Option *find_option(const Verb *verb, const char *word, size_t length);
