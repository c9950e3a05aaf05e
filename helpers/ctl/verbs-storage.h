/* `sbxctl storage`: shows what users and tenants keep on this host, and their limits. */
#pragma once

#include "verb-table.h"

ONLY_IN_SBX_REQUEST VerbFunction verb_storage;

/* Gives an array with the caller's account, or for root with every account. */
int fetch_accounts(json_t **ret, Error *error);
