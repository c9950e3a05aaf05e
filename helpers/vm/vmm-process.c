/* Watches, controls and kills the VMM's process. */
#include "vmm-process.h"

#include <sys/wait.h>

#include <systemd/sd-event.h>

#include "blocking-work.h"
#include "file.h"
#include "guest-console.h"
#include "journal.h"
#include "lifecycle.h"
#include "message.h"
#include "sandbox-spec.h"
#include "save.h"
#include "snapshot.h"
#include "vmm-control.h"
#include "vmm-exit.h"
#include "vmm-memory.h"

typedef struct VmmProcess {
    const VmmControl *operations;
    VmmHandle handle;
    int unit_cgroup, kill_switch, jail_report;
    sd_event_source *exit_source;
} VmmProcess;

static VmmProcess vmm;

void vmm_process_init(const Jail *jail) {
    vmm = (VmmProcess){
        .operations = vmm_control_for(sandbox_spec()->vmm),
        .handle = {.process = jail->pidfd,
                   .control = -1,
                   .dump = sandbox_files()->vmm_dump,
                   .machine = sandbox_machine()},
        .unit_cgroup = jail->unit_cgroup,
        .kill_switch = jail->kill_switch,
        .jail_report = jail->report,
    };
}

void vmm_process_done(void) {
    vmm.exit_source = sd_event_source_disable_unref(vmm.exit_source);
    fd_close(&vmm.handle.process);
    fd_close(&vmm.handle.control);
    fd_close(&vmm.unit_cgroup);
    fd_close(&vmm.kill_switch);
    fd_close(&vmm.jail_report);
}

int vmm_process_await_exec(Error *error) {
    auto_close int report = take_fd(&vmm.jail_report);

    for (;;) {
        auto_json json_t *message = NULL;
        int *ret_control = vmm.handle.control < 0 ? &vmm.handle.control : NULL;

        /* If the child died without a word, its exit is noticed and reported later. */
        int r = datagram_receive(report, &message, ret_control);
        if (r < 0)
            return 0;
        r = message_to_error(message, error);
        if (r < 0) {
            error->reason[0] = '\0';
            return error_reason(error, r, "boot_failed");
        }
    }
}

static void report_filter_kill(const SystemCall *call) {
    /* If only the kernel knows the call, the teardown looks it up and logs the event. The supervisor cannot
     * read the journal. */
    if (!call->name[0] && save_make_mark(MARK_FILTER_KILL) >= 0)
        return;
    journal_log_filter_kill(call->name);
}

/* The exit status never decides the sandbox's status. A VMM exits with 0 even after its guest has panicked.
 */
static int on_vmm_exit(sd_event_source *source, int pidfd, uint32_t events, void *userdata) {
    siginfo_t info = {0};
    size_t log_size;

    (void)waitid(P_PIDFD, (id_t)pidfd, &info, WEXITED | WNOHANG);
    vmm.exit_source = sd_event_source_disable_unref(vmm.exit_source);
    guest_console_drain();
    const char *log = guest_console_vmm_log(&log_size);

    VmmExit exit = vmm_explain_exit(sandbox_spec()->vmm, &info, log, log_size);
    if (exit.killed_by_filter)
        report_filter_kill(&exit.call);
    if (exit.crashed)
        lifecycle_on_vmm_crash(exit.how);
    else
        lifecycle_on_vmm_exit(exit.how);
    return 0;
}

static int watch_log(void) {
    /* With no control folder, the child has died before it became the VMM. Its exit is reported later. */
    if (!sandbox_spec()->vmm->has_log || vmm.handle.control < 0)
        return 0;
    /* A FIFO that is also open for writing does not report its end before the VMM has opened it. */
    int log = openat(vmm.handle.control, VMM_LOG, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (log < 0)
        return -errno;
    return guest_console_watch_vmm_log(log);
}

int vmm_process_watch(void) {
    int r = watch_log();
    if (r < 0)
        return r;
    return sd_event_add_io(SD_EVENT_DEFAULT, &vmm.exit_source, vmm.handle.process, EPOLLIN, on_vmm_exit,
                           NULL);
}

static int load_guest(Error *error) {
    return vmm.operations->load(&vmm.handle, vmm_memory_apply_changes, error);
}

static void on_guest_loaded(int result, Error *error) {
    if (result < 0)
        lifecycle_fail_to_start("restored", error->message);
}

void vmm_process_restore_guest(void) {
    if (sandbox_machine()->restored && vmm.operations->load)
        blocking_work_start(load_guest, on_guest_loaded);
}

int vmm_process_stop(Error *error) {
    return vmm.operations->stop(&vmm.handle, error);
}

int vmm_process_save_state(int to_state, Error *error) {
    return vmm.operations->save_state(&vmm.handle, to_state, error);
}

int vmm_process_save(int to_state, int to_memory, Error *error) {
    return vmm.operations->save(&vmm.handle, sandbox_machine()->memory, to_state, to_memory, error);
}

int vmm_process_resume(bool saved, Error *error) {
    return vmm.operations->resume(&vmm.handle, saved, error);
}

void vmm_process_kill(void) {
    int rehearsed_memory = sandbox_files()->rehearsed_memory;

    /* Drop a rehearsed template's memory from the page cache while the VMM still lives. The kernel spares
     * mapped pages, so what remains is what a start uses, without what was merely read ahead. */
    if (rehearsed_memory >= 0)
        (void)posix_fadvise(rehearsed_memory, 0, 0, POSIX_FADV_DONTNEED);
    /* The guest is not asked to shut down, because a hostile one must have no say in when it stops. */
    if (vmm.kill_switch >= 0)
        (void)write_all(vmm.kill_switch, "1", 1);
}

bool vmm_process_was_oom_killed(void) {
    uint64_t kills = 0;

    int r = file_read_counter(vmm.unit_cgroup, "memory.events", "oom_kill ", &kills);
    return r >= 0 && kills > 0;
}
