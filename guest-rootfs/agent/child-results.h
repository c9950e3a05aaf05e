/* Sends the results of a folder that the host chooses, with the list of deletions first if it asks for that.
 */
#pragma once

#include "link.h"

/* Runs in a child of the agent, as root. */
int child_send_results(const Frame *start, Error *error);
/* Whether a copy's START frame is for that function, and not for child_copy(). */
bool child_wants_chosen_results(const Frame *start);
