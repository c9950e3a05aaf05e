/* The constants of arm64. arch.h says what each of them means. */
#pragma once

#define ARCH_LIBRARY_DIR "/usr/lib/aarch64-linux-gnu"
#define ARCH_LOADER_DIR "/lib/"
#define ARCH_MERGED_USR_FOLDERS "bin", "lib", "sbin"
#define ARCH_ELF_MACHINE EM_AARCH64
#define ARCH_ELF_MACHINE_32 EM_ARM
#define ARCH_KERNEL_FORMAT "arm64 Image"

#define ARCH_QEMU "qemu-system-aarch64"
#define ARCH_QEMU_PACKAGE "qemu-system-arm"
#define ARCH_QEMU_FIRMWARE                                                                                   \
    { "/usr/share/qemu/", .access = BINDING_READ }
/* Under KVM, gic-version=max is the host's own interrupt controller, which is a GICv2 on a Raspberry Pi. The
 * ITS serves only PCI devices. */
#define ARCH_QEMU_MACHINE "virt,gic-version=max,its=off,acpi=off"
/* That machine has room for 32 devices. */
#define ARCH_QEMU_MORE_DEVICES ""
#define ARCH_QEMU_REVERSES_DEVICES true
#define ARCH_QEMU_LOW_MEMORY 0
#define ARCH_QEMU_HIGH_MEMORY GIB
#define ARCH_QEMU_CPU "host"
/* This CPU has neither pointer authentication nor SVE, which are both very slow to emulate. */
#define ARCH_QEMU_EMULATED_CPU "neoverse-n1"
/* A guest has nested virtualization only if its machine asks for it, so that needs no mask. */
#define ARCH_QEMU_CPU_MASK ",pmu=off"

#define ARCH_FIRECRACKER_LOW_MEMORY (254 * GIB)
/* The area holds the guest's generation id. The kernel follows it, and starts with a header. */
#define ARCH_FIRECRACKER_AREA_START 0
#define ARCH_FIRECRACKER_AREA_END (2 * MIB)
#define ARCH_FIRECRACKER_MARK "ARM\x64\x40"
#define ARCH_FIRECRACKER_MARK_AT (ARCH_FIRECRACKER_AREA_END + 56)

#define ARCH_CPU_FLAGS_KEY "Features"
/* No flag shows nested virtualization or the counters. */
#define ARCH_HIDDEN_CPU_FLAGS "''"
#define ARCH_COUNTERS_DEVICE "armv[89]_*"
#define ARCH_KVM_HAS_PARAMETERS false
#define ARCH_NO_VIRTUALIZATION ARCH_NO_KVM_DEVICE
#define ARCH_NO_KVM_DEVICE                                                                                   \
    "/dev/kvm does not open; the kernel must be started at EL2, which in a virtual machine takes nested "    \
    "virtualization"
