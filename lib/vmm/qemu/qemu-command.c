/* Builds QEMU's command line, and runs it. All of this has the VMM's uid. */
#include "qemu-command.h"

#include <stdarg.h>

#include "arch.h"
#include "confine.h"
#include "control-socket.h"
#include "file.h"
#include "network.h"
#include "qemu-control.h"
#include "syscall-filter.h"
#include "text.h"
#include "transport.h"
#include "volume-mount.h"

/* QEMU's own seccomp filter allows most of these calls, and is installed only once QEMU has started. io_uring
 * would get round the limit on address families, and fallocate would get round the limit on a file's size. */
#define REFUSED_CALLS                                                                                        \
    "add_key bpf fallocate io_uring_enter io_uring_register io_uring_setup keyctl perf_event_open "          \
    "process_vm_readv process_vm_writev ptrace request_key setns unshare userfaultfd " VMM_REFUSED_SOCKETS

typedef struct Command {
    char **argv;
    bool failed; /* A word could not be added, so the command must not be run. */
} Command;

/* Adds the words of a text, which are separated by spaces. None of them may come from a user. */
PRINTF_LIKE(2, 3) static void add(Command *command, const char *format, ...) {
    char words[1024], *rest = words, *word;
    va_list args;

    va_start(args, format);
    int length = vsnprintf(words, sizeof words, format, args);
    va_end(args);
    if (length >= (int)sizeof words)
        command->failed = true;
    while ((word = strtok_r(NULL, " ", &rest)))
        if (strv_add(&command->argv, word) < 0)
            command->failed = true;
}

/* With a maximum and no burst length, QEMU's token bucket holds one second's worth, and starts full. */
static void format_throttle(char *out, size_t size, const char *kind, uint64_t each_second) {
    each_second = each_second == FOREVER ? 0 : each_second;
    snprintf(out, size, "throttling.%s-total=%" PRIu64 ",throttling.%s-total-max=%" PRIu64, kind, each_second,
             kind, each_second);
}

/* The guest names its disks in the order in which it finds them. */
static void add_disk_device(Command *command, const char *drive, unsigned place) {
    if (ARCH_QEMU_REVERSES_DEVICES)
        add(command, "-device virtio-blk-device,drive=%s,bus=virtio-mmio-bus.%u", drive, place);
    else
        add(command, "-device virtio-blk-device,drive=%s", drive);
}

static void add_disks(Command *command, const Machine *machine) {
    char bytes[128], operations[128];

    format_throttle(bytes, sizeof bytes, "bps", machine->disk_bandwidth);
    format_throttle(operations, sizeof operations, "iops", machine->disk_iops);
    for (VmmDisk disk = 0; disk < VMM_DISK_COUNT; disk++) {
        const char *name = vmm_disk_names[disk];
        /* Without werror=report, QEMU pauses the guest for ever when the host's disk is full. */
        add(command, "-drive if=none,format=raw,id=%s,file=%s,file.locking=off,cache=unsafe,%s,%s,%s", name,
            name, disk == VMM_DISK_BASE ? "readonly=on" : "werror=report", bytes, operations);
        add_disk_device(command, name, disk);
    }
    /* A volume outlives its VM, so a guest's flush must reach the host's disk. */
    for (unsigned i = 0; i < machine->volumes; i++) {
        Formatted name = volume_drive_name(i);
        bool writable = machine->writable_volumes & (1U << i);

        add(command, "-drive if=none,format=raw,id=%s,file=%s,file.locking=off,cache=writeback,%s,%s,%s",
            name.text, name.text, writable ? "werror=report" : "readonly=on", bytes, operations);
        add_disk_device(command, name.text, VMM_DISK_COUNT + i);
    }
}

static void add_machine(Command *command, const Machine *machine) {
    add(command, "-nodefaults -no-user-config -no-reboot -display none -machine " ARCH_QEMU_MACHINE
                 ",memory-backend=ram,suppress-vmdesc=on");
    if (machine->volumes > 0)
        add(command, "%s", ARCH_QEMU_MORE_DEVICES);
    /* A saved state holds only the devices, so it has no configuration section for QEMU to check. */
    add(command, "-global migration.send-configuration=off -qmp unix:" CONTROL_IN_JAIL(
                     CONTROL_SOCKET) ",server=on,wait=off");
    add(command, "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    if (machine->emulated)
        add(command, "-accel tcg,tb-size=%d", QEMU_TRANSLATION_CACHE_MIB);
    else
        add(command, "-accel kvm");
    add(command, "-cpu %s%s", machine->emulated ? ARCH_QEMU_EMULATED_CPU : ARCH_QEMU_CPU,
        machine->has_unmasked_cpu ? "" : ARCH_QEMU_CPU_MASK);
    add(command, "-smp %u -m %" PRIu64 "M -global virtio-mmio.force-legacy=off", machine->vcpus,
        machine->memory / MIB);
    add(command, "-chardev stdio,id=console,signal=off -serial chardev:console");
    add_disks(command, machine);
    add(command, "-chardev socket,id=link,path=" VMM_LINK_SOCKET " -device virtio-serial-device,max_ports=2");
    add(command, "-device virtserialport,chardev=link,name=" LINK_SERIAL_NAME);
    if (machine->has_network)
        add(command, "-netdev tap,id=net,ifname=" NETWORK_TAP
                     ",script=no,downscript=no,vhost=off -device virtio-net-device,netdev=net");
    /* The balloon is never inflated. The guest only uses it to report memory that is free. */
    if (!machine->lacks_balloon)
        add(command, "-device virtio-balloon-device,free-page-reporting=on");
}

static void add_restored_guest(Command *command, const Machine *machine, int state) {
    add(command, "-object memory-backend-file,share=off,mem-path=" VMM_MEMORY ",id=ram,size=%" PRIu64 "M",
        machine->memory / MIB);
    add(command, "-incoming fd:%d", state);
}

static void add_booting_guest(Command *command, const Machine *machine) {
    add(command, "-object memory-backend-ram,id=ram,size=%" PRIu64 "M", machine->memory / MIB);
    add(command, "-kernel " VMM_KERNEL " -initrd " VMM_INITRD " -append");
    if (strv_take(&command->argv, vmm_kernel_arguments(machine, "serial")) < 0)
        command->failed = true;
}

int qemu_run_command(const Machine *machine, Error *error) {
    auto_close int state = -1;
    Command command = {0};

    assert_unprivileged();
    if (mkfifo(CONTROL_IN_JAIL(QEMU_PIPE), 0666) < 0)
        return error_system(error, errno, "cannot prepare QEMU's jail");
    if (machine->restored) {
        /* QEMU inherits this descriptor, so it is opened without O_CLOEXEC. */
        state = open(VMM_STATE, O_RDONLY);
        if (state < 0)
            return error_system(error, errno, "cannot open the machine's saved state");
    }

    add(&command, QEMU_PROGRAM_IN_JAIL);
    add_machine(&command, machine);
    if (machine->restored)
        add_restored_guest(&command, machine, state);
    else
        add_booting_guest(&command, machine);
    auto_strv char **argv = command.argv;
    if (command.failed)
        return error_oom(error);

    int r = confine_refuse_system_calls(REFUSED_CALLS);
    if (r < 0)
        return error_system(error, r, "cannot prepare QEMU's jail");
    char *environment[] = {machine->restored ? "LD_PRELOAD=" QEMU_PRELOAD_IN_JAIL : NULL, NULL};
    execve(QEMU_PROGRAM_IN_JAIL, argv, environment);
    return error_system(error, errno, "cannot run " ARCH_QEMU);
}
