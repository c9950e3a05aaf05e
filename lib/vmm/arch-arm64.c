/* The arm64 implementation of arch.h. */
#include <sys/auxv.h>

#include "arch.h"
#include "file.h"
#include "text.h"

#define MAIN_ID_REGISTER "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1"
/* The first interrupts are the ones that CPUs send to each other, so they belong to the main controller. */
#define CONTROLLER_NAME "/sys/kernel/irq/1/chip_name"
#define GICV2_CPUS_MAX 8

/* These come from the kernel's Documentation/arch/arm64/booting.rst. */
#define IMAGE_MAGIC "ARM\x64"
#define IMAGE_MAGIC_OFFSET 56
#define GZIP_MAGIC "\x1f\x8b"

/* The start of a kernel that unpacks itself under EFI; see Linux's
 * drivers/firmware/efi/libstub/zboot-header.S. */
typedef struct ZbootHeader {
    char dos_magic[4], type[4];
    uint32_t payload_offset, payload_size;
} ZbootHeader;

/* Firecracker's serial port is ttyS0 and QEMU's is ttyAMA0. A kernel uses the one that it finds. */
const char arch_kernel_arguments[] = "console=ttyS0 console=ttyAMA0 pci=off 8250.nr_uarts=1 swiotlb=noforce";

/* The search for certificates in EFI's variables, since no guest has firmware. efisubsys_init must run: it
 * notes that the firmware is absent, and without that note the kernel calls a null pointer. */
const char arch_unneeded_initcalls[] = "load_uefi_certs";

/* A program cannot ask the CPU for this. The kernel makes /dev/kvm only if it can use it. */
bool arch_has_virtualization(void) {
    return true;
}

/* A GICv3 and its successors share one driver, and one name. */
static bool has_gicv2(void) {
    auto_free char *name = NULL;

    if (file_read(AT_FDCWD, CONTROLLER_NAME, KIB, &name, NULL) < 0)
        return false;
    return text_after(name, "GICv2") || text_after(name, "GIC-");
}

int arch_check_vcpus(unsigned count, Error *error) {
    if (count <= GICV2_CPUS_MAX || !has_gicv2())
        return 0;
    return error_set(error, ERANGE,
                     "this host's interrupt controller, a GICv2, allows a guest at most %d CPUs",
                     GICV2_CPUS_MAX);
}

/* A GICv2 keeps each CPU's own interrupts in the first registers of its distributor, and Firecracker does not
 * save those. So the timer's interrupt is off in a restored guest, and every sleep there lasts for ever. */
int arch_check_firecracker(Error *error) {
    if (!has_gicv2())
        return 0;
    return error_set(
        error, ENOEXEC,
        "firecracker loses a restored guest's timer with this host's interrupt controller, a GICv2");
}

/* Firecracker asks KVM for neither nested virtualization nor the performance counters. */
int arch_firecracker_cpu_template(int kvm, json_t **ret) {
    *ret = json_object();
    return *ret ? 0 : -ENOMEM;
}

/* Mitigations are off because an emulated CPU does not speculate, and they are its slowest code. */
void arch_emulated_kernel_arguments(char *out, size_t size) {
    snprintf(out, size, "mitigations=off");
}

static unsigned counter_frequency(void) {
    uint64_t hertz;

    __asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
    return (unsigned)hertz;
}

/* The first CPU stands for all, so that a host with large and small cores always gives the same answer. The
 * model also names what else a saved guest depends on. KVM accepts its registers only with the same CPU
 * revision and interrupt controller. Changes to its memory are saved in the host's pages. And KVM cannot
 * scale the counter, so at another frequency the guest's clocks would run at the wrong speed. */
Processor arch_processor(void) {
    uint64_t capabilities = getauxval(AT_HWCAP), more = getauxval(AT_HWCAP2);
    Processor cpu = {.features = {capabilities, capabilities >> 32, more, more >> 32}};
    auto_free char *text = NULL;

    (void)file_read(AT_FDCWD, MAIN_ID_REGISTER, KIB, &text, NULL);
    unsigned id = (unsigned)strtoul(text ?: "", NULL, 16);
    snprintf(cpu.model, sizeof cpu.model, "MIDR %#x, GICv%d, %dK pages, counter at %u Hz", id,
             has_gicv2() ? 2 : 3, getpagesize() / (int)KIB, counter_frequency());
    return cpu;
}

static bool has_at(const char *bytes, size_t size, size_t offset, const char *magic) {
    if (size < offset + strlen(magic))
        return false;
    return memcmp(bytes + offset, magic, strlen(magic)) == 0;
}

bool arch_kernel_is_bootable(const char *kernel, size_t size) {
    return has_at(kernel, size, IMAGE_MAGIC_OFFSET, IMAGE_MAGIC);
}

int arch_kernel_find_payload(const char *image, size_t size, KernelPayload *ret) {
    ZbootHeader header;

    if (has_at(image, size, 0, GZIP_MAGIC)) {
        *ret = (KernelPayload){.start = image, .size = size};
        return 0;
    }
    if (size < sizeof header)
        return -EBADMSG;
    memcpy(&header, image, sizeof header);
    if (memcmp(header.type, "zimg", sizeof header.type) != 0)
        return -EBADMSG;
    if ((uint64_t)header.payload_offset + header.payload_size > size)
        return -EBADMSG;
    *ret = (KernelPayload){.start = image + header.payload_offset, .size = header.payload_size};
    return 0;
}
