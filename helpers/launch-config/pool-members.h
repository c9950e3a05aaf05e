/* The members of the pool, as their links in SBX_POOL_DIR show them. */
#pragma once

#include "pool-stamp.h"

typedef struct Member {
    char name[NAME_LENGTH_MAX + 1];
    Stamp stamp;
    usec_t ordered; /* when the pool decided to start it, on CLOCK_MONOTONIC */
    bool is_ready;
} Member;

typedef struct Members {
    Member *all; /* The oldest comes first. */
    size_t count;
} Members;

void members_done(Members *members);
int members_read(Members *ret, Error *error);
/* Returns NULL if there is no member of that name. */
const Member *members_find(const Members *members, const char *name);
bool member_has_stamp(const Member *member, const Stamp *stamp);
/* Whether the link is all that is left of it, because a process was killed. */
bool member_is_lost(const Member *member, usec_t current);
/* The target for a new member's link. */
json_t *member_link_target(const Stamp *stamp, usec_t current);
