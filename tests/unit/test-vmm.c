/* The VMMs' releases, their exit statuses, and the CPU that Firecracker gives a guest. */
#include <sys/syscall.h>

#include <linux/kvm.h>

#include "arch.h"
#include "test.h"
#include "vmm-exit.h"
#include "vmm-requirements.h"
#include "vmm-version.h"

#define VMM_UID 1900000002U
#define BAD_CALL(number)                                                                                     \
    "2026-01-01T00:00:00 [vm:fc_vcpu 0] Shutting down VM after intercepting a bad syscall (" number ").\n"
#define AUDIT(uid, signal, arch, call)                                                                       \
    "audit: type=1326 audit(1.2:3): auid=4294967295 uid=" uid                                                \
    " gid=1 ses=4 pid=5 comm=\"uid=0\" sig=" signal " arch=" arch " syscall=" call                           \
    " compat=0 ip=0x7f code=0x80000000"

static void each_release_is_judged(void **state) {
    static const struct {
        const Vmm *vmm;
        const char *printed;
        bool refused, lacks_fixes;
    } releases[] = {
        {&vmm_firecracker, "Firecracker v1.9.1\n", true, true},
        {&vmm_firecracker, "Firecracker v1.14.4\n", true, true},
        {&vmm_firecracker, "Firecracker v1.15.0\n", false, true},
        {&vmm_firecracker, "Firecracker v1.15.1\n", false, false},
        {&vmm_firecracker, "Firecracker v1.16.0\n\n2026-01-01 exit_code=0\n", true, false},
        {&vmm_firecracker, "Firecracker v1.16.0-dev\n", true, false},
        {&vmm_firecracker, "Firecracker v1.16.1\n", false, false},
        {&vmm_firecracker, "Firecracker v1.16.10\n", false, false},
        {&vmm_firecracker, "Firecracker v2.0.0\n", false, false},
        {&vmm_firecracker, "no number\n", true, true},
        {&vmm_qemu, "QEMU emulator version 6.2.0 (Debian 1:6.2)\n", true, false},
        {&vmm_qemu, "QEMU emulator version 7.2.22 (Debian 1:7.2)\n", false, false},
        {&vmm_qemu, "QEMU emulator version 10.0.2\n", false, false},
    };

    for (EACH(release, releases)) {
        const VmmRequirements *requirements = vmm_requirements_for(release->vmm);
        VmmVersion version = vmm_version_parse(release->printed);
        bool lacks_fixes = requirements->missing_fixes && requirements->missing_fixes(version.text);

        assert_int_equal(requirements->judge_version(version.text) != NULL, release->refused);
        assert_int_equal(lacks_fixes, release->lacks_fixes);
    }
}

static VmmExit explain(const Vmm *vmm, int kind, int status, const char *log) {
    siginfo_t info = {.si_code = kind};

    info.si_status = status;
    return vmm_explain_exit(vmm, &info, log, strlen(log));
}

static void each_ending_is_named(void **state) {
    static const struct {
        const Vmm *vmm;
        int kind, status;
        const char *named;
        bool crashed;
    } endings[] = {
        {&vmm_firecracker, CLD_EXITED, 0, "exited with code 0", false},
        {&vmm_firecracker, CLD_EXITED, 1, "an error", false},
        {&vmm_firecracker, CLD_EXITED, 2, "an internal error", true},
        {&vmm_firecracker, CLD_EXITED, 148, "system call swapoff", true},
        {&vmm_firecracker, CLD_EXITED, 149, "SIGBUS", true},
        {&vmm_firecracker, CLD_EXITED, 150, "SIGSEGV", true},
        {&vmm_firecracker, CLD_EXITED, 151, "SIGXFSZ", true},
        {&vmm_firecracker, CLD_EXITED, 152, "configuration", true},
        {&vmm_firecracker, CLD_EXITED, 153, "arguments", true},
        {&vmm_firecracker, CLD_EXITED, 154, "SIGXCPU", true},
        {&vmm_firecracker, CLD_EXITED, 155, "SIGPIPE", true},
        {&vmm_firecracker, CLD_EXITED, 156, "SIGHUP", true},
        {&vmm_firecracker, CLD_EXITED, 157, "SIGILL", true},
        {&vmm_firecracker, CLD_KILLED, SIGSYS, "seccomp filter (SIGSYS)", true},
        {&vmm_qemu, CLD_EXITED, 148, "exited with code 148", false},
        {&vmm_qemu, CLD_KILLED, SIGKILL, "signal 9 (SIGKILL)", false},
        {&vmm_qemu, CLD_DUMPED, SIGSEGV, "signal 11 (SIGSEGV)", true},
        {&vmm_qemu, CLD_DUMPED, SIGSYS, "seccomp filter (SIGSYS)", true},
    };

    char log[512];

    snprintf(log, sizeof log, BAD_CALL("%d") BAD_CALL("%d"), SYS_execve, SYS_swapoff);
    for (EACH(ending, endings)) {
        VmmExit exit = explain(ending->vmm, ending->kind, ending->status, log);

        assert_holds(exit.how, ending->named);
        assert_int_equal(exit.crashed, ending->crashed);
        assert_int_equal(exit.killed_by_filter, strstr(exit.how, "seccomp") != NULL);
    }
}

