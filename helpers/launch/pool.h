/* The pool: sandboxes that have been restored and given an identity, and wait for an owner. No process
 * manages it. Whoever makes a start brings the pool up to date, after its caller has the reply.
 *
 * sbx-launch-config makes every decision. Root sees to it only that a member is made from a caller's own
 * request and goes to that caller, unless it was made from no request at all. pool-link.h says how a member
 * is taken. */
#pragma once

#include "caller-request.h"

/* A member may wait under the name that a later start asks for. Whoever starts either of the two holds the
 * name's lock meanwhile. So a start waits for a member that is on its way, and no member takes its name.
 *
 * Takes the lock whose number is the answer's "name_lock", with that command of fcntl(). Returns the
 * descriptor that holds it, or -ENOENT if the answer has no number. */
int pool_lock_name(const json_t *answer, int command);

/* Gives the request a member, if there is one for it, and stops one that has its name but does not fit.
 * `config` is sbx-launch-config's answer to "start". */
bool pool_take(Request *request, const json_t *config);
/* Follows a start: replaces the member that it took, and adds those that it calls for. */
void pool_refill(const Request *start);
/* Stops the members that are out of date, such as those of a snapshot or an image that has been removed, and
 * those that the request gives up. `body` is the request's, or NULL. */
void pool_trim(const json_t *body);
/* Starts and stops members until the pool is as sbx.conf says. */
int pool_fill(Error *error);
/* Stops every member, and has sbx-launch-config forget the demand so far. */
int pool_drain(Error *error);
