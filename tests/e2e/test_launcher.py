"""sbx-launch with many requests under way, with requests that are out of date, and killed."""

import fcntl
import json
import os
import re
import shutil
import signal
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest
from host import (
    SNAPSHOTS,
    await_end,
    await_event,
    finish,
    leftovers,
    main_pid,
    output,
    read_until,
    run,
    sbxctl_json,
    show,
    spawned,
    unit,
)

STARTS = 12
REQUESTS = Path("/run/sbx/requests")
PREPARE = "/usr/libexec/sbx/sbx-disk prepare %i"


def hold_starts(stack, drop_in, folder, *, before=(), after=(PREPARE,)):
    """Each start writes a line to `arrivals`, and then waits for `gate` to be unlocked."""
    os.mkfifo(folder / "arrivals")
    wait = f"sh -c 'echo >{folder}/arrivals; flock -s {folder}/gate true'"
    steps = "\n".join(f"ExecStartPre={step}" for step in ("", *before, wait, *after))
    drop_in("sbx@.service", f"[Service]\n{steps}\n")
    arrivals = stack.enter_context((folder / "arrivals").open("r+b", buffering=0))
    gate = stack.enter_context((folder / "gate").open("w"))
    fcntl.flock(gate, fcntl.LOCK_EX)
    return arrivals, gate


def test_starts_that_wait_share_one_connection_to_systemd(drop_in, configure, folder):
    configure("[Host]\nMaxSandboxes=0\n")

    with ExitStack() as stack:
        arrivals, gate = hold_starts(stack, drop_in, folder)
        clients = [
            stack.enter_context(spawned("sbxctl", "create", "--json")) for _ in range(STARTS)
        ]
        read_until(arrivals, b"\n" * STARTS)
        launcher = main_pid("sbx-launch")
        # The kernel lists both ends of a connection in the network namespace of the client.
        connections = Path(f"/proc/{launcher}/net/unix").read_text().count("/run/systemd/private")
        assert 0 < connections <= STARTS // 2

        output("systemctl", "daemon-reload")
        fcntl.flock(gate, fcntl.LOCK_UN)
        assert [finish(client)["reason"] for client in clients] == ["capacity"] * STARTS


def kill_launcher():
    """The stop waits for the sweep that follows the launcher's end."""
    output("systemctl", "kill", "--signal=KILL", "sbx-launch.service")
    output("systemctl", "stop", "sbx-launch.service")


def test_a_start_fails_if_its_launcher_has_died(name, drop_in, folder, users):
    with ExitStack() as stack:
        arrivals, gate = hold_starts(stack, drop_in, folder)
        client = stack.enter_context(spawned("sbxctl", "create", "--json", name, user="alice"))
        read_until(arrivals, b"\n")
        kill_launcher()
        assert finish(client)["reason"] == "unresponsive"

        fcntl.flock(gate, fcntl.LOCK_UN)
        assert "sbx-launch ended" in await_event(name, "refused")["MESSAGE"]
        await_event(name, "released")
        output("systemctl", "stop", unit(name))
        assert show(name, "ActiveState") == "inactive"
        assert name not in [sandbox["name"] for sandbox in sbxctl_json("list")]

        # The control: with no request left, the same start does give root a sandbox.
        output("systemctl", "start", unit(name))
        assert sbxctl_json("status", name)["owner"] == 0


def test_a_request_goes_if_its_launcher_dies_before_it_starts_the_unit(name):
    output("systemctl", "restart", "sbx-launch.service")
    stop = ("-e", "trace=linkat", "-e", "inject=linkat:signal=STOP")
    with spawned("strace", "-f", *stop, "-p", main_pid("sbx-launch.service")) as strace:
        read_until(strace.stderr, b"attached\n")
        with spawned("sbxctl", "create", "--json", name) as client:
            read_until(strace.stderr, b"stopped by SIGSTOP")
            assert leftovers(name) == [REQUESTS / f"{name}.job"]
            kill_launcher()
            assert finish(client)["reason"] == "unresponsive"
    assert leftovers(name) == []


def test_a_start_that_fails_after_its_launcher_has_died_leaves_no_failed_unit(
    name, drop_in, folder
):
    with ExitStack() as stack:
        arrivals, gate = hold_starts(stack, drop_in, folder, before=[PREPARE], after=["false"])
        stack.enter_context(spawned("sbxctl", "create", "--cold", name))
        read_until(arrivals, b"\n")
        kill_launcher()
        fcntl.flock(gate, fcntl.LOCK_UN)
        assert await_end(name)["reason"] == "boot_failed"
        assert show(name, "ActiveState") == "inactive"

        # The control: a start of the admin's own stays failed.
        assert run("systemctl", "start", unit(name)).returncode != 0
        assert show(name, "ActiveState") == "failed"
        output("systemctl", "reset-failed", unit(name))


def test_a_refused_start_is_not_reported_as_done_when_its_unit_is_reset(name):
    # A launcher that exits would sweep the request away.
    output("systemctl", "stop", "sbx-launch.service")
    (REQUESTS / f"{name}.job").write_text("{}")
    assert run("systemctl", "start", unit(name)).returncode != 0
    output("systemctl", "stop", unit(name))
    assert show(name, "ActiveState") == "inactive"


