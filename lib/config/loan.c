#include "loan.h"

#define PROOF_LETTERS "0123456789abcdefghijklmnopqrstuvwxyz"

LoanText loan_format(const char *name, uid_t owner, const char *proof) {
    LoanText loan;

    snprintf(loan.text, sizeof loan.text, "%.*s@%u@%.*s", NAME_LENGTH_MAX, name, owner, LOAN_PROOF_MAX,
             proof);
    return loan;
}

static bool is_proof(const char *text) {
    size_t length = strspn(text, PROOF_LETTERS);

    return length > 0 && length <= LOAN_PROOF_MAX && text[length] == '\0';
}

bool loan_parse(const char *text, Loan *ret) {
    LoanText copy;
    uint64_t owner;

    if (strlen(text) >= sizeof copy.text)
        return false;
    snprintf(copy.text, sizeof copy.text, "%s", text);

    char *proof = copy.text;
    const char *name = strsep(&proof, "@");
    const char *uid = strsep(&proof, "@");
    if (!proof || !name_valid(name) || !is_proof(proof))
        return false;
    if (!text_to_number(uid, &owner) || owner >= UINT32_MAX)
        return false;

    snprintf(ret->name, sizeof ret->name, "%.*s", NAME_LENGTH_MAX, name);
    snprintf(ret->proof, sizeof ret->proof, "%.*s", LOAN_PROOF_MAX, proof);
    ret->owner = (uid_t)owner;
    return true;
}

bool loan_has_proof(const Loan *loan, const char *proof) {
    size_t length = strlen(proof);
    unsigned difference = 0;

    if (length == 0 || length != strlen(loan->proof))
        return false;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned)(loan->proof[i] ^ proof[i]);
    return difference == 0;
}
