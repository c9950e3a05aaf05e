/* A loan names a local user's snapshot or volume, for a task of that user's. It is written NAME@UID@PROOF.
 *
 * Tasks run as the user sbx-api, which cannot read what users keep. Only that user may name a loan, and it
 * must know the proof, which cannot be guessed. So whoever takes over the API gets only what was lent. */
#pragma once

#include "text.h"

/* A proof is lower-case letters and digits, and this is the most that it has. */
#define LOAN_PROOF_MAX 32

typedef struct Loan {
    char name[NAME_LENGTH_MAX + 1];
    uid_t owner;
    char proof[LOAN_PROOF_MAX + 1];
} Loan;

typedef struct LoanText {
    char text[NAME_LENGTH_MAX + LOAN_PROOF_MAX + 16];
} LoanText;

LoanText loan_format(const char *name, uid_t owner, const char *proof);
/* Returns false for any other text, such as a plain name. */
bool loan_parse(const char *text, Loan *ret);
/* It takes the same time wherever the proofs differ. */
bool loan_has_proof(const Loan *loan, const char *proof);