def test_a_fork_whose_saved_state_went_with_the_launcher_can_be_repeated(create):
    box = create("--memory", "128M", "--disk", "16M")
    # The client stops before each connection that it makes, until the sandbox has been saved.
    stop = ("strace", "-f", "-e", "trace=socket", "-e", "inject=socket:signal=STOP")
    with spawned(*stop, "sbxctl", "fork", "--json", box.name, start_new_session=True) as client:
        while read_until(client.stderr, b"stopped by SIGSTOP") and not any(
            SNAPSHOTS.glob("0/*.fork")
        ):
            os.killpg(client.pid, signal.SIGCONT)
        kill_launcher()
        os.killpg(client.pid, signal.SIGCONT)
        for line in client.stderr:
            if b"stopped by SIGSTOP" in line:
                os.killpg(client.pid, signal.SIGCONT)
        answer = finish(client)
    assert (answer["reason"], "fork again" in answer["message"]) == ("unresponsive", True)
    assert len(box.fork()) == 1


def test_a_rollback_whose_launcher_dies_does_not_leave_the_sandbox_paused(create, drop_in, folder):
    box = create("--memory", "128M", "--disk", "16M")
    box.output("echo kept >/dev/shm/file")
    snapshot = box.snapshot()
    with ExitStack() as stack:
        arrivals, gate = hold_starts(stack, drop_in, folder)
        client = stack.enter_context(spawned("sbxctl", "rollback", "--json", box.name, snapshot))
        read_until(arrivals, b"\n")
        output("systemctl", "kill", "--signal=KILL", "sbx-launch.service")
        fcntl.flock(gate, fcntl.LOCK_UN)
        assert finish(client)["reason"] == "unresponsive"
    assert box.output("cat /dev/shm/file") == "kept\n"


@pytest.mark.slow
def test_a_sandbox_that_dies_while_its_save_is_stored_is_said_to_have_died(create):
    output("systemctl", "restart", "sbx-launch.service")
    box = create("--memory", "128M", "--disk", "16M")
    # The request process stops once it has moved the first of the saved files.
    stop = ("-e", "trace=/^renameat", "-e", "inject=/^renameat:signal=STOP")
    with ExitStack() as stack:
        strace = stack.enter_context(spawned("strace", "-f", *stop, "-p", main_pid("sbx-launch")))
        read_until(strace.stderr, b"attached\n")
        client = stack.enter_context(spawned("sbxctl", "snapshot", "create", "--json", box.name))
        request = re.findall(rb"pid +(\d+)", read_until(strace.stderr, b"stopped by SIGSTOP"))[-1]
        strace.kill()
        strace.wait()
        os.kill(int(show(box.name, "MainPID")), signal.SIGKILL)
        await_end(box.name)
        os.kill(int(request), signal.SIGCONT)
        assert finish(client)["reason"] == "vm_died"


def discard(name, invocation):
    request = {"request": "stop", "name": name, "invocation": invocation, "discard": True}
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as launcher:
        launcher.connect("/run/sbx/launch.sock")
        launcher.send(json.dumps({"version": 1} | request).encode())
        return json.loads(launcher.recv(65536))


def test_a_late_discard_spares_a_later_sandbox_of_the_name(name):
    output("sbxctl", "create", name)
    earlier = sbxctl_json("status", name)["invocation"]
    output("sbxctl", "stop", name)
    output("sbxctl", "create", name)
    later = sbxctl_json("status", name)["invocation"]
    output("sbxctl", "pause", name)

    assert discard(name, earlier)["paused"] is True
    # The control.
    assert discard(name, later)["paused"] is False
    assert run("sbxctl", "resume", name).returncode != 0


def test_a_start_fails_if_systemds_answer_is_lost(name, drop_in, folder, users):
    output("systemctl", "restart", "sbx-launch.service")
    launcher = main_pid("sbx-launch.service")
    with ExitStack() as stack:
        arrivals, gate = hold_starts(stack, drop_in, folder)
        # The request process stops after each send, until systemd has been sent StartUnit.
        stop = ("-s", "300", "-e", "trace=sendmsg", "-e", "inject=sendmsg:signal=STOP")
        strace = stack.enter_context(spawned("strace", "-f", *stop, "-p", launcher))
        read_until(strace.stderr, b"attached\n")
        client = stack.enter_context(spawned("sbxctl", "create", "--json", name, user="alice"))
        while True:
            traced = read_until(strace.stderr, b"stopped by SIGSTOP")
            request = int(re.findall(rb"pid +(\d+)", traced)[-1])
            if b"StartUnit" in traced:
                break
            os.kill(request, signal.SIGCONT)
        strace.kill()
        strace.wait()
        read_until(arrivals, b"\n")

        reset = ("-e", "trace=recvmsg", "-e", "inject=recvmsg:error=ECONNRESET")
        strace = stack.enter_context(spawned("strace", *reset, "-p", request))
        read_until(strace.stderr, b"attached\n")
        os.kill(request, signal.SIGCONT)
        answer = finish(client)
        assert "did not answer StartUnit" in answer["message"]
        assert answer["reason"] == "unresponsive"

        fcntl.flock(gate, fcntl.LOCK_UN)
        assert "sbx-launch ended" in await_event(name, "refused")["MESSAGE"]
        await_event(name, "released")


def test_a_missing_results_folder_is_made_with_the_rights_of_its_parents_owner(
    name, job, folder, users
):
    """Root never makes the folder and then gives it away, since its name could be swapped."""
    job("Exec=touch made", f"Results={folder}/out")
    start = ("systemctl", "start", "--wait", unit(name))
    shutil.chown(folder, "alice", "alice")
    folder.chmod(0o555)
    assert run(*start).returncode != 0
    assert os.listdir(folder) == []

    # The control.
    folder.chmod(0o755)
    output(*start)
    assert (folder / "out").owner() == "alice"
