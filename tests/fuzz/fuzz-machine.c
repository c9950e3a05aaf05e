/* What a machine is made of: the kernel's file, the VMM's replies, and the seccomp filters that it runs with.
 */
#include <seccomp.h>
#include <sys/socket.h>

#include <linux/seccomp.h>

#include "arch.h"
#include "control-socket.h"
#include "decompress.h"
#include "filter.h"
#include "firecracker/firecracker-control.h"
#include "fuzz.h"
#include "kernel-unpack.h"
#include "qemu/qemu-control.h"
#include "vmm-exit.h"

#define INSTRUCTIONS_MAX 64

static Input replies;
static int vmm_end = -1;

static void fuzz_kernel(Input input) {
    auto_free char *kernel = NULL;
    Error error = {0};
    size_t size = 0;

    if (accepted(kernel_unpack(input.at, input.left, &kernel, &size, &error), &error))
        REQUIRE(size <= DECOMPRESSED_MAX && arch_kernel_is_bootable(kernel, size));
}

/* A VMM that has said all that it will. */
STAND_IN(int, vmm_connect, const VmmHandle *vmm, Error *error) {
    int ends[2];

    REQUIRE(vmm_end < 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    vmm_end = ends[1];
    REQUIRE(write_all(vmm_end, replies.at, replies.left) >= 0 && shutdown(vmm_end, SHUT_WR) == 0);
    return ends[0];
}

/* It succeeds only if the VMM said so somewhere. */
static void check_verdict(int result, const Error *error, const char *consent) {
    if (accepted(result, error))
        REQUIRE(memmem(replies.at, replies.left, consent, strlen(consent)) ||
                memmem(replies.at, replies.left, "\\u", 2));
    fd_close(&vmm_end);
}

static int do_nothing(Error *error) {
    return 0;
}

static void fuzz_firecracker(Input input) {
    VmmHandle vmm = {-1, fuzz_folder, -1, .machine = &(Machine){0}};
    Error error = {0};

    replies = input;
    check_verdict(firecracker_control.load(&vmm, do_nothing, &error), &error, "HTTP/1.1 204");
    check_verdict(firecracker_control.resume(&vmm, true, &error), &error, "HTTP/1.1 204");
}

static void fuzz_qemu(Input input) {
    auto_close int saved = memory_file(take_bytes(&input, 0));
    VmmHandle vmm = {-1, fuzz_folder, -1};
    Error error = {0};

    replies = input;
    REQUIRE(mkfifoat(fuzz_folder, QEMU_PIPE, 0600) == 0);
    check_verdict(qemu_control.save(&vmm, 0, saved, saved, &error), &error, "\"pmemsave\"");
    check_verdict(qemu_control.resume(&vmm, false, &error), &error, "\"return\"");
}

static void check_call_name(const SystemCall *call) {
    REQUIRE(strspn(call->name, "abcdefghijklmnopqrstuvwxyz0123456789_-") == strlen(call->name));
}

/* Only the exit code says whether a filter killed the VMM, whatever it has logged. */
static void fuzz_exit(Input input) {
    siginfo_t info = {.si_code = CLD_EXITED};

    info.si_status = take_byte(&input);
    auto_free char *text = input_text(input);
    VmmExit exit = vmm_explain_exit(&vmm_firecracker, &info, text, input.left);
    REQUIRE(exit.killed_by_filter == (info.si_status == 148));
    check_call_name(&exit.call);

    SystemCall audited = vmm_call_from_audit_record(text, 1);
    check_call_name(&audited);
}

static uint32_t compute(uint16_t code, uint32_t a, uint32_t operand) {
    return BPF_OP(code) == BPF_AND ? a & operand : BPF_OP(code) == BPF_OR ? a | operand : a + operand;
}

static bool jumps(uint16_t code, uint32_t a, uint32_t operand) {
    return BPF_OP(code) == BPF_JEQ   ? a == operand
           : BPF_OP(code) == BPF_JGT ? a > operand
           : BPF_OP(code) == BPF_JGE ? a >= operand
                                     : a & operand;
}

/* Runs the program as the kernel would, on one call. What the kernel would not have loaded allows nothing. */
static bool allows(const struct sock_filter *program, size_t length, const uint32_t words[static 16]) {
    uint32_t a = 0, x = 0;

    for (size_t i = 0; i < length; i++) {
        const struct sock_filter *at = &program[i];
        uint32_t operand = BPF_SRC(at->code) == BPF_X ? x : at->k;
        if (at->code == (BPF_RET | BPF_K) || at->code == (BPF_RET | BPF_A))
            return ((at->code == (BPF_RET | BPF_A) ? a : at->k) & SECCOMP_RET_ACTION_FULL) ==
                   SECCOMP_RET_ALLOW;
        if (at->code == (BPF_LD | BPF_W | BPF_ABS) && at->k % 4 == 0 && at->k < sizeof(struct seccomp_data))
            a = words[at->k / 4];
        else if (at->code == (BPF_LD | BPF_IMM) || at->code == (BPF_MISC | BPF_TXA))
            a = at->code == (BPF_LD | BPF_IMM) ? at->k : x;
        else if (at->code == (BPF_LDX | BPF_IMM) || at->code == (BPF_MISC | BPF_TAX))
            x = at->code == (BPF_LDX | BPF_IMM) ? at->k : a;
        else if (BPF_CLASS(at->code) == BPF_ALU)
            a = compute(at->code, a, operand);
        else if (at->code == (BPF_JMP | BPF_JA))
            i += at->k;
        else if (BPF_CLASS(at->code) == BPF_JMP && BPF_OP(at->code) != BPF_JA && BPF_OP(at->code) <= BPF_JSET)
            i += jumps(at->code, a, operand) ? at->jt : at->jf;
        else
            return false;
    }
    return false;
}

/* The doctor must never report a call as refused that some arguments get through. */
static void fuzz_filter(Input input) {
    uint32_t words[16] = {take_byte(&input), seccomp_arch_native()};
    size_t length = MIN(input.left / sizeof(struct sock_filter), INSTRUCTIONS_MAX);
    auto_free struct sock_filter *program =
        (struct sock_filter *)input_text(take_bytes(&input, length * sizeof *program));
    bool may_allow = filter_may_allow(program, length, (int)words[0]);

    for (size_t i = 0; i < length; i++) {
        for (size_t word = 2; word < COUNT_OF(words); word++)
            words[word] = program[i].k;
        REQUIRE(may_allow || !allows(program, length, words));
    }
}

void fuzz_one(Input input) {
    fuzz_choose((const Parser[]){{'k', fuzz_kernel},
                                 {'f', fuzz_firecracker},
                                 {'q', fuzz_qemu},
                                 {'s', fuzz_filter},
                                 {'x', fuzz_exit},
                                 {0}},
                input);
}
