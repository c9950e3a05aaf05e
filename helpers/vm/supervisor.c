/* The supervisor's main loop, which runs without root.
 *
 * A process supervises one sandbox. Each file in this folder keeps its own part of that sandbox's state in a
 * private structure, and other files change it only through the functions in its header.
 *
 * An event handler changes state and queues frames, and waits for no peer. After each event the loop settles:
 * it calls the *_settle() functions, which check the deadlines, flush the links and free the clients that
 * have gone. So a deadline is a plain number that neither the guest nor a daemon-reload can move. */
#include "supervisor.h"

#include <fcntl.h>
#include <signal.h>

#include <systemd/sd-event.h>

#include "agent-features.h"
#include "agent-link.h"
#include "broker-tunnels.h"
#include "channel-table.h"
#include "confine.h"
#include "context-table.h"
#include "control-server.h"
#include "early-claim.h"
#include "execution-history.h"
#include "execution-token.h"
#include "expiry.h"
#include "guest-console.h"
#include "guest-identity.h"
#include "guest-network.h"
#include "guest-ports.h"
#include "guest-volumes.h"
#include "image-start.h"
#include "lifecycle.h"
#include "lost-executions.h"
#include "main-command.h"
#include "owning-client.h"
#include "paths.h"
#include "pool-wait.h"
#include "receiver.h"
#include "refusals.h"
#include "reporting.h"
#include "salvage-relay.h"
#include "sandbox-labels.h"
#include "sandbox-spec.h"
#include "save-disks.h"
#include "saved-state.h"
#include "shell-table.h"
#include "sleep.h"
#include "status-line.h"
#include "syscall-filter.h"
#include "transfer.h"
#include "update-request.h"
#include "usage-total.h"
#include "vmm-memory.h"
#include "vmm-process.h"
#include "workspace-upload.h"
#include "writeback.h"

/* The system calls of the supervisor, and of sbx-front and sbx-salvage, which inherit this filter and add
 * narrower ones. The filter reduces the kernel's attack surface. It cannot look at paths, so the private root
 * (root-setup.c) decides which files, sockets and programs can be reached.
 *
 * With these calls, a supervisor that was taken over can still:
 * - create, rename and remove files in its record, its folder for saves and its VMM's control folder;
 * - write to its own guest's disks;
 * - send messages to the broker, sbx-sleep, the journal and systemd's socket for notifications;
 * - fork, and run a program in its root, which gains no privileges and stays under this filter;
 * - change the limits of other processes of its own uid, which are all this job's, with prlimit64;
 * - read its own VMM's memory;
 * - use the descriptors that root opened for it, which include a netlink socket if the job has a network.
 *
 * It cannot call kill, ptrace, ioctl, bind, listen, mount, chroot, setns or unshare, change its ids or a
 * file's owner, make a folder, a link or a setuid file, or open a socket of another family with socket().
 * The filter refuses a clone into a new user namespace, and the other namespaces need a capability. */
#define ALLOWED_CALLS                                                                                        \
    "accept4 access alarm arch_prctl brk clock_gettime clone close close_range connect copy_file_range "     \
    "dup2 epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait execve exit_group faccessat "          \
    "faccessat2 fadvise64 fallocate-punch fchdir fchmod fcntl fstat fstatfs ftruncate futex getegid "        \
    "geteuid getgid getpid "                                                                                 \
    "getrandom getsockopt gettid getuid lseek madvise memfd_create mmap mprotect mremap munmap newfstatat "  \
    "openat pipe2 poll ppoll prctl pread64 prlimit64 pwrite64 read recvfrom recvmsg renameat "               \
    "restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn seccomp sendmsg sendto set_robust_list "  \
    "set_tid_address setsockopt shutdown socket socketpair sync_file_range unlinkat wait4 waitid write "     \
    "writev"

/* The unit's memory.events, or -1 on a host without the memory controller. */
static int memory_events = -1;

void supervisor_init(const Handover *handover) {
    sandbox_spec_init(&handover->spec, &handover->machine, &handover->files);
    lifecycle_init(handover->started);
    expiry_init();
    sandbox_labels_init();
    vmm_process_init(&handover->jail);
    vmm_memory_init(&handover->memory);
    usage_total_init(handover->jail.unit_cgroup);
    guest_console_init(handover->jail.console);
    agent_link_init(handover->jail.link_listener);
    workspace_upload_init(handover->writable_workspace);
    status_line_invalidate();
}

/* The receiver is the owning client of a sandbox that a job file started. */
static int admit_receiver(int connection, Error *error) {
    Client *client;

    int r = receiver_await_greeting(connection, error);
    if (r < 0)
        return r;
    r = control_add_client(connection, &client);
    if (r < 0)
        return error_system(error, r, "cannot set up the event loop");
    owning_client_set_receiver(client);
    return 0;
}

static int watch_descriptors(int control_listener, int unit_cgroup) {
    int r = guest_console_watch();
    if (r < 0)
        return r;
    r = vmm_process_watch();
    if (r < 0)
        return r;
    r = agent_link_watch();
    if (r < 0)
        return r;
    memory_events = openat(unit_cgroup, "memory.events", O_RDONLY | O_CLOEXEC);
    r = writeback_watch(memory_events);
    if (r < 0)
        return r;
    if (control_listener < 0)
        return 0;
    return control_watch(control_listener);
}

