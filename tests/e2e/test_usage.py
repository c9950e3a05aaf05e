"""What a sandbox uses: the host's figures, their totals, and the guest's own."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from caller import Api, Sandbox
from host import MIB, await_end, cgroup, events, output, sbxctl_json, show

# This takes a second of CPU time, however busy the host is.
BURN = "(ulimit -t 1; while :; do :; done) 2>/dev/null; true"


def kernels_count(name):
    return int((cgroup(name) / "cpu.stat").read_text().split()[1])


def forget_records(name):
    for link in Path("/var/lib/sbx/runs/names").glob(f"{name}.*"):
        shutil.rmtree(link.resolve(), ignore_errors=True)


def from_list(box):
    (entry,) = (each for each in sbxctl_json("list", user=box.user) if each["name"] == box.name)
    return entry["usage"]


@pytest.mark.vmm
def test_the_host_measures_and_the_guest_reports(create, users):
    box = create("--memory", "128M", "--disk", "64M", user="alice")
    before = kernels_count(box.name)
    listed = from_list(box)
    assert before <= listed["cpu_usec"] <= kernels_count(box.name)
    earlier, later = box.status()["usage"], from_list(box)
    assert listed["running_usec"] < earlier["running_usec"] < later["running_usec"]
    assert MIB < listed["memory_current_bytes"] < 1024 * MIB
    if (cgroup(box.name) / "memory.peak").exists():
        peak = int((cgroup(box.name) / "memory.peak").read_text())
        assert MIB < listed["memory_peak_bytes"] <= peak
    assert "CPU TIME" in output("sbxctl", "list", user="alice")

    idle = sbxctl_json("usage", box.name, user="alice")["guest_reported"]
    box.output("head -c 8M /dev/zero >file; head -c 4M /dev/zero >/var/tmp/file; sync")
    with box.running("while :; do :; done"):
        busy = sbxctl_json("usage", box.name, user="alice")
    guest = busy["guest_reported"]
    assert busy["cpu_percent"] > 0
    assert 8 * MIB <= guest["workspace_used_bytes"] - idle["workspace_used_bytes"] < 9 * MIB
    assert 4 * MIB <= guest["disk_used_bytes"] - idle["disk_used_bytes"] < 5 * MIB
    assert 32 * MIB < guest["disk_total_bytes"] <= 64 * MIB
    assert guest["memory_total_bytes"] == int(box.output("head -1 /proc/meminfo").split()[1]) << 10
    assert 0 < guest["memory_used_bytes"] < guest["memory_total_bytes"]
    assert guest["memory_cache_bytes"] > MIB
    assert "As the guest reports it" in output("sbxctl", "usage", box.name, user="alice")
    assert sbxctl_json("usage", box.name, user="bob")["reason"] == "no_sandbox"


def test_the_total_holds_across_a_rollback_a_pause_and_a_killed_supervisor(create):
    box = create("--disk", "16M")
    snapshot = box.snapshot()
    box.output(BURN)
    first = kernels_count(box.name)
    output("sbxctl", "rollback", box.name, snapshot)
    assert from_list(box)["cpu_usec"] > first
    (clone,) = box.fork()
    output("sbxctl", "pause", box.name)
    forget_records(box.name)
    paused = from_list(box)
    assert paused["cpu_usec"] >= first and "memory_current_bytes" not in paused
    assert box.status()["usage"] == paused

    output("sbxctl", "resume", box.name)
    second = kernels_count(box.name)
    assert from_list(box)["cpu_usec"] >= paused["cpu_usec"] + second
    assert from_list(clone)["cpu_usec"] <= kernels_count(clone.name)
    os.kill(int(show(box.name, "MainPID")), signal.SIGKILL)
    output("systemctl", "stop", f"sbx@{box.name}.service")
    record = box.status()
    assert record["usage"]["cpu_usec"] == paused["cpu_usec"] + record["cpu_usec"]


def test_the_apis_total_never_falls_and_outlasts_the_record():
    api = Api.with_key()
    box = api.sandbox(disk_mib=16)
    box.output(BURN)
    seen = [api("GET", f"{box.path}/usage")]
    for method, step in (("POST", "/pause"), ("POST", "/resume"), ("DELETE", "")):
        api(method, box.path + step)
        if method == "DELETE":
            forget_records(box.name)
        seen.append(api("GET", f"{box.path}/usage"))
    for member in ("current", "guest_reported"):
        assert [member in usage for usage in seen] == [True, False, True, False]
    for figure in ("cpu_seconds", "running_seconds"):
        totals = [usage["total"][figure] for usage in seen]
        assert totals == sorted(totals) and totals[-1] > totals[0] > 0


def test_asking_is_not_activity(create):
    box = create("--idle", "3s")
    answers = 0
    while "cpu_percent" in (usage := sbxctl_json("usage", box.name)):
        answers += "guest_reported" in usage
        assert answers < 60, "the sandbox is being kept alive"
    assert answers > 0 and await_end(box.name)["reason"] == "idle"


def test_asking_lets_a_sandbox_fall_asleep_and_does_not_wake_it():
    api = Api.with_key()
    box = Sandbox(api, api("POST", "/v1/aliases/sleeper", {"idle_seconds": 2, "on_idle": "pause"}))
    answers = 0
    while "current" in api("GET", f"{box.path}/usage"):
        answers += 1
        assert answers < 100, "the sandbox is being kept awake"
    assert api("POST", "/v1/aliases/sleeper", {})["id"] == box.id
    assert api("GET", f"{box.path}/usage")["total"]["cpu_seconds"] > 0
    assert api("GET", box.path)["state"] == "paused"
    assert len(events(box.name, "started")) == 1
