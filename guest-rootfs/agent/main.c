/* The guest agent. It boots the guest, connects to the host, and then carries out the supervisor's frames.
 *
 * The host does not trust the agent, and believes nothing that it says beyond the outcome of the sandbox's
 * own commands. The agent's job is to stay alive under a hostile workload, and to report truthfully on it.
 *
 * The agent has one thread. An error that reaches main() ends it, and init then ends the VM. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#include "boot.h"
#include "cell-keeper.h"
#include "cgroup.h"
#include "command-warm-up.h"
#include "discard.h"
#include "free-space.h"
#include "host-transport.h"
#include "identity-rewrite.h"
#include "link-features.h"
#include "port-connector.h"
#include "process-channel.h"
#include "save-preparation.h"
#include "shell-keeper.h"
#include "tunnel-listener.h"
#include "unroutable.h"
#include "volumes.h"
#include "wait-for.h"
#include "workspace-mount.h"

#define AGENT_NICE (-15)
#define FILES_SOFT_LIMIT 8192
#define FILES_HARD_LIMIT 65536

/* This is set by every order that is answered with DONE, and cleared by THAW. In between, the host is setting
 * the guest up or saving it, and accepts no frames from channels or tunnels. */
static bool suspended;

/* The workload must not be able to starve the agent of CPU time or of descriptors. */
static void protect_self(void) {
    (void)signal(SIGPIPE, SIG_IGN);
    (void)setpriority(PRIO_PROCESS, 0, AGENT_NICE);
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILES_SOFT_LIMIT, FILES_HARD_LIMIT});
}

static int identify(const Frame *order, Fields *reply, Error *error) {
    LinkFeatures features = link_features_all();

    /* Every supervisor begins with IDENTIFY. A new one has none of its predecessor's bytes in flight, and
     * none of its tunnels. It also learns from this reply what the agent can do. */
    channels_reset_windows();
    tunnels_reset();
    ports_reset();
    fields_add_features(reply, &features);

    int r = volumes_check_unchanged(error);
    if (r < 0)
        return r;
    /* A clone's hooks may write to its copies. A resume writes nothing before THAW, because until then a
     * failure leaves the sandbox paused, with its old memory. */
    if (frame_field(order, "machine_id", NULL))
        volumes_thaw();
    return identity_rewrite(order, reply, error);
}

static int claim(const Frame *order, Error *error) {
    if (frame_number(order, "undo", 0))
        return workspace_close(error);

    int r = workspace_open(order, error);
    if (r < 0)
        return r;
    if (frame_number(order, "early", 0))
        command_warm_up(order);
    return volumes_mount(order, error);
}

static int freeze(const Frame *order, Error *error) {
    if (frame_number(order, "last", 0))
        return volumes_finish(order, error);
    int r = save_freeze(order, error);
    if (r < 0)
        return r;
    return volumes_freeze(error);
}

static int carry_out_order(const Frame *order, Fields *reply, Error *error) {
    switch (order->type) {
    case FRAME_IDENTIFY:
        return identify(order, reply, error);
    case FRAME_CLAIM:
        return claim(order, error);
    case FRAME_WARM:
        return save_warm_up(order, error);
    case FRAME_FREEZE:
        return freeze(order, error);
    default:
        return error_set(error, EPROTO, "frame type %d is not an order", order->type);
    }
}

static void answer_order(Link *link, const Frame *order) {
    Fields reply = {0};
    Error error = {0};

    free_space_stop(link);
    int r = carry_out_order(order, &reply, &error);
    if (r < 0) {
        fields_add(&reply, "error", error.message);
        fields_add_number(&reply, "errno", (uint64_t)-r);
    }
    suspended = true;
    link_send_fields(link, FRAME_DONE, 0, &reply);
}

static int flush_all(Link *link) {
    for (;;) {
        int r = link_flush(link);
        if (r < 0)
            return r;
        if (!link_pending(link))
            return 0;
        (void)wait_for(link->fd, POLLOUT, MINUTE);
    }
}

/* The host takes the snapshot while the agent is in this function, or just after it. The code that follows
 * runs in the original guest, and again in each clone. */
static int wait_through_snapshot(Link *link) {
    link_quiesce(link);
    int r = flush_all(link);
    if (r < 0)
        return r;

    int fd = transport_reconnect(link->fd);
    if (fd < 0)
        return fd;
    link_resume(link, fd);
    return 0;
}

static int thaw(const Frame *frame) {
    suspended = false;
    volumes_thaw();

    int r = identity_set_clock(frame);
    if (r < 0)
        return r;
    return cgroup_thaw_all();
}

