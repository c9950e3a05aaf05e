/* Fuzzes a whole supervisor, with no VM.
 *
 * An input is a script that plays the agent, the clients, the console, the proxy and the clock. It has a byte
 * of options, then the saved supervisor state on the rest of the first line, and then one step on each line.
 * take_step() lists the steps. */
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "blocking-work.h"
#include "broker.h"
#include "channel-table.h"
#include "control-requests.h"
#include "file.h"
#include "format.h"
#include "fuzz.h"
#include "lifecycle.h"
#include "paths.h"
#include "process.h"
#include "refusals.h"
#include "reporting.h"
#include "sandbox-spec.h"
#include "sleep.h"
#include "snapshot.h"
#include "supervisor-world.h"
#include "supervisor.h"
#include "tunnel.h"
#include "unix-socket.h"
#include "vmm-control.h"

#define STEPS_MAX 64
/* While the clock stands still and no peer sends anything new, more turns than this mean a busy loop. */
#define TURNS_MAX 1000

/* The bits of an input's first byte. */
enum {
    HAS_JOB_FILE = 1,
    FROM_PAUSED = 2,
    RESETS_LINK = 4,
    HAS_NETWORK = 8,
    DISKS_ONLY = 16, /* These two count only with FROM_PAUSED. */
    ROLLS_BACK = 32,
    HAS_FILES = 64,
};

World world;

/* Stand-ins */

int __real_clock_gettime(clockid_t clock, struct timespec *ret);
STAND_IN(int, clock_gettime, clockid_t clock, struct timespec *ret) {
    if (clock != CLOCK_MONOTONIC)
        return __real_clock_gettime(clock, ret);
    *ret = (struct timespec){(time_t)(world.clock / SECOND), (long)(world.clock % SECOND * 1000)};
    return 0;
}

STAND_IN(int, sd_journal_sendv, const struct iovec *fields, int count) {
    for (int i = 0; i < count; i++)
        REQUIRE(is_safe_to_show(fields[i].iov_base));
    return 0;
}

STAND_IN(int, sd_notify, int unset, const char *state) {
    return 0;
}

STAND_IN(int, sd_notifyf, int unset, const char *format, ...) {
    return 0;
}

/* The script plays sbx-front. Any other child dies at once. No process has the pid that is returned. */
STAND_IN(int, process_spawn, const Spawn *spawn) {
    if (str_equal(spawn->argv[0], "sbx-front")) {
        fd_close(&world.front);
        world.front = dup(spawn->stdio[STDIN_FILENO]);
        REQUIRE(fcntl(world.front, F_SETFL, O_NONBLOCK) == 0);
    }
    return INT_MAX;
}

/* These would use the alarm, which libFuzzer needs for its own timeout. */
STAND_IN(void, process_guard_begin, void) {
}

STAND_IN(void, process_guard_end, void) {
}

/* The work is done in this process, when a step of the script says so. */
STAND_IN(void, blocking_work_start, BlockingWork work, BlockingWorkDone on_done) {
    REQUIRE(!world.work);
    world.work = work;
    world.on_work_done = on_done;
}

STAND_IN(bool, blocking_work_is_running, void) {
    return world.work != NULL;
}

static int save_nothing(const VmmHandle *vmm, uint64_t memory, int to_state, int to_memory, Error *error) {
    return 0;
}

static int resume_nothing(const VmmHandle *vmm, bool saved, Error *error) {
    return 0;
}

STAND_IN(const VmmControl *, vmm_control_for, const Vmm *vmm) {
    static const VmmControl control = {.save = save_nothing, .resume = resume_nothing};

    return &control;
}

/* Running the supervisor */

/* Sends what the peer has queued, and checks what it gets. Returns whether anything arrived. */
static bool serve_peer(Link *link, void (*check)(const Frame *frame)) {
    if (link->fd < 0)
        return false;
    (void)link_flush(link);
    int size = link_fill(link);

    for (;;) {
        Frame frame;

        int r = link_next(link, &frame);
        REQUIRE(r >= 0);
        if (r == 0)
            break;
        check(&frame);
        /* A transport that outlasts a snapshot just goes on after a QUIESCE. */
        link->peer_quiesced = false;
    }
    if (size < 0)
        link_done(link);
    return size != 0;
}

