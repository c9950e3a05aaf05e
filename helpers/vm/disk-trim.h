/* Gives the blocks of the guest's deleted files back to the host. */
#pragma once

#include "link.h"

/* Begins a thorough pass over the disks, for a save. No pass and no blocking work may be running. */
void disk_trim_begin_for_save(void);
/* Asks for a last pass, over the volumes that the agent has frozen for the end. Returns false if there is to
 * be none. Otherwise `on_done` is called when the pass is over, unless the flush of the volumes ends first.
 */
bool disk_trim_begin_last(void (*on_done)(void));
/* A pass ends within AgentTimeout=, and a save must not begin before it has. */
bool disk_trim_is_running(void);

int disk_trim_on_frame(const Frame *frame);
/* Begins a pass if one is due and `may_begin`. Returns the next deadline. */
usec_t disk_trim_settle(usec_t current, bool may_begin);
void disk_trim_done(void);
