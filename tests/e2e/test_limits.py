"""What one job can take from its neighbours and the host, and who decides."""

import math
from contextlib import ExitStack
from pathlib import Path

import pytest
from host import (
    MIB,
    SLICE,
    await_end,
    cgroup,
    disk_use,
    ending,
    events,
    finish,
    journal,
    output,
    process_status,
    run,
    sbxctl_json,
    show,
    spawned,
    unit,
)

ABUSES = {
    "fork bomb": ("bomb() { bomb | bomb & }; bomb 2>/dev/null; while :; do :; done", "timed_out"),
    "memory bomb": ("tail /dev/zero", "out_of_memory"),
    "busy loop": ("for _ in {1..50}; do while :; do :; done & done; wait", "timed_out"),
    "disk filler": ("cat /dev/zero >/tmp/big; rm /tmp/big", "exited"),
    "output flood": ("yes", "timed_out"),
    "console flood": ("yes flood >/dev/console", "timed_out"),
}


def read_limit(folder, file):
    return (folder / file).read_text().strip()


def supervisor_memory(name):
    return int(process_status(show(name, "MainPID"))["RssAnon"].split()[0]) * 1024


def test_abuse_ends_with_the_right_status_and_harms_nobody(box, create):
    abused = create("--cold", "--disk", "32M", "--user", "root")
    for abuse, (script, status) in ABUSES.items():
        timeout = "4s" if status == "timed_out" else "4min"
        execution = abused.detach(script, "--timeout", timeout)
        assert box.output("echo fine") == "fine\n", abuse
        answer = sbxctl_json("attach", abused.name, execution)
        assert answer["status"] == status, abuse
        assert (answer["reason"] == "disk_full") == (abuse == "disk filler"), abuse
        assert abused.output("echo answers") == "answers\n", abuse

    record = f"/var/lib/sbx/runs/{abused.status()['invocation']}"
    assert disk_use(record) < 3 * MIB
    assert disk_use(*Path(f"/var/lib/sbx/jails/{abused.name}.job").glob("*.img")) < 80 * MIB
    assert supervisor_memory(abused.name) < 4 * MIB
    assert 0 < len(journal("-u", unit(abused.name))) < 50


def test_a_full_host_refuses_at_once_and_concurrent_creates_cannot_overshoot(configure):
    running = len(sbxctl_json("list"))
    configure(f"[Host]\nMaxSandboxes={running + 2}\n")
    with ExitStack() as stack:
        creates = [stack.enter_context(spawned("sbxctl", "create", "--json")) for _ in range(8)]
        answers = [finish(process) for process in creates]
    refused = [ending(answer) for answer in answers if answer["rc"] != 0]
    assert refused == [("failed", "capacity", 125)] * 6
    assert len(sbxctl_json("list")) == running + 2


def test_memory_is_overcommitted_only_when_asked(box, configure, drop_in):
    taken = int(show(box.name, "MemoryMax"))
    drop_in("microvm.slice", f"[Slice]\nMemoryMax={taken * 3 // 2}\n")
    assert sbxctl_json("create")["reason"] == "capacity"
    configure("[Host]\nMemoryOvercommit=2\n")
    assert sbxctl_json("create")["state"] == "running"


def test_disks_are_promised_only_as_far_as_the_host_has_room(configure, small_disk, create):
    small_disk("/var/lib/sbx/jails", "100G")
    configure("[Host]\nDiskOvercommit=1.5\n")
    assert sbxctl_json("create", "--cold", "--disk", "60G")["reason"] == "no_space"
    create("--cold", "--disk", "45G")
    assert sbxctl_json("create", "--cold", "--disk", "45G")["reason"] == "capacity"


def test_one_user_cannot_take_every_place(configure, users, create):
    configure("[Host]\nMaxSandboxesPerUser=1\n")
    create(user="alice")
    assert sbxctl_json("create", user="alice")["reason"] == "capacity"
    assert sbxctl_json("create", user="bob")["state"] == "running"


