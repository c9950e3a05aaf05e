"""Connections to a guest's ports, through sbxctl forward."""

import random
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from time import monotonic

import pytest
from host import MIB, TIMEOUT, await_end, ending, output, read_until, sbxctl_json
from ports import (
    CONNECTIONS_MAX,
    PORT,
    ask,
    dial,
    echoed,
    forwarded,
    ping,
    read_to_end,
    start_server,
)

IPV6_PORT, CLOSED_PORT = 3006, 3999


@pytest.fixture(scope="module")
def server(shared_box):
    yield start_server(shared_box, f"127.0.0.1/{PORT}", f"::1/{IPV6_PORT}")
    shared_box.output("pkill -x perl")


@pytest.fixture
def port(server):
    with forwarded(server) as process:
        yield process.port


def mailbox(box):
    """Returns the path of a new FIFO in the guest, in which the server can leave a note."""
    return box.output("path=$(mktemp -u); mkfifo $path; echo $path").strip()


@pytest.mark.quick
@pytest.mark.vmm
def test_bytes_arrive_whole_in_both_directions_with_no_network_device(server, port):
    assert server.output("ls /sys/class/net") == "lo\n"
    data = [random.Random(seed).randbytes(MIB + seed) for seed in range(3)]
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        connections = [stack.enter_context(dial(port, "echo")) for _ in data]
        assert list(pool.map(echoed, connections, data)) == data


def test_a_server_may_listen_on_either_loopback_address(server, port):
    assert ask(port, "address") == "127.0.0.1"
    with forwarded(server, IPV6_PORT) as process:
        assert ask(process.port, "address") == "::1"


def test_each_direction_ends_by_itself(server, port):
    with dial(port, "count") as connection:
        assert echoed(connection, bytes(300000)) == b"300000"

    note = mailbox(server)
    with dial(port, f"end-first {note}") as connection:
        assert read_to_end(connection) == b"bye"
        connection.sendall(bytes(300000))
    assert server.output(f"cat {note}") == "300000"


def test_a_reset_stays_a_reset_in_both_directions(server, port):
    with dial(port, "reset") as connection:
        assert connection.recv(4) == b"half"
        connection.sendall(b"!")
        with pytest.raises(ConnectionResetError):
            connection.recv(1)

    note = mailbox(server)
    with dial(port, f"note {note}") as connection:
        assert connection.recv(2) == b"ok"
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert server.output(f"cat {note}") == "reset"


def test_a_closed_port_is_refused_and_the_forward_goes_on(server):
    with forwarded(server, CLOSED_PORT) as process:
        for _ in range(2):
            with pytest.raises(ConnectionResetError):
                ask(process.port, "address")
            assert b"nothing in the sandbox listens on port 3999" in read_until(
                process.stderr, b"\n"
            )
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT) == 0


def test_mistakes_are_refused_before_anything_listens(server, port, users):
    def refusal(*arguments, **options):
        return ending(sbxctl_json("forward", *arguments, **options))

    for wrong in ("0", "http", "65536", "80:", "nowhere:80:80", "53/udp"):
        assert refusal(server.name, wrong) == ("failed", "bad_request", 125)
    assert refusal(server.name, f"{port}:80") == ("failed", "port_in_use", 125)
    assert refusal("no-such-sandbox", "0:80") == ("failed", "no_sandbox", 125)
    assert refusal(server.name, "0:80", user="alice") == ("failed", "no_sandbox", 125)


def test_stalled_connections_hold_up_neither_other_connections_nor_commands(server, port):
    with ExitStack() as stack:
        unread = stack.enter_context(dial(port, f"send {64 * MIB}"))
        assert unread.recv(1) == b"x"
        deaf = stack.enter_context(dial(port, "stall"))
        assert deaf.recv(2) == b"ok"
        deaf.settimeout(1)
        with pytest.raises(TimeoutError):
            deaf.sendall(bytes(256 * MIB))

        assert ask(port, "address") == "127.0.0.1"
        assert server.output("echo alive") == "alive\n"


def test_the_limit_of_connections_leaves_commands_alone(box):
    # This server accepts and holds connections, and needs no process for each.
    hold = "$s=IO::Socket::INET->new(LocalPort=>3001,Listen=>512); exit if fork; "
    hold += "while ($c=$s->accept) { syswrite $c, 1; push @held, $c }"
    box.output(f"perl -MIO::Socket::INET -e '{hold}' holder")
    with ExitStack() as stack:
        stack.callback(box.output, "pkill -f '^perl .* holder$'")
        first, second = (stack.enter_context(forwarded(box, 3001)) for _ in range(2))
        room = CONNECTIONS_MAX - box.status()["port_connections"]
        for _ in range(room):
            assert stack.enter_context(dial(first.port, "")).recv(1) == b"1"

        with pytest.raises(ConnectionResetError):
            ask(second.port, "")
        assert b"its limit of 256 connections" in read_until(second.stderr, b"\n")
        assert box.output("echo alive") == "alive\n"


@pytest.mark.vmm
def test_a_fork_leaves_connections_to_the_parent_and_a_pause_resets_them(create):
    box = start_server(create())
    note = mailbox(box)
    data = random.Random(1).randbytes(4 * MIB)
    with forwarded(box) as process, ThreadPoolExecutor() as pool:
        with dial(process.port, f"note {note}") as noted, dial(process.port, "echo") as busy:
            assert noted.recv(2) == b"ok"
            answer = pool.submit(echoed, ping(busy), data)
            (clone,) = box.fork()
            assert answer.result() == data
            assert clone.output(f"cat {note}") == "reset"

            output("sbxctl", "pause", box.name)
            with pytest.raises(ConnectionResetError):
                noted.recv(1)

        with pytest.raises(ConnectionResetError):
            ask(process.port, "address")
        assert b"paused" in read_until(process.stderr, b"\n")
        output("sbxctl", "resume", box.name)
        assert box.output(f"cat {note}") == "reset"
        assert ask(process.port, "address") == "127.0.0.1"

        output("sbxctl", "stop", box.name)
        assert process.wait(TIMEOUT) != 0


def test_a_forward_never_leads_into_a_later_sandbox_of_the_same_name(create, name):
    with forwarded(create(name)) as process:
        process.send_signal(signal.SIGSTOP)
        output("sbxctl", "stop", name)
        start_server(create(name))
        with dial(process.port, "address") as waiting:
            process.send_signal(signal.SIGCONT)
            with pytest.raises(ConnectionResetError):
                waiting.recv(1)
        assert process.wait(TIMEOUT) != 0


def test_traffic_is_activity_and_a_silent_connection_is_not(create):
    idle = 5
    box = create("--idle", f"{idle}s")
    with (
        box.running("read") as keeper,
        forwarded(start_server(box)) as process,
        dial(process.port, "echo") as connection,
    ):
        ping(connection)
        keeper.communicate(b"\n", timeout=TIMEOUT)
        traffic_until = monotonic() + 1.5 * idle
        while monotonic() < traffic_until:
            ping(connection)

        with pytest.raises(ConnectionResetError):
            connection.recv(1)
    assert await_end(box.name)["reason"] == "idle"
