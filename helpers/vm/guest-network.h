/* The supervisor's part in a job's network. */
#pragma once

#include "root-setup.h"

/* Takes the descriptors. Waits until the proxy is ready, and starts listening for refusals. */
int guest_network_start(const JobNetwork *descriptors, Error *error);
/* 0 if the job has no network. */
uint32_t guest_network_subnet(void);
/* The Network= that is in force. The supervisor has no part in an update, and reads it from sbx-net's plan.
 */
const char *guest_network_kind(void);
/* Fails if sbx-net could not put the last update in force. */
int guest_network_confirm_update(Error *error);
/* Passes the refusals that have arrived to refusals_note(). */
void guest_network_read_refusals(void);
/* The member "traffic" of the status, which is null without a network. */
json_t *guest_network_describe(void);
