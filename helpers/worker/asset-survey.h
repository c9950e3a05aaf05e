/* Finds out whether this host has the snapshots and volumes that queued tasks need.
 *
 * A host cannot list them in its offer, because the worker cannot see what local users keep. So it asks about
 * the assets of each lane, and offers the findings that offer-match.h describes. */
#pragma once

#include "offer.h"

/* Brings the offer's findings up to date for the lanes of lanes_list(). Returns true if the other hosts
 * should soon be told. */
bool survey_lanes(const Offer *offer, const json_t *heads);

/* Looks again, just before a lease. Returns 1 if the lane's first task could start here now, and 0 if not.
 * It sets *ret_is_news if the other hosts should soon be told. */
int survey_allows_lease(Worker *worker, const Offer *offer, const json_t *head, bool *ret_is_news,
                        Error *error);
