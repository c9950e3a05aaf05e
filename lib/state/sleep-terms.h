/* The terms on which a sandbox that has paused itself is kept. They are the member "sleep" of its snapshot's
 * record. A sandbox that was paused by hand has none: it stays until it is resumed or stopped. */
#pragma once

#include "json.h"

/* A supervisor that is falling asleep states its terms with two files in its folder for saves. They have no
 * content, so that no other process has to parse what the supervisor wrote. */
#define MARK_SLEEP "sleep" /* Its length is SleepTTL=, in seconds. */
#define MARK_WAKES "wakes" /* It is there if a request may wake the sandbox. */

typedef struct SleepTerms {
    usec_t until; /* When the sandbox is removed, on CLOCK_REALTIME. */
    bool wakes;
} SleepTerms;

/* Whether a value of OnIdle= or OnTTL= pauses the sandbox. */
bool sleep_action_pauses(const char *action);
/* Whether it saves only the disks, so that a wake boots the sandbox. */
bool sleep_action_drops_memory(const char *action);

json_t *sleep_terms_to_json(const SleepTerms *terms);
/* Returns false if the snapshot is not of a sandbox that paused itself. */
bool sleep_terms_of_snapshot(const json_t *info, SleepTerms *ret);
