/* The x86-64 implementation of arch.h. */
#include <cpuid.h>
#include <x86intrin.h>

#include "arch.h"

#define CPUID_VMX (1U << 5)
#define CPUID_SVM (1U << 2)
#define CPUID_PDCM (1U << 15)
#define CPUID_IBS (1U << 10)
#define CPUID_PERFCTR_CORE (1U << 23)
#define CPUID_PERFCTR_NB (1U << 24)
#define CPUID_PERFCTR_LLC (1U << 28)
#define CPUID_HYPERVISOR (1U << 31)
#define CALIBRATION_NS 500000

typedef struct Sample {
    uint64_t ticks, nanoseconds;
} Sample;

/* reboot=t resets by a triple fault, which works on any VMM. The rest skips probes for absent devices. */
const char arch_kernel_arguments[] =
    "console=ttyS0 reboot=t pci=off 8250.nr_uarts=1 i8042.noaux i8042.nomux i8042.nokbd swiotlb=noforce";

/* The tracer for memory-mapped I/O, and the search for weak functions, which x86 alone has. That search looks
 * up every function of the kernel, only to hide a few from ftrace's list. */
const char arch_unneeded_initcalls[] = "init_mmio_trace,ftrace_check_for_weak_functions";

static bool has_feature(unsigned leaf, unsigned ecx_bit) {
    unsigned eax, ebx, ecx, edx;

    if (!__get_cpuid(leaf, &eax, &ebx, &ecx, &edx))
        return false;
    return ecx & ecx_bit;
}

bool arch_has_virtualization(void) {
    if (has_feature(1, CPUID_VMX))
        return true;
    return has_feature(0x80000001, CPUID_SVM);
}

/* Nested virtualization and the performance counters are large parts of KVM that a hostile guest could
 * attack. KVM refuses to turn on VMX or SVM for a guest whose CPUID lacks them. */
const CpuidMask *arch_cpuid_mask(uint32_t leaf) {
    static const CpuidMask masks[] = {
        {1, {0, 0, CPUID_VMX | CPUID_PDCM, 0}},
        /* Intel's performance counters. */
        {0xa, {~0U, ~0U, ~0U, ~0U}},
        {0x80000001,
         {0, 0, CPUID_SVM | CPUID_IBS | CPUID_PERFCTR_CORE | CPUID_PERFCTR_NB | CPUID_PERFCTR_LLC, 0}},
        /* The features of SVM. */
        {0x8000000a, {~0U, ~0U, ~0U, ~0U}},
        /* The second version of AMD's performance counters. */
        {0x80000022, {~0U, ~0U, ~0U, ~0U}},
    };

    for (size_t i = 0; i < COUNT_OF(masks); i++)
        if (masks[i].leaf == leaf)
            return &masks[i];
    return NULL;
}

/* Reads the TSC and the clock together. Any one try may be preempted, so the quickest of several is used. */
static Sample sample_clocks(void) {
    uint64_t narrowest = UINT64_MAX;
    Sample best = {0};

    for (int i = 0; i < 16; i++) {
        struct timespec ts;
        uint64_t before = __rdtsc();
        clock_gettime(CLOCK_MONOTONIC_RAW, &ts);
        uint64_t width = __rdtsc() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (Sample){before + width / 2, (uint64_t)ts.tv_sec * 1000000000 + (uint64_t)ts.tv_nsec};
        }
    }
    return best;
}

/* An emulated guest reads the host's TSC, and hangs at random if it measures the rate itself, so it is told
 * the rate. Mitigations are off because an emulated CPU does not speculate, and they are its slowest code.
 * A kernel with one CPU would patch its lock prefixes out one by one. That takes a tenth of an emulated boot
 * and gains nothing, because QEMU ignores them for such a guest. */
void arch_emulated_kernel_arguments(char *out, size_t size) {
    Sample first = sample_clocks(), last;

    do
        last = sample_clocks();
    while (last.nanoseconds - first.nanoseconds < CALIBRATION_NS);
    double khz = (double)(last.ticks - first.ticks) * 1e6 / (double)(last.nanoseconds - first.nanoseconds);
    snprintf(out, size, "tsc_early_khz=%.0f tsc=reliable mitigations=off noreplace-smp", khz);
}

Processor arch_processor(void) {
    Processor cpu = {0};
    uint32_t *bits = cpu.features, vendor[3], signature, unused;

    __cpuid(0, unused, vendor[0], vendor[2], vendor[1]);
    __cpuid(1, signature, unused, bits[0], bits[1]);
    __cpuid_count(7, 0, unused, bits[2], bits[3], bits[4]);
    __cpuid(0x80000001, unused, unused, bits[5], bits[6]);
    __cpuid_count(0xd, 0, bits[7], unused, unused, unused);
    bits[0] &= ~CPUID_HYPERVISOR;

    unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    unsigned model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
    snprintf(cpu.model, sizeof cpu.model, "%.12s family %u model %u", (const char *)vendor, family, model);
    return cpu;
}
