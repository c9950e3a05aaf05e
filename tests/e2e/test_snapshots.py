"""Pausing, named snapshots, and moving them between hosts."""

import json
import os
import re
import shutil
import signal
from contextlib import ExitStack, contextmanager

import pytest
from host import (
    SNAPSHOTS,
    TIMEOUT,
    ending,
    finish,
    job_uids,
    leftovers,
    main_pid,
    output,
    read_until,
    run,
    sbxctl,
    sbxctl_json,
    show,
    spawned,
    unit,
)

NAMES = "hostname; cat /etc/machine-id /proc/sys/kernel/random/boot_id /run/sbx/generation"


def states():
    return {row["name"]: row["state"] for row in sbxctl_json("list")}


def race(count, *arguments):
    with ExitStack() as stack:
        processes = [
            stack.enter_context(spawned("sbxctl", "--json", *arguments)) for _ in range(count)
        ]
        return [finish(process) for process in processes]


@pytest.mark.quick
@pytest.mark.smoke
@pytest.mark.vmm
def test_a_paused_sandbox_frees_its_memory_and_comes_back_as_itself(create):
    uids = job_uids()
    box = create("--env", "KEPT=variable", "--ttl", "1h")
    names = box.output(f"mkfifo go; echo file >/tmp/file; {NAMES}")
    execution = box.detach("memory=process; echo before; cat go; echo $memory")
    left = box.status()["ttl_left_usec"]
    output("sbxctl", "pause", box.name)

    assert (states()[box.name], box.status()["state"]) == ("paused", "paused")
    assert (job_uids(), leftovers(box.name), show(box.name, "ActiveState")) == (
        uids,
        [],
        "inactive",
    )
    answer = box.exec("true")
    assert (ending(answer), "sbxctl resume" in answer["message"]) == (
        ("vanished", "paused", 125),
        True,
    )
    assert sbxctl_json("create", box.name)["reason"] == "name_in_use"

    assert sbxctl_json("resume", box.name)["ttl_left_usec"] <= left
    assert box.output(f"{NAMES}; cat /tmp/file; echo $KEPT >go") == f"{names}file\n"
    assert output("sbxctl", "attach", box.name, execution) == "before\nvariable\nprocess\n"
    assert output("sbxctl", "logs", box.name, "1") == names
    output("sbxctl", "stop", box.name)
    assert list(SNAPSHOTS.glob("*/*.paused")) == []


def test_a_paused_sandbox_resumes_once_under_races_and_can_be_paused_again(create):
    box = create()
    for number in "12":
        box.output(f"echo {number} >>/dev/shm/rounds")
        output("sbxctl", "pause", box.name)
        assert sorted(answer["rc"] for answer in race(4, "resume", box.name)) == [0, 125, 125, 125]
    assert box.output("cat /dev/shm/rounds") == "1\n2\n"
    output("systemctl", "kill", "--signal=KILL", unit(box.name))
    output("systemctl", "stop", unit(box.name))
    assert sbxctl_json("resume", box.name)["reason"] == "no_sandbox"


def test_systemctl_resumes_and_stop_gives_a_paused_sandbox_up(create, users):
    box = create(user="alice")
    with box.running("sleep infinity") as process:
        output("sbxctl", "pause", box.name, user="alice")
        assert ending(finish(process)) == ("vanished", "paused", 125)
    for verb in ("resume", "stop", "status"):
        assert sbxctl_json(verb, box.name, user="bob")["reason"] == "no_sandbox"
    assert sbxctl_json("list", user="bob") == []
    output("systemctl", "start", unit(box.name))
    assert box.output("pgrep -c sleep") == "1\n"

    output("sbxctl", "pause", box.name)
    shutil.rmtree(f"/var/lib/sbx/runs/{box.status()['invocation']}")
    assert (box.status()["state"], box.exec("true")["reason"]) == ("paused", "paused")
    output("sbxctl", "stop", box.name, user="alice")
    assert box.name not in states()
    assert create(box.name).output("pgrep -c sleep || true") == "0\n"


