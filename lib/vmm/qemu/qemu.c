/* Starts QEMU. It has no jailer, so root completes the jail here, enters it, and changes
 * to the VMM's uid. */
#include <sys/sysmacros.h>

#include "arch.h"
#include "confine.h"
#include "file.h"
#include "paths.h"
#include "private-root.h"
#include "qemu-command.h"
#include "qemu-control.h"
#include "vmm-requirements.h"

#define KVM_DEVICE makedev(10, 232)
#define TUN_DEVICE makedev(10, 200)

/* QEMU is linked dynamically, so its root also holds the shared libraries, and its firmware. */
static const Binding runtime_files[] = {
    {ARCH_LIBRARY_DIR "/", .access = BINDING_EXECUTE},
    {ARCH_LIBRARY_DIR "/", ARCH_LOADER_DIR, BINDING_EXECUTE},
    {SBX_LIBEXEC_DIR "/private-map.so", QEMU_PRELOAD_IN_JAIL, BINDING_EXECUTE},
    ARCH_QEMU_FIRMWARE,
    {0},
};

static int find_qemu(char **ret_path, Error *error) {
    if (program_find(ARCH_QEMU, ret_path) < 0)
        return error_set(error, ENOENT, "QEMU is not installed; run apt install " ARCH_QEMU_PACKAGE);
    return 0;
}

static int check_installed(Error *error) {
    auto_free char *qemu = NULL;
    return find_qemu(&qemu, error);
}

static const char *judge_version(const char *version) {
    return strverscmp(version, "7.2") < 0 ? "is older than 7.2" : NULL;
}

static uint64_t overhead(const Machine *machine) {
    uint64_t emulation = machine->emulated ? (QEMU_TRANSLATION_CACHE_MIB + 64) * MIB : 0;
    return 96 * MIB + 2 * MIB * machine->vcpus + machine->memory / 128 + emulation;
}

const VmmRequirements qemu_requirements = {
    .can_emulate = true,
    .check_installed = check_installed,
    .judge_version = judge_version,
    .overhead = overhead,
};

static int locate_root(char **ret_path, Error *error) {
    *ret_path = strdup(SBX_STAGE_DIR);
    if (!*ret_path)
        return error_oom(error);
    return 0;
}

/* The VMM gets device nodes of its own, so that it needs no membership of a group on the host. */
static int make_node(const char *folder, const char *path, dev_t device, uid_t uid) {
    int r = dir_make(folder, 0755);
    if (r < 0)
        return r;
    if (mknod(path, S_IFCHR | 0600, device) < 0)
        return -errno;
    return posix_result(chown(path, uid, uid));
}

static int make_nodes(const Machine *machine) {
    if (!machine->emulated) {
        int r = make_node("dev", "dev/kvm", KVM_DEVICE, machine->uid);
        if (r < 0)
            return r;
    }
    if (!machine->has_network)
        return 0;
    return make_node("dev/net", "dev/net/tun", TUN_DEVICE, machine->uid);
}

static int exec_qemu(const Machine *machine, Error *error) {
    auto_free char *qemu = NULL;

    int r = find_qemu(&qemu, error);
    if (r < 0)
        return r;
    r = make_nodes(machine);
    if (r < 0)
        return error_system(error, r, "cannot prepare QEMU's jail");
    r = private_root_bind(&(Binding){qemu, QEMU_PROGRAM_IN_JAIL, BINDING_EXECUTE}, error);
    if (r < 0)
        return r;
    r = private_root_enter(runtime_files, error);
    if (r < 0)
        return r;
    r = confine_user(machine->uid, machine->uid);
    if (r < 0)
        return error_system(error, r, "cannot change to the VMM's uid");
    return qemu_run_command(machine, error);
}

const Vmm vmm_qemu = {
    .name = "qemu",
    .program = ARCH_QEMU,
    .maps_changes = true,
    .locate_root = locate_root,
    .exec = exec_qemu,
};
