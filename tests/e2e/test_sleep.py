"""Sandboxes that pause themselves, and wake when they are used."""

import json
import os
import pwd
import random
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from caller import Api, ended
from host import (
    SNAPSHOTS,
    TIMEOUT,
    Box,
    await_end,
    await_event,
    ending,
    events,
    finish,
    leftovers,
    main_pid,
    output,
    run,
    sbxctl_json,
    show,
    spawned,
    unit,
)
from hostile import Frame
from sleepers import DROWSY, SMALL, await_sleep, expire_on_paper, pauses_held

SHAPE = {"memory_mib": 128, "disk_mib": 16}
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
DAY = 86400
HEADER = struct.Struct("<IIBBH")


def stored(name):
    return list(SNAPSHOTS.glob(f"*/{name}.paused"))


def await_clients(name, count):
    """Waits until so many connections to the sandbox's supervisor are open. No event says so."""
    deadline = time.monotonic() + TIMEOUT
    while Path("/proc/net/unix").read_text().count(f"/{name}.job/control") < count:
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.quick
@pytest.mark.vmm
def test_an_idle_sandbox_sleeps_and_a_command_wakes_it(create, users):
    box = create(*DROWSY, "--ttl", "1h", "--secret", "TOKEN=hush", user="alice")
    before = box.output(f"echo kept >/dev/shm/file; sleep 1000 & echo $! >pid; {BOOT_ID}")
    status = await_sleep(box.name)
    assert leftovers(box.name) == []
    assert status["sleep"]["wakes"]
    assert 6.9 * DAY < status["sleep"]["until_usec"] / 1e6 - time.time() <= 7 * DAY
    assert events(box.name, "sleep")[0]["SBX_REASON"] == "idle"

    # Looking at it does not wake it, and neither does another user.
    (listed,) = sbxctl_json("list", user="alice")
    assert (listed["state"], listed["sleep"]) == ("paused", status["sleep"])
    assert "the next command" in output("sbxctl", "status", box.name, user="alice")
    assert output("sbxctl", "logs", box.name, "1", user="alice") == before
    assert output("sbxctl", "attach", box.name, "1", user="alice") == before
    assert Box(box.name, "bob").exec("true")["reason"] == "no_sandbox"
    assert box.status()["invocation"] == status["invocation"]

    woken = box.output(f"kill -0 $(<pid) && cat /dev/shm/file && echo $TOKEN && {BOOT_ID}")
    assert woken == "kept\nhush\n" + before
    assert box.status()["has_secrets"]


def test_listing_processes_and_shells_neither_keeps_a_sandbox_awake_nor_wakes_it(create, users):
    box = create(*SMALL, "--on-idle", "pause", user="alice")

    def as_owner(*words):
        return sbxctl_json(*words, user="alice")

    def listed():
        return as_owner("ps", box.name), as_owner("shell", "list", box.name)

    call = as_owner("exec", "--detach", "--shell", "busy", box.name, "--", "sleep 1000")["id"]
    processes, shells = before = listed()
    assert ([each["id"] for each in processes], shells[0]["execution"]) == ([call], call)
    as_owner("pause", box.name)
    assert listed() == before
    assert run("sbxctl", "ps", box.name, user="bob").returncode != 0
    assert "paused" in run("sbxctl", "kill", box.name, call, user="alice").stderr

    as_owner("resume", box.name)
    as_owner("kill", box.name, call)
    as_owner("update", "--idle", "3s", box.name)
    deadline = time.monotonic() + TIMEOUT
    while not box.status().get("sleep"):
        assert listed()[1][0]["name"] == "busy"
        assert time.monotonic() < deadline
    status = await_sleep(box.name)
    assert listed() == ([], [{**shells[0], "execution": None}])
    assert not as_owner("kill", box.name, call)["sent"]
    assert box.status()["invocation"] == status["invocation"]


