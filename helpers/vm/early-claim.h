/* A member of the pool is claimed in the guest while it waits, as most clients would claim it. The agent
 * opens the workspace and warms up the way of a command. A client whose claim is the same then needs nothing
 * more of the guest than the thaw. */
#pragma once

#include "link.h"

/* Whether this guest, which has its identity, is to be claimed early. */
bool early_claim_is_wanted(void);
/* Sends `claim` as an early one, and empties it. */
void early_claim_send(Fields *claim);
void early_claim_on_done(const Frame *done);

/* Whether the guest has carried out this very claim already. */
bool early_claim_equals(const Fields *claim);
/* Adds the fields that a different claim needs because of the early one. */
void early_claim_amend(Fields *claim);

/* Whether the guest may write to the workspace's disk, so that the host must not replace it. */
bool early_claim_holds_workspace(void);
/* Asks the agent to make the workspace read-only again, unless that is needless or under way. */
void early_claim_undo(void);
/* Whether the agent's next DONE answers that request. */
bool early_claim_is_being_undone(void);
void early_claim_on_undone(void);

void early_claim_done(void);
