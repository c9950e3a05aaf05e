/* Deciding what sbx-launch is to do with the pool. helpers/launch/pool.h says what the pool is. */
#pragma once

#include "json.h"

/* Notes the start as demand. Adds "pool_stamp" if a member may be ready for it, "name_lock" if a member may
 * have its name, and "pool_in_use" if the pool may need a change afterwards. */
void answer_pool_fit(const json_t *request, json_t *answer);

/* sbx-launch holds the admission lock while it asks these two. */

/* The request has "caller", "name" and "pool_stamp". Adds "member", the name of one that is ready, unless
 * there is none or the caller has its most sandboxes. "max_uses" is how often that member's snapshot may be
 * used. With "gives_way", the member is to be stopped instead, if it exists, because the start needs its
 * name. */
int answer_member(const json_t *request, json_t *answer, Error *error);
/* Adds "surplus", the name of a member to stop, or else the "name" of a member to start and "link", the
 * target for its link. That member has the request's caller and settings, unless the answer has "for_anyone".
 * Its start is to wait for "delay_usec", and to hold "name_lock", if there is one.
 *
 * The request is a start's, with "started", the name of the sandbox that it got. Once a member has been
 * started for it, "member_usec" is how long that took, or 0 if it failed. For any other request, every member
 * is checked for being out of date, and for being among the request's "unwanted". */
int answer_pool_change(const json_t *request, json_t *answer, Error *error);

/* How long this process must stay, so as not to forget a demand. */
usec_t pool_demand_time_left(void);