static void no_log_hides_or_invents_a_filters_kill(void **state) {
    unsigned short seed[3] = {12};

    for (unsigned round = 0; round < 2000; round++) {
        char log[256] = BAD_CALL("");
        size_t kept = strlen(log) - strlen(").\n");
        int code = (int)random_below(seed, 4) + 147;

        random_text(seed, log + kept, 12, "0123456789-))");
        VmmExit exit = explain(&vmm_firecracker, CLD_EXITED, code, log);
        assert_int_equal(exit.killed_by_filter, code == 148);
        assert_int_equal(strspn(exit.call.name, "abcdefghijklmnopqrstuvwxyz0123456789_-"),
                         strlen(exit.call.name));
    }
}

static void only_the_vmms_own_audit_record_counts(void **state) {
    static const struct {
        const char *record, *call;
    } records[] = {
        {AUDIT("1900000002", "31", "c000003e", "168"), "swapoff"},
        {AUDIT("1900000002", "31", "c00000b7", "225"), "swapoff"},
        {AUDIT("1900000002", "31", "40000003", "11"), "execve"},
        {AUDIT("1900000002", "31", "c000003e", "9999"), "9999"},
        {AUDIT("1900000003", "31", "c000003e", "168"), ""},
        {AUDIT("190000000", "31", "c000003e", "168"), ""},
        {AUDIT("1900000002", "0", "c000003e", "168"), ""},
        {AUDIT("1900000002", "31", "c000003e", ""), ""},
        {"", ""},
    };

    for (EACH(row, records)) {
        SystemCall call = vmm_call_from_audit_record(row->record, VMM_UID);
        assert_string_equal(call.name, row->call);
    }
}

#if defined(__x86_64__)
/* Returns the bits that the template clears in a register, which is 0 for EAX and 2 for ECX. */
static uint32_t cleared_bits(const json_t *leaf, size_t place) {
    const json_t *modifier = json_array_get(json_object_get(leaf, "modifiers"), place);
    const char *bitmap = json_get_text(modifier, "bitmap", "");
    uint32_t bits = 0;

    assert_int_equal(strlen(bitmap), 34);
    for (const char *at = bitmap + 2; *at; at++)
        bits = bits << 1 | (*at == '0');
    return bits;
}

/* The lab's CPU is only ever of one vendor, so this covers the leaves of both. */
static void the_template_names_only_the_leaves_that_kvm_offers(void **state) {
    static const struct {
        uint32_t leaf, place, cleared;
    } rows[] = {
        {1, 2, 0x8020},       {0xa, 0, ~0U},        {0x80000001, 2, 0x11800404},
        {0x8000000a, 3, ~0U}, {0x80000022, 0, ~0U},
    };
    auto_free struct kvm_cpuid2 *offered = calloc(1, sizeof *offered + 2 * sizeof offered->entries[0]);

    assert_non_null(offered);
    for (EACH(row, rows)) {
        offered->nent = 2;
        offered->entries[0].function = 7;
        offered->entries[1].function = row->leaf;
        auto_json json_t *template = x86_firecracker_template(offered);
        const json_t *leaves = json_object_get(template, "cpuid_modifiers");

        assert_int_equal(json_array_size(leaves), 1);
        const json_t *leaf = json_array_get(leaves, 0);
        assert_int_equal(strtoul(json_get_text(leaf, "leaf", ""), NULL, 16), row->leaf);
        assert_int_equal(cleared_bits(leaf, row->place), row->cleared);
    }
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_release_is_judged),
        cmocka_unit_test(each_ending_is_named),
        cmocka_unit_test(no_log_hides_or_invents_a_filters_kill),
        cmocka_unit_test(only_the_vmms_own_audit_record_counts),
#if defined(__x86_64__)
        cmocka_unit_test(the_template_names_only_the_leaves_that_kvm_offers),
#endif
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
