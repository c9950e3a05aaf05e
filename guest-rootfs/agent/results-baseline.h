/* A baseline is a list of what a folder held at one moment. Once there is one, the results of that folder are
 * what has changed since then.
 *
 * A task from a snapshot needs that. The workspace's stamps and its inventory date from the first start of
 * the saved sandbox, so they would make all of its set-up a result of every task. */
#pragma once

#include "child-query.h"
#include "deletion-list.h"
#include "inventory.h"

/* Answers the question "baseline", whose argument `path` is the folder. The folder need not exist. */
int answer_baseline(const Query *query, Error *error);

bool baseline_exists(void);
/* If the baseline is of this folder, returns 1 and makes the writer leave out what has not changed. Otherwise
 * returns 0. `folder` is absolute, and has no link in it. */
int baseline_apply(const char *folder, TreeWriter *writer);
/* Adds the entries of the baseline that are gone. baseline_apply() must have returned 1. */
void baseline_find_deletions(PresenceCheck *check, void *userdata, DeletionList *list);
