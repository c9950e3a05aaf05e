/* The sandbox's state, from the start of its VMM to the end of the supervisor. */
#pragma once

#include "link.h"
#include "outcome.h"

/* The time for an agent to act on a kill, for a killed VMM to exit, and for a client to ask for the
 * results once the VM has ended. */
#define GRACE (10 * SECOND)

typedef enum State {
    STATE_BOOTING,     /* The agent has not been heard from. */
    STATE_WARMING,     /* A template starts its interpreter, or a member of the pool is claimed early. */
    STATE_IDENTIFYING, /* The agent was sent IDENTIFY. */
    STATE_UNCLAIMED,   /* The guest has its identity, and waits for a client to claim it. */
    STATE_CLAIMING,    /* The agent was sent CLAIM. */
    STATE_RUNNING,
    STATE_KILLING, /* The VMM was killed, and has not exited yet. */
    STATE_ENDED,   /* The VMM is gone. Clients may still be fetching results. */
} State;

/* Times on CLOCK_MONOTONIC. Each is 0 until the event has happened. */
typedef struct Milestones {
    usec_t started, vmm_spawned, identified, ended;
} Milestones;

/* The time that is left until a deadline: 0 once it has passed, and FOREVER if there is none. */
static inline usec_t time_until(usec_t deadline, usec_t current) {
    if (deadline == FOREVER)
        return FOREVER;
    return deadline > current ? deadline - current : 0;
}

void lifecycle_init(usec_t started);

State lifecycle_state(void);
/* Whether the VM is being killed, or is gone. */
bool lifecycle_is_ending(void);
/* Whether the sandbox ever reached STATE_RUNNING. */
bool lifecycle_was_claimed(void);
/* Whether the supervisor may exit. */
bool lifecycle_is_over(void);
const Milestones *lifecycle_milestones(void);
/* Why the VM was ended. */
const Outcome *lifecycle_ending(void);
/* The guest's errno, if the sandbox ended because its agent reported a failure. Otherwise 0. */
int lifecycle_ending_errno(void);

/* The state's deadline bounds whatever the supervisor is waiting for. When it passes, the sandbox ends; in
 * STATE_ENDED, the supervisor exits. */
usec_t lifecycle_deadline(void);
void lifecycle_set_deadline(usec_t deadline);

void lifecycle_on_vmm_spawned(void);
/* The agent of a booted guest has said HELLO, or that of a restored guest has connected. */
void lifecycle_on_agent_ready(void);
/* Handles a DONE frame. Returns -EPROTO if no order awaits one. */
int lifecycle_on_done(const Frame *done);
void lifecycle_on_left_pool(void);
void lifecycle_begin_claim(void);

/* Kills the VM. Only the first call counts, so the first reason is the one that is reported. */
void lifecycle_end(Outcome ending);
/* `step` completes "The guest could not be ...". */
void lifecycle_fail_to_start(const char *step, const char *cause);
/* `how` completes "The sandbox is gone: ...", unless the console gives a better cause. */
void lifecycle_on_vmm_exit(const char *how);
/* The same for a VMM that failed by itself. `how` is then the cause, whatever the console shows. */
void lifecycle_on_vmm_crash(const char *how);

usec_t lifecycle_settle(usec_t current);
