/* Deciding what sbx-launch is to do with the pool. helpers/launch/pool.h says what the pool is. */
#pragma once

#include "json.h"

/* Notes the start as demand. Adds "pool_stamp" if a member with that stamp is ready for it, and "pool_in_use"
 * if the pool may need a change afterwards. */
void answer_pool_fit(const json_t *request, json_t *answer);

/* sbx-launch holds the admission lock while it asks these two. */

/* The request has "caller" and "pool_stamp". Adds "member", the name of one that is ready, unless there is
 * none or the caller has its most sandboxes. "max_uses" is how often that member's snapshot may be used. */
int answer_member(const json_t *request, json_t *answer, Error *error);
/* Adds "surplus", the name of a member to stop, or else "link", the target for the link of a member to start.
 * That member has the request's caller and settings, unless the answer has "for_anyone". Its start is to wait
 * for "delay_usec".
 *
 * The request is a start's, with "started", the name of the sandbox that it got. Once a member has been
 * started for it, "member_usec" is how long that took, or 0 if it failed. For any other request, every member
 * is checked for being out of date. */
int answer_pool_change(const json_t *request, json_t *answer, Error *error);

/* How long this process must stay, so as not to forget a demand. */
usec_t pool_demand_time_left(void);
