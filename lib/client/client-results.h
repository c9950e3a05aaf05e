/* Fetches a job's results: the files that it made or changed, and on request the names that it deleted.
 *
 * `settings` says what is wanted, in ResultsFrom= and ResultsDeletions=. It is the caller's own, and never
 * the sandbox's, so nothing but the caller's word makes a file be removed. */
#pragma once

#include "client-files.h"

/* Refuses a sandbox that is too old for the settings, so that a caller need not run a command for nothing. */
int client_check_results(Connection *connection, const Settings *settings, Error *error);

/* Makes the results be what changes from now on, and not since the sandbox or its parent first started. */
int client_set_results_baseline(Connection *connection, const Settings *settings, Error *error);

/* Copies the results into `folder`, from the guest or from the disk of a VM that has died. `rules` may be
 * NULL, or may lower size_max and set mode_added and is_jailed. A failure is described in the report. If
 * deletions were asked for, the report also has the members deleted and deleted_count. */
json_t *client_fetch_results(Connection *connection, int folder, const Settings *settings,
                             const TreeRules *rules);

/* Copies those two members from one report to another, within their limits. */
void results_copy_deletions(const json_t *from, json_t *to);
