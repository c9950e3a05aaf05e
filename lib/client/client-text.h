/* Searching the text in a guest's files, and editing it. Failures are as client-paths.h describes. */
#pragma once

#include "client-paths.h"

#define SEARCH_MATCHES_MAX 5000
#define SEARCH_TIME_MAX MINUTE

typedef struct SearchOptions {
    const char *glob;      /* Which entries to look at, or NULL for all. */
    char *const *excluded; /* Globs for the entries to leave out, with all that is in them. */
    const char *pattern;   /* If this is NULL, the entries themselves are the matches. */
    bool is_literal;
    bool ignores_case;
    unsigned limit; /* Up to SEARCH_MATCHES_MAX. */
    usec_t time;    /* Up to SEARCH_TIME_MAX. */
} SearchOptions;

/* Gives a SearchResult. A search that meets a limit succeeds, and says so. A malformed pattern gives the
 * reason bad_pattern. */
int client_search(Connection *connection, const FileTarget *target, const SearchOptions *options,
                  json_t **ret, Error *error);

typedef struct EditOptions {
    const char *old_text; /* It is not empty. */
    const char *new_text;
    bool all;
} EditOptions;

/* Gives an EditReport. The reasons no_match and ambiguous_match say that the file was left as it was. */
int client_edit(Connection *connection, const FileTarget *target, const EditOptions *options, json_t **ret,
                Error *error);
