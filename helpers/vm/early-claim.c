#include "early-claim.h"

#include "agent-features.h"
#include "agent-link.h"
#include "guest-identity.h"
#include "sandbox-spec.h"
#include "workspace-upload.h"

typedef enum Phase {
    PHASE_NONE,
    PHASE_UNCERTAIN, /* The agent has not answered, or has failed at some step. */
    PHASE_IN_FORCE,
    PHASE_UNDOING,
} Phase;

static struct {
    Phase phase;
    Buffer claim;
} early;

static bool guest_is_unused(void) {
    return !start_is_from_used_guest(sandbox_spec()->start_kind);
}

/* Starting a process draws random numbers. Identical clones must all draw the same ones afterwards, whether
 * or not they came from the pool. */
bool early_claim_is_wanted(void) {
    if (!sandbox_spec()->slot.pooled || guest_identity_rewrite() != REWRITE_ALL)
        return false;
    /* The guest's read-only mount is then of a file system that is no longer on the disk. */
    if (workspace_was_replaced())
        return false;
    return agent_has_feature(LINK_FEATURE_EARLY_CLAIM);
}

void early_claim_send(Fields *claim) {
    early.phase = PHASE_UNCERTAIN;
    if (buffer_append(&early.claim, buffer_data(&claim->buffer), buffer_size(&claim->buffer)) < 0)
        claim->failed = true;

    fields_add_number(claim, "early", 1);
    fields_add_number(claim, "unused", guest_is_unused());
    fields_add_number(claim, "patience", setting_number(KEY_AGENT_TIMEOUT));
    agent_send_fields(FRAME_CLAIM, 0, claim);
}

/* A failure does not end the sandbox. The guest may lack the default user, and its client may name another.
 */
void early_claim_on_done(const Frame *done) {
    if (!frame_field(done, "error", NULL))
        early.phase = PHASE_IN_FORCE;
}

bool early_claim_equals(const Fields *claim) {
    size_t size = buffer_size(&claim->buffer);

    if (early.phase != PHASE_IN_FORCE || claim->failed || size != buffer_size(&early.claim))
        return false;
    return memcmp(buffer_data(&claim->buffer), buffer_data(&early.claim), size) == 0;
}

bool early_claim_holds_workspace(void) {
    return early.phase != PHASE_NONE && guest_is_unused();
}

void early_claim_amend(Fields *claim) {
    if (early_claim_holds_workspace())
        fields_add_number(claim, "new_owner", 1);
}

void early_claim_undo(void) {
    Fields order = {0};

    if (!early_claim_holds_workspace() || early.phase == PHASE_UNDOING)
        return;
    early.phase = PHASE_UNDOING;
    fields_add_number(&order, "undo", 1);
    agent_send_fields(FRAME_CLAIM, 0, &order);
}

bool early_claim_is_being_undone(void) {
    return early.phase == PHASE_UNDOING;
}

void early_claim_on_undone(void) {
    early.phase = PHASE_NONE;
}

void early_claim_done(void) {
    buffer_done(&early.claim);
    early.phase = PHASE_NONE;
}
