/* The constants of x86-64. arch.h says what each of them means. */
#pragma once

#include "json.h"

#define ARCH_LIBRARY_DIR "/usr/lib/x86_64-linux-gnu"
#define ARCH_LOADER_DIR "/lib64/"
#define ARCH_MERGED_USR_FOLDERS "bin", "lib", "lib64", "sbin"
#define ARCH_ELF_MACHINE EM_X86_64
#define ARCH_ELF_MACHINE_32 EM_386
#define ARCH_KERNEL_FORMAT "x86 bzImage"

#define ARCH_QEMU "qemu-system-x86_64"
#define ARCH_QEMU_PACKAGE "qemu-system-x86"
#define ARCH_QEMU_FIRMWARE                                                                                   \
    {"/usr/share/qemu/", .access = BINDING_READ}, {                                                          \
        "/usr/share/seabios/", .access = BINDING_READ                                                        \
    }
/* The machine has an RTC, because a kernel that finds none waits two seconds for it. */
#define ARCH_QEMU_MACHINE "microvm,acpi=on,pic=off,pit=off,rtc=on,ioapic2=off"
/* That machine has room for 8 devices. A second interrupt controller makes it 24. */
#define ARCH_QEMU_MORE_DEVICES "-machine ioapic2=on"
#define ARCH_QEMU_REVERSES_DEVICES false
#define ARCH_QEMU_LOW_MEMORY (3 * GIB)
#define ARCH_QEMU_HIGH_MEMORY (4 * GIB)
#define ARCH_QEMU_CPU "host"
/* erms is off because it makes the guest copy with an instruction that is emulated a byte at a time. */
#define ARCH_QEMU_EMULATED_CPU "max,la57=off,erms=off"
/* QEMU also removes the features that depend on these. */
#define ARCH_QEMU_CPU_MASK ",vmx=off,svm=off,pmu=off,pdcm=off,perfctr-core=off,perfctr-nb=off"

#define ARCH_FIRECRACKER_LOW_MEMORY (3 * GIB)
/* The area holds the ACPI tables and the guest's generation id. The tables' root follows it. */
#define ARCH_FIRECRACKER_AREA_START 0xa0000
#define ARCH_FIRECRACKER_AREA_END 0xe0000
#define ARCH_FIRECRACKER_MARK "RSD PTR "
#define ARCH_FIRECRACKER_MARK_AT ARCH_FIRECRACKER_AREA_END

#define ARCH_CPU_FLAGS_KEY "flags"
#define ARCH_HIDDEN_CPU_FLAGS "vmx|svm|arch_perfmon|pdcm|perfctr_core|perfctr_nb|perfctr_llc|perfmon_v2|ibs"
#define ARCH_COUNTERS_DEVICE "cpu"
#define ARCH_KVM_HAS_PARAMETERS true
#define ARCH_NO_VIRTUALIZATION                                                                               \
    "this CPU offers no hardware virtualization (vmx or svm); turn it on in the firmware, or turn on "       \
    "nested "                                                                                                \
    "virtualization"
#define ARCH_NO_KVM_DEVICE "/dev/kvm does not open; load kvm_intel or kvm_amd"

struct kvm_cpuid2;

/* Returns Firecracker's template for a host whose KVM offers these CPUID leaves, or NULL when memory ran out.
 */
json_t *x86_firecracker_template(const struct kvm_cpuid2 *offered);
