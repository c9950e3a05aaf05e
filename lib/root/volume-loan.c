#include "volume-loan.h"

#include <sodium.h>

/* The task store keeps proofs, so the hash must never change. */
VolumeProof volume_proof(const json_t *record, bool read_only) {
    const char *id = json_get_text(record, "id", "");
    uint8_t hash[LOAN_PROOF_MAX / 2];
    VolumeProof proof;

    if (!read_only || id[0] == '\0') {
        snprintf(proof.text, sizeof proof.text, "%s", id);
        return proof;
    }
    crypto_generichash(hash, sizeof hash, (const uint8_t *)id, strlen(id), NULL, 0);
    sodium_bin2hex(proof.text, sizeof proof.text, hash, sizeof hash);
    return proof;
}

bool volume_loan_allows(const Loan *loan, const json_t *record, bool read_only) {
    if (loan_has_proof(loan, volume_proof(record, /* read_only= */ false).text))
        return true;
    return read_only && loan_has_proof(loan, volume_proof(record, /* read_only= */ true).text);
}
