/* Decides which of a guest's questions may reach the host's name server. */
#include "lookup.h"

#include <arpa/nameser.h>

#include "text.h"

/* A reverse lookup of an address that is not public would tell the guest the names on the host's LAN. */
static bool is_private_reverse_name(const Policy *policy, const char *name) {
    uint32_t address;

    if (text_suffix(name, ".ip6.arpa"))
        return true;
    if (!dns_reverse_address(name, &address))
        return false;
    return !policy_is_public(policy, address);
}

int lookup_judge(const Policy *policy, const Question *question) {
    if (!policy_find_name(policy, question->name, 0))
        return ns_r_nxdomain;
    if (is_private_reverse_name(policy, question->name))
        return ns_r_nxdomain;

    if (question->type == ns_t_a)
        return -EAGAIN;
    /* Sandboxes have no IPv6. Other types of record are only for a job that may reach every name. */
    if (question->type != ns_t_aaaa && policy_allows_every_name(policy))
        return -EAGAIN;
    return ns_r_noerror;
}
