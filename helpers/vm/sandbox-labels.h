/* The sandbox's labels. The guest never sees them. */
#pragma once

#include "json.h"

/* Takes the labels of the job file's Label=. */
void sandbox_labels_init(void);
void sandbox_labels_done(void);

/* Gives the labels that a request leads to, by its members `labels`, `remove_labels` and `replace_labels`. */
int sandbox_labels_prepare(const json_t *request, json_t **ret, Error *error);
/* Makes that change, and keeps the labels in the run's record. A failure changes nothing. */
int sandbox_labels_apply(const json_t *request, Error *error);

/* Adds the members of stored-labels.h to the status, or to the saved supervisor state. */
void sandbox_labels_describe(json_t *object);
/* A pause and a fork keep the labels of the saved supervisor state. A snapshot's clone starts without them.
 */
int sandbox_labels_restore(const json_t *saved, Error *error);

/* Returns the labels as one line of JSON, for the journal. It is NULL if there are none. */
char *sandbox_labels_text(void);