/* Returns whether anything happened. */
static bool take_turn(void) {
    bool busy = supervisor_settle() == 0;

    if (serve_peer(&world.agent, check_frame_to_agent))
        busy = true;
    for (size_t i = 0; i < CLIENT_COUNT; i++)
        if (serve_peer(&world.clients[i], check_frame_to_client))
            busy = true;
    int r = sd_event_run(world.loop, 0);
    REQUIRE(r >= 0);
    return busy || r > 0;
}

static void run_until_quiet(void) {
    for (unsigned turns = 0; !lifecycle_is_over(); turns++) {
        REQUIRE(turns < TURNS_MAX);
        if (!take_turn())
            break;
    }
    check_state();
}

static int make_socket_pair(int *ret_other) {
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    *ret_other = ends[1];
    return ends[0];
}

/* The script's last client plays sbx-sleep, which cannot be reached while that client is connected. */
int __real_socket_connect(const char *path, int type, usec_t timeout);
STAND_IN(int, socket_connect, const char *path, int type, usec_t timeout) {
    Link *service = &world.clients[CLIENT_COUNT - 1];
    int theirs;

    if (!str_equal(path, SLEEP_SOCKET))
        return __real_socket_connect(path, type, timeout);
    if (service->fd >= 0)
        return -ECONNREFUSED;
    link_init(service, make_socket_pair(&theirs), LINK_PAYLOAD_MAX);
    return theirs;
}

static JobPath link_path(void) {
    JobPath path;

    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d/link", fuzz_folder);
    return path;
}

static void connect_agent(void) {
    link_done(&world.agent);
    int fd = socket_connect(link_path().text, SOCK_STREAM | SOCK_NONBLOCK, SECOND);
    REQUIRE(fd >= 0);
    link_init(&world.agent, fd, LINK_PAYLOAD_MAX);
}

static Spec make_spec(uint8_t options) {
    static Vmm vmm = {.name = "none"};
    Error error = {0};
    Spec spec = {
        .slot.name = "job",
        .image.manifest =
            json_pack("{s:[{s:s,s:i,s:i}]}", "accounts", "name", "user", "uid", 1000, "gid", 1000),
        .vmm = &vmm,
        .launched = !(options & HAS_JOB_FILE),
        .has_job_file = options & HAS_JOB_FILE,
        .start_kind = options & FROM_PAUSED ? START_PAUSED : START_COLD,
    };

    vmm.snapshot_resets_link = options & RESETS_LINK;
    REQUIRE(settings_init(&spec.settings, &error) >= 0);
    REQUIRE(settings_set(&spec.settings, KEY_DISK, format_count(DISK_SIZE).text, NULL, &error) >= 0);
    REQUIRE(settings_set(&spec.settings, KEY_DISK_OVERCOMMIT, "infinity", NULL, &error) >= 0);
    REQUIRE(settings_set(&spec.settings, KEY_MAX_TTL, "1d", NULL, &error) >= 0);
    REQUIRE(settings_set(&spec.settings, KEY_BOOT_TIMEOUT, "1min", NULL, &error) >= 0);
    if (spec.has_job_file)
        REQUIRE(settings_set(&spec.settings, KEY_EXEC, "true", NULL, &error) >= 0);
    spec.disks_only = (options & FROM_PAUSED) && (options & DISKS_ONLY);
    if ((options & FROM_PAUSED) && (options & ROLLS_BACK))
        REQUIRE(settings_set(&spec.settings, KEY_FROM, "snapshot", NULL, &error) >= 0);
    return spec;
}

