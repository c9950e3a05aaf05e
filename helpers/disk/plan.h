/* Root's side of the planner: asking it for a plan, checking the answer, and taking hold of the image or
 * snapshot that the plan names. */
#pragma once

#include "saved-guest.h"
#include "unit-limits.h"

typedef struct Plan {
    Spec spec;
    SavedGuest saved;
    SavedGuest target; /* The snapshot that a rollback goes back to. `saved` is then the sandbox's pause. */
    json_t *answer;    /* the planner's; planner.h lists its members */
} Plan;

/* The caller has filled in what PlannerInput says of the spec. `request` may be NULL. */
int plan_make(Plan *plan, const json_t *request, const UnitFacts *unit, Error *error);
void plan_done(Plan *plan);