def test_a_resume_that_fails_loses_nothing(create, configure):
    box = create()
    box.output("echo kept >/dev/shm/file")
    output("sbxctl", "pause", box.name)
    for setting, reason in (("MaxSandboxes=0", "capacity"), ("BootTimeout=1ms", "boot_failed")):
        path = configure(f"[Host]\n{setting}\n")
        assert sbxctl_json("resume", box.name)["reason"] == reason
        assert box.status()["state"] == "paused"
    path.unlink()
    output("sbxctl", "resume", box.name)
    assert box.output("cat /dev/shm/file") == "kept\n"


@pytest.mark.quick
def test_a_snapshot_starts_many(create, name, job):
    box = create()
    box.output("echo good >file")
    snapshot = box.snapshot()
    box.output("echo bad >file")
    output("sbxctl", "stop", box.name)

    again = create("--from", snapshot, box.name)
    assert again.output("cat file") == "good\n"
    assert (again.status()["parent"], again.status()["ordinal"]) == (snapshot, 1)
    job(f"From={snapshot}", "Exec=grep -q good file")
    output("systemctl", "start", "--wait", unit(name))
    (row,) = sbxctl_json("snapshot", "list")
    assert (row["name"], row["uses"], row["format"]) == (snapshot, 2, 3)

    output("sbxctl", "snapshot", "remove", snapshot)
    assert sbxctl_json("run", "--from", snapshot, "true")["reason"] == "no_snapshot"
    assert again.fork()[0].output("cat file") == "good\n"


def test_a_snapshot_for_one_use_has_one_under_races(create, configure):
    box = create()
    once = box.snapshot("--once")
    assert sbxctl_json("create", "--from", once, "--user", "nobody-here")["reason"] == "boot_failed"
    answers = race(5, "create", "--from", once)
    assert sorted(answer.get("reason", "") for answer in answers) == ["", *["spent"] * 4]
    configure("[Host]\nMaxForks=2\n")
    answers = race(4, "create", "--from", box.snapshot())
    assert sorted(answer["rc"] for answer in answers) == [0, 0, 125, 125]


def test_mistakes_with_snapshots(create, folder, configure):
    box = create()
    output("sbxctl", "snapshot", "create", box.name, "taken")
    configure("[Host]\nMaxSnapshotsPerUser=1\n")
    for arguments, fix in [
        (["snapshot", "create", box.name, "taken"], "choose another name"),
        (["snapshot", "create", box.name, "../x"], "letters, digits"),
        (["snapshot", "create", box.name], "MaxSnapshotsPerUser=1"),
        (["pause", box.name], "MaxSnapshotsPerUser=1"),
        (["snapshot", "remove", "missing"], "snapshot list"),
        (["snapshot", "export", "taken", folder / "file"], "--key-file"),
        (["snapshot"], "--help"),
        (["create", "--from", "taken", "--memory", "1G"], "leave this out"),
        (["create", "--from", "taken", "--workspace", folder], "sbxctl cp"),
        (["resume", box.name], "not paused"),
        (["fork", "--count", "0", box.name], "1 to"),
    ]:
        result = sbxctl(*arguments)
        assert (result.returncode, result.stderr.count("\n"), fix in result.stderr) == (
            125,
            1,
            True,
        ), result
    assert box.output("echo unharmed") == "unharmed\n"


