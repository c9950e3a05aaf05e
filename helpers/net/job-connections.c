/* Ends the connections that a job's new policy forbids.
 *
 * The filter judges only a connection's first packet, and passes the rest because the kernel tracks the
 * connection. So deleting it from the kernel's table is what cuts it off. That tells neither end, and a
 * program that waits for data would wait for ever. So both ends of a TCP connection are also reset. */
#include "job-connections.h"

#include <sys/socket.h>

#include "conntrack.h"
#include "job-rules.h"
#include "ruleset.h"

/* A listing of the table can miss an entry while the kernel resizes it, so it is listed until it is clean. */
#define PASSES_MAX 8

#define CONNECTION_EACH(item, list)                                                                          \
    for (const TrackedConnection *(item) = (const TrackedConnection *)buffer_data(list);                     \
         (const uint8_t *)(item) < buffer_data(list) + buffer_size(list); (item)++)

typedef struct Sweep {
    const NetworkPlan *plan;
    Buffer to_reset; /* of TrackedConnection */
    size_t found;
} Sweep;

static bool is_allowed(const NetworkPlan *plan, const TrackedConnection *connection) {
    /* What the guest sends to the proxy gets no further than the proxy's own connections do. */
    if (connection->answered_by == PROXY_ADDRESS)
        return true;
    if (connection->source == subnet_guest(plan->subnet))
        return policy_routes(&plan->policy, connection->destination, connection->destination_port);
    return policy_lets_proxy_connect(&plan->policy, connection->destination, connection->destination_port);
}

static bool judge(const TrackedConnection *connection, void *userdata) {
    Sweep *sweep = userdata;

    if (is_allowed(sweep->plan, connection))
        return false;
    sweep->found++;
    /* Without the memory to note it, the connection is still cut off. The proxy resets its own. */
    if (connection->is_open_tcp && connection->source == subnet_guest(sweep->plan->subnet))
        (void)buffer_append(&sweep->to_reset, connection, sizeof *connection);
    return true;
}

/* From now on, the filter answers any packet of these connections with a reset. */
static int mark_as_ended(const Buffer *connections) {
    auto_nft struct nft_ctx *nft = ruleset_connect();
    Ruleset rules = {0};

    int r = ruleset_begin(&rules);
    if (r < 0)
        return r;
    ruleset_add(&rules, "add element " TABLE " " ENDED_SET " {");
    CONNECTION_EACH(each, connections)
    ruleset_add(&rules, "%s . %u . %u,", format_address(each->destination).text, each->destination_port,
                each->source_port);
    ruleset_add(&rules, "}");
    auto_free char *text = ruleset_finish(&rules);
    return ruleset_run(nft, text, NULL, &(Error){0});
}

/* A reset counts only if it has the right sequence number, which only the two ends know. But an end answers a
 * stray SYN with an acknowledgment (RFC 5961, section 4.2), and the filter makes its reset from that. */
static void provoke_acknowledgment(struct sockaddr_in from, struct sockaddr_in to) {
    auto_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (setsockopt(fd, SOL_IP, IP_TRANSPARENT, &(int){1}, sizeof(int)) < 0)
        return;
    if (bind(fd, (struct sockaddr *)&from, sizeof from) < 0)
        return;
    (void)connect(fd, (struct sockaddr *)&to, sizeof to);
}

/* The connections carry nothing any more, so a failure here opens nothing. */
static void reset_both_ends(const Buffer *connections) {
    if (buffer_size(connections) == 0)
        return;
    if (mark_as_ended(connections) < 0)
        return;
    CONNECTION_EACH(each, connections) {
        struct sockaddr_in guest = socket_address(each->source, each->source_port);
        struct sockaddr_in server = socket_address(each->destination, each->destination_port);

        provoke_acknowledgment(server, guest);
        provoke_acknowledgment(guest, server);
    }
}

static int delete_until_clean(Sweep *sweep) {
    for (unsigned pass = 0; pass < PASSES_MAX; pass++) {
        sweep->found = 0;
        int r = conntrack_delete_if(judge, sweep);
        if (r < 0 || sweep->found == 0)
            return r;
    }
    return -EBUSY;
}

int job_end_forbidden_connections(const NetworkPlan *plan, Error *error) {
    Sweep sweep = {.plan = plan};

    int r = delete_until_clean(&sweep);
    reset_both_ends(&sweep.to_reset);
    buffer_done(&sweep.to_reset);
    if (r < 0)
        return error_system(error, r, "cannot end the job's connections");
    return 0;
}
