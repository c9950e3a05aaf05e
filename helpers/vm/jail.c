/* Runs as root: builds the VMM's jail and starts the VMM in it. */
#include "jail.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "file.h"
#include "message.h"
#include "paths.h"
#include "private-root.h"
#include "process.h"
#include "snapshot.h"
#include "unix-socket.h"
#include "volume-mount.h"

/* Under memory pressure the kernel should kill the VMM, so that the supervisor survives to report it. */
#define VMM_OOM_SCORE "1000"

typedef struct VmmChild {
    const Spec *spec;
    const Machine *machine;
    int link_listener, report;
} VmmChild;

static int bind_files(const Spec *spec, const Machine *machine, Error *error) {
    bool restored = machine->restored;
    JobPath job = job_path(SBX_JAILS_DIR, spec->slot.name, "");
    const struct {
        const char *folder, *file, *name_in_jail;
        bool needed, writable;
    } table[] = {
        {spec->image.path, IMAGE_KERNEL, VMM_KERNEL, .needed = !restored},
        {job.text, JAIL_INITRD, VMM_INITRD, .needed = !restored},
        {job.text, part_names[PART_STATE], VMM_STATE, .needed = restored},
        {job.text, part_names[PART_MEMORY], VMM_MEMORY, .needed = restored},
        {job.text, SNAPSHOT_CHANGES, VMM_CHANGES, .needed = machine->has_changes},
        {job.text, JAIL_BASE, vmm_disk_names[VMM_DISK_BASE], .needed = true},
        {job.text, JAIL_DUMP, VMM_DUMP, .needed = spec->vmm->needs_dump, .writable = true},
        {job.text, JAIL_SCRATCH, vmm_disk_names[VMM_DISK_SCRATCH], .needed = true, .writable = true},
        {job.text, JAIL_WORKSPACE, vmm_disk_names[VMM_DISK_WORKSPACE], .needed = true, .writable = true},
    };

    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (!table[i].needed)
            continue;
        auto_free char *source = text_format("%s/%s", table[i].folder, table[i].file);
        if (!source)
            return error_oom(error);
        BindingAccess access = table[i].writable ? BINDING_WRITE : BINDING_READ;
        int r = private_root_bind(&(Binding){source, table[i].name_in_jail, access}, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* The mount is what keeps a VMM from writing to a read-only volume, because the disk's mode would let it. */
static int bind_volumes(const Spec *spec, const Machine *machine, Error *error) {
    for (unsigned i = 0; i < machine->volumes; i++) {
        Formatted name = volume_drive_name(i);
        JobPath source = job_path(SBX_JAILS_DIR, spec->slot.name, name.text);
        BindingAccess access = machine->writable_volumes & (1U << i) ? BINDING_WRITE : BINDING_READ;

        int r = private_root_bind(&(Binding){source.text, name.text, access}, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Mounts the tmpfs, and enters the folder in it that will be the VMM's root. */
static int enter_empty_root(const Vmm *vmm, uid_t uid, Error *error) {
    auto_free char *root = NULL;

    int r = private_root_begin(error);
    if (r < 0)
        return r;
    r = vmm->locate_root(&root, error);
    if (r < 0)
        return r;
    r = dir_make(root, 0755);
    if (r < 0)
        return error_system(error, r, "cannot make the jail's root");
    if (chdir(root) < 0)
        return error_system(error, errno, "cannot enter the jail's root");
    if (chown(".", uid, uid) < 0)
        return error_system(error, errno, "cannot give the jail's root to the VMM");
    return 0;
}

/* The supervisor cannot enter the jail's root, so it is sent a descriptor of this folder alone. */
static int share_control_folder(int report) {
    if (mkdir(VMM_CONTROL, 0777) < 0)
        return -errno;
    auto_close int control = dir_open_detached(AT_FDCWD, VMM_CONTROL);
    if (control < 0)
        return control;
    return datagram_send(report, json_object(), control);
}

static int restrict_process(const VmmChild *child, Error *error) {
    process_reset_signals();
    if (setsid() < 0)
        return error_system(error, errno, "cannot give the VMM a session of its own");
    if (close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return error_system(error, errno, "cannot set up the VMM's descriptors");
    int r = file_write(AT_FDCWD, "/proc/self/oom_score_adj", VMM_OOM_SCORE);
    if (r < 0)
        return error_system(error, r, "cannot set the VMM's OOM score");

    /* Without this limit, a VMM that was taken over could grow its disks until the host's is full. */
    rlim_t disk = roundup(child->spec->settings.of[KEY_DISK].number, MIB);
    rlim_t largest = MAX(disk, child->machine->memory);
    for (unsigned i = 0; i < child->machine->volumes; i++)
        if (child->machine->writable_volumes & (1U << i))
            largest = MAX(largest, json_get_number(json_array_get(child->spec->volumes, i), "size_bytes", 0));
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){largest, largest}) < 0)
        return error_system(error, errno, "cannot limit the size of the VMM's files");
    return 0;
}

/* Returns only on failure. */
static int become_vmm(const VmmChild *child, Error *error) {
    const Machine *machine = child->machine;

    int r = restrict_process(child, error);
    if (r < 0)
        return r;
    r = enter_empty_root(child->spec->vmm, machine->uid, error);
    if (r < 0)
        return r;
    r = bind_files(child->spec, machine, error);
    if (r < 0)
        return r;
    r = bind_volumes(child->spec, machine, error);
    if (r < 0)
        return r;
    /* The supervisor has a descriptor of the same socket, and accepts on it from outside the jail. */
    r = socket_listen(child->link_listener, VMM_LINK_SOCKET, machine->uid);
    if (r < 0)
        return error_system(error, r, "cannot make the link's socket");

    /* The supervisor has another uid, and must be able to use the folder and the VMM's socket in it. */
    umask(0);
    r = share_control_folder(child->report);
    if (r < 0)
        return error_system(error, r, "cannot make the jail's " VMM_CONTROL " folder");
    return child->spec->vmm->exec(machine, error);
}

static int run_vmm_child(void *userdata) {
    const VmmChild *child = userdata;
    Error error = {0};

    (void)become_vmm(child, &error);
    (void)datagram_send(child->report, message_from_error(&error), -1);
    return EXIT_FAILURE;
}

/* Returns a descriptor of the VMM's cgroup. */
static int make_cgroup(const char *job, Jail *jail, Error *error) {
    auto_close int unit = job_open_cgroup(job, error);
    if (unit < 0)
        return unit;
    jail->unit_cgroup = dir_open_detached(unit, ".");
    if (jail->unit_cgroup < 0)
        return error_system(error, jail->unit_cgroup, "cannot open the unit's cgroup");

    /* A template's unit runs two VMMs in turn. The second needs a new cgroup, because some kernels kill a
     * process that is born in one whose cgroup.kill has been used. */
    if (job_is_template(job))
        (void)unlinkat(jail->unit_cgroup, VMM_CGROUP, AT_REMOVEDIR);
    if (mkdirat(jail->unit_cgroup, VMM_CGROUP, 0755) < 0 && errno != EEXIST)
        return error_system(error, errno, "cannot make a cgroup for the VMM");
    jail->kill_switch = openat(jail->unit_cgroup, VMM_CGROUP "/cgroup.kill", O_WRONLY | O_CLOEXEC);
    if (jail->kill_switch < 0)
        return error_system(error, errno,
                            "cannot open the VMM's cgroup.kill (Linux 5.14 or later is needed)");
    int cgroup = dir_open(jail->unit_cgroup, VMM_CGROUP);
    if (cgroup < 0)
        return error_system(error, cgroup, "cannot open the VMM's cgroup");
    return cgroup;
}

static int spawn_child(const Spec *spec, const Machine *machine, int cgroup, Jail *jail) {
    uint64_t namespaces = CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
    int ends[2];

    /* The unit's network namespace is the supervisor's too, so the VMM shares it only if it must. */
    if (!machine->has_network)
        namespaces |= CLONE_NEWNET;

    jail->link_listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (jail->link_listener < 0)
        return -errno;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    jail->report = ends[0];
    auto_close int report = ends[1];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    jail->console = ends[0];
    auto_close int console = ends[1];
    /* Standard input is an empty pipe. A VMM cannot wait on /dev/null, and would spin or complain. */
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    auto_close int input = ends[0];
    close(ends[1]);

    return process_spawn(&(Spawn){
        .function = run_vmm_child,
        .userdata = &(VmmChild){spec, machine, jail->link_listener, report},
        .stdio = (int[]){input, console, console},
        .cgroup = &cgroup,
        .namespaces = namespaces,
        .ret_pidfd = &jail->pidfd,
    });
}

int jail_spawn_vmm(const Spec *spec, const Machine *machine, Jail *jail, Error *error) {
    auto_close int cgroup = make_cgroup(spec->slot.name, jail, error);
    if (cgroup < 0)
        return cgroup;

    int r = spawn_child(spec, machine, cgroup, jail);
    if (r < 0) {
        error_system(error, r, "cannot start the VMM");
        return error_reason(error, r, "boot_failed");
    }
    return r;
}
