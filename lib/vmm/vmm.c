/* Finds a VMM by its name, and derives the machine that it runs from a job's settings. */
#include "vmm.h"

#include "arch.h"
#include "file.h"
#include "grants.h"
#include "network.h"
#include "text.h"
#include "vmm-requirements.h"

/* Firecracker's block device takes one segment in a request, and a guest's pages are often scattered. */
#define SMALLEST_DISK_REQUEST (4 * KIB)

const char *const vmm_disk_names[VMM_DISK_COUNT] = {
    [VMM_DISK_BASE] = "base",
    [VMM_DISK_SCRATCH] = "scratch",
    [VMM_DISK_WORKSPACE] = "workspace",
};

/* The parts of a distribution's kernel that take long to start, and that no guest needs. A kernel ignores a
 * name that it does not have. */
static const char unneeded_initcalls[] =
    /* Drivers for devices that no guest has. */
    "nvme_core_init,nvme_init,sed_opal_init,init_tis,crb_acpi_driver_init,vga_arb_device_init,"
    /* A self-test, keys that are sealed by other keys, and the jitter source for the crypto API's generator
     * in FIPS mode. /dev/random and getrandom() do not use that source. */
    "crypto_kdf108_init,init_encrypted,jent_mod_init,"
    /* Aids for debugging the kernel itself: /sys/kernel/slab, two tracers, and the values of enums in the
     * formats of trace events. The events themselves and kprobes stay. */
    "slab_sysfs_init,init_blk_tracer,stack_trace_init,trace_eval_init";

static const Vmm *const vmms[] = {&vmm_firecracker, &vmm_qemu};

const Vmm *vmm_by_name(const char *name) {
    for (size_t i = 0; i < COUNT_OF(vmms); i++)
        if (str_equal(vmms[i]->name, name))
            return vmms[i];
    return NULL;
}

bool vmm_kvm_opens(void) {
    auto_close int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    return kvm >= 0;
}

uint64_t vmm_room(const Vmm *vmm, const Machine *machine, bool has_grants) {
    uint64_t overhead = vmm_requirements_for(vmm)->overhead(machine);
    uint64_t room = roundup(machine->memory + overhead, MIB);

    if (machine->has_network)
        room += NETWORK_OVERHEAD;
    if (has_grants)
        room += GRANTS_OVERHEAD;
    return room;
}

void vmm_raise_default_iops(Settings *settings) {
    uint64_t bandwidth = settings->of[KEY_DISK_BANDWIDTH].number;
    Setting *iops = &settings->of[KEY_DISK_IOPS];

    if (iops->origin)
        return;
    uint64_t needed = bandwidth == FOREVER ? FOREVER : howmany(bandwidth, SMALLEST_DISK_REQUEST);
    iops->number = MAX(iops->number, needed);
}

Machine vmm_machine(const Settings *settings, uid_t uid) {
    uint64_t bits = settings->of[KEY_NETWORK_BANDWIDTH].number;

    return (Machine){
        .has_network = network_wanted(settings),
        .network_bandwidth = bits == FOREVER ? FOREVER : bits / 8,
        .uid = uid,
        .emulated = settings->of[KEY_EMULATE].number,
        .vcpus = (unsigned)howmany(settings->of[KEY_VCPUS].number, 1000),
        .memory = roundup(settings->of[KEY_MEMORY].number, MIB),
        .disk_bandwidth = settings->of[KEY_DISK_BANDWIDTH].number,
        .disk_iops = settings->of[KEY_DISK_IOPS].number,
    };
}

char *vmm_kernel_arguments(const Machine *machine, const char *link) {
    char emulated[128] = "";

    if (machine->emulated)
        arch_emulated_kernel_arguments(emulated, sizeof emulated);
    /* An oops is made fatal, so that a damaged guest kernel cannot carry on and report a success. Mounts,
     * modules and changes to cgroups wait for RCU, which takes several timer ticks unless it is expedited. */
    return text_format("%s quiet panic=-1 oops=panic cryptomgr.notests nohibernate rcupdate.rcu_expedited=1 "
                       "initcall_blacklist=%s,%s sbx_link=%s sbx_network=%d %s",
                       arch_kernel_arguments, unneeded_initcalls, arch_unneeded_initcalls, link,
                       machine->has_network, emulated);
}
