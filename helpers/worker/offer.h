/* What this host can run. Admission makes the final decision at each start. The offer only keeps the worker
 * from leasing a task that it would have to give back. */
#pragma once

#include "task-seal.h"
#include "vmm.h"
#include "worker.h"

#define SLOTS_MAX 1024

typedef struct Offer {
    json_t *json;     /* As the other hosts see it. offer-match.h lists the members. */
    json_t *findings; /* It is a member of `json`, and outlives it. asset-survey.c fills it in. */
    Seal seal;
    const Vmm *vmm;
    uint64_t memory; /* What all sandboxes together may have, before overcommit. */
} Offer;

int offer_init(Offer *offer, Error *error);
/* Looks at the host again. If sbx-launch does not answer, that becomes the worker's obstacle. */
int offer_refresh(Offer *offer, Worker *worker, Error *error);

/* How many tasks the worker runs at a time. */
uint64_t offer_slots(const Offer *offer);
/* The memory that admission would count for a task with these needs, which includes the VMM's overhead. */
uint64_t offer_memory_for(const Offer *offer, const Worker *worker, const json_t *needs);