def test_fifty_commands_that_meet_the_pause_are_each_served_once(create, folder):
    box = create(*DROWSY)
    with ExitStack() as commands:
        with ExitStack() as held:
            with box.running("cat") as keeps_awake:
                invocation = box.status()["invocation"]
                held.enter_context(pauses_held())
                # It looks for expired sleepers when it starts, and that must not block the pause.
                output("systemctl", "restart", "sbx-sleep.service")
                finish(keeps_awake)
            await_event(box.name, "saved", f"SBX_INVOCATION={invocation}")
            waiting = [
                commands.enter_context(spawned(*box.command(f"echo {i} >>served", "--json")))
                for i in range(50)
            ]
            await_clients(box.name, 50)
        assert [ending(finish(command)) for command in waiting] == [("exited", None, 0)] * 50

    # A copy wakes it too.
    await_sleep(box.name)
    output("sbxctl", "cp", f"{box.name}:served", folder / "served")
    assert sorted(map(int, (folder / "served").read_text().split())) == list(range(50))


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["idle", "ttl"])
def test_commands_at_random_moments_are_each_served_once(create, limit):
    box = create(*SMALL, f"--{limit}", "20ms", f"--on-{limit}", "pause")

    def send_some(sender):
        chance = random.Random(sender)
        for i in range(10):
            time.sleep(chance.uniform(0, 3))
            box.output(f"echo {sender * 10 + i} >>served")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(send_some, range(3)))
    assert sorted(map(int, box.output("cat served").split())) == list(range(30))
    assert len(events(box.name, "sleep")) > 1


def test_the_ttl_pauses_a_busy_sandbox_and_manual_waking_refuses_commands(create):
    box = create(*SMALL, "--ttl", "1h", "--on-ttl", "pause", "--wake", "manual")
    command = box.detach("until [ -e go ]; do sleep 0.1; done; echo done")
    output("sbxctl", "update", "--ttl", "0", box.name)
    assert not await_sleep(box.name)["sleep"]["wakes"]
    assert events(box.name, "sleep")[0]["SBX_REASON"] == "ttl"
    assert ending(box.exec("true")) == ("vanished", "paused", 125)

    resumed = sbxctl_json("resume", box.name)
    assert 3000e6 < resumed["ttl_left_usec"] <= 3600e6
    box.output("touch go")
    assert output("sbxctl", "attach", box.name, command) == "done\n"


def test_a_sleeper_without_memory_boots_when_it_is_woken(create):
    box = create(*SMALL, "--idle", "1s", "--on-idle", "pause-disks")
    before = box.output(f"echo kept >file; {BOOT_ID}")
    await_sleep(box.name)
    assert (stored(box.name)[0] / "memory").stat().st_size == 0
    kept, after = box.output(f"cat file; {BOOT_ID}").splitlines(keepends=True)
    assert kept == "kept\n" and after != before


def test_a_pause_by_hand_is_not_woken_and_has_no_time_limit(create):
    box = create(*DROWSY)
    await_sleep(box.name)
    output("sbxctl", "pause", box.name)
    assert ending(box.exec("true")) == ("vanished", "paused", 125)
    assert "sleep" not in box.status()


def test_a_sleeper_is_removed_when_its_time_is_up(create, users):
    box = create(*DROWSY, "--sleep-ttl", "3s", user="alice")
    await_event(box.name, "released")
    await_event(box.name, "ended", "SBX_REASON=sleep_ttl")
    assert stored(box.name) == []
    assert sbxctl_json("list", user="alice") == []
    assert box.status()["state"] == "ended"
    answer = box.exec("true")
    assert ending(answer) == ("vanished", "sleep_ttl", 125)
    assert "nothing woke it for 3s" in answer["message"]


@pytest.mark.slow
def test_the_units_that_a_boot_starts_remove_a_sleeper_whose_time_ran_out(create):
    box = create(*DROWSY)
    await_sleep(box.name)
    units = [f"sbx-sleep.{kind}" for kind in ("path", "timer", "service")]
    output("systemctl", "stop", *units)
    expire_on_paper(box.name)

    assert "sbx-sleep.path" in output("systemctl", "show", "-p", "Wants", "paths.target")
    output("systemctl", "start", "sbx-sleep.path")
    await_event(box.name, "ended", "SBX_REASON=sleep_ttl")
    assert (stored(box.name), box.status()["reason"]) == ([], "sleep_ttl")


def test_a_pause_that_cannot_be_stored_is_explained_and_tried_again(create, configure, users):
    configure("[Host]\nMaxStoragePerUser=1M\n")
    box = create(*SMALL, "--on-idle", "pause", user="alice")
    box.output("echo kept >/dev/shm/file")
    output("sbxctl", "update", "--idle", "1s", "--ttl", "3s", box.name)
    assert "MaxStoragePerUser=" in await_event(box.name, "sleep_failed")["MESSAGE"]
    assert "MaxStoragePerUser=" in box.status()["sleep_problem"]
    assert "could not pause itself" in output("sbxctl", "status", box.name)

    # It would be asleep, so its TTL does not end it.
    while box.status()["ttl_left_usec"] > 0:
        time.sleep(0.2)
    configure("")
    await_sleep(box.name)

    # A wake on a full host is refused, and loses nothing.
    configure("[Host]\nMaxSandboxes=0\n")
    refusal = box.exec("true")
    assert ending(refusal) == ("failed", "capacity", 125)
    assert "sleeps on with nothing lost" in refusal["message"]
    assert box.status()["sleep"]["wakes"]
    configure("")
    assert box.output("cat /dev/shm/file") == "kept\n"


