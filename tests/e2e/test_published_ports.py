"""Published ports: listeners of systemd's that lead into a sandbox for as long as it exists."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from host import (
    await_end,
    await_record,
    ending,
    main_pid,
    output,
    process_status,
    run,
    sbxctl_json,
    unit,
)
from hostile import Frame
from ports import PORT, SERVER, ask, dial, echoed, free_port, ping, start_server
from sleepers import await_sleep

LAUNCH = "/run/sbx/launch.sock"
# systemd logs this when a service has exited with 0.
UNIT_SUCCEEDED = "7ad2d189f7e94e70a38c781354912448"

# Sends the JSON on standard input to a supervisor or to sbx-launch, and prints the reply.
ASK = f"""
import socket, struct, sys
request, path = sys.stdin.buffer.read(), sys.argv[1]
framed = path.endswith("control")
peer = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM if framed else socket.SOCK_SEQPACKET)
peer.connect(path)
peer.send(struct.pack("<IIBBH", len(request), 0, {Frame.MESSAGE}, 0, 0) * framed + request)
print(peer.recv(65536)[12 * framed :].decode())
"""


@pytest.fixture
def port():
    return free_port()


def relay_of(name):
    (folder,) = Path("/run/sbx/ports").glob(f"{name}_*")
    return f"sbx-port@{folder.name}.service"


def await_closed(relay):
    """Waits for systemd to stop the relay's listener."""
    await_record(
        f"UNIT={relay.removesuffix('.service')}.socket", "JOB_TYPE=stop", "JOB_RESULT=done"
    )


def close_listeners(name):
    """Stops the sockets, and with them their relays, which require them."""
    output("systemctl", "stop", f"sbx-port@{name}_*.socket")


def is_listening(port):
    return bool(output("ss", "-Hltn", f"sport = :{port}"))


def as_member(user):
    return ("setpriv", "--reuid", user, "--regid", user, "--groups", "sbx")


def refusal_of(user, path, **request):
    """Returns the reason for which a request of that user's is refused, or None."""
    message = json.dumps({"version": 1, **request})
    command = (*as_member(user), "python3", "-c", ASK)
    return json.loads(output(*command, path, input=message)).get("error", {}).get("reason")


@pytest.mark.quick
def test_a_published_port_leads_in_for_as_long_as_the_sandbox_exists(create, users, name, port):
    box = start_server(create(name, "--publish", f"{port}:{PORT}", user="alice"))
    relay = relay_of(name)
    with dial(port, "echo") as connection:
        assert echoed(connection, bytes(range(256)) * 4096) == bytes(range(256)) * 4096
    listener = output("ss", "-Hltnp", f"sport = :{port}")
    assert f"127.0.0.1:{port} " in listener and '"systemd",pid=1,' in listener
    published = [{"address": "127.0.0.1", "host_port": port, "guest_port": PORT, "listening": True}]
    assert box.status()["publish"] == published
    assert f"Publish: 127.0.0.1:{port} to port {PORT}\n" in output("sbxctl", "status", name)

    taken = sbxctl_json("create", "--publish", f"{port}:80", user="bob")
    assert ending(taken) == ("failed", "port_in_use", 125)
    (clone,) = box.fork()
    assert "publish" not in clone.status()

    # A pause by hand keeps the port, and a connection does not end that pause.
    output("sbxctl", "pause", name, user="alice")
    with pytest.raises(ConnectionResetError):
        ask(port, "address")
    assert (box.status()["state"], box.status()["publish"]) == ("paused", published)
    output("sbxctl", "resume", name, user="alice")
    assert ask(port, "address") == "127.0.0.1"

    output("sbxctl", "pause", name, user="alice")
    output("sbxctl", "stop", name, user="alice")
    await_closed(relay)
    assert not is_listening(port)


