/* What the host's side needs to know about the CPU architecture. Each architecture has a source with the
 * functions below, and a header with these constants:
 *
 *   ARCH_LIBRARY_DIR              the host's shared libraries
 *   ARCH_LOADER_DIR               where programs expect the dynamic loader; the host has only a link there
 *   ARCH_MERGED_USR_FOLDERS       the folders in / that are links into /usr
 *   ARCH_ELF_MACHINE, _32         the values of e_machine in the programs that a guest can run
 *   ARCH_KERNEL_FORMAT            the name of a packed kernel's format
 *   ARCH_QEMU, _PACKAGE           QEMU's program, and its Debian package
 *   ARCH_QEMU_FIRMWARE            the bindings that give QEMU its firmware
 *   ARCH_QEMU_MACHINE             the value of -machine
 *   ARCH_QEMU_MORE_DEVICES        the options that make room for the drives of volumes
 *   ARCH_QEMU_REVERSES_DEVICES    whether a guest finds the last device of the command line first
 *   ARCH_QEMU_CPU, _EMULATED_CPU  the values of -cpu
 *   ARCH_QEMU_CPU_MASK            appended to either, this hides nested virtualization and the counters
 *   ARCH_QEMU_LOW_MEMORY          how much RAM QEMU maps from address 0
 *   ARCH_QEMU_HIGH_MEMORY         the address of the rest
 *   ARCH_FIRECRACKER_LOW_MEMORY   how much RAM Firecracker maps in one piece; the rest is in another
 *   ARCH_FIRECRACKER_MARK, _AT    bytes that tell the first piece from the second, and their place in it
 *   ARCH_FIRECRACKER_AREA_START, _END   the range of RAM that Firecracker writes as it loads a guest
 *   ARCH_CPU_FLAGS_KEY            the name of the list of flags in /proc/cpuinfo
 *   ARCH_HIDDEN_CPU_FLAGS         the flags that would show a hidden feature, as a shell's pattern
 *   ARCH_COUNTERS_DEVICE          a pattern for the counters' name in /sys/bus/event_source/devices
 *   ARCH_KVM_HAS_PARAMETERS       whether KVM is a set of modules with parameters
 *   ARCH_NO_VIRTUALIZATION        the advice for a CPU on which KVM cannot work
 *   ARCH_NO_KVM_DEVICE            the advice for a host whose /dev/kvm does not open */
#pragma once

#include "json.h"

#if defined(__aarch64__)
#include "arch-arm64.h"
#else
#include "arch-x86.h"
#endif

/* /dev/kvm can exist on a CPU without hardware virtualization, but it then boots no stock kernel. */
bool arch_has_virtualization(void);

/* Fails if KVM on this host cannot give a guest that many CPUs. */
int arch_check_vcpus(unsigned count, Error *error);

/* Fails if Firecracker does not work on this host's hardware. */
int arch_check_firecracker(Error *error);

/* Returns the custom CPU template that hides nested virtualization and the performance counters. `kvm` is a
 * descriptor of /dev/kvm. */
int arch_firecracker_cpu_template(int kvm, json_t **ret);

/* The arguments that every guest's kernel needs on this architecture. */
extern const char arch_kernel_arguments[];
/* The initcalls of this architecture that no guest needs, separated by commas. */
extern const char arch_unneeded_initcalls[];

/* Writes the further arguments that a kernel needs on an emulated CPU. */
void arch_emulated_kernel_arguments(char *out, size_t size);

/* The CPU as a guest sees it. A restored guest goes on using the features that it saw at boot. */
typedef struct Processor {
    char model[64];
    uint32_t features[8];
} Processor;

Processor arch_processor(void);

/* The compressed kernel inside the file that a distribution ships. */
typedef struct KernelPayload {
    const char *start;
    size_t size;
    size_t unpacked_size; /* 0 if the format does not state it. */
} KernelPayload;

int arch_kernel_find_payload(const char *image, size_t size, KernelPayload *ret);
/* Whether both VMMs can boot the kernel as it is. */
bool arch_kernel_is_bootable(const char *kernel, size_t size);
