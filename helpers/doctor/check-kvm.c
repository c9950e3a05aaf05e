/* Checks what KVM offers to guests, and the two settings that decide how long it takes to create a VM.
 * Firecracker's docs/prod-host-setup.md explains those two, and they hold for QEMU as well. */
#include "check-kvm.h"

#include <libmount.h>
#include <sys/utsname.h>

#include "arch.h"
#include "file.h"
#include "findings.h"
#include "short-text.h"
#include "text.h"

#define KVM_PARAMETERS "/sys/module/kvm/parameters/"
#define IN_MODPROBE " in /etc/modprobe.d/kvm.conf, and reboot"

/* Some of KVM's switches read Y, and others read 1. */
static bool parameter_is_on(Line value) {
    return str_equal(value.text, "Y") || str_equal(value.text, "1");
}

static void check_nested(void) {
    Line intel = first_line("/sys/module/kvm_intel/parameters/nested");
    Line amd = first_line("/sys/module/kvm_amd/parameters/nested");
    const char *fix = intel.text[0] ? "put \"options kvm_intel nested=0\"" IN_MODPROBE
                                    : "put \"options kvm_amd nested=0\"" IN_MODPROBE;

    if (!intel.text[0] && !amd.text[0])
        report("nested", FINDING_SKIPPED, NULL, "neither kvm_intel nor kvm_amd is loaded");
    else if (parameter_is_on(intel) || parameter_is_on(amd))
        report("nested", FINDING_WARNING, fix,
               "KVM offers nested virtualization. sbx hides it from new guests, but an old or imported "
               "snapshot can keep it, and a VMM that was taken over can use it");
    else
        report_ok("nested", "KVM offers no nested virtualization");
}

static void check_counters(void) {
    Line value = first_line(KVM_PARAMETERS "enable_pmu");

    if (!value.text[0])
        report("pmu", FINDING_SKIPPED, NULL, "KVM is not loaded, or has no parameter enable_pmu");
    else if (parameter_is_on(value))
        report("pmu", FINDING_WARNING, "put \"options kvm enable_pmu=0\"" IN_MODPROBE,
               "KVM offers performance counters. sbx hides them from new guests, but an old or imported "
               "snapshot can keep them, and on AMD any guest can still use four of them");
    else
        report_ok("pmu", "KVM offers no performance counters");
}

static bool cgroups_favor_changes(void) {
    struct libmnt_table *table = mnt_new_table_from_file("/proc/self/mountinfo");
    if (!table)
        return false;

    struct libmnt_fs *fs = mnt_table_find_target(table, "/sys/fs/cgroup", MNT_ITER_BACKWARD);
    bool favors = fs && mnt_fs_match_options(fs, "favordynmods");
    mnt_unref_table(table);
    return favors;
}

static void check_cgroup_moves(void) {
    auto_free char *features = NULL;

    (void)file_read(AT_FDCWD, "/sys/kernel/cgroup/features", 64 * KIB, &features, NULL);
    if (!features || !strstr(features, "favordynmods"))
        report("favordynmods", FINDING_SKIPPED, NULL, "this kernel's cgroups have no such option");
    else if (cgroups_favor_changes())
        report_ok("favordynmods", "a process moves to another cgroup without waiting");
    else
        report(
            "favordynmods", FINDING_WARNING,
            "mount -o remount,favordynmods /sys/fs/cgroup at each boot; it makes every fork and exit on the "
            "host a little slower",
            "starts are slower, because systemd and KVM move processes between cgroups, and each move can "
            "wait for an RCU grace period");
}

/* Earlier kernels made no move between cgroups wait, and later ones start KVM's thread in the right cgroup.
 */
static bool kernel_moves_recovery_thread_slowly(void) {
    struct utsname host = {0};

    (void)uname(&host);
    return strverscmp(host.release, "6.0") >= 0 && strverscmp(host.release, "6.12") < 0;
}

static void check_huge_pages(void) {
    Line value = first_line(KVM_PARAMETERS "nx_huge_pages");
    Line flaw = first_line("/sys/devices/system/cpu/vulnerabilities/itlb_multihit");
    bool is_affected = !str_equal(flaw.text, "Not affected");

    if (!value.text[0])
        report("nx_huge_pages", FINDING_SKIPPED, NULL, "KVM is not loaded");
    else if (is_affected && parameter_is_on(value))
        report_ok("nx_huge_pages", "KVM guards against iTLB multihit, as this CPU needs");
    else if (is_affected)
        report(
            "nx_huge_pages", FINDING_WARNING, "put \"options kvm nx_huge_pages=force\"" IN_MODPROBE,
            "this CPU has the flaw iTLB multihit and KVM does not guard against it, so a guest can hang the "
            "host");
    else if (!str_equal(value.text, "never") && kernel_moves_recovery_thread_slowly())
        report("nx_huge_pages", FINDING_WARNING, "put \"options kvm nx_huge_pages=never\"" IN_MODPROBE,
               "starts are slower, because KVM makes a thread for each VM and moves it to the VM's cgroup. "
               "The thread is for the flaw iTLB multihit, which this CPU does not have");
    else
        report_ok("nx_huge_pages",
                  "this CPU does not have the flaw iTLB multihit, and no start waits for it");
}

/* On arm64, KVM is built into the kernel. Its one switch is on the kernel's command line. */
static void check_kvm_mode(void) {
    auto_free char *arguments = NULL;

    (void)file_read(AT_FDCWD, "/proc/cmdline", 64 * KIB, &arguments, NULL);
    if (strstr(arguments ?: "", "kvm-arm.mode=nested"))
        report("nested", FINDING_WARNING, "boot without kvm-arm.mode=nested",
               "KVM offers nested virtualization. sbx gives it to no guest, but a VMM that was taken over "
               "can use it");
    else
        report_ok("nested", "KVM offers no nested virtualization");
}

void check_kvm_settings(void) {
    if (!ARCH_KVM_HAS_PARAMETERS) {
        check_kvm_mode();
        check_cgroup_moves();
        return;
    }
    check_nested();
    check_counters();
    check_cgroup_moves();
    check_huge_pages();
}
