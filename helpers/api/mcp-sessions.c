/* The MCP sessions that have ended, in memory that all of the API's processes share. */
#include "mcp-sessions.h"

#include <stdatomic.h>

#include "shared-memory.h"

#define SLOT_COUNT 16384
#define FINGERPRINT_DIGITS 16

/* A slot has the fingerprint of the last session that fell into it. */
static _Atomic uint64_t *slots;

int mcp_sessions_init(void) {
    slots = shared_memory_new(SLOT_COUNT * sizeof *slots);
    if (!slots)
        return -ENOMEM;
    return 0;
}

static uint64_t fingerprint_of(TextHash session) {
    session.text[FINGERPRINT_DIGITS] = '\0';
    return strtoull(session.text, NULL, 16);
}

void mcp_session_mark_ended(TextHash session) {
    uint64_t fingerprint = fingerprint_of(session);

    slots[fingerprint % SLOT_COUNT] = fingerprint;
}

bool mcp_session_has_ended(TextHash session) {
    uint64_t fingerprint = fingerprint_of(session);

    return slots[fingerprint % SLOT_COUNT] == fingerprint;
}