/* The sandbox's pause gets the same saved state as the snapshot that it goes back to. */
static int make_pause(Input saved_sandbox, Input saved_executions) {
    REQUIRE(file_replace(fuzz_folder, part_names[PART_SANDBOX], 0644, saved_sandbox.at, saved_sandbox.left) >=
            0);
    REQUIRE(file_replace(fuzz_folder, part_names[PART_EXECUTIONS], 0644, saved_executions.at,
                         saved_executions.left) >= 0);
    return dup(fuzz_folder);
}

/* Makes what root would hand over. */
static Handover make_handover(uint8_t options, Input saved_sandbox, Input saved_executions) {
    static const Input nothing = {(const uint8_t *)"", 0};
    static const uint8_t data[MIB];
    Handover handover = HANDOVER_EMPTY;

    handover.spec = make_spec(options);
    handover.machine = (Machine){
        .memory = MIB, .restored = !spec_boots(&handover.spec), .has_network = options & HAS_NETWORK};
    handover.started = world.clock;
    handover.files.run_data = dup(fuzz_folder);
    handover.files.saves = dup(fuzz_folder);
    handover.files.scratch = memory_file(nothing);
    handover.files.workspace = memory_file(nothing);
    REQUIRE(ftruncate(handover.files.workspace, DISK_SIZE) == 0);
    /* This much data makes the disk worth trimming. */
    if (options & HAS_FILES)
        REQUIRE(pwrite_all(handover.files.workspace, data, sizeof data, 0) >= 0);
    handover.files.punchable[GUEST_DISK_WORKSPACE] = dup(handover.files.workspace);
    if (spec_is_rollback(&handover.spec))
        handover.pause = make_pause(saved_sandbox, saved_executions);
    if (options & FROM_PAUSED) {
        handover.saved_sandbox = memory_file(saved_sandbox);
        handover.saved_executions = memory_file(saved_executions);
    } else
        handover.writable_workspace = dup(handover.files.workspace);

    /* This descriptor never becomes readable, so the VMM lives until the script says otherwise. */
    handover.jail.pidfd = eventfd(0, EFD_CLOEXEC);
    handover.jail.console = make_socket_pair(&world.console);
    handover.jail.link_listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    REQUIRE(socket_listen(handover.jail.link_listener, link_path().text, geteuid()) >= 0);
    return handover;
}

static void start(uint8_t options, Input saved_sandbox, Input saved_executions) {
    Error error = {0};

    world = (World){
        .clock = DAY,
        .agent.fd = -1,
        .front = -1,
        .may_have_exited = options & FROM_PAUSED,
        .may_have_saved_errno = options & FROM_PAUSED,
    };
    for (size_t i = 0; i < CLIENT_COUNT; i++)
        world.clients[i].fd = -1;
    REQUIRE(sd_event_default(&world.loop) >= 0);

    Handover handover = make_handover(options, saved_sandbox, saved_executions);
    supervisor_init(&handover);
    int r = supervisor_start(&handover, &error);
    if (!accepted(r, &error)) {
        /* Only a saved state can be wrong. Any other failure would leave the rest of the script untested. */
        REQUIRE(options & FROM_PAUSED);
        lifecycle_end(outcome_failed(&error));
    }
    connect_agent();
}

/* However the script has left the sandbox, the VMM's death and some time must end it. */
static void finish(void) {
    lifecycle_on_vmm_exit("its VMM exited");
    run_until_quiet();
    world.clock += HOUR;
    REQUIRE(lifecycle_is_over());
    REQUIRE(channel_count() == 0);
    REQUIRE((unsigned)report_ending() <= UINT8_MAX);

    supervisor_done();
    for (size_t i = 0; i < CLIENT_COUNT; i++)
        link_done(&world.clients[i]);
    link_done(&world.agent);
    fd_close(&world.console);
    fd_close(&world.front);
    sd_event_unref(world.loop);
}

/* The steps of a script */

/* The step's next byte chooses the client, which connects if it has not yet. */
static Link *take_client(Input *step) {
    Link *link = &world.clients[take_byte(step) % CLIENT_COUNT];
    Client *client;
    int theirs;

    if (link->fd >= 0)
        return link;
    link_init(link, make_socket_pair(&theirs), LINK_PAYLOAD_MAX);
    REQUIRE(control_add_client(theirs, &client) >= 0);
    return link;
}

