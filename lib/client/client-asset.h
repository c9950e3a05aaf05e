/* Asks the host about a task's assets, which are the snapshot that it starts from and the volumes that it
 * mounts. `name` is one of the caller's own, or for the user sbx-api a loan (loan.h).
 *
 * An answer has the `proof` that a loan needs. If a sandbox could not use the asset just now, it also has a
 * `problem`, with a `reason` and a `message`. An asset that is missing or damaged is a failure. */
#pragma once

#include "client.h"
#include "loan.h"

/* The answer also has `once` and `disks_only`, and the `settings` and `grants` of the machine that
 * sbx.snapshot(5) describes.
 */
int client_ask_about_snapshot(const char *name, json_t **ret, Error *error);
int client_ask_about_volume(const char *name, bool read_only, json_t **ret, Error *error);

/* These give the text with which the caller lends one of its own to a task. */
int client_lend_snapshot(const char *name, LoanText *ret, Error *error);
int client_lend_volume(const char *name, bool read_only, LoanText *ret, Error *error);
