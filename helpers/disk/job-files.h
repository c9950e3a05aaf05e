/* The files that a VM reads and writes, in a folder under SBX_JAILS_DIR, and the folder that it is saved to.
 *
 * Only root can enter the first folder. The supervisor binds single files from it into the VMM's root, so a
 * VMM can never add a name to it, and removing it meets nothing hostile. */
#pragma once

#include "saved-guest.h"

/* `user` has the "uid" and "gid" that are to own the files of Workspace=. */
int job_files_create(const Spec *spec, const SavedGuest *saved, const json_t *user, Error *error);
/* Makes a sparse file there that belongs to the VMM's uid, and returns its descriptor. */
int job_file_create(const Spec *spec, const char *name, uint64_t size);
int job_files_remove(const char *name);
/* Removes the files of jobs that have no slot, as after a teardown that was killed. */
void job_files_sweep(void);
