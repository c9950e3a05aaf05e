/* Quoting the text of a template's steps.
 *
 * A word is made of 'text in single quotes' and of ${NAME}, ${NAME:-WORD} and ${NAME:+WORD}. It means the
 * same after "=" in a shell as after USER or WORKDIR in a Dockerfile, and can run no command in either. Its
 * variables are those of the base image, which only the builder knows. */
#pragma once

#include "json.h"

#define TEMPLATE_WORD_MAX (96 * KIB)

bool word_is_variable_name(const char *text);

/* Returns a new word that stands for the text itself, or NULL when memory ran out. */
char *word_quote(const char *text);
/* Makes a word of a text in which $NAME and the three forms above are variables. `variables` has the words
 * for those that steps have set. Any other '$' is text. */
int word_expand(const char *text, const json_t *variables, char **ret, Error *error);
