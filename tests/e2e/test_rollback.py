"""Taking a sandbox back to a snapshot, under the same name."""

import json
import signal
from contextlib import ExitStack

import pytest
from caller import Api, ended
from host import SNAPSHOTS, ending, finish, output, run, sbxctl, sbxctl_json, spawned
from sources import with_sqlite
from world import ECHO, OTHER

IDS = "cat /etc/machine-id /proc/sys/kernel/random/boot_id"


def roll_back(box, snapshot, user=None):
    return sbxctl_json("rollback", box.name, snapshot, user=user or box.user)


@pytest.mark.quick
@pytest.mark.vmm
def test_a_rollback_brings_back_files_and_processes_and_keeps_the_history(create):
    box = create("--ttl", "1h", "--label", "stage=earlier")
    ids = box.output(f"echo good | tee file >/dev/shm/file; mkfifo go; {IDS}").split()
    waiting = box.detach("echo before; cat go")
    snapshot = box.snapshot()
    box.output("echo bad | tee file >/dev/shm/file; echo first >go")
    output("sbxctl", "update", "--ttl", "2h", "--label", "stage=present", box.name)

    with box.running("echo doomed; sleep infinity") as process:
        state = roll_back(box, snapshot)
        doomed = finish(process)
    assert (state["rc"], state["source"], state["parent"]) == (0, "rollback", snapshot), state
    assert 3600e6 < state["ttl_left_usec"] < 7200e6 and state["labels"] == {"stage": "present"}
    assert (ending(doomed), doomed["stdout"]) == (("vanished", "rolled_back", 125), "doomed\n")
    assert ending(sbxctl_json("attach", box.name, doomed["id"])) == ending(doomed)

    # The command that waited in the snapshot waits again, under an id of its own.
    rows = box.status()["executions"]
    (again,) = (row["id"] for row in rows if row["status"] == "running")
    assert int(again) == max(int(row["id"]) for row in rows) > int(doomed["id"])
    now = box.output(f"cat file /dev/shm/file; hostname; echo second >go; {IDS}").split()
    assert now[:3] == ["good", "good", box.name] and set(ids).isdisjoint(now)
    assert output("sbxctl", "attach", box.name, again) == "before\nsecond\n"
    assert output("sbxctl", "attach", box.name, waiting) == "before\nfirst\n"


def test_a_rollback_that_is_refused_or_fails_loses_nothing(create, configure, users):
    box = create(user="alice")
    once = box.snapshot("--once")
    (path,) = SNAPSHOTS.glob(f"*/{once}.snapshot/snapshot.json")
    whole = path.read_text()
    info = json.loads(whole)
    box.output("echo present >/dev/shm/file")
    first_run = box.status()["invocation"]

    assert roll_back(box, "absent")["reason"] == "no_snapshot"
    assert roll_back(box, "../x")["reason"] == "bad_request"
    path.write_text(whole.replace('"base"', '"other"'))
    assert "Image=other" in roll_back(box, once)["message"]
    assert roll_back(box, once, user="bob")["reason"] == "no_sandbox"
    roots = output("sbxctl", "snapshot", "create", box.name).strip()
    for user in ("alice", "root"):
        assert roll_back(box, roots, user=user)["reason"] == "no_snapshot"
    assert sbxctl_json("rollback", "absent", once, user="alice")["reason"] == "no_sandbox"
    assert box.status()["invocation"] == first_run

    # These are found only once the sandbox is paused, so it is resumed.
    info["machine"]["cpu"] = "Other family 1 model 2"
    path.write_text(json.dumps(info))
    waiting = box.detach("sleep infinity")
    answer = roll_back(box, once)
    assert (answer["reason"], "is as it was" in answer["message"]) == ("incompatible", True)
    assert box.status()["state"] == "running"
    path.write_text(whole)

    for setting, reason in (("MaxSandboxes=0", "capacity"), ("BootTimeout=1ms", "boot_failed")):
        settings = configure(f"[Host]\n{setting}\n")
        assert roll_back(box, once)["reason"] == reason
        assert box.status()["state"] == "paused"
    settings.unlink()
    output("sbxctl", "resume", box.name)
    assert box.output("cat /dev/shm/file") == "present\n"
    assert ending(sbxctl_json("cancel", box.name, waiting))[0] == "aborted"

    # The failures have not used the snapshot up, and root reaches the owner's snapshots.
    assert roll_back(box, once, user="root")["rc"] == 0
    assert box.output("ls /dev/shm") == ""
    assert roll_back(box, once)["reason"] == "spent"


