/* Which starts the pool can serve, and the stamp of a member: a hash of its owner, its settings, and the
 * files that it is made from. A member is handed out only if a start would get the same stamp now. */
#pragma once

#include "shape.h"

typedef struct Stamp {
    char text[SHAPE_KEY_SIZE];
} Stamp;

/* Gives the stamp for a start by `owner`, whose order has the request's "settings" and what else tells shapes
 * apart. Returns false if the pool keeps no member for such a start, or if the owner may not make it any
 * more. */
bool stamp_of_order(uid_t owner, const json_t *order, Stamp *ret);
/* Gives the stamp of the members that Pool=N keeps for anyone. */
int stamp_of_defaults(Stamp *ret, Error *error);
/* Whether one of those members is what the request's settings ask for. */
bool stamp_defaults_fit(uid_t owner, const json_t *request_settings);
