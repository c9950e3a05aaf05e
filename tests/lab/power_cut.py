"""Runs in the lab: `work` until the power is cut, and `check` after the next boot."""

import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import world
from host import (
    SNAPSHOTS,
    TEMPLATES,
    Box,
    await_event,
    job_uids,
    main_pid,
    output,
    read_until,
    sbxctl_json,
    spawned,
    unit,
)
from sleepers import await_sleep, expire_on_paper

STATE = Path("/var/lib/sbx")
RESULTS = Path("/srv/results")
CONFIGURATION = """\
[Sandbox]
Image=base
Memory=128M
Disk=16M
TTL=4h
Idle=4h
[Host]
Pool=0
BootTimeout=10min
AgentTimeout=10min
"""
RECALL = "cat /dev/shm/word /workspace/word"
SUMS = Path("/root/sums")


def hold_back_writes():
    """Turns off writeback, so that only what sbx has synced reaches the disk."""
    for key, value in (("writeback_centisecs", 0), ("background_ratio", 90), ("ratio", 95)):
        Path(f"/proc/sys/vm/dirty_{key}").write_text(str(value))
    for disk in ("/", STATE):
        output("mount", "-o", "remount,commit=7200", disk)


def remembering(name, *options):
    output("sbxctl", "create", *options, name)
    Box(name).output(f"echo {name} | tee /dev/shm/word >word")
    return Box(name)


def halted(stack, calls, *target):
    """Leaves a process, or a child of it, stopped after its first call of those kinds."""
    inject = ("-e", f"trace={calls}", "-e", f"inject={calls}:signal=STOP:when=1")
    return stack.enter_context(spawned("strace", "-f", *inject, *target))


def unfinished():
    patterns = (
        *("jails/*", "images/.store/.build-*", "templates/.saves/*"),
        *("snapshots/.saves/*", "snapshots/.drafts/*", "snapshots/*/*.fork"),
    )
    return {pattern for pattern in patterns if any(STATE.glob(pattern))}


def sum_image_and_template():
    (template,) = TEMPLATES.glob("[0-9a-f]*")
    files = (*STATE.glob("images/base/*"), *template.iterdir())
    return output("cksum", *sorted(file for file in files if file.is_file()))


def save_over_an_unsynced_base():
    """A fork is never synced, so its memory is stored only with the snapshot that needs it."""
    booted = remembering("booted", "--cold")
    (clone,) = booted.fork()
    output("sbxctl", "stop", booted.name)
    clone.output("echo layered | tee /dev/shm/later >later")
    output("sbxctl", "snapshot", "create", clone.name, "layered")
    output("sbxctl", "stop", clone.name)


def work():
    hold_back_writes()
    Path("/etc/sbx/jobs/finished.conf").write_text(
        f"[Sandbox]\nExec=sh -c 'echo result >file; echo said'\nResults={RESULTS}\n"
    )
    remembering("paused")
    # SUMS is on the root disk, so syncing it does not sync any of sbx's files.
    SUMS.write_text(sum_image_and_template())
    output("sync", SUMS)
    output("sbxctl", "pause", "paused")
    for name in ("sleeper", "overslept"):
        remembering(name, "--idle", "1s", "--on-idle", "pause")
        await_sleep(name)
    # Its time must run out while the host is off, however fast or slow the host is.
    output("systemctl", "stop", "sbx-sleep.path", "sbx-sleep.timer", "sbx-sleep.service")
    expire_on_paper("overslept")
    resumed = remembering("resumed")
    output("sbxctl", "pause", resumed.name)
    output("sbxctl", "resume", resumed.name)
    resumed.detach("sleep infinity")
    save_over_an_unsynced_base()

    with ExitStack() as stack:
        build = halted(stack, "clone,clone3,vfork", "sbxctl", "image", "build", "base")
        read_until(build.stderr, b"stopped by SIGSTOP")
        saving = remembering("saving")
        launcher = main_pid("sbx-launch")
        strace = halted(stack, "fsync", "-p", launcher)
        read_until(strace.stderr, b"attached\n")
        stack.enter_context(spawned("sbxctl", "snapshot", "create", saving.name, "half"))
        read_until(strace.stderr, b"stopped by SIGSTOP")
        # The process that makes the snapshot stays stopped, and sbx-launch serves other requests.
        strace.terminate()
        strace.wait()

        output("systemctl", "start", "--wait", unit("finished"))
        output("sbxctl", "snapshot", "create", resumed.name, "made")
        assert unfinished() >= {"jails/*", "images/.store/.build-*", "snapshots/.drafts/*"}
        print("cut now", flush=True)
        signal.pause()


def check_clean():
    assert output("systemctl", "list-units", "--failed", "--no-legend") == ""
    assert (unfinished(), job_uids(), list(Path("/run/sbx/jobs").iterdir())) == (set(), set(), [])
    assert "sbx" not in str(world.sbx_traces())
    kept = {str(path.relative_to(SNAPSHOTS)) for path in SNAPSHOTS.glob("*/*")}
    snapshots = {"0/made.snapshot", "0/layered.snapshot"}
    assert kept == snapshots | {"0/paused.paused", ".paused/paused.job"}, kept
    assert [(box["name"], box["state"]) for box in sbxctl_json("list")] == [("paused", "paused")]


def check_records():
    for name in ("resumed", "saving"):
        record = Box(name).status()
        assert (record["status"], record["reason"]) == ("vanished", "vm_died"), record
        assert {each["status"] for each in record["executions"]} <= {"exited", "vanished"}, record
    endless = sbxctl_json("attach", "resumed", "2")
    assert (endless["status"], endless["reason"]) == ("vanished", "vm_died"), endless
    assert sbxctl_json("resume", "resumed")["reason"] == "no_sandbox"

    record = Box("finished").status()
    assert (record["exit_code"], record["results"]["complete"]) == (0, True), record
    assert output("sbxctl", "logs", "finished") == "said\n"
    assert (RESULTS / "file").read_text() == "result\n"


def check_intact():
    assert sum_image_and_template() == SUMS.read_text()
    assert output("sbxctl", "run", "--from", "made", "sh", "-c", RECALL) == "resumed\n" * 2
    assert (SNAPSHOTS / "0/layered.snapshot/memory.changes").exists()
    recalled = output("sbxctl", "run", "--from", "layered", "sh", "-c", f"{RECALL} /dev/shm/later")
    assert recalled == "booted\nbooted\nlayered\n"
    assert sbxctl_json("run", "--from", "half", "true")["reason"] == "no_snapshot"
    output("sbxctl", "resume", "paused")
    assert Box("paused").output(RECALL) == "paused\n" * 2


def check_sleepers():
    await_event("overslept", "ended", "SBX_REASON=sleep_ttl")
    assert Box("overslept").status()["reason"] == "sleep_ttl"
    assert Box("sleeper").output(RECALL) == "sleeper\n" * 2
    output("sbxctl", "stop", "sleeper")


def check():
    check_sleepers()
    check_clean()
    check_records()
    check_intact()


if __name__ == "__main__":
    if os.environ.get("SBX_LAB_HOST") != "vm":
        sys.exit("This changes the kernel that it runs on. Use tests/run.")
    Path("/etc/sbx/sbx.conf.d").mkdir(exist_ok=True)
    Path("/etc/sbx/sbx.conf.d/power-cut.conf").write_text(CONFIGURATION)
    {"work": work, "check": check}[sys.argv[1]]()