def test_a_client_that_is_killed_between_the_steps_leaves_the_sandbox_paused(create):
    box = create()
    snapshot = box.snapshot()
    box.output("echo present >/dev/shm/file")
    # Its requests to sbx-launch are "snapshots", "keep" and "rollback".
    inject = ("-e", "trace=sendmsg", "-e", "inject=sendmsg:signal=KILL:when=3")
    killed = run("strace", "-o", "/dev/null", *inject, "sbxctl", "rollback", box.name, snapshot)
    assert (killed.returncode, box.status()["state"]) == (-signal.SIGKILL, "paused")
    output("sbxctl", "resume", box.name)
    assert box.output("cat /dev/shm/file") == "present\n"


@pytest.mark.slow
def test_a_paused_sandbox_goes_back_to_saved_disks(create):
    box = create()
    box.output("echo good >file")
    sleeping = box.detach("sleep infinity")
    snapshot = box.snapshot("--disks-only")
    box.output("echo bad >file")
    output("sbxctl", "pause", "--disks-only", box.name)
    assert sbxctl("rollback", box.name, snapshot).returncode == 0
    assert box.output("cat file; pgrep -c sleep || true") == "good\n0\n"
    assert sbxctl_json("attach", box.name, sleeping)["reason"] == "rebooted"


@pytest.mark.slow
def test_rollbacks_that_race_each_succeed(create):
    box = create("--on-idle", "pause")
    box.output("echo good >file")
    snapshot = box.snapshot()
    box.output("echo bad >file")
    with ExitStack() as stack:
        command = ("sbxctl", "rollback", "--json", box.name, snapshot)
        answers = map(finish, [stack.enter_context(spawned(*command)) for _ in range(4)])
        assert [answer.get("message", answer["rc"]) for answer in answers] == [0] * 4
    assert (box.output("cat file"), box.status()["on_idle"]) == ("good\n", "pause")


def test_a_rollback_brings_back_no_destination_and_no_grant(world, create):
    with with_sqlite():
        wide = create("--network", "public", "--grant", "file")
        snapshot = wide.snapshot()
        narrow = create("--network", "public")
        output("sbxctl", "update", "--network", "none", narrow.name)
        assert roll_back(narrow, snapshot)["rc"] == 0
        clone = create("--from", snapshot)
        probe = f": </dev/tcp/{OTHER}/{ECHO}"
        reached = [each.exec(probe)["rc"] == 0 for each in (narrow, clone)]
        assert reached == [False, True]
        assert [each.status()["grants"] for each in (narrow, clone)] == [[], ["file"]]


def test_the_api_rolls_back_under_the_same_id_and_only_to_the_tenants_snapshots():
    api, stranger = Api.with_key(), Api.with_key()
    box = api.sandbox(metadata={"for": "test"})
    box.output("echo good >file")
    snapshot = api("POST", "/v1/snapshots", {"sandbox": box.id})
    assert snapshot["disks_only"] is False
    box.output("echo bad >file")
    running = box.start("sleep infinity")

    theirs = stranger.sandbox()
    wanted = {"snapshot": snapshot["id"]}
    assert stranger.refusal("POST", f"{theirs.path}/rollback", wanted) == (404, "no_snapshot")
    after = api("POST", f"{box.path}/rollback", wanted, once="key")
    assert (after["id"], after["state"], after["metadata"]) == (box.id, "running", {"for": "test"})
    assert ended(box.wait(running)) == ("vanished", "rolled_back", None)
    assert box.output("cat file; echo later >file") == "good\n"
    # A retry gets the first answer, and does not roll back again.
    api("POST", f"{box.path}/rollback", wanted, once="key")
    assert box.output("cat file") == "later\n"
