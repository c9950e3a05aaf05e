/* A change to the network of a sandbox that runs.
 *
 * Both the network in force and a change to it are JSON objects that map Network, Allow and Deny to their
 * text. In a change, each is optional. Network or Allow replaces what the sandbox may reach, and Deny
 * replaces its deny list. An empty text is an empty list. */
#pragma once

#include "settings.h"

/* Sets the three keys to what they are after the change, which may be NULL. A sandbox never gains or loses
 * its device, so Network=none gives an empty list. */
int network_change_apply(const json_t *current, const json_t *change, Settings *settings, Error *error);

/* Whether the change can open anything, so that the caller's rights must be checked. More denials need no
 * right, even if the list that stays has since come to be beyond the caller's rights. */
bool network_change_may_widen(const json_t *current, const json_t *change);
