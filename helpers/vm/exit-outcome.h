/* Reading the agent's EXIT frame. */
#pragma once

#include "link.h"
#include "outcome.h"

Outcome exit_outcome(const Frame *exit);
/* A guest's disk is a sparse file, so the host can run out of space while the guest still sees some. */
bool host_disk_is_full(void);

/* These are for a call to the interpreter. */
bool exit_kept_variables(const Frame *exit);
/* Adds to the message what became of the variables, where a caller may be in doubt about that. */
void exit_outcome_explain_interpreter(Outcome *outcome, const Frame *exit);