def test_snapshots_are_private_to_their_owner(create, users, folder):
    box = create(user="alice")
    snapshot = box.snapshot()
    assert sbxctl_json("run", "--from", snapshot, "true", user="alice")["rc"] == 0
    os.chmod(folder, 0o777)
    for arguments in (
        ["run", "--from", snapshot, "true"],
        ["snapshot", "remove", snapshot],
        ["snapshot", "export", "--key-file", folder / "key", snapshot, folder / "file"],
        ["snapshot", "extract", snapshot, folder],
    ):
        assert sbxctl_json(*arguments, user="bob")["reason"] == "no_snapshot"
    for arguments in (["snapshot", "create", box.name], ["fork", box.name], ["pause", box.name]):
        assert sbxctl_json(*arguments, user="bob")["reason"] == "no_sandbox"
    assert [len(sbxctl_json("snapshot", "list", user=user)) for user in ("alice", "bob")] == [1, 0]
    (memory,) = SNAPSHOTS.glob("*/*.snapshot/memory")
    assert [run("head", "-c0", memory, user=user).returncode for user in (None, "bob")] == [0, 1]
    assert {path.owner() for path in memory.parent.iterdir()} == {"root"}

    # An owner may be given a descriptor of the snapshot's folder. It must not lead up into the
    # store, even after the snapshot has been removed.
    held = os.open(memory.parent, os.O_RDONLY)
    output("sbxctl", "snapshot", "remove", snapshot, user="alice")
    climb = ("ls", f"/proc/self/fd/{held}/../..")
    assert [run(*climb, user=user, pass_fds=[held]).returncode for user in (None, "alice")] == [
        0,
        2,
    ]
    os.close(held)


@pytest.mark.parametrize(
    ("member", "value", "why"),
    [
        ("vmm_version", "0.1.0", "0.1.0"),
        pytest.param("cpu", "Other family 1 model 2", "Other family", marks=pytest.mark.slow),
    ],
)
def test_a_snapshot_that_cannot_be_resumed_says_why_and_its_files_open(
    create, folder, member, value, why
):
    box = create()
    box.output("echo work >file; echo elsewhere >/tmp/file")
    snapshot = box.snapshot()
    path = SNAPSHOTS / f"0/{snapshot}.snapshot/snapshot.json"
    info = json.loads(path.read_text())
    info["machine"][member] = value
    path.write_text(json.dumps(info))

    answer = sbxctl_json("run", "--from", snapshot, "true")
    assert (ending(answer), why in answer["message"]) == (("failed", "incompatible", 125), True)
    output("sbxctl", "snapshot", "extract", snapshot, folder / "workspace")
    output("sbxctl", "snapshot", "extract", "--scratch", snapshot, folder / "root")
    assert (folder / "workspace/file").read_text() == "work\n"
    assert (folder / "root/tmp/file").read_text() == "elsewhere\n"


@pytest.mark.parametrize(
    "setting",
    [pytest.param("KeepFree=0", marks=pytest.mark.slow), "DiskOvercommit=infinity"],
    ids=["foreseen", "met"],
)
def test_a_full_disk_during_a_save_loses_nothing(create, configure, small_disk, setting):
    small_disk(SNAPSHOTS, "1G")
    configure(f"[Host]\n{setting}\n")
    box = create()
    box.output("echo kept >/dev/shm/file")
    earlier = box.snapshot()
    run("cp", "/dev/zero", SNAPSHOTS / "filler")
    os.truncate(SNAPSHOTS / "filler", (SNAPSHOTS / "filler").stat().st_size - (8 << 20))

    for arguments in (["snapshot", "create"], ["pause"], ["fork"]):
        assert ending(sbxctl_json(*arguments, box.name)) == ("failed", "no_space", 125)
        assert box.output("cat /dev/shm/file") == "kept\n"
    assert output("sbxctl", "run", "--from", earlier, "cat", "/dev/shm/file") == "kept\n"
    assert [row["name"] for row in sbxctl_json("snapshot", "list")] == [earlier]
    output("sbxctl", "stop", box.name)


@contextmanager
def killing(pid, call, nth):
    """Kills that process, or a child that it makes, at its Nth call of that kind."""
    inject = ("-e", f"trace={call}", "-e", f"inject={call}:signal=KILL:when={nth}")
    with spawned("strace", "-f", "-o", "/dev/null", *inject, "-p", pid) as strace:
        read_until(strace.stderr, b"attached\n")
        yield
        strace.terminate()
        strace.wait(TIMEOUT)


