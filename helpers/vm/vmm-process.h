/* The VMM's process, from the moment that it has been spawned. */
#pragma once

#include "jail.h"

/* Takes the jail's descriptors, except for the console and the link's listener. */
void vmm_process_init(const Jail *jail);
void vmm_process_done(void);

/* Waits until the child has built the jail and has become the VMM. */
int vmm_process_await_exec(Error *error);
int vmm_process_watch(void);
/* Has the VMM load the saved guest in the background, unless the guest boots or the VMM does that itself. */
void vmm_process_restore_guest(void);

/* These block, so call them through blocking_work_start(). VmmControl describes them. */
int vmm_process_stop(Error *error);
int vmm_process_save_state(int to_state, Error *error);
int vmm_process_save(int to_state, int to_memory, Error *error);
int vmm_process_resume(bool saved, Error *error);

void vmm_process_kill(void);
/* Whether the host's kernel has killed a process of this unit for lack of memory. */
bool vmm_process_was_oom_killed(void);