static int handle_frame(Link *link, const Frame *frame) {
    switch (frame->type) {
    case FRAME_PING:
        link_send(link, FRAME_PONG, 0, 0, NULL, 0);
        return 0;
    case FRAME_IDENTIFY:
    case FRAME_CLAIM:
    case FRAME_WARM:
    case FRAME_FREEZE:
        answer_order(link, frame);
        return 0;
    case FRAME_QUIESCE:
        return wait_through_snapshot(link);
    case FRAME_TRIM:
        free_space_handle_frame(link, frame);
        return 0;
    case FRAME_THAW:
        return thaw(frame);
    default:
        if (frame_is_for_port(frame))
            return ports_handle_frame(frame);
        if (frame->channel & TUNNEL_BIT)
            return tunnels_handle_frame(frame);
        return channels_handle_frame(link, frame);
    }
}

static int receive_frames(Link *link) {
    int r = link_fill_by_pages(link);
    if (r < 0)
        return r;

    for (;;) {
        Frame frame;

        r = link_next(link, &frame);
        if (r <= 0)
            return r;
        r = handle_frame(link, &frame);
        if (r < 0)
            return r;
    }
}

static int run_loop_once(Link *link) {
    static struct pollfd fds[2 + CHANNELS_POLL_MAX + DISCARD_POLL_MAX + TUNNELS_POLL_MAX + PORTS_POLL_MAX];

    if (!suspended)
        ports_settle(link);
    int r = link_flush(link);
    if (r < 0)
        return r;
    unroutable_refresh();

    fds[0] = (struct pollfd){.fd = link->fd, .events = link_pending(link) ? POLLIN | POLLOUT : POLLIN};
    fds[1] = free_space_prepare_poll();
    struct pollfd *channel_fds = fds + 2;
    size_t channel_count = suspended ? 0 : channels_prepare_poll(channel_fds);
    struct pollfd *discard_fds = channel_fds + channel_count;
    size_t discard_count = discard_prepare_poll(discard_fds);
    struct pollfd *tunnel_fds = discard_fds + discard_count;
    size_t tunnel_count = suspended ? 0 : tunnels_prepare_poll(tunnel_fds);
    struct pollfd *port_fds = tunnel_fds + tunnel_count;
    size_t port_count = suspended ? 0 : ports_prepare_poll(link, port_fds);

    /* The workload may have used up the kernel's memory for a moment, which must not end the agent. */
    r = posix_result(poll(fds, 2 + channel_count + discard_count + tunnel_count + port_count, -1));
    if (r < 0 && r != -EINTR && r != -ENOMEM)
        return r;

    /* Each dispatch finds its entries by position. So the channels, which add pipes to discard, come after
     * those pipes. Frames add channels, and come last. */
    ports_dispatch(link, port_fds, port_count);
    tunnels_dispatch(link, tunnel_fds, tunnel_count);
    discard_dispatch(discard_fds, discard_count);
    channels_dispatch(link, channel_fds, channel_count);
    if (fds[1].revents) {
        r = free_space_dispatch(link);
        if (r < 0)
            return r;
    }
    if (fds[1].revents || (fds[0].revents & ~POLLOUT))
        return receive_frames(link);
    return 0;
}

/* Returns only when the link has failed. */
static int serve(Link *link) {
    Fields hello = {0};

    /* Send HELLO while the descriptor still blocks. Until the VMM has opened its side of a serial port, a
     * read reports the end of the stream, but a blocking write waits. */
    fields_add_number(&hello, "version", LINK_VERSION);
    link_send_fields(link, FRAME_HELLO, 0, &hello);
    int r = link_flush(link);
    if (r < 0)
        return r;
    if (fcntl(link->fd, F_SETFL, O_NONBLOCK) < 0)
        return -errno;

    for (;;) {
        r = run_loop_once(link);
        if (r < 0)
            return r;
    }
}

static int run_agent(void) {
    Error error = {0};
    Link link;

    int r = boot_guest(&error);
    if (r < 0) {
        say("%s", error.message);
        return EXIT_FAILURE;
    }
    int fd = transport_connect();
    if (fd < 0) {
        say("cannot reach the host: %s", strerror(-fd));
        return EXIT_FAILURE;
    }
    protect_self();

    link_init(&link, fd, LINK_PAYLOAD_MAX);
    r = serve(&link);
    say("lost the link to the host: %s", strerror(-r));
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    /* The keepers of shells and of cells are this program too, because a second static program would cost
     * every guest memory. */
    if (argc == 2 && str_equal(argv[1], KEEPER_ARGUMENT))
        return shell_keeper_run() < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    if (argc == 3 && str_equal(argv[1], CELL_KEEPER_ARGUMENT))
        return cell_keeper_run(argv[2]);
    if (argc == 2 && str_equal(argv[1], WARM_UP_ARGUMENT))
        return EXIT_SUCCESS;
    return run_agent();
}