@pytest.mark.slow
def test_a_full_disk_keeps_a_sandbox_awake_until_there_is_room(create, small_disk):
    small_disk(SNAPSHOTS, "1G")
    run("cp", "/dev/zero", SNAPSHOTS / "filler")
    os.truncate(SNAPSHOTS / "filler", (SNAPSHOTS / "filler").stat().st_size - (8 << 20))
    box = create(*DROWSY)
    box.output("echo kept >/dev/shm/file")
    assert "free some space" in await_event(box.name, "sleep_failed")["MESSAGE"]
    (SNAPSHOTS / "filler").unlink()
    await_sleep(box.name)
    assert box.output("cat /dev/shm/file") == "kept\n"


@pytest.mark.slow
def test_a_sandbox_from_the_pool_sleeps_and_wakes(create, configure, users):
    setting = configure("[Host]\nPool=1\n")
    output("systemctl", "start", "sbx-pool")
    try:
        (member,) = (link.stem for link in Path("/run/sbx/pool").iterdir())
        box = create("--idle", "1s", "--on-idle", "pause", user="alice")
        assert box.name == member
        await_sleep(box.name)
        assert box.output("echo awake") == "awake\n"
    finally:
        setting.unlink()
        output("systemctl", "stop", "sbx-pool")


@pytest.mark.slow
def test_a_sandbox_that_can_never_be_stored_ends_with_the_cause(create, configure):
    configure("[Host]\nMaxPauseDelay=1s\nMaxSnapshotsPerUser=0\n")
    record = await_end(create(*DROWSY).name)
    assert (record["state"], record["reason"]) == ("ended", "pause_failed")
    assert "MaxSnapshotsPerUser=0" in record["message"]


@pytest.mark.slow
def test_a_sandbox_survives_the_death_of_sbx_sleep_in_the_middle_of_a_pause(create):
    box = create(*DROWSY)
    with ExitStack() as held:
        with box.running("echo kept >/dev/shm/file; cat") as keeps_awake:
            invocation = box.status()["invocation"]
            held.enter_context(pauses_held())
            finish(keeps_awake)
        await_event(box.name, "saved", f"SBX_INVOCATION={invocation}")
        assert main_pid("sbx-sleep.service") != "0"
        output("systemctl", "kill", "--signal=KILL", "sbx-sleep.service")
        assert "went away" in await_event(box.name, "sleep_failed")["MESSAGE"]
    await_sleep(box.name)
    assert box.output("cat /dev/shm/file") == "kept\n"


def test_a_job_files_command_sleeps_with_it_and_still_ends_it(job, name):
    script = "echo once >>started; until [ -e go ]; do sleep 0.1; done; echo bye; exit 3"
    lines = ("Memory=128M", "Disk=16M", "Idle=1s", "OnIdle=pause", f"Exec=sh -c '{script}'")
    job(*lines)
    output("systemctl", "start", unit(name))
    await_sleep(name)
    assert (show(name, "ActiveState"), show(name, "Result")) == ("inactive", "success")

    output("systemctl", "start", unit(name))
    box = Box(name)
    assert box.output("cat started") == "once\n"
    await_sleep(name)
    box.exec("touch go")
    assert await_event(name, "ended", "SBX_STATUS=exited")["SBX_EXIT_CODE"] == "3"
    assert [record["MESSAGE"] for record in events(name, "output")] == ["bye"]
    output("systemctl", "stop", unit(name))
    assert stored(name) == []

    job(*lines, "Results=/var/tmp")
    assert run("systemctl", "start", unit(name)).returncode != 0
    assert "cannot pause" in box.status()["message"]
    output("systemctl", "reset-failed", unit(name))


@pytest.mark.slow
def test_settings_that_cannot_be_met_are_refused(configure):
    for options, reason, words in (
        (("create", "--on-idle", "sleep"), "bad_request", "stop, pause"),
        (("create", "--sleep-ttl", "31d"), "over_limit", "MaxSleepTTL=30d"),
        (("run", "--on-idle", "pause", "--", "true"), "bad_request", "for one command"),
    ):
        refusal = sbxctl_json(*options)
        assert (refusal["reason"], words in refusal["message"]) == (reason, True), refusal

    # The host's default does not apply where it cannot.
    configure("[Sandbox]\nOnIdle=pause\nOnTTL=pause\n")
    assert sbxctl_json("run", "--ttl", "1s", "--", "sleep", "100")["reason"] == "ttl"


