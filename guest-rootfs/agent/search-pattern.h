/* The globs and the patterns of a search. Both work on bytes, and either can take any time to match. */
#pragma once

#include <regex.h>

#include "base.h"

#define SEARCH_PATTERN_MAX 4000

/* A glob with no slash is compared with the last component of `relative`, and any other with all of it.
 * Beyond the rules of fnmatch(3), "**" as a component stands for any number of folders, and "{a,b}" for
 * either text. */
bool glob_matches(const char *glob, const char *relative);

typedef struct Pattern {
    const char *literal; /* If this is set, there is no `regex`. */
    regex_t regex;
} Pattern;

/* The text is a POSIX extended expression with GNU's escapes, and with \d, \D and \t too, or else a literal.
 * It must outlive the pattern. A malformed one gives -EINVAL. */
int pattern_compile(const char *text, bool is_literal, bool ignores_case, Pattern *ret, Error *error);
void pattern_done(Pattern *pattern);

typedef struct LineMatch {
    const char *line; /* It ends before its newline. */
    size_t line_size;
    size_t column; /* How many bytes of the line come before the match. */
} LineMatch;

/* Finds the first line that has a match. The text starts at the start of a line. Returns 1, 0 or -ENOMEM. */
int pattern_find_line(const Pattern *pattern, const char *text, size_t size, LineMatch *ret);
