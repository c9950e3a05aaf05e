"""What a start and an end cost the host, in processes and files, and what stays true meanwhile."""

import fcntl
import json
import os
import re
import select
import signal
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from caller import Api
from host import (
    MIB,
    TIMEOUT,
    await_end,
    await_event,
    events,
    finish,
    leftovers,
    output,
    run,
    sbxctl_json,
    show,
    spawned,
    unit,
    vmm_pid,
)

SBX_DISK = "/usr/libexec/sbx/sbx-disk"
INDEX = Path("/run/sbx/requests/slots.index")
FREEING_LOCK = Path("/run/sbx/requests/freeing.lock")
STEPS = {"ExecStartPre": "prepare", "ExecStopPost": "teardown"}


def under_strace(**options):
    """A drop-in that runs steps under strace. The unit's system call filter would refuse ptrace."""
    lines = ["[Service]", "SystemCallFilter="]
    for directive, words in options.items():
        lines += [f"{directive}=", f"{directive}=strace {words} {SBX_DISK} {STEPS[directive]} %i"]
    return "\n".join(lines) + "\n"


WITHOUT_CHILDREN = under_strace(ExecStopPost="-o /dev/null -e inject=clone,clone3:error=ENOMEM")


def processes_in(trace):
    return len({line.split()[0] for line in trace.read_text().splitlines()})


@pytest.mark.quick
def test_a_plain_start_runs_few_processes_and_reads_no_settled_slot(
    name, box, configure, drop_in, tmp_path
):
    configure("[Host]\nPool=0\n")
    commands = output("systemctl", "show", "-p", "ExecStartPre,ExecStopPost", unit(name))
    assert re.findall(r"path=(\S+)", commands) == [SBX_DISK] * 2
    assert "modprobe@kvm.service" not in show(name, "Wants")

    start, end = tmp_path / "start", tmp_path / "end"
    tracing = "-f -e trace=openat,execve -o"
    drop_in(
        unit(name), under_strace(ExecStartPre=f"{tracing} {start}", ExecStopPost=f"{tracing} {end}")
    )
    others_slot = f"{box.name}.job/slot.json"
    # The control: with no index, admission has to read the other sandbox's slot.
    INDEX.unlink()
    output("sbxctl", "run", "--name", name, "true")
    assert others_slot in start.read_text()

    output("sbxctl", "run", "--name", name, "true")
    assert others_slot not in start.read_text()
    assert processes_in(start) == 3
    # Now and then, a teardown has a second child look for records to prune.
    assert processes_in(end) in (2, 3)
    assert "sbx-net" not in start.read_text() + end.read_text()


def test_a_stale_index_changes_no_count(name, create, configure, users):
    configure("[Host]\nMaxSandboxesPerUser=1\nPool=0\n")
    create(name, user="bob")
    assert sbxctl_json("run", "true", user="alice")["rc"] == 0
    with_bobs = INDEX.read_text()
    assert f" {name}\n" in with_bobs

    # The name passes to another owner, and the index goes back to what it was.
    output("sbxctl", "stop", name, user="bob")
    create(name, user="alice")
    INDEX.write_text(with_bobs)
    assert sbxctl_json("run", "true", user="alice")["reason"] == "capacity"
    assert sbxctl_json("run", "true", user="bob")["rc"] == 0


def test_a_uid_of_an_account_is_refused(configure):
    configure("[Host]\nUIDRange=1950000000-1950000099\nPool=0\n")
    output("useradd", "--no-log-init", "--no-user-group", "--uid", "1950000001", "squatter")
    try:
        refusal = sbxctl_json("run", "true")
    finally:
        output("userdel", "squatter")
    assert refusal["reason"] == "bad_config"
    assert "belongs to the account squatter" in refusal["message"]
    assert sbxctl_json("run", "true")["rc"] == 0


def ending_without_children(name):
    await_event(name, "released")
    (ended,) = events(name, "ended")
    # This shows that the child which words the ending has failed.
    assert "could record only the reason" in ended["MESSAGE"]
    record = await_end(name)
    assert record["reason"] == ended["SBX_REASON"]
    return record["status"], record["reason"]


