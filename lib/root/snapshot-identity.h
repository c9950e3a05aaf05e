/* A snapshot's identity tells it from another that has had the same name. An export and an import keep it,
 * and only who can read the snapshot can know it. So it is also the proof of a loan; see loan.h. */
#pragma once

#include "loan.h"

typedef struct SnapshotIdentity {
    char text[LOAN_PROOF_MAX + 1];
} SnapshotIdentity;

/* It reads what a supervisor and a VMM wrote, so root must not call it. */
int snapshot_identity(int snapshot, SnapshotIdentity *ret, Error *error);
/* Opens the loan's snapshot. A missing one and a wrong proof both give no_snapshot. */
int snapshot_open_lent(const Loan *loan, Error *error);