/* The step has a byte each for the type, the channel and the stream, and then the payload. A channel from 128
 * up is a tunnel or a port. The stream's byte also says how many times 4K of zeroes follow the payload. */
static FrameType send_frame(Link *link, Input step) {
    static const uint8_t zeroes[LINK_CHUNK];
    auto_buffer Buffer payload = {0};

    FrameType type = take_byte(&step) % 32;
    uint32_t channel = take_byte(&step);
    uint8_t stream = take_byte(&step);
    size_t padding = (size_t)(stream / STREAM_COUNT) * 4 * KIB;
    if (channel >= 128)
        channel = TUNNEL_BIT | (channel - 128);

    collect(step.at, step.left, &payload);
    collect(zeroes, MIN(padding, sizeof zeroes), &payload);
    link_send(link, type, channel, stream % STREAM_COUNT, buffer_data(&payload), buffer_size(&payload));
    return type;
}

static void send_agent_frame(Input step) {
    static const char feature[] = "feature=errno";

    FrameType type = send_frame(&world.agent, step);
    if (type == FRAME_EXIT)
        world.may_have_exited = true;
    if (type == FRAME_DONE && memmem(step.at, step.left, feature, strlen(feature)))
        world.may_have_errno_feature = true;
}

/* Raw bytes can add up to any frame. */
static void send_agent_bytes(Input step) {
    world.may_have_exited = true;
    world.may_have_errno_feature = true;
    collect(step.at, step.left, &world.agent.out);
}

static void send_client_frame(Input step) {
    Link *client = take_client(&step);

    (void)send_frame(client, step);
}

static void send_request(Input step) {
    Link *client = take_client(&step);

    link_send(client, FRAME_MESSAGE, 0, 0, step.at, step.left);
}

static void answer_tunnel(Input answer) {
    auto_close int connection = -1;
    Piece piece;

    if (broker_receive(world.front, &piece, &connection) >= 0)
        (void)write_all(connection, answer.at, answer.left);
}

static void report_refusal(Input step) {
    Refusal refusal = {0};

    memcpy(&refusal, step.at, MIN(step.left, sizeof refusal));
    refusals_note(&refusal);
}

static void finish_work(bool fails) {
    BlockingWork work = TAKE(world.work);
    Error error = {0};
    int r;

    if (!work)
        return;
    if (fails)
        r = error_set(&error, EIO, "it failed");
    else
        r = work(&error);
    if (!lifecycle_is_ending())
        world.on_work_done(r, &error);
}

static void take_step(Input step) {
    switch (take_byte(&step)) {
    case 'a':
        send_agent_frame(step);
        break;
    case 'A':
        send_agent_bytes(step);
        break;
    case 'c':
        send_client_frame(step);
        break;
    case 'm':
        send_request(step);
        break;
    case 'x':
        link_done(&world.clients[take_byte(&step) % CLIENT_COUNT]);
        break;
    case 'n':
        connect_agent();
        break;
    case 'f':
        answer_tunnel(step);
        break;
    case 'k':
        (void)write_all(world.console, step.at, step.left);
        break;
    case 'r':
        report_refusal(step);
        break;
    case 't':
        world.clock += SECOND << (take_byte(&step) % 16);
        break;
    case 'w':
        finish_work(step.left > 0);
        break;
    case 'v':
        lifecycle_on_vmm_exit("its VMM exited");
        break;
    }
}

void fuzz_one(Input input) {
    uint8_t options = take_byte(&input);
    Input saved_sandbox = take_until(&input, '\n');

    /* The script's own bytes serve as the saved files of the executions. */
    start(options, saved_sandbox, input);
    run_until_quiet();
    for (unsigned i = 0; i < STEPS_MAX && input.left > 0 && !lifecycle_is_over(); i++) {
        take_step(take_until(&input, '\n'));
        run_until_quiet();
    }
    finish();
}
