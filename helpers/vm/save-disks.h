/* The disks' part in a save. */
#pragma once

#include "save.h"

static inline bool timespec_equal(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Does what can be done for a client's save while the workload still runs. Call this again after each event,
 * until it returns true. Then call save_begin() at once. */
bool save_disks_prepare(const Client *client, const SaveOrder *order);
void save_disks_forget_client(const Client *client);
/* Returns the next deadline. */
usec_t save_disks_settle(usec_t current);
void save_disks_done(void);

/* The most that save_disks_write() may add to the host's disk. */
uint64_t save_disks_bytes_needed(void);
/* Writes the parts of both disks. The guest must be stopped. It blocks. */
int save_disks_write(void);
