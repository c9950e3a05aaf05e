/* Remembers the most recent answers that the guest was given. */
#include "resolved-names.h"

#define ANSWERS_MAX 4096

typedef struct Answer {
    uint32_t address;
    char name[HOST_NAME_SIZE];
} Answer;

/* This is a ring, in which a new answer replaces the oldest. */
static Answer answers[ANSWERS_MAX];
static size_t answers_added;

bool resolved_names_include(const char *name, uint32_t address) {
    for (size_t i = 0; i < MIN(answers_added, ANSWERS_MAX); i++)
        if (answers[i].address == address && str_equal(answers[i].name, name))
            return true;
    return false;
}

void resolved_names_add(const char *name, uint32_t address) {
    if (resolved_names_include(name, address))
        return;
    Answer *answer = &answers[answers_added % ANSWERS_MAX];
    answer->address = address;
    snprintf(answer->name, sizeof answer->name, "%s", name);
    answers_added++;
}

bool resolved_names_include_denied(const Policy *policy, uint32_t address, uint16_t port) {
    for (size_t i = 0; i < MIN(answers_added, ANSWERS_MAX); i++)
        if (answers[i].address == address && policy_denies_name(policy, answers[i].name, port))
            return true;
    return false;
}

const Destination *resolved_names_find_entry(const Policy *policy, uint32_t address, uint16_t port) {
    const Destination *found = NULL;

    if (policy_denies_address(policy, address, port))
        return NULL;
    for (size_t i = 0; i < MIN(answers_added, ANSWERS_MAX); i++) {
        if (answers[i].address != address)
            continue;
        const Destination *entry = policy_find_name(policy, answers[i].name, port);
        if (!entry)
            continue;
        if (destination_has_port(entry))
            return entry;
        found = entry;
    }
    return found;
}
