/* Accepts the agent's connection, sends and receives its frames, and checks that it is alive.
 *
 * The agent is as hostile as the workload. Each frame must be one that the current state allows, and a breach
 * of the protocol ends the VM. */
#include "agent-link.h"

#include <sys/socket.h>

#include <systemd/sd-event.h>

#include "agent-features.h"
#include "broker-tunnels.h"
#include "channel-table.h"
#include "disk-trim.h"
#include "guest-console.h"
#include "guest-identity.h"
#include "guest-ports.h"
#include "guest-volumes.h"
#include "journal.h"
#include "lifecycle.h"
#include "port-stream.h"
#include "sandbox-spec.h"
#include "save.h"
#include "tunnel.h"
#include "vmm-memory.h"

#define MISSED_PINGS_MAX 5
/* After the link has closed, the VMM has this long to exit by itself, and the console to show why. */
#define CLOSED_GRACE (2 * SECOND)
#define HALT_GRACE (2 * SECOND)
/* Enough for every channel's input window and a few large commands. A longer queue means that the agent has
 * stopped reading, or that it provokes answers while a save holds them back. */
#define QUEUE_MAX (CHANNELS_MAX * (size_t)LINK_WINDOW + 4 * (size_t)LINK_PAYLOAD_MAX)
#define DRAIN_READS_MAX 64

typedef struct AgentLink {
    int listener;
    bool expects_connection;
    Link link;
    sd_event_source *listener_source, *link_source;

    unsigned missed_pings;
    usec_t next_ping;
    usec_t death_deadline; /* Set while the guest seems to be going down. FOREVER otherwise. */
} AgentLink;

static AgentLink agent;

void agent_link_init(int listener) {
    agent = (AgentLink){
        .listener = listener,
        .expects_connection = true,
        .link.fd = -1,
        .death_deadline = FOREVER,
    };
}

static void give_up(const char *cause) {
    lifecycle_end(outcome_vanished("vm_died", cause));
}

static void close_link(void) {
    agent.link_source = sd_event_source_disable_unref(agent.link_source);
    link_done(&agent.link);
    agent.death_deadline = now(CLOCK_MONOTONIC) + CLOSED_GRACE;
}

void agent_link_done(void) {
    close_link();
    agent.listener_source = sd_event_source_disable_unref(agent.listener_source);
    fd_close(&agent.listener);
}

/* Sending */

static bool may_send(FrameType type) {
    if (agent_accepts_frame(type))
        return true;
    journal_log(EVENT_WARNING, LOG_WARNING, NULL,
                "A frame of type %d was dropped, because this sandbox's agent does not know it.", (int)type);
    return false;
}

void agent_send(FrameType type, uint32_t channel, Stream stream, const void *payload, size_t size) {
    if (may_send(type))
        link_send(&agent.link, type, channel, stream, payload, size);
}

void agent_send_fields(FrameType type, uint32_t channel, Fields *fields) {
    if (may_send(type))
        link_send_fields(&agent.link, type, channel, fields);
    else
        buffer_done(&fields->buffer);
}

void agent_send_credit(uint32_t channel, Stream stream, uint32_t bytes) {
    if (may_send(FRAME_CREDIT))
        link_send_credit(&agent.link, channel, stream, bytes);
}

Link *agent_link_for_tunnels(void) {
    assert(agent_accepts_frame(FRAME_DATA));
    assert(agent_accepts_frame(FRAME_CREDIT));
    assert(agent_accepts_frame(FRAME_CLOSE));
    return &agent.link;
}

void agent_link_flush(void) {
    (void)link_flush(&agent.link);
}

void agent_thaw(void) {
    Fields order = {0};

    guest_identity_add_time(&order);
    guest_volumes_on_thaw();
    agent_send_fields(FRAME_THAW, 0, &order);
    /* The order carries the time, which must not be delayed by the supervisor's other work. */
    agent_link_flush();
}

/* Receiving */

static int on_hello(const Frame *frame) {
    if (lifecycle_state() != STATE_BOOTING || sandbox_machine()->restored)
        return -EPROTO;
    if (frame_number(frame, "version", 0) != LINK_VERSION)
        return -EPROTO;
    lifecycle_on_agent_ready();
    return 0;
}

static int on_quiesce(void) {
    /* The agent's QUIESCE answers the supervisor's, so that one must have been sent whole. */
    if (save_phase() != SAVE_QUIESCING || link_pending(&agent.link))
        return -EPROTO;
    /* The snapshot is about to break this connection, and that must not be taken for a death. */
    if (sandbox_spec()->vmm->snapshot_resets_link)
        agent.link_source = sd_event_source_disable_unref(agent.link_source);
    return 0;
}

/* A guest that answers is alive, whatever its console showed. */
static void on_pong(void) {
    if (agent.death_deadline != FOREVER)
        guest_console_clear();
    agent.death_deadline = FOREVER;
}

static int handle_frame(const Frame *frame) {
    switch (frame->type) {
    case FRAME_HELLO:
        return on_hello(frame);
    case FRAME_DONE:
        return lifecycle_on_done(frame);
    case FRAME_QUIESCE:
        return on_quiesce();
    case FRAME_TRIM:
        return disk_trim_on_frame(frame);
    case FRAME_PONG:
        on_pong();
        return 0;
    default:
        if (frame_is_for_port(frame))
            return guest_ports_on_frame(frame);
        if (frame->channel & TUNNEL_BIT)
            return broker_tunnels_on_frame(frame);
        return channels_on_frame(frame);
    }
}