@pytest.mark.vmm
def test_connections_wake_a_sleeper_and_each_is_served_once(create, name, port):
    box = create(name, "-p", f"{port}:{PORT}", "--idle", "2s", "--on-idle", "pause")
    start_server(box)
    await_sleep(box.name)

    def count(size):
        with dial(port, "count") as connection:
            return int(echoed(connection, bytes(size)))

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(count, range(20))) == list(range(20))


def test_a_job_file_publishes_through_a_relay_that_can_do_nothing_else(job, name, port, folder):
    (folder / "server.pl").write_text(SERVER)
    serve = f"perl server.pl 127.0.0.1/{PORT} 127.0.0.1/3001; echo up; sleep infinity"
    job(f"Publish={port}:{PORT}", f"Workspace={folder}", f"Exec=sh -c '{serve}'")
    output("systemctl", "start", unit(name))
    await_record(f"SBX_JOB={name}", "MESSAGE=up")
    relay = relay_of(name)

    pid = main_pid(relay)
    status = process_status(pid)
    assert status["Uid"].split() == [output("id", "-u", "sbx-port").strip()] * 4
    assert (int(status["CapBnd"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/1/ns/net")
    assert os.listdir(f"/proc/{pid}/root/var/lib/sbx/snapshots") == [".paused"]

    control = f"/run/sbx/jobs/{name}.job/control"
    assert refusal_of("sbx-port", control, request="port", port=PORT) is None
    assert refusal_of("sbx-port", control, request="port", port=3001) == "not_allowed"
    assert refusal_of("sbx-port", control, request="exec", argv=["true"]) == "not_allowed"
    assert refusal_of("sbx-port", LAUNCH, request="stop", name=name) == "no_sandbox"
    assert "PermissionError" in run("python3", "-c", ASK, control, user="daemon").stderr
    wake = {"request": "port", "name": name, "wake": True}
    wake["instance"] = relay.removeprefix("sbx-port@").removesuffix(".service")
    assert refusal_of("daemon", LAUNCH, **wake) == "not_allowed"
    assert refusal_of("sbx-port", LAUNCH, **wake, rollback_to="earlier") == "bad_request"

    # Killing the relay resets its connections, and the port stays.
    with dial(port, "echo") as connection:
        ping(connection)
        os.kill(int(pid), signal.SIGKILL)
        with pytest.raises(ConnectionResetError):
            connection.recv(1)
    assert ask(port, "address") == "127.0.0.1"

    # A restart does not find its own port in use.
    output("systemctl", "restart", unit(name))
    later_relay = relay_of(name)
    assert later_relay != relay
    output("systemctl", "kill", "--signal=KILL", unit(name))
    await_closed(later_relay)
    assert not is_listening(port)
    await_end(name)
    run("systemctl", "reset-failed", unit(name))


def test_a_relay_can_start_nothing_of_its_own():
    def reasons(user):
        """Each request to sbx-launch has a mistake, which only a caller with the right gets to."""
        start = refusal_of(user, LAUNCH, request="start", settings={"Memory": "none"})
        imported = refusal_of(user, LAUNCH, request="import", snapshot="empty")
        image = refusal_of(user, LAUNCH, request="import_image", snapshot="empty")
        volume = refusal_of(user, LAUNCH, request="create_volume", snapshot="empty")
        curl = ("curl", "-s", "--unix-socket", "/run/sbx/local.sock", "http://localhost/v1/tasks")
        tasks = json.loads(output(*as_member(user), *curl))
        return [start, imported, image, volume, tasks.get("error", {}).get("code")]

    assert reasons("sbx-port") == ["not_allowed"] * 5
    assert "not_allowed" not in reasons("daemon")


def test_a_sleepers_ports_listen_again_after_a_reboot(create, users, configure, name):
    taken, free, forbidden = ports = sorted({free_port() for _ in range(9)})[:3]
    options = [f"--publish={each}:{PORT}" for each in ports]
    box = start_server(create(name, *options, "--on-ttl", "pause", user="alice"))
    output("sbxctl", "update", "--ttl", "0", name)
    await_sleep(box.name)
    # This is what a reboot leaves.
    output("systemctl", "stop", unit(name), "sbx-sleep.timer", "sbx-sleep.service")
    close_listeners(name)
    assert refusal_of("daemon", LAUNCH, request="listen") == "not_allowed"
    assert not is_listening(free)

    configure(f"[Host]\nMaxPublish={free} {taken}\n")
    with socket.create_server(("127.0.0.1", taken)):
        output("systemctl", "start", "sbx-sleep.service")
        invocation = output("systemctl", "show", "-P", "InvocationID", "sbx-sleep.service").strip()
        await_record(f"INVOCATION_ID={invocation}", f"MESSAGE_ID={UNIT_SUCCEEDED}")
    status = box.status()
    assert status["state"] == "paused"
    assert [each["listening"] for each in status["publish"]] == [False, True, False]
    assert not is_listening(forbidden)
    assert ask(free, "address") == "127.0.0.1"


def test_a_port_never_leads_into_a_later_sandbox_of_the_same_name(create, users, name, port):
    create(name, "--publish", f"{port}:{PORT}", user="alice")
    relay, later_port = relay_of(name), free_port()
    output("systemctl", "kill", "--signal=STOP", relay)
    output("sbxctl", "stop", name)
    start_server(create(name, "--publish", f"{later_port}:{PORT}", user="bob"))
    assert ask(later_port, "address") == "127.0.0.1"

    with dial(port, "address") as waiting:
        output("systemctl", "kill", "--signal=CONT", relay)
        with pytest.raises(ConnectionResetError):
            waiting.recv(1)
    await_closed(relay)


def test_the_admin_bounds_what_a_user_may_publish(users, configure, port):
    def refusal(*ports, user="alice"):
        options = [f"--publish={each}" for each in ports]
        return sbxctl_json("create", *options, user=user)["reason"]

    for outside in ("80", "1023", "8477", "8478", "8479", f"0.0.0.0:{port}", f"[::]:{port}"):
        assert refusal(f"{outside}:80") == "not_allowed"
    assert refusal("3000") == refusal(f"{port}:80", f"{port}:81") == "bad_request"

    # The port is taken, so a start that passes the bounds ends there.
    with socket.create_server(("127.0.0.1", port)):
        assert refusal(f"{port}:80") == "port_in_use"
        configure("[Host]\nMaxPublish=none\n")
        assert refusal(f"{port}:80") == "not_allowed"
        assert refusal(f"{port}:80", user=None) == "port_in_use"
        configure(f"[Host]\nMaxPublish=*:{port}\n")
        assert refusal(f"0.0.0.0:{port}:80") == "port_in_use"
        assert refusal(f"{port - 1}:80") == "not_allowed"


@pytest.mark.slow
def test_a_resume_publishes_again_what_is_still_free_and_allowed(create, users, configure, name):
    free, taken, forbidden = ports = sorted({free_port() for _ in range(9)})[:3]
    options = [f"--publish={each}:{PORT}" for each in ports]
    box = start_server(create(name, *options, user="alice"))
    output("sbxctl", "pause", name, user="alice")
    # This is what a reboot leaves.
    close_listeners(name)
    assert [each["listening"] for each in box.status()["publish"]] == [False] * 3

    configure(f"[Host]\nMaxPublish={free} {taken}\n")
    with socket.create_server(("127.0.0.1", taken)):
        output("sbxctl", "resume", name, user="alice")
    listening = {each["host_port"]: each["listening"] for each in box.status()["publish"]}
    assert listening == {free: True, taken: False}
    assert ask(free, "address") == "127.0.0.1"
    assert not is_listening(forbidden)

    snapshot = box.snapshot()
    assert "publish" not in create("--from", snapshot, user="alice").status()
    output("sbxctl", "rollback", name, snapshot, user="alice")
    assert [each["listening"] for each in box.status()["publish"]] == [True, True]
    assert ask(free, "address") == ask(taken, "address") == "127.0.0.1"
