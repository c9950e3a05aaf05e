/* Holding an order to the caller's own ceilings, networks and data sources. The host applies its ceilings
 * afterwards, as it does to any user. A refusal is over_limit, not_allowed or bad_request. */
#pragma once

#include "service-request.h"

/* Both refuse what the order asks beyond the caller's rights, and write into the order the defaults that have
 * to be lowered to fit them. A task's order gets all of this host's defaults, because another host may run
 * it. */
int rights_apply_to_sandbox(Request *request, json_t *order, Error *error);
int rights_apply_to_task(Request *request, json_t *order, Error *error);

/* The caller's own ceiling for VCPUs=, Memory=, Disk=, Timeout= or TTL=. */
uint64_t rights_ceiling(const Request *request, Key key);

/* Checks the members network and allow. */
int rights_check_network(Request *request, const json_t *order, Error *error);

/* Checks the timeout in an execution's order. */
int rights_check_timeout(Request *request, const json_t *order, Error *error);

/* Checks that the request's target may run for `more` from now on. A refusal is blamed on `member`. */
int rights_check_age(Request *request, usec_t more, const char *member, Error *error);
/* The same limit for a command that may have to wait for its turn: the last moment, on the wall clock, at
 * which it may start. */
usec_t rights_latest_start(const Request *request, usec_t duration);