@pytest.mark.parametrize(
    ("ceiling", "option"),
    [
        ("MaxMemory=256M", "--memory=1G"),
        ("MaxVCPUs=1", "--vcpus=2"),
        ("MaxDisk=1G", "--disk=2G"),
        ("MaxDiskBandwidth=256M", "--disk-bandwidth=infinity"),
    ],
)
def test_a_ceiling_bounds_what_a_caller_may_ask_for(configure, users, ceiling, option):
    configure(f"[Host]\n{ceiling}\n")
    answer = sbxctl_json("create", option, user="alice")
    assert ending(answer) == ("failed", "over_limit", 125)
    assert ceiling in answer["message"]


@pytest.mark.parametrize("edited", ["sbx@{}.service", "sbx@.service", "microvm.slice"])
def test_a_guest_that_cannot_fit_is_refused_with_both_numbers(name, drop_in, edited):
    section = "Slice" if edited.endswith("slice") else "Service"
    drop_in(edited.format(name), f"[{section}]\nMemoryMax=900M\n")
    answer = sbxctl_json("create", "--memory", "1G", name)
    assert ending(answer) == ("failed", "over_limit", 125)
    assert "guest of 1G" in answer["message"]
    assert "MemoryMax=900M" in answer["message"]


def test_a_limit_that_would_be_inert_stops_the_start(configure, drop_in, name):
    """The sandbox gets a slice that lacks a controller, so this also works on a host with all."""
    drop_in("microvm-bare.slice", "[Slice]\nDisableControllers=pids\n")
    drop_in(unit(name), "[Service]\nSlice=microvm-bare.slice\n")
    configure("[Host]\nRequireLimits=yes\n")
    answer = sbxctl_json("create", name)
    output("systemctl", "stop", "microvm-bare.slice")
    assert answer["reason"] == "no_limits"


@pytest.mark.vm_host
def test_every_limit_is_in_the_cgroup(create):
    box = create("--vcpus", "0.75")
    folder = cgroup(box.name)
    reserved = int(read_limit(folder, "memory.high"))
    assert 256 * MIB < reserved < 360 * MIB
    # The room for writeback is 16M, and a 32nd of the reservation rounded up to a whole M.
    room_in_mib = 16 + math.ceil(reserved / 32 / MIB)
    assert int(read_limit(folder, "memory.max")) == reserved + room_in_mib * MIB
    assert read_limit(folder, "memory.swap.max") == "0"
    assert read_limit(folder, "cpu.max") == "35000 20000"
    assert read_limit(folder, "vmm/cpu.max") == "15000 20000"
    assert read_limit(folder, "pids.max") == "257"
    for file in ("memory.max", "memory.swap.max", "cpu.max", "pids.max"):
        assert not read_limit(SLICE, file).startswith("max")

    # The whole of the guest's RAM, and the host's cache of its disk, fit under the limit.
    answer = box.exec("head -c 80M /dev/zero >big; tail /dev/zero")
    assert answer["status"] == "out_of_memory", answer["message"]
    counters = dict(map(str.split, (folder / "cpu.stat").read_text().splitlines()))
    assert int(counters["nr_periods"]) > 0

    output("sbxctl", "stop", box.name)
    (released,) = events(box.name, "released")
    assert int(released["SBX_MEMORY_PEAK_BYTES"]) > 150 * MIB
    assert {"SBX_CPU_USEC", "SBX_IO_READ_BYTES", "SBX_IO_WRITTEN_BYTES"} <= set(released)
    assert not Path(f"/run/systemd/system.control/{unit(box.name)}.d").exists()


@pytest.mark.vm_host
def test_an_admins_limits_win_and_a_host_oom_is_named(name, create, drop_in):
    drop_in("sbx@.service", "[Service]\nTasksMax=99\n")
    drop_in(unit(name), "[Service]\nCPUQuota=150%\nMemoryMax=700M\n")
    box = create("--cold", "--vcpus", "2", name)
    folder = cgroup(name)
    limits = [read_limit(folder, file) for file in ("pids.max", "cpu.max", "memory.max")]
    assert limits == ["99", "30000 20000", str(700 * MIB)]

    with box.running("sleep infinity") as process:
        run("systemctl", "set-property", "--runtime", unit(name), "MemoryMax=24M", check=True)
        answer = finish(process)
    assert ending(answer) == ("vanished", "host_oom", 125)
    assert "not a failure of the code" in answer["message"]
    assert await_end(name)["reason"] == "host_oom"
