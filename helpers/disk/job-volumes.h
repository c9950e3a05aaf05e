/* Root's part in giving a job its volumes. It copies and links their disks, and reads none. */
#pragma once

#include "saved-guest.h"

/* Makes the job a user of its volumes, if they are free. It stays one until its unit has ended. */
int job_volumes_take(const Spec *spec, const SavedGuest *saved, Error *error);
/* Puts a file for each of the volumes' drives into the job's folder in SBX_JAILS_DIR. */
int job_volumes_provide(const Spec *spec, const SavedGuest *saved, Error *error);
