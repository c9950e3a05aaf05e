/* The limits on how long a sandbox lives: TTL=, Idle= and the host's MaxTTL=. */
#pragma once

#include "json.h"

void expiry_init(void);
/* Limits a sandbox whose client has configured it but has not claimed it yet. */
void expiry_on_configured(void);
/* Starts the TTL and the idle time, when the workload first runs. */
void expiry_start(usec_t current);

void expiry_note_activity(void);
/* Moves the TTL on by the time that the guest stood still for a save. MaxTTL= does not move. */
void expiry_postpone(usec_t time);
/* Starts TTL= anew, unless more than that is left. */
void expiry_renew(usec_t current);
int expiry_extend(usec_t time, Error *error);
/* Lets the TTL run out that long from now. The first only checks the time against MaxTTL=. */
int expiry_check_ttl(usec_t time, Error *error);
void expiry_set_ttl(usec_t time);
/* Call it when a command that was given an explicit timeout ends, in case that command outlasted the TTL. */
void expiry_allow_for_results(usec_t current);

/* When the TTL or MaxTTL= runs out, whichever is first. */
usec_t expiry_deadline(void);
/* When TTL= and Idle= run out. Each is FOREVER while that time does not run. */
usec_t expiry_ttl_deadline(void);
usec_t expiry_idle_deadline(void);
/* Ends the sandbox if a limit has passed. Returns the next deadline. */
usec_t expiry_settle(usec_t current);

/* What a paused sandbox keeps of its limits. */
typedef struct SavedExpiry {
    usec_t ttl_left, age;
} SavedExpiry;

SavedExpiry expiry_save(usec_t frozen_at);
void expiry_restore(SavedExpiry saved);
