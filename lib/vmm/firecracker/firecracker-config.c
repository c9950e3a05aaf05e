/* Writes Firecracker's configuration file. This runs with the VMM's uid. */
#include "firecracker-config.h"

#include "arch.h"
#include "confine.h"
#include "file.h"
#include "firecracker-limits.h"
#include "network.h"
#include "volume-mount.h"

#define GUEST_CID 3

/* With the default cache type, Firecracker ignores a guest's flushes. */
static json_t *drive(const Machine *machine, const char *name, bool read_only, bool is_durable) {
    json_t *limiter = firecracker_disk_limiter(machine);

    return json_pack("{s:s,s:s,s:b,s:b,s:o,s:s*}", "drive_id", name, "path_on_host", name, "is_root_device",
                     false, "is_read_only", read_only, "rate_limiter", limiter, "cache_type",
                     is_durable ? "Writeback" : NULL);
}

static json_t *drives(const Machine *machine) {
    auto_json json_t *list = json_array();

    for (VmmDisk disk = 0; disk < VMM_DISK_COUNT; disk++) {
        bool read_only = disk == VMM_DISK_BASE;

        if (json_array_append_new(list, drive(machine, vmm_disk_names[disk], read_only, false)) < 0)
            return NULL;
    }
    for (unsigned i = 0; i < machine->volumes; i++) {
        bool writable = machine->writable_volumes & (1U << i);

        if (json_array_append_new(list, drive(machine, volume_drive_name(i).text, !writable, writable)) < 0)
            return NULL;
    }
    return TAKE(list);
}

static json_t *interfaces(const Machine *machine) {
    if (!machine->has_network)
        return json_array();
    return json_pack("[{s:s,s:s,s:o,s:o}]", "iface_id", FIRECRACKER_INTERFACE, "host_dev_name", NETWORK_TAP,
                     "rx_rate_limiter", firecracker_network_limiter(machine), "tx_rate_limiter",
                     firecracker_network_limiter(machine));
}

int firecracker_write_config(const Machine *machine, int kvm) {
    auto_json json_t *cpu = NULL;

    assert_unprivileged();
    int r = arch_firecracker_cpu_template(kvm, &cpu);
    if (r < 0)
        return r;

    auto_free char *arguments = vmm_kernel_arguments(machine, "vsock");
    json_t *boot = json_pack("{s:s,s:s,s:s}", "kernel_image_path", VMM_KERNEL, "initrd_path", VMM_INITRD,
                             "boot_args", arguments);
    json_t *size = json_pack("{s:i,s:I}", "vcpu_count", machine->vcpus, "mem_size_mib",
                             (json_int_t)(machine->memory / MIB));
    json_t *vsock = json_pack("{s:i,s:s}", "guest_cid", GUEST_CID, "uds_path", "link");
    /* The balloon is never inflated. The guest only uses it to report memory that is free. */
    json_t *balloon =
        json_pack("{s:i,s:b,s:b}", "amount_mib", 0, "deflate_on_oom", false, "free_page_reporting", true);
    auto_json json_t *config =
        json_pack("{s:o,s:o,s:o,s:o,s:o,s:O,s:o}", "network-interfaces", interfaces(machine), "boot-source",
                  boot, "machine-config", size, "vsock", vsock, "drives", drives(machine), "cpu-config", cpu,
                  "balloon", balloon);

    return json_write_file(AT_FDCWD, FIRECRACKER_CONFIG_FILE, 0444, config);
}
