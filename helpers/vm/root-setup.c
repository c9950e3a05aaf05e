/* Runs as root: opens the job's files and sockets, and starts the receiver, the proxy and the VMM.
 * Then it leaves the host's file system for a private root.
 *
 * This file only opens descriptors. What lies behind them is read after root has been given up. */
#include "root-setup.h"

#include <sys/file.h>
#include <sys/socket.h>

#include <linux/netlink.h>

#include "arch.h"
#include "confine.h"
#include "file.h"
#include "filter-log.h"
#include "guest-quota.h"
#include "host-namespace.h"
#include "network.h"
#include "paths.h"
#include "private-root.h"
#include "process.h"
#include "receiver-spawn.h"
#include "run-store.h"
#include "snapshot-store.h"
#include "unix-socket.h"
#include "volume.h"

/* All that the supervisor and its children see of the host, beside the job's own folder in SBX_JOBS_DIR.
 *
 * The two programs are bound as files, so an upgrade leaves the supervisor the versions that match it. The
 * sockets of the broker and the journal are bound by their folders, because a restart of a socket unit makes
 * a new socket. systemd keeps its socket for notifications for as long as it runs. */
/* clang-format off */
#define SUPERVISOR_BINDINGS                                                                                  \
    {ARCH_LIBRARY_DIR "/", .access = BINDING_EXECUTE},                                                       \
    {ARCH_LIBRARY_DIR "/", ARCH_LOADER_DIR, BINDING_EXECUTE},                                                     \
    {SBX_FRONT, .access = BINDING_EXECUTE},                                                                  \
    {SBX_SALVAGE, .access = BINDING_EXECUTE},                                                                \
    {SBX_BROKER_SOCKET_DIR "/", .access = BINDING_READ},                                                     \
    {"/run/systemd/journal/", .access = BINDING_READ},                                                       \
    {"/run/systemd/notify", .access = BINDING_READ}
/* clang-format on */

static int open_run_record(Handover *handover, Error *error) {
    const Slot *slot = &handover->spec.slot;
    auto_json json_t *info = NULL;

    auto_close int run = run_find(slot->name, slot->invocation, 0, &info);
    if (run < 0)
        return error_system(error, run, "cannot open the run's record");
    handover->files.run_data = dir_open(run, RUN_DATA);
    if (handover->files.run_data < 0)
        return error_system(error, handover->files.run_data, "cannot open the run's record");

    /* systemd-tmpfiles leaves a locked folder alone, however old. The lock lasts until this process exits. */
    (void)flock(take_fd(&run), LOCK_SH | LOCK_NB);
    return 0;
}

/* The proxy is a program of its own and not a fork, because this process's memory holds the job's secrets. */
static int spawn_proxy(const char *job) {
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    auto_close int ours = ends[0], theirs = ends[1];

    int r = process_spawn(&(Spawn){
        .program = PROXY_PROGRAM,
        .argv = (char *[]){PROXY_PROGRAM, (char *)job, NULL},
        .stdio = (int[]){theirs, STDOUT_FILENO, STDERR_FILENO},
    });
    if (r < 0)
        return r;
    return take_fd(&ours);
}

/* Runs in a child, whose exit code is 0 or an errno. */
static int subscribe_without_root(void *userdata) {
    const Handover *handover = userdata;
    uid_t uid = slot_supervisor_uid(&handover->spec.slot);

    int r = confine_user_with_capabilities(uid, uid, CAPABILITY(CAP_NET_ADMIN));
    if (r < 0)
        return -r;
    return -filter_log_subscribe(handover->network.filter_log);
}

static int set_up_network(Handover *handover, Error *error) {
    JobNetwork *network = &handover->network;

    network->filter_log = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    int pid = process_spawn(&(Spawn){.function = subscribe_without_root, .userdata = handover});
    int code = pid < 0 ? pid : process_wait(pid);
    if (code != 0)
        return error_system(error, code, "cannot listen to the job's filter");
    network->device_counts = open("/proc/self/net/dev", O_RDONLY | O_CLOEXEC);
    if (network->device_counts < 0)
        return error_system(error, errno, "cannot open the counts of the job's traffic");
    if (handover->spec.slot.pooled) {
        network->gate = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (network->gate < 0)
            return error_system(error, errno, "cannot make a socket in the job's network");
    }
    network->proxy = spawn_proxy(handover->spec.slot.name);
    if (network->proxy < 0)
        return error_system(error, network->proxy, "cannot start the job's proxy");
    return 0;
}