int supervisor_start(const Handover *handover, Error *error) {
    auto_close int saved_sandbox = handover->saved_sandbox, saved_executions = handover->saved_executions;
    auto_close int pause = handover->pause;

    int r = vmm_process_await_exec(error);
    if (r < 0)
        return r;
    lifecycle_on_vmm_spawned();

    r = watch_descriptors(handover->control_listener, handover->jail.unit_cgroup);
    if (r < 0)
        return error_system(error, r, "cannot set up the event loop");
    if (handover->receiver >= 0) {
        r = admit_receiver(handover->receiver, error);
        if (r < 0)
            return r;
    }

    vmm_process_restore_guest();
    if (handover->network.proxy >= 0) {
        r = guest_network_start(&handover->network, error);
        if (r < 0)
            return r;
    }
    if (saved_sandbox < 0)
        return 0;
    if (sandbox_spec()->boots_built_image)
        return image_start_read_config(saved_sandbox, error);
    if (spec_is_rollback(sandbox_spec()))
        return saved_state_read_for_rollback(pause, saved_sandbox, saved_executions, error);
    return saved_state_read(saved_sandbox, saved_executions, error);
}

static usec_t earlier(usec_t a, usec_t b) {
    return MIN(a, b);
}

/* Returns the next deadline. The links are flushed last, because the steps before them queue frames. */
static usec_t settle_once(usec_t current) {
    save_settle(current);
    usec_t next = control_settle_requests(current);
    next = earlier(next, save_disks_settle(current));
    next = earlier(next, channels_settle(current));
    transfer_settle();
    salvage_settle();
    next = earlier(next, sleep_settle(current));
    next = earlier(next, pool_wait_settle(current));
    next = earlier(next, lifecycle_settle(current));
    next = earlier(next, agent_link_settle(current));
    guest_ports_settle();
    next = earlier(next, execution_token_settle(current));
    control_settle();
    return next;
}

usec_t supervisor_settle(void) {
    usec_t current = now(CLOCK_MONOTONIC), next;
    unsigned clients;

    /* Removing a client can end the sandbox or kill a channel, so the other steps then run again. */
    do {
        clients = control_client_count();
        next = settle_once(current);
    } while (clients != control_client_count());

    next = earlier(next, status_line_settle(current));
    return time_until(next, current);
}

void supervisor_done(void) {
    control_done();
    channels_done();
    execution_history_done();
    lost_executions_done();
    shells_done();
    contexts_done();
    execution_token_done();
    broker_tunnels_close();
    guest_ports_close();
    salvage_done();
    save_done();
    save_disks_done();
    sleep_done();
    main_command_done();
    image_start_done();
    early_claim_done();
    owning_client_done();
    pool_wait_done();
    workspace_upload_close();
    refusals_done();
    sandbox_labels_done();
    updates_done();
    guest_identity_done();
    guest_volumes_done();
    agent_features_done();
    agent_link_done();
    guest_console_done();
    writeback_done();
    fd_close(&memory_events);
    vmm_memory_done();
    vmm_process_done();
    status_line_done();
    reporting_done();
    sandbox_spec_done();
}

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    if (save_pause_is_stored())
        lifecycle_end(save_outcome_of_pause());
    else
        lifecycle_end(outcome_vanished(
            "stopped", "it was stopped by its owner, by an admin or by a shutdown of the host"));
    return 0;
}

static int make_event_loop(sd_event **loop) {
    int r = sd_event_default(loop);
    if (r < 0)
        return r;
    r = sd_event_add_signal(*loop, NULL, SIGTERM, on_stop_signal, NULL);
    if (r < 0)
        return r;
    return sd_event_add_signal(*loop, NULL, SIGINT, on_stop_signal, NULL);
}

static void run_event_loop(sd_event *loop) {
    Error error = {0};

    for (;;) {
        usec_t timeout = supervisor_settle();
        if (lifecycle_is_over())
            return;
        int r = sd_event_run(loop, timeout);
        if (r < 0) {
            error_system(&error, r, "the supervisor's event loop failed");
            lifecycle_end(outcome_vanished("vm_died", error.message));
            return;
        }
    }
}

/* Fails only before the event loop has run. */
static int supervise(const Handover *handover, Error *error) {
    sd_event *loop;

    /* The supervisor and sbx-front find the broker's socket in their current folder. */
    if (chdir(SBX_BROKER_SOCKET_DIR) < 0)
        return error_system(error, errno, "cannot enter " SBX_BROKER_SOCKET_DIR);
    int r = make_event_loop(&loop);
    if (r < 0)
        return error_system(error, r, "cannot set up the event loop");
    r = confine_system_calls(ALLOWED_CALLS);
    if (r < 0)
        return error_system(error, r, "cannot install the supervisor's seccomp filter");
    r = supervisor_start(handover, error);
    if (r < 0)
        return r;
    r = pool_wait_begin(handover->network.gate, error);
    if (r < 0)
        return r;
    run_event_loop(loop);
    return 0;
}

int supervisor_run(const Handover *handover, const Error *failure) {
    Error error = {0};

    assert_unprivileged();
    supervisor_init(handover);
    if (failure)
        lifecycle_end(outcome_failed(failure));
    else if (supervise(handover, &error) < 0)
        lifecycle_end(outcome_failed(&error));
    return report_ending();
}
