/* Finds out whether this host has the snapshots and volumes that queued tasks need.
 *
 * A host cannot list them in its offer, because the worker cannot see what local users keep. So it asks about
 * the assets of each lane, and offers the findings that offer-match.h describes. */
#pragma once

#include "offer.h"

/* Brings the offer's findings up to date for the lanes of lanes_list(). Returns true if the other hosts
 * should soon be told. */
bool survey_lanes(const Offer *offer, const json_t *heads);

/* One pass over the lanes, in the order in which they are served. */
typedef struct LeasePass {
    /* The assets that running tasks keep from the lanes that were passed over. Later lanes must leave them
     * alone, or one reader after another would keep a writer waiting for ever. */
    json_t *awaited;
    bool *has_news; /* It is set if the other hosts should soon be told. */
} LeasePass;

/* Looks again, just before a lease. Returns 1 if the lane's first task could start here now, and 0 if not. */
int survey_allows_lease(Worker *worker, const Offer *offer, const json_t *head, LeasePass *pass,
                        Error *error);
