/* Firecracker's rate limiters. A saved guest holds those that it ran with, and a template serves jobs of any
 * limits. So a restored guest gets its job's before it runs. */
#pragma once

#include "json.h"
#include "vmm.h"

#define FIRECRACKER_INTERFACE "eth0"

/* The "rate_limiter" of each drive. */
json_t *firecracker_disk_limiter(const Machine *machine);
/* The "rx_rate_limiter" and the "tx_rate_limiter" of the network device. */
json_t *firecracker_network_limiter(const Machine *machine);

/* The calls that put the machine's limits in force, as an object that maps each request line to its body.
 * Returns NULL if memory is short. */
json_t *firecracker_limit_calls(const Machine *machine);
