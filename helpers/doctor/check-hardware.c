/* Checks for ways in which guests could read each other or the host without escaping. They follow
 * Firecracker's advice for a production host, and hold for QEMU as well. */
#include "check-hardware.h"

#include "file.h"
#include "findings.h"
#include "short-text.h"
#include "text.h"

#define VULNERABILITIES "/sys/devices/system/cpu/vulnerabilities"
/* The console's log level under the kernel's option `quiet`. */
#define QUIET_LOG_LEVEL 4

static void check_threads(void) {
    if (switch_is_on("/sys/devices/system/cpu/smt/active"))
        report("smt", FINDING_WARNING, "boot with nosmt",
               "two guests can run on one core at once, and watch each other through it");
    else
        report_ok("smt", "each core runs one thread");
}

static void check_merging(void) {
    if (switch_is_on("/sys/kernel/mm/ksm/run"))
        report("ksm", FINDING_WARNING, "echo 2 >/sys/kernel/mm/ksm/run, and stop ksmtuned",
               "equal pages are merged, which lets a guest test for another's data");
    else
        report_ok("ksm", "pages are not merged");
}

static void check_swap(void) {
    auto_free char *table = NULL;

    (void)file_read(AT_FDCWD, "/proc/swaps", MIB, &table, NULL);
    const char *device = strchr(table ?: "", '/');
    if (device)
        report("swap", FINDING_WARNING, "swapoff -a, or encrypt it",
               "guests are kept out of swap, but the broker's credentials can reach %.*s",
               (int)strcspn(device, " \t"), device);
    else
        report_ok("swap", "there is no swap");
}

static void check_vulnerabilities(void) {
    static const char fix[] =
        "update the microcode and the kernel, and remove mitigations=off; see " VULNERABILITIES;
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, VULNERABILITIES);
    Line flaws = {""};

    DIR_EACH (entry, stream) {
        auto_free char *path = text_format(VULNERABILITIES "/%s", entry->d_name);
        /* The word can also stand in the middle of a line that starts with "Mitigation". */
        if (path && strcasestr(first_line(path).text, "vulnerable"))
            line_add(&flaws, entry->d_name);
    }
    if (!stream)
        report("cpu", FINDING_WARNING, fix, "the kernel does not say what the CPU is vulnerable to");
    else if (flaws.text[0])
        report("cpu", FINDING_WARNING, fix, "the kernel calls it vulnerable to %s", flaws.text);
    else
        report_ok("cpu", "the kernel knows of no unmitigated flaw");
}

/* A guest can cause kernel messages, and a serial console stalls the host while it prints them. */
static void check_console(void) {
    Line consoles = first_line("/sys/class/tty/console/active");
    bool serial = strstr(consoles.text, "ttyS") || strstr(consoles.text, "ttyAMA");
    long level = strtol(first_line("/proc/sys/kernel/printk").text, NULL, 10);

    if (serial && level > QUIET_LOG_LEVEL)
        report("console", FINDING_WARNING, "boot with quiet",
               "the kernel logs everything to a serial console");
    else
        report_ok("console", "kernel messages do not stall the host");
}

void check_hardware(void) {
    check_threads();
    check_merging();
    check_swap();
    check_vulnerabilities();
    check_console();
}
