#include "pool-wait.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "channel-table.h"
#include "lifecycle.h"
#include "network.h"
#include "sandbox-spec.h"
#include "save.h"
#include "snapshot.h"

/* sbx-launch hands out no member that is older than PoolIdle=. This leaves it time to finish a hand-over. */
#define HAND_OVER_TIME (5 * SECOND)

static int gate_socket = -1;

int pool_wait_begin(int gate, Error *error) {
    const Spec *spec = sandbox_spec();

    gate_socket = gate;
    if (!spec->has_secrets || !start_is_from_used_guest(spec->start_kind))
        return 0;
    /* The mark keeps the pool from starting such a member at all. */
    (void)save_make_mark(MARK_SECRETS);
    if (spec->slot.pooled)
        return error_set(error, EPERM, "a guest that has secrets does not wait in the pool");
    return 0;
}

/* The job's filter drops every packet of the guest's until it has seen this datagram. It drops the datagram
 * too, which the sender is told as EPERM. */
static void open_network(void) {
    struct sockaddr_in gate = {
        .sin_family = AF_INET,
        .sin_port = htons(NETWORK_GATE_PORT),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };

    if (sendto(gate_socket, "", 0, 0, (struct sockaddr *)&gate, sizeof gate) < 0 && errno != EPERM)
        lifecycle_fail_to_start("given its network", strerror(errno));
    fd_close(&gate_socket);
}

void pool_wait_check(void) {
    usec_t restored = lifecycle_milestones()->started;

    if (!sandbox_check_left_pool())
        return;
    lifecycle_on_left_pool();
    /* The wait does not count against the timeouts of the commands that a snapshot has brought along. */
    channels_postpone(lifecycle_milestones()->started - restored);
    if (gate_socket >= 0)
        open_network();
}

usec_t pool_wait_settle(usec_t current) {
    const Spec *spec = sandbox_spec();

    if (!spec->slot.pooled || !settings_pool_follows_demand(&spec->settings) || lifecycle_is_ending())
        return FOREVER;
    usec_t deadline = lifecycle_milestones()->started + setting_number(KEY_POOL_IDLE) + HAND_OVER_TIME;
    if (current < deadline)
        return deadline;

    pool_wait_check();
    if (spec->slot.pooled)
        lifecycle_end(outcome_vanished("stopped", "nobody needed it while it waited in the pool"));
    return current;
}

void pool_wait_done(void) {
    fd_close(&gate_socket);
}
