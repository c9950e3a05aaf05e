/* Checking a folder before it is copied to a disk. The copy would find the same faults, but late, and it
 * would not say how much room is missing. */
#pragma once

#include "base.h"

/* `label` names the current directory in errors. */
int survey_current_folder(int disk, const char *label, Error *error);
/* Makes the same checks, and gives the size below which no disk can hold the folder. */
int survey_needed_size(const char *label, uint64_t entries_max, uint64_t *ret, Error *error);
