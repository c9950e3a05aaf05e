/* What both sbx-e2b and the preview listener know of E2B's protocol. */
#pragma once

#include "base.h"

/* E2B's clients know the sandbox sb_HEX as iHEX, which fits in a host name. So the preview listener can tell
 * from the name alone that a request expects E2B's habits, and reveals nothing by answering differently. */
#define SBX_ID_PREFIX "sb_"
#define E2B_ID_PREFIX "i"
#define E2B_ACCESS_TOKEN_PREFIX "sbxe_"

/* E2B has a daemon on each of these ports of a guest. Here sbx-e2b answers for both. */
#define E2B_ENVD_PORT 49983
#define E2B_INTERPRETER_PORT 49999

static inline bool e2b_serves_port(uint64_t port) {
    return port == E2B_ENVD_PORT || port == E2B_INTERPRETER_PORT;
}
