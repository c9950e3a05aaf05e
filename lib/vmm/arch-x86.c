/* The x86-64 implementation of arch.h. */
#include <asm/bootparam.h>
#include <cpuid.h>
#include <elf.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <x86intrin.h>

#include <linux/kvm.h>

#include "arch.h"

#define CPUID_VMX (1U << 5)
#define CPUID_SVM (1U << 2)
#define CPUID_PDCM (1U << 15)
#define CPUID_IBS (1U << 10)
#define CPUID_PERFCTR_CORE (1U << 23)
#define CPUID_PERFCTR_NB (1U << 24)
#define CPUID_PERFCTR_LLC (1U << 28)
#define CPUID_HYPERVISOR (1U << 31)
/* This is KVM's own limit. */
#define CPUID_LEAVES_MAX 256
#define REGISTER_BITS 32
#define CALIBRATION_NS 500000

/* These come from the kernel's Documentation/arch/x86/boot.rst. */
#define SETUP_MAGIC 0x53726448 /* "HdrS" */
#define SETUP_VERSION_WITH_PAYLOAD 0x0208
#define SECTOR_SIZE 512
#define SETUP_SECTORS_DEFAULT 4
#define GZIP_MAGIC "\x1f\x8b"

/* Bits of one CPUID leaf that no guest is shown, in EAX, EBX, ECX and EDX. */
typedef struct CpuidMask {
    uint32_t leaf, hidden[4];
} CpuidMask;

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

/* The limit on VCPUs= is below KVM's. */
int arch_check_vcpus(unsigned count, Error *error) {
    return 0;
}

int arch_check_firecracker(Error *error) {
    return 0;
}

/* Nested virtualization and the performance counters are large parts of KVM that a hostile guest could
 * attack. KVM refuses to turn on VMX or SVM for a guest whose CPUID lacks them. */
static const CpuidMask *find_mask(uint32_t leaf) {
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

/* A bitmap starts with the highest bit. It has a 0 for a bit to clear, and an x for a bit to keep. */
static json_t *clear_bits(const char *name, uint32_t hidden) {
    char bits[REGISTER_BITS + 1] = "";

    for (unsigned bit = 0; bit < REGISTER_BITS; bit++)
        bits[REGISTER_BITS - 1 - bit] = hidden & (1U << bit) ? '0' : 'x';
    return json_pack("{s:s,s:s+}", "register", name, "bitmap", "0b", bits);
}

static json_t *mask_leaf(const struct kvm_cpuid_entry2 *entry, const CpuidMask *mask) {
    const uint32_t *hidden = mask->hidden;

    /* The template's flags replace KVM's, so they are passed on. */
    return json_pack("{s:o,s:o,s:I,s:[o,o,o,o]}", "leaf", json_sprintf("0x%x", entry->function), "subleaf",
                     json_sprintf("0x%x", entry->index), "flags", (json_int_t)entry->flags, "modifiers",
                     clear_bits("eax", hidden[0]), clear_bits("ebx", hidden[1]), clear_bits("ecx", hidden[2]),
                     clear_bits("edx", hidden[3]));
}

/* Firecracker refuses a template that names a leaf which KVM does not offer. The leaves depend on the CPU's
 * vendor and on the host's kernel. */
json_t *x86_firecracker_template(const struct kvm_cpuid2 *offered) {
    auto_json json_t *leaves = json_array();

    for (uint32_t i = 0; i < offered->nent; i++) {
        const struct kvm_cpuid_entry2 *entry = &offered->entries[i];
        const CpuidMask *mask = find_mask(entry->function);
        if (!mask)
            continue;
        if (json_array_append_new(leaves, mask_leaf(entry, mask)) < 0)
            return NULL;
    }
    return json_pack("{s:O}", "cpuid_modifiers", leaves);
}

int arch_firecracker_cpu_template(int kvm, json_t **ret) {
    auto_free struct kvm_cpuid2 *offered =
        calloc(1, sizeof *offered + CPUID_LEAVES_MAX * sizeof offered->entries[0]);
    if (!offered)
        return -ENOMEM;

    offered->nent = CPUID_LEAVES_MAX;
    if (ioctl(kvm, KVM_GET_SUPPORTED_CPUID, offered) < 0)
        return -errno;
    json_t *template = x86_firecracker_template(offered);
    if (!template)
        return -ENOMEM;
    *ret = template;
    return 0;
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

int arch_kernel_find_payload(const char *image, size_t size, KernelPayload *ret) {
    size_t header_offset = offsetof(struct boot_params, hdr);
    struct setup_header header;

    if (size < header_offset + sizeof header)
        return -EBADMSG;
    memcpy(&header, image + header_offset, sizeof header);
    if (header.header != SETUP_MAGIC || header.version < SETUP_VERSION_WITH_PAYLOAD)
        return -EBADMSG;

    /* The payload's offset counts from the end of the boot sector and the set-up sectors. */
    uint64_t sectors = header.setup_sects ?: SETUP_SECTORS_DEFAULT;
    uint64_t start = (sectors + 1) * SECTOR_SIZE + header.payload_offset;
    if (header.payload_length <= sizeof(uint32_t) || start + header.payload_length > size)
        return -EBADMSG;

    /* The payload ends with its decompressed size. In gzip that number is part of the compressed stream. For
     * the other formats, the kernel's build appends it. */
    KernelPayload payload = {.start = image + start, .size = header.payload_length};
    uint32_t unpacked_size;
    memcpy(&unpacked_size, payload.start + payload.size - sizeof unpacked_size, sizeof unpacked_size);
    if (unpacked_size == 0)
        return -EBADMSG;
    payload.unpacked_size = unpacked_size;
    if (memcmp(payload.start, GZIP_MAGIC, strlen(GZIP_MAGIC)) != 0)
        payload.size -= sizeof unpacked_size;
    *ret = payload;
    return 0;
}

bool arch_kernel_is_bootable(const char *kernel, size_t size) {
    if (size < SELFMAG)
        return false;
    return memcmp(kernel, ELFMAG, SELFMAG) == 0;
}