def test_a_failed_start_keeps_its_reason_if_the_teardown_can_run_no_child(name, job, drop_in):
    job("Exec=true")
    drop_in(unit(name), WITHOUT_CHILDREN + "ExecStartPre=false\n")
    assert run("systemctl", "start", unit(name)).returncode != 0
    assert ending_without_children(name) == ("failed", "boot_failed")


@pytest.mark.slow
@pytest.mark.vm_host
def test_a_host_oom_keeps_its_reason_if_the_teardown_can_run_no_child(name, create, drop_in):
    drop_in(unit(name), WITHOUT_CHILDREN)
    box = create("--cold", name)
    supervisor, vmm = int(show(name, "MainPID")), os.pidfd_open(int(vmm_pid(box.name)))
    # A supervisor that is stopped cannot record the ending itself.
    os.kill(supervisor, signal.SIGSTOP)
    output("systemctl", "set-property", "--runtime", unit(name), "MemoryMax=24M")
    assert select.select([vmm], [], [], TIMEOUT)[0]
    os.close(vmm)
    os.kill(supervisor, signal.SIGKILL)
    assert ending_without_children(name) == ("vanished", "host_oom")


def test_a_unit_that_still_runs_sbx_net_itself_works(name, create, drop_in, world):
    sbx_net = "/usr/libexec/sbx/sbx-net"
    drop_in(
        unit(name), f"[Service]\nExecStartPre={sbx_net} up %i\nExecStopPost={sbx_net} down %i\n"
    )
    create("--cold", "--allow", "good.test", name)
    devices = set(Path("/sys/class/net").glob("sbxvm*"))
    output("sbxctl", "stop", name)
    assert len(devices - set(Path("/sys/class/net").glob("sbxvm*"))) == 1


def is_waiting_for(lock):
    inode = lock.stat().st_ino
    return any(
        "->" in line and f":{inode} " in line
        for line in Path("/proc/locks").read_text().splitlines()
    )


def holders_of(name):
    """The processes that have a removed disk of that sandbox open."""
    disk = f"/var/lib/sbx/jails/{name}.job/workspace.img (deleted)"
    found = run("find", "/proc", "-maxdepth", "3", "-path", "/proc/*/fd/*", "-lname", disk)
    return found.stdout.split()


def test_the_api_ends_a_sandbox_before_its_disks_are_freed():
    api = Api.with_key()
    box = api.sandbox()
    box.output("head -c 4M /dev/zero >file; sync")
    # The launcher takes this lock between the stop and its reply, so the test can look in between.
    with open(FREEING_LOCK, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        deletion = api.begin("DELETE", box.path)
        await_event(box.name, "released")
        assert holders_of(box.name)
    with closing(deletion):
        described = json.load(deletion.getresponse())
    assert (described["state"], described["outcome"]["reason"]) == ("ended", "stopped")
    assert leftovers(box.name) == []
    output("sbxctl", "run", "--name", box.name, "true")

    # Whoever gets the lock has waited for the disks.
    with open(FREEING_LOCK, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert holders_of(box.name) == []


def test_a_start_that_lacks_room_waits_for_disks_that_are_being_freed(name, configure, small_disk):
    configure("[Host]\nKeepFree=16M\nPool=0\n")
    small_disk("/var/lib/sbx/jails", "256M")
    command = ("sbxctl", "run", "--json", "--cold", "--disk", "64M", "--name", name, "true")
    with tempfile.TemporaryFile(dir="/var/lib/sbx/jails") as disk, open(FREEING_LOCK, "a") as lock:
        os.posix_fallocate(disk.fileno(), 0, 200 * MIB)
        # The control: the start does not fit beside that file.
        assert json.loads(run(*command).stdout)["reason"] == "no_space"

        fcntl.flock(lock, fcntl.LOCK_SH)
        with spawned(*command) as start:
            while not is_waiting_for(FREEING_LOCK):
                assert not select.select([start.stdout], [], [], 0.02)[0], finish(start)
            disk.close()
            lock.close()
            assert finish(start)["rc"] == 0
