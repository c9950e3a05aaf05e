/* The proofs with which a volume is lent; see loan.h.
 *
 * The proof for writing is the volume's random id, and the proof for reading is a hash of that. So whoever
 * was lent a volume for reading cannot work out how to write to it. */
#pragma once

#include "json.h"
#include "loan.h"

typedef struct VolumeProof {
    char text[LOAN_PROOF_MAX + 1];
} VolumeProof;

/* `record` is the volume's. A record with no id gives an empty proof, which no loan has. */
VolumeProof volume_proof(const json_t *record, bool read_only);
/* A loan for writing allows reading too. */
bool volume_loan_allows(const Loan *loan, const json_t *record, bool read_only);
