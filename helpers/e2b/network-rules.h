/* E2B's rules for a sandbox's outgoing traffic, restated in sbx's terms.
 *
 * At E2B everything is open unless denyOut closes it, and allowOut wins over denyOut. In sbx nothing is open
 * unless it is allowed, and a denial wins. */
#pragma once

#include "json.h"

#define NETWORK_ENTRIES_MAX 1024

typedef struct NetworkRules {
    /* If this is set, the sandbox reaches all that its key allows, less `denied`. Otherwise it reaches only
     * `allowed`. */
    bool is_open;
    json_t *allowed; /* The destinations that the request has named. The key must allow each in any case. */
    json_t *denied;  /* Ranges, none of which overlaps an allowed one. */
} NetworkRules;

/* `network` has allowOut and denyOut, and may be NULL. A restriction that sbx cannot enforce is refused. */
int network_rules_parse(const json_t *network, bool allows_internet, NetworkRules *rules, Error *error);
void network_rules_done(NetworkRules *rules);
#define auto_rules ON_EXIT(network_rules_done)
