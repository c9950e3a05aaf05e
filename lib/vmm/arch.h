/* What the host's side needs to know about the CPU architecture. */
#pragma once

#include "base.h"

#define ARCH_QEMU "qemu-system-x86_64"
#define ARCH_LIBRARY_DIR "/usr/lib/x86_64-linux-gnu"
/* The machine has an RTC, because a kernel that finds none waits two seconds for it. */
#define ARCH_QEMU_MACHINE "microvm,acpi=on,pic=off,pit=off,rtc=on,ioapic2=off"
/* QEMU maps this much RAM from address 0, and the rest from ARCH_QEMU_HIGH_MEMORY on. */
#define ARCH_QEMU_LOW_MEMORY (3 * GIB)
#define ARCH_QEMU_HIGH_MEMORY (4 * GIB)
/* Firecracker maps this much RAM in one piece, and the rest in another. */
#define ARCH_FIRECRACKER_LOW_MEMORY (3 * GIB)
/* It keeps its ACPI tables and the guest's generation id in this range of RAM, and the tables' root after it.
 */
#define ARCH_FIRECRACKER_TABLES_START 0xa0000
#define ARCH_FIRECRACKER_TABLES_END 0xe0000
#define ARCH_FIRECRACKER_TABLES_MARK "RSD PTR "
/* erms is off because it makes the guest copy with an instruction that is emulated a byte at a time. */
#define ARCH_QEMU_EMULATED_CPU "max,la57=off,erms=off"
#define ARCH_QEMU_CPU "host"
/* Appended to either CPU, this hides what arch_cpuid_mask() does. QEMU removes the dependent features. */
#define ARCH_QEMU_CPU_MASK ",vmx=off,svm=off,pmu=off,pdcm=off,perfctr-core=off,perfctr-nb=off"
/* The flags in a guest's /proc/cpuinfo that would show a hidden feature, as a pattern for a shell's `case`.
 */
#define ARCH_HIDDEN_CPU_FLAGS "vmx|svm|arch_perfmon|pdcm|perfctr_core|perfctr_nb|perfctr_llc|perfmon_v2|ibs"

/* /dev/kvm can exist on a CPU without hardware virtualization, but it then boots no stock kernel. */
bool arch_has_virtualization(void);

/* Bits of one CPUID leaf that no guest is shown, in EAX, EBX, ECX and EDX. */
typedef struct CpuidMask {
    uint32_t leaf, hidden[4];
} CpuidMask;

/* Returns the mask that hides nested virtualization and the performance counters in that leaf, or NULL. */
const CpuidMask *arch_cpuid_mask(uint32_t leaf);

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
