/* The main command: the one that the sandbox was started for, by `sbxctl run` or by a job file's Exec=. Its
 * outcome becomes the sandbox's. */
#pragma once

#include "outcome.h"

bool main_command_has_started(void);
bool main_command_has_ended(void);
const Outcome *main_command_outcome(void);
/* The guest's errno, if the command could not be started. Otherwise 0. */
int main_command_errno(void);

void main_command_on_started(void);
void main_command_on_ended(const Outcome *outcome, int guest_errno);

/* Starts Exec=. If that has to wait for a save or for a token, main_command_retry() starts it later. */
void main_command_start_from_job_file(void);
/* For the saved supervisor state: the id of the main command's execution, or 0 if none runs. */
uint32_t main_command_running_id(void);
/* Makes that execution of a resumed sandbox its main command again, if it still runs. */
void main_command_restore(uint32_t id);
/* Returns whether a command that was waiting has stopped waiting. */
bool main_command_retry(void);
void main_command_done(void);
