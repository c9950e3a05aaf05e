"""A VMM that its seccomp filter kills is reported as a security event, which no guest can forge."""

import os
import signal
import syslog

import pytest
from host import VMM, await_end, cgroup, ending, events, finish, sbxctl_json
from registers import number_of, ptrace, set_current_call

PTRACE_DETACH, PTRACE_SYSCALL = 17, 24
PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_O_TRACESYSGOOD = 0x4206, 0x4207, 1
# Both VMMs' filters forbid this call. Without privileges it could do nothing anyway.
SWAPOFF = number_of("swapoff")
# What Firecracker and the host's kernel would log for execve, and a panic of the guest's kernel.
FORGERY = (
    "echo '[vm:main] Shutting down VM after intercepting a bad syscall (59).' >/dev/console;"
    "echo 'audit: type=1326 uid=0 sig=31 arch=c000003e syscall=59 compat=0' >/dev/console;"
    "echo 'Kernel panic' >/dev/console; stty -F /dev/console sane"
)


def change_next_call(pid, number):
    """Makes a process's next system call another one. Its seccomp filters then judge that one."""
    ptrace(PTRACE_SEIZE, pid, data=PTRACE_O_TRACESYSGOOD)
    ptrace(PTRACE_INTERRUPT, pid)
    while os.WSTOPSIG(os.waitpid(pid, 0)[1]) != signal.SIGTRAP | 0x80:
        ptrace(PTRACE_SYSCALL, pid)
    set_current_call(pid, number)
    ptrace(PTRACE_DETACH, pid)


def vmm_of(box):
    return int((cgroup(box.name) / "vmm/cgroup.procs").read_text().split()[0])


def kill_by_filter(box):
    """Returns the ending of a command that was running, and the security event."""
    box.output(FORGERY, "--user", "root")
    with box.running("sleep infinity") as process:
        change_next_call(vmm_of(box), SWAPOFF)
        answer = finish(process)
    assert ending(answer) == ("vanished", "vm_died", 125)
    assert "killed by its seccomp filter" in answer["message"]
    assert await_end(box.name)["message"] == answer["message"]
    (event,) = events(box.name, "seccomp")
    assert (event["SYSLOG_IDENTIFIER"], int(event["PRIORITY"])) == ("sbx", syslog.LOG_CRIT)
    return answer, event


@pytest.mark.smoke
@pytest.mark.vmm
def test_a_filters_kill_is_a_security_event_with_the_true_call(create):
    answer, event = kill_by_filter(create())
    if VMM == "firecracker":
        assert "swapoff" in answer["message"]
    # For QEMU only the kernel knows the call, and a container does not get its audit records.
    knows_call = VMM == "firecracker" or os.environ["SBX_LAB_HOST"] == "vm"
    assert event.get("SBX_SYSCALL") == ("swapoff" if knows_call else None)


@pytest.mark.vm_host
@pytest.mark.skipif(VMM == "qemu", reason="the test above covers it")
def test_the_call_of_a_qemu_comes_from_the_kernels_record(create, configure):
    configure("[Host]\nVMM=qemu\n")
    _, event = kill_by_filter(create("--cold"))
    assert event["SBX_SYSCALL"] == "swapoff"


@pytest.mark.vmm
def test_a_guest_cannot_forge_the_event(name):
    script = f"{FORGERY}; echo b >/proc/sysrq-trigger; sleep infinity"
    answer = sbxctl_json("run", "--name", name, "--user", "root", "--", "sh", "-c", script)
    assert ending(answer) == ("vanished", "vm_died", 125)
    assert "seccomp" not in answer["message"]
    await_end(name)
    assert any("bad syscall (59)" in record["MESSAGE"] for record in events(name, "console"))
    assert events(name, "seccomp") == []


@pytest.mark.slow
@pytest.mark.skipif(VMM != "firecracker", reason="only Firecracker has such exit codes")
def test_firecrackers_exit_code_is_named(create):
    box = create()
    os.kill(vmm_of(box), signal.SIGXFSZ)
    assert "code 151, because of the limit on a file's size" in await_end(box.name)["message"]
    assert events(box.name, "seccomp") == []