@pytest.mark.parametrize(
    ("call", "nth"), [("fchmod", 1), pytest.param("pwrite64", 20, marks=pytest.mark.slow)]
)
def test_a_writer_that_is_killed_loses_nothing(create, call, nth):
    box = create()
    box.output("echo kept >/dev/shm/file")
    with killing(show(box.name, "MainPID"), call, nth):
        assert ending(sbxctl_json("pause", box.name)) == ("failed", "save_failed", 125)
    assert box.output("cat /dev/shm/file") == "kept\n"
    assert box.fork()[0].output("cat /dev/shm/file") == "kept\n"


@pytest.mark.parametrize(
    ("call", "nth"), [("renameat", 3), ("fsync", 2), ("renameat2", 1), ("fsync", 13)]
)
def test_a_launcher_that_is_killed_in_a_pause_loses_nothing(create, call, nth):
    box = create()
    box.output("echo kept >/dev/shm/file")
    with killing(main_pid("sbx-launch"), call, nth):
        assert sbxctl("pause", box.name).returncode == 125
    assert box.output("cat /dev/shm/file") == "kept\n"
    output("systemctl", "stop", unit(box.name))
    assert box.name not in states()


def test_a_pause_that_the_sandbox_went_on_from_is_not_kept(create):
    box = create()
    launcher = main_pid("sbx-launch")
    stop = ("-e", "trace=fsync", "-e", "inject=fsync:signal=STOP:when=1")
    with spawned("strace", "-f", *stop, "-p", launcher) as strace:
        read_until(strace.stderr, b"attached\n")
        with spawned("sbxctl", "pause", box.name):
            traced = read_until(strace.stderr, b"stopped by SIGSTOP")
            request = re.findall(rb"pid +(\d+)", traced)[-1]
        box.output("echo later >/dev/shm/file")
        os.kill(int(request), signal.SIGCONT)
        read_until(strace.stderr, request + b"] +++ exited")
    assert box.output("cat /dev/shm/file") == "later\n"
    assert list(SNAPSHOTS.glob("*/*.paused")) == []


def test_a_client_that_is_killed_in_a_pause_loses_nothing(create):
    box = create()
    inject = ("-e", "trace=sendmsg", "-e", "inject=sendmsg:signal=KILL:when=1")
    assert (
        run("strace", "-o", "/dev/null", *inject, "sbxctl", "pause", box.name).returncode
        == -signal.SIGKILL
    )
    assert box.output("echo alive") == "alive\n"
    assert list((SNAPSHOTS / f".saves/{box.name}.job").iterdir()) == []


def test_export_and_import(create, folder, users):
    box = create("--disk", "16M")
    marker = os.urandom(16).hex()
    box.output(f"echo {marker} | tee file >/dev/shm/file")
    key, file = folder / "key", folder / "file"
    output("sbxctl", "snapshot", "export", "--key-file", key, box.snapshot(), file)
    whole = file.read_bytes()
    assert marker.encode() not in whole
    assert key.stat().st_mode & 0o077 == 0

    def imported(data, passphrase):
        (folder / "other").write_bytes(passphrase)
        options = ("--key-file", folder / "other", "-", "moved")
        return sbxctl("snapshot", "import", *options, input=data, user="alice")

    def flipped(at):
        return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]

    damaged = [
        flipped(9),
        flipped(30),
        flipped(len(whole) // 2),
        whole[:-21],
        whole[:-1],
        whole + b"x",
        b"",
    ]
    for data in damaged:
        result = imported(data, key.read_bytes())
        assert (result.returncode, result.stderr.count(b"\n")) == (125, 1), result.stderr
    assert b"key is wrong" in imported(whole, b"another passphrase").stderr
    assert sbxctl_json("snapshot", "list", user="alice") == []

    assert (
        imported(whole, b"\xef\xbb\xbf" + key.read_bytes().strip() + b"\r\n").stdout == b"moved\n"
    )
    clone = create("--from", "moved", user="alice")
    assert clone.output("cat file /dev/shm/file; xz --version >/dev/null") == f"{marker}\n" * 2
