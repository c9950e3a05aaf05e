"""sbx-net and sbx-doctor do their work without uid 0, and with only the capabilities they need."""

import os
import pwd
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from guest import reachable
from host import (
    UID_RANGE,
    cgroup,
    ending,
    finish,
    main_pid,
    output,
    process_status,
    read_until,
    run,
    sbxctl_json,
    seccomp_filters,
    spawned,
)
from world import OTHER

CAP_DAC_READ_SEARCH, CAP_NET_ADMIN, CAP_SYS_PTRACE = 1 << 2, 1 << 12, 1 << 19
NOBODY = 65534
PUBLIC = ("--network", "public")
BLOCKED = "192.0.2.7"


def net_uid():
    return pwd.getpwnam("sbx-net").pw_uid


def rights(pid):
    """A process's uids, its permitted capabilities, and whether it can gain no more."""
    status = process_status(pid)
    uids = set(map(int, status["Uid"].split()))
    return uids, int(status["CapPrm"], 16), status["NoNewPrivs"] == "1"


def may_signal(uid, pid):
    switch = ("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups")
    return run(*switch, "sh", "-c", f"kill -0 {pid}").returncode == 0


@contextmanager
def stopped_in_nftables(*command):
    """Runs a command, and holds the first process that sets up libnftables until release().

    The library reads its names for packet marks from a file, and a FIFO there blocks it.
    """
    marks = Path("/etc/iproute2/rt_marks")
    marks.parent.mkdir(exist_ok=True)
    os.mkfifo(marks, 0o644)
    hold = ("sh", "-c", f"exec 3>{marks}; echo opened; read line")
    with spawned(*command) as process, spawned(*hold) as writer:

        def release():
            writer.kill()
            return finish(process)

        try:
            read_until(writer.stdout, b"opened\n")
        finally:
            marks.unlink()
        yield process, release


@pytest.mark.smoke
def test_the_network_service_is_not_root(world, create):
    box = create(*PUBLIC)
    pid = main_pid("sbx-net")
    assert rights(pid) == ({net_uid()}, CAP_NET_ADMIN | CAP_DAC_READ_SEARCH, True)
    assert (may_signal(net_uid(), pid), may_signal(UID_RANGE[0], pid)) == (True, False)
    assert reachable(box, OTHER) == [OTHER]

    assert output("ls", "/var/lib/sbx") != ""
    assert output("nsenter", "--mount", "--target", pid, "ls", "/var/lib/sbx") == ""
    # Root connects to the socket and reads the job's folder, so sbx-net must not replace either.
    job = f"/run/sbx/jobs/{box.name}.job"
    paths = ["/run/sbx/net", "/run/sbx/net/socket", job, f"{job}/network.json", f"{job}/firewall"]
    writable = [path for path in paths if run("test", "-w", path, user="sbx-net").returncode == 0]
    assert writable == [f"{job}/firewall"]


def test_the_network_service_refuses_to_run_as_root():
    result = run("/usr/libexec/sbx/sbx-net", "keep", env={"INVOCATION_ID": "0" * 32})
    assert (result.returncode, "must not run as root" in result.stderr) == (125, True)


def test_a_close_that_the_first_releases_unit_runs_as_root_cuts_sandboxes_off(world, create):
    """The service is stopped meanwhile, or it would put everything back."""
    create(*PUBLIC)
    state, old_state = Path("/run/sbx/net/state/forwarding"), Path("/run/sbx/net/forwarding")
    switches = list(Path("/proc/sys/net/ipv4/conf").glob("*/forwarding"))
    assert [path for path in switches if path.read_text() == "1\n" and "sbxvm" not in str(path)]
    pid = int(main_pid("sbx-net"))
    os.kill(pid, signal.SIGSTOP)
    try:
        state.rename(old_state)
        output("/usr/libexec/sbx/sbx-net", "close", env={"INVOCATION_ID": "0" * 32})
        assert "sbxvm" not in output("ip", "link", "show", "up")
        assert {path.read_text() for path in switches} == {"0\n"}
        output("/usr/libexec/sbx/net-upgrade", "adopt")
        assert (state.exists(), old_state.exists()) == (True, False)
    finally:
        os.kill(pid, signal.SIGCONT)


def test_the_network_service_reads_a_configuration_that_is_roots_alone(world, configure, create):
    configure(f"[Host]\nBlock={BLOCKED}\n").chmod(0o600)
    output("systemctl", "stop", "sbx-net.service")
    box = create(*PUBLIC)
    assert BLOCKED in output("nft", "list", "set", "inet", "sbx", "closed")
    assert reachable(box, BLOCKED, OTHER) == [OTHER]


def test_a_jobs_network_is_wired_without_root(world, create, name):
    # With this one running, the network service has no cause to set up libnftables meanwhile.
    create(*PUBLIC)
    command = ("sbxctl", "run", "--json", "--name", name, *PUBLIC, "true")
    with stopped_in_nftables(*command) as (_, release):
        lists = cgroup(name).rglob("cgroup.procs")
        pids = [pid for each in lists for pid in each.read_text().split()]
        # sbx-disk runs sbx-net, whose child does the work.
        [child] = set(pids) - {process_status(pid)["PPid"] for pid in pids}
        assert rights(child) == ({net_uid()}, CAP_NET_ADMIN, True)
        assert not may_signal(UID_RANGE[0], child)
        # The child has the job's environment in its memory, and the service has the same uid.
        assert run("cat", f"/proc/{child}/environ", user="sbx-net").returncode != 0
        assert ending(release())[0] == "exited"


def test_the_doctor_checks_without_root_and_without_a_callers_limits(configure, put):
    limits = "[Host]\nMaxSandboxesPerUser=0\nMaxAllow=good.test\n"
    configure(limits).chmod(0o600)
    put("/etc/sbx/jobs/private.conf", "[Sandbox]\nExec=true\n").chmod(0o600)
    with stopped_in_nftables("sbxctl", "doctor", "--json") as (doctor, release):
        [child] = output("ps", "-o", "pid=", "--ppid", doctor.pid).split()
        capabilities = CAP_DAC_READ_SEARCH | CAP_NET_ADMIN | CAP_SYS_PTRACE
        assert rights(child) == ({NOBODY}, capabilities, True)
        assert seccomp_filters(child) > seccomp_filters(doctor.pid)
        assert os.getsid(int(child)) == int(child)
        results = {check["check"]: check["result"] for check in release()["checks"]}
    wanted = ["configuration", "job-files", "network", "boot", "workload", "vmm-seccomp"]
    assert {check: results[check] for check in wanted} == dict.fromkeys(wanted, "ok")


def test_the_doctor_reports_a_bad_value_that_no_start_notices(configure):
    configure("[Host]\nTaskLease=soon\n")
    checks = {check["check"]: check for check in sbxctl_json("doctor")["checks"]}
    assert checks["configuration"]["result"] == "failed"
    assert "TaskLease=soon" in checks["configuration"]["message"]
    assert checks["boot"]["result"] == "ok"