static int handle_frames(void) {
    for (;;) {
        Frame frame;

        int r = link_next(&agent.link, &frame);
        if (r <= 0)
            return r;
        r = handle_frame(&frame);
        if (r < 0)
            return r;
        agent.missed_pings = 0;
    }
}

/* Reads once, and handles every frame that is whole. Returns whether more may follow. */
static bool receive(void) {
    int size = link_fill(&agent.link);

    int r = handle_frames();
    if (r < 0)
        give_up("the agent in its guest broke the protocol");
    if (r < 0 || size < 0) {
        close_link();
        return false;
    }
    return size > 0;
}

static int on_link_event(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    /* Writing is left to agent_link_settle(). */
    if (events != EPOLLOUT)
        (void)receive();
    return 0;
}

void agent_link_drain(void) {
    for (int i = 0; i < DRAIN_READS_MAX; i++) {
        if (agent.link.fd < 0 || lifecycle_state() != STATE_RUNNING)
            break;
        if (!receive())
            break;
    }
    close_link();
}

/* Connecting */

/* A connection is taken only while no workload runs: before the first one starts, or while all of it is
 * frozen for a save. At any other time it could come from a process in the guest that poses as the agent. */
static bool may_accept(void) {
    if (!agent.expects_connection || lifecycle_is_ending())
        return false;
    return lifecycle_state() == STATE_BOOTING || link_quiet(&agent.link);
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *userdata) {
    bool is_first = lifecycle_state() == STATE_BOOTING;

    auto_close int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0 || !may_accept())
        return 0;
    agent.expects_connection = false;
    vmm_memory_open();
    if (is_first)
        link_init(&agent.link, take_fd(&fd), LINK_CHUNK);
    else
        link_resume(&agent.link, take_fd(&fd));

    int r =
        sd_event_add_io(SD_EVENT_DEFAULT, &agent.link_source, agent.link.fd, EPOLLIN, on_link_event, NULL);
    if (r < 0) {
        close_link();
        return 0;
    }
    /* A restored agent said HELLO before it was saved, and does not say it again. */
    if (is_first && sandbox_machine()->restored)
        lifecycle_on_agent_ready();
    return 0;
}

int agent_link_watch(void) {
    return sd_event_add_io(SD_EVENT_DEFAULT, &agent.listener_source, agent.listener, EPOLLIN, on_connection,
                           NULL);
}

/* Saving */

void agent_link_quiesce(void) {
    if (may_send(FRAME_QUIESCE))
        link_quiesce(&agent.link);
}

bool agent_link_is_quiet(void) {
    return link_quiet(&agent.link);
}

bool agent_link_is_quiescing(void) {
    return agent.link.quiescing;
}

size_t agent_link_held_bytes(void) {
    return buffer_size(&agent.link.held);
}

void agent_link_expect_reconnection(void) {
    /* A connection that waits in the backlog was made before the stop, so it may be the workload's. */
    for (int i = 0; i <= SOMAXCONN; i++) {
        auto_close int fd = accept4(agent.listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0)
            break;
    }
    agent.expects_connection = sandbox_spec()->vmm->snapshot_resets_link;
}

void agent_link_on_guest_resumed(void) {
    if (!sandbox_spec()->vmm->snapshot_resets_link)
        link_resume(&agent.link, agent.link.fd);
}

/* Liveness */

void agent_link_start_pings(usec_t current) {
    agent.next_ping = current + setting_number(KEY_AGENT_TIMEOUT) / 2;
}

void agent_link_forget_missed_pings(void) {
    agent.missed_pings = 0;
}

void agent_link_suspect_halt(void) {
    if (agent.death_deadline != FOREVER || lifecycle_state() != STATE_RUNNING)
        return;
    agent.death_deadline = now(CLOCK_MONOTONIC) + HALT_GRACE;
    agent_send(FRAME_PING, 0, 0, NULL, 0);
}

static bool pings_are_due(void) {
    return lifecycle_state() == STATE_RUNNING && !save_is_in_progress();
}

/* Missed pings are counted and not timed, so that a host that stood still does not blame its guests. */
static void ping(usec_t current) {
    if (agent.missed_pings == MISSED_PINGS_MAX)
        give_up("its guest stopped answering");
    agent.missed_pings++;
    agent_send(FRAME_PING, 0, 0, NULL, 0);
    agent.next_ping = current + setting_number(KEY_AGENT_TIMEOUT) / MISSED_PINGS_MAX;
}

static void flush_and_watch(void) {
    /* A failed write is left for the next read to find, after the frames that came before the failure. */
    int r = link_flush(&agent.link);

    size_t queued = buffer_size(&agent.link.out) + buffer_size(&agent.link.held);
    if (r == -ENOBUFS || queued > QUEUE_MAX)
        give_up("the agent in its guest stopped reading");

    bool wants_to_write = r >= 0 && link_pending(&agent.link);
    if (agent.link_source)
        (void)sd_event_source_set_io_events(agent.link_source, wants_to_write ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

usec_t agent_link_settle(usec_t current) {
    if (guest_volumes_are_flushing() && agent.link.fd >= 0)
        flush_and_watch();
    if (lifecycle_is_ending())
        return FOREVER;

    if (current >= agent.death_deadline) {
        const char *cause = guest_console_cause_of_death();
        give_up(cause ?: "its guest closed the link");
    } else if (pings_are_due() && current >= agent.next_ping)
        ping(current);
    if (agent.link.fd >= 0)
        flush_and_watch();

    /* The new state has a deadline of its own, so the loop must settle again at once. */
    if (lifecycle_is_ending())
        return current;
    if (pings_are_due())
        return MIN(agent.death_deadline, agent.next_ping);
    return agent.death_deadline;
}
