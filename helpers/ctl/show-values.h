/* Formats the members of a record for tables and status pages. Each result is returned by value, so that
 * show(record, "name").text can be an argument of printf(). */
#pragma once

#include "format.h"
#include "outcome.h"

typedef struct Shown {
    char text[256];
} Shown;

/* These two escape control characters, because a guest that took over its supervisor can choose the text in a
 * record. A missing text is shown as "-". */
Shown show_text(const char *text);
Shown show(const json_t *record, const char *key);

Formatted show_count(const json_t *record, const char *key);
Formatted show_size(const json_t *record, const char *key);
/* The member is in microseconds. */
Formatted show_duration(const json_t *record, const char *key);
/* The member is in seconds since 1970. */
Formatted show_date(const json_t *record, const char *key);
/* The name of the account in the member "owner", or its uid if it has no name. */
Formatted show_owner(const json_t *record);
/* For example "exited 1" or "failed (not_found)". */
Formatted show_outcome(const Outcome *outcome);

/* Whether a table of these records needs a column for that member. */
bool any_has_member(const json_t *records, const char *key);
/* The width of a table's NAME column, for an array of records. */
int name_column_width(const json_t *records);
