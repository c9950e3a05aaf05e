/* Labels in sbxctl's lists and status pages. */
#pragma once

#include "show-values.h"

/* A sandbox's labels as KEY=VALUE,KEY=VALUE on one line, escaped and cut to fit a table. */
Shown show_labels(const json_t *sandbox);
/* Prints a line of the status page for each label. */
void print_labels(const json_t *sandbox);
bool any_has_labels(const json_t *sandboxes);
/* Removes the sandboxes that lack one of the wanted labels. */
void keep_labelled(json_t *sandboxes, const json_t *wanted);
