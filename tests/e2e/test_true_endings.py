"""Endings stay true when the host's disk is full, or a supervisor is killed."""

from pathlib import Path

import pytest
from building import build, caches, make_tiny_root, remove_all_of, write_files
from host import SNAPSHOTS, ending, finish, output, run, sbxctl, sbxctl_json, unit
from sleepers import DROWSY, await_sleep
from test_crashes import killer

JAILS = "/var/lib/sbx/jails"
NO_RESERVE = "[Host]\nKeepFree=0\nDiskOvercommit=infinity\n"


def test_a_command_whose_ending_finds_no_room_is_not_said_to_have_vanished(create):
    box = create("--disk", "16M")
    box.output("mkfifo go")
    with box.running("cat go; exit 3") as client:
        status = box.status()
        (waiting,) = (each["id"] for each in status["executions"] if each["status"] == "running")
        # A folder in place of the reserved room fails the write, as a full disk would.
        reserved = Path("/var/lib/sbx/runs", status["invocation"], f"data/.{waiting}.json")
        reserved.unlink()
        reserved.mkdir()
        box.output(": >go")
        assert finish(client)["exit_code"] == 3
    output("sbxctl", "stop", box.name)
    endings = {each["id"]: each["status"] for each in box.status()["executions"]}
    assert waiting not in endings and set(endings.values()) == {"exited"}


def test_a_sandbox_that_is_killed_as_it_wakes_is_not_called_lost(create, drop_in):
    box = create(*DROWSY)
    box.output("echo kept >/dev/shm/file")
    await_sleep(box.name)
    drop_in(unit(box.name), killer("ExecStart", "sbx-vm", "setresuid", 1))
    for answer in (box.exec("true"), sbxctl_json("resume", box.name)):
        assert ending(answer) == ("failed", "boot_failed", 125)
        assert "still paused" in answer["message"]
    drop_in(unit(box.name), "")
    assert box.output("cat /dev/shm/file") == "kept\n"


@pytest.mark.slow
def test_a_write_that_fails_between_commands_is_reported_by_the_next(configure, small_disk, create):
    configure(NO_RESERVE)
    small_disk(JAILS, "4M")
    box = create()
    # Copies take the place of commands here, so that no command runs while the write fails.
    job = "until [ -e go ]; do sleep 0.1; done; head -c 8M /dev/zero >/workspace/big; sync; : >done"
    box.output(f"cd /dev/shm; ({job}) </dev/null &>/dev/null &")
    output("sbxctl", "cp", "-", f"{box.name}:/dev/shm/go", input="now")
    while sbxctl("cp", f"{box.name}:/dev/shm/done", "-").returncode != 0:
        assert box.status()["state"] == "running"
    output("mount", "-o", "remount,size=1G", JAILS)

    answer = box.exec("true")
    assert ending(answer) == ("exited", "disk_full", 0) and "host's own disk" in answer["message"]
    assert ending(box.exec("true")) == ("exited", None, 0)


@pytest.mark.slow
def test_a_volume_that_a_full_disk_has_made_read_only_is_not_blamed_on_later_commands(
    configure, small_disk, create
):
    configure(NO_RESERVE)
    small_disk(SNAPSHOTS, "32M")
    output("sbxctl", "volume", "create", "--size", "32M", "work")
    box = create("--volume", "work:/work")
    assert ending(box.exec("echo kept >/work/early && sync /work/early /work")) == (
        "exited",
        None,
        0,
    )
    filler = SNAPSHOTS / "filler"
    run("cp", "/dev/zero", filler)
    assert ending(box.exec("touch /work/late && sync /work")) == ("exited", "disk_full", 1)
    filler.unlink()

    # The first of these may still meet a write that has failed.
    for _ in range(2):
        answer = box.exec("touch /work/later")
        assert "Read-only file system" in answer["stderr"]
        assert ending(answer) == ("exited", "disk_full", 1)
        assert "start a new sandbox" in answer["message"]
    assert output("sbxctl", "cp", f"{box.name}:/work/early", "-") == "kept\n"

    sbxctl("stop", box.name)
    script = "touch /work/later && cat /work/early"
    assert output("sbxctl", "run", "--volume", "work:/work", "sh", "-c", script) == "kept\n"


@pytest.mark.slow
def test_a_disk_that_fills_just_before_a_clone_runs_is_named_as_the_cause(create, drop_in, name):
    snapshot = create("--memory", "128M", "--disk", "16M").snapshot()
    # A full XFS refuses even the empty file that marks a snapshot as used.
    full = "/usr/bin/strace -D -o /dev/null -P thawed -e inject=openat:error=ENOSPC"
    start = f"ExecStart=\nExecStart={full} /usr/libexec/sbx/sbx-vm %i"
    drop_in(unit(name), f"[Service]\nSystemCallFilter=\n{start}\n")
    answer = sbxctl_json("run", "--name", name, "--from", snapshot, "true")
    assert ending(answer) == ("failed", "no_space", 125)


@pytest.mark.slow
def test_a_boot_that_fails_on_a_full_disk_names_the_disk(configure, small_disk, drop_in, name):
    configure(f"{NO_RESERVE}BootTimeout=1ms\n")
    small_disk(JAILS, "64M")
    start = ("run", "--cold", "--name", name, "true")
    # The control.
    assert ending(sbxctl_json(*start)) == ("failed", "boot_failed", 125)
    drop_in(unit(name), f"[Service]\nExecStartPre=-cp /dev/zero {JAILS}/filler\n")
    assert ending(sbxctl_json(*start)) == ("failed", "no_space", 125)


@pytest.mark.slow
def test_a_build_on_a_full_disk_is_not_blamed_on_its_dockerfile(
    configure, small_disk, users, folder, tmp_path
):
    """This builder has no buildah. Each of its phases fills its disks, and succeeds."""
    fill = "cat /dev/zero >/big; cat /dev/zero >/workspace/big; exit 0"
    root = make_tiny_root(tmp_path / "root")
    (root / "bin/bash").write_text(f"#!/bin/sh\n{fill}\n")
    (root / "bin/bash").chmod(0o755)
    output("sbxctl", "image", "import", root, "filling")
    write_files(folder, {"Dockerfile": "FROM scratch\n"})
    configure(NO_RESERVE)
    small_disk(JAILS, "8M")
    try:
        answer = build(folder, "app", "--image", "filling", "--disk", "64M", "--memory", "128M")
        assert ending(answer) == ("failed", "no_space", 125), answer
        assert caches("alice") == []
    finally:
        remove_all_of("alice")
        output("sbxctl", "image", "remove", "filling")
