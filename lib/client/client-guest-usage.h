/* The guest's own figures for its memory and its disks. A hostile guest can choose them, within the size of
 * its machine, so they are for showing and must never decide anything. */
#pragma once

#include "client.h"

/* Adds the member "guest_reported" to the object, or "guest_error" with the reason why there is none. It
 * neither counts as activity nor wakes a sandbox. The connection needs only its name. */
void client_add_guest_usage(Connection *connection, json_t *usage);

/* Checks the guest's record, and limits each figure by the machine's `memory` and `disk`. Returns an object
 * with the members of GuestUsage in sdk/openapi.yaml, or NULL if the record is malformed. */
json_t *guest_usage_parse(const Frame *record, uint64_t memory, uint64_t disk);