static int open_files(Handover *handover, Error *error) {
    const Spec *spec = &handover->spec;
    JobFiles *files = &handover->files;
    bool was_used = start_is_from_used_guest(spec->start_kind);
    bool is_rehearsal = job_is_template(spec->slot.name) && handover->machine.restored;
    const struct {
        const char *name;
        int flags;
        int *ret_fd;
        bool needed;
    } table[] = {
        {JAIL_WORKSPACE, O_RDONLY, &files->workspace, true},
        {JAIL_SCRATCH, O_RDONLY, &files->scratch, true},
        {JAIL_WORKSPACE, O_WRONLY, &files->punchable[GUEST_DISK_WORKSPACE], true},
        {JAIL_SCRATCH, O_WRONLY, &files->punchable[GUEST_DISK_SCRATCH], true},
        {JAIL_DUMP, O_RDWR, &files->vmm_dump, spec->vmm->needs_dump},
        {JAIL_WORKSPACE, O_WRONLY, &handover->writable_workspace, !was_used},
        {part_names[PART_SANDBOX], O_RDONLY, &handover->saved_sandbox, was_used || spec->boots_built_image},
        {part_names[PART_EXECUTIONS], O_RDONLY, &handover->saved_executions, was_used},
        {part_names[PART_MEMORY], O_RDONLY, &files->rehearsed_memory, is_rehearsal},
    };

    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (!table[i].needed)
            continue;
        JobPath path = job_path(SBX_JAILS_DIR, spec->slot.name, table[i].name);
        *table[i].ret_fd = open(path.text, table[i].flags | O_CLOEXEC);
        if (*table[i].ret_fd < 0)
            return error_system(error, errno, "cannot open %s", path.text);
    }
    /* The supervisor reports a failure to open this when it tries to read from it. */
    if (spec_is_rollback(spec))
        handover->pause = dir_open_detached(
            AT_FDCWD, snapshot_path(spec->slot.owner, spec->slot.name, SNAPSHOT_PAUSED).text);
    files->saves = dir_open(AT_FDCWD, saves_path(spec->slot.name, "").text);
    if (files->saves < 0)
        return error_system(error, files->saves, "cannot open the folder for saves");
    return 0;
}

static int start_vmm(Handover *handover, Error *error) {
    if (handover->machine.restored) {
        int r = memory_files_open(handover->spec.slot.name, &handover->memory, error);
        if (r < 0)
            return r;
    }
    handover->machine.has_changes = handover->memory.changes >= 0;
    int pid = jail_spawn_vmm(&handover->spec, &handover->machine, &handover->jail, error);
    if (pid < 0)
        return pid;
    int r = memory_opener_spawn(&handover->spec, pid, &handover->memory);
    return r < 0 ? error_system(error, r, "cannot start a process") : 0;
}

static int open_volumes(Handover *handover, Error *error) {
    const Spec *spec = &handover->spec;
    Machine *machine = &handover->machine;

    for (unsigned i = 0; i < MIN(json_array_size(spec->volumes), VOLUME_MOUNTS_MAX); i++) {
        JobPath path = job_path(SBX_JAILS_DIR, spec->slot.name, volume_drive_name(i).text);
        bool is_writable = attachment_drive_is_writable(json_array_get(spec->volumes, i));

        handover->files.volumes[i] = open(path.text, (is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);
        if (handover->files.volumes[i] < 0)
            return error_system(error, errno, "cannot open %s", path.text);
        machine->volumes++;
        if (is_writable)
            machine->writable_volumes |= 1U << i;
    }
    return 0;
}

static int listen_for_clients(Handover *handover, Error *error) {
    const Slot *slot = &handover->spec.slot;
    JobPath path = job_path(SBX_JOBS_DIR, slot->name, JOB_CONTROL);

    handover->control_listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (handover->control_listener < 0)
        return error_system(error, errno, "cannot listen on %s", path.text);
    int r = socket_listen(handover->control_listener, path.text, slot_present_owner(slot));
    if (r < 0)
        return error_system(error, r, "cannot listen on %s", path.text);

    /* The supervisor lets this group open the published ports, and do nothing else. */
    gid_t relays = handover->spec.relay_gid;
    if (relays != 0 && (chown(path.text, slot->owner, relays) < 0 || chmod(path.text, 0660) < 0))
        return error_system(error, errno, "cannot open %s to the relays of its ports", path.text);
    return 0;
}

int root_set_up(Handover *handover, Error *error) {
    const Spec *spec = &handover->spec;
    bool is_template = job_is_template(spec->slot.name);

    handover->started = now(CLOCK_MONOTONIC);
    handover->machine = vmm_machine(&spec->settings, spec->slot.vmm_uid);
    handover->machine.restored = !spec_boots(spec);
    handover->machine.has_unmasked_cpu = spec->has_unmasked_cpu;
    handover->machine.lacks_balloon = spec->lacks_balloon;

    int r = guest_quota_apply(spec, error);
    if (r < 0)
        return r;
    if (!is_template) {
        r = open_run_record(handover, error);
        if (r < 0)
            return r;
    }
    /* This fails if the unit is in the host's network namespace, where it could reach abstract sockets. */
    auto_close int host = network_open_host(error);
    if (host < 0)
        return host;
    if (spec->settings.of[KEY_RESULTS].text) {
        handover->receiver = receiver_spawn(spec, error);
        if (handover->receiver < 0)
            return handover->receiver;
    }
    if (handover->machine.has_network && !is_template) {
        r = set_up_network(handover, error);
        if (r < 0)
            return r;
    }
    r = open_files(handover, error);
    if (r < 0)
        return r;
    r = open_volumes(handover, error);
    if (r < 0)
        return r;
    r = start_vmm(handover, error);
    if (r < 0)
        return r;
    if (!is_template) {
        r = listen_for_clients(handover, error);
        if (r < 0)
            return r;
    }

    /* This comes last, so that it runs while the VMM starts. */
    JobPath folder = job_path(SBX_JOBS_DIR, spec->slot.name, "/");
    return private_root_make((Binding[]){SUPERVISOR_BINDINGS, {.source = folder.text}, {0}}, error);
}
