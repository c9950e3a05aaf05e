/* A task's assets are the snapshot that it starts from and the volumes that it mounts. Unlike the rest of its
 * order, they exist only on some hosts.
 *
 * They are the member `assets` of the task's needs. It has `origin`, the worker of the host that took the
 * task; `user`, the tenant, if that is a local user; a `snapshot`; and `volumes`. Each asset has its `name`
 * on the host and the `proof` of loan.h. It is `exclusive` if only one sandbox at a time can use it. A volume
 * also has its `path`, and an `identity`, because its proofs for reading and for writing differ. */
#pragma once

#include "json.h"
#include "loan.h"
#include "text-hash.h"

/* The name under which a host's offer says what it has found out about these assets. */
TextHash assets_key(const json_t *assets);

/* Gives the text by which this host knows one of the assets. A local user has another uid on each host. */
int asset_name_here(const json_t *assets, const json_t *asset, LoanText *ret, Error *error);

/* Asks this host. Gives an empty `problem` if a task could start with the assets now. Fails if the host could
 * not be asked. */
int assets_examine(const json_t *assets, Error *ret_problem, Error *error);
/* Whether a problem with this reason passes by itself. */
bool asset_problem_is_temporary(const char *reason);

/* Whether two tasks cannot run on one host at the same time. Either may be NULL. */
bool assets_conflict(const json_t *a, const json_t *b);
