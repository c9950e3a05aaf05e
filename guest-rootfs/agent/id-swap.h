/* A user namespace for an idmapped mount, on which two ids trade places. */
#pragma once

#include "account.h"

/* Returns a descriptor of a namespace that swaps `stored_id` with the account's uid and gid, and leaves every
 * other id alone. */
int id_swap_open(uint32_t stored_id, const Account *account);