def ask_launcher(user, **request):
    script = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
        "s.connect('/run/sbx/launch.sock'); s.send(sys.stdin.buffer.read());"
        "sys.stdout.buffer.write(s.recv(65536))"
    )
    account = pwd.getpwnam(user)
    switch = ("setpriv", "--reuid", account.pw_uid, "--regid", account.pw_gid, "--groups", "sbx")
    text = json.dumps({"version": 1} | request)
    return json.loads(output(*switch, "python3", "-c", script, input=text))


def test_only_a_sandbox_that_asks_is_paused_for_another_user(box, users):
    target = {"name": box.name, "invocation": box.status()["invocation"], "kind": "paused"}
    assert "only sbx-sleep" in ask_launcher("alice", request="sleep", **target)["error"]["message"]
    assert "only sbx-sleep" in ask_launcher("alice", request="expire")["error"]["message"]
    assert "has not asked" in ask_launcher("sbx-api", request="sleep", **target)["error"]["message"]
    assert "error" not in ask_launcher("sbx-api", request="expire")
    assert box.status()["state"] == "running"


def call(connection, **request):
    """Makes one request of a supervisor, and returns the reply."""
    text = json.dumps({"version": 1} | request).encode()
    connection.sendall(HEADER.pack(len(text), 0, Frame.MESSAGE, 0, 0) + text)
    size, *_ = HEADER.unpack(connection.recv(HEADER.size, socket.MSG_WAITALL))
    return json.loads(connection.recv(size, socket.MSG_WAITALL))


def test_the_connection_to_sbx_sleep_cannot_run_a_command(create):
    output("systemctl", "stop", "sbx-sleep.path", "sbx-sleep.timer", "sbx-sleep.service")
    path = Path("/run/sbx/broker/jobs/sleep")
    box = create(*DROWSY)
    with ExitStack() as cleanup, socket.socket(socket.AF_UNIX) as listener:
        cleanup.callback(output, "systemctl", "restart", "sbx-sleep.socket", "sbx-sleep.path")
        with box.running("cat") as keeps_awake:
            path.unlink()
            listener.settimeout(TIMEOUT)
            listener.bind(str(path))
            path.chmod(0o666)
            listener.listen()
            finish(keeps_awake)
        with listener.accept()[0] as service, socket.socket(socket.AF_UNIX) as owner:
            refusal = call(service, request="exec", argv=["true"], detach=True)
            assert "may only pause" in refusal["error"]["message"]
            # The control: the same request from the owner's side is served.
            owner.connect(f"/run/sbx/jobs/{box.name}.job/control")
            assert "id" in call(owner, request="exec", argv=["true"], detach=True)


@pytest.mark.slow
def test_a_tenants_sleeper_keeps_its_place_and_wakes_with_a_new_life():
    api = Api.with_key("--max-sandboxes", "1", "--max-ttl", "4s")
    box = api.sandbox(**SHAPE, idle_seconds=1, on_idle="pause", on_ttl="pause", timeout_seconds=60)
    execution = box.start("echo kept >/dev/shm/file; echo done")
    assert ended(box.wait(execution)) == ("exited", None, 0)
    invocation = await_sleep(box.name)["invocation"]

    described = api("GET", box.path)
    assert (described["state"], described["on_idle"]) == ("paused", "pause")
    assert described["sleep"]["wakes"] and described["sleep"]["until"] > time.time()
    assert api("GET", "/v1/sandboxes")["data"] == [described]
    assert box.wait(execution)["output"]["stdout"] == "done\n"
    assert api.refusal("POST", "/v1/sandboxes", SHAPE)[1] == "quota"
    assert sbxctl_json("status", box.name)["invocation"] == invocation

    # The key's ceiling on a sandbox's life counts from the wake.
    time.sleep(max(described["created"] + 6 - time.time(), 0))
    assert box.output("cat /dev/shm/file") == "kept\n"


def test_a_tenants_quota_holds_with_no_request_and_no_api():
    api = Api.with_key("--max-storage", "1M")
    box = api.sandbox(**SHAPE, idle_seconds=2, on_idle="pause")
    output("systemctl", "stop", "sbx-api.service")
    await_event(box.name, "sleep_failed")
    described = api("GET", box.path)
    assert described["state"] == "running"
    assert "the key's limit" in described["sleep_problem"]
    assert stored(box.name) == []
    assert box.output("echo alive") == "alive\n"
