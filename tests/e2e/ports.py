"""Helpers for the tests of ports: a server in the guest, and clients on the host."""

import json
import socket
import threading
from contextlib import contextmanager
from pathlib import Path

from host import TIMEOUT, read_until, spawned

SERVER = (Path(__file__).parent / "port_server.pl").read_text()
PORT = 3000
CONNECTIONS_MAX = 256


def start_server(box, *places):
    """Starts port_server.pl, which stays in the background, and returns once it listens."""
    box.output(f"perl - {' '.join(places) or f'127.0.0.1/{PORT}'}", input=SERVER)
    return box


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def forwarded(box, port=PORT):
    """Yields a running `sbxctl forward`, with its local port as `port`."""
    with spawned("sbxctl", "forward", "--json", box.name, f"0:{port}", user=box.user) as process:
        process.port = json.loads(read_until(process.stdout, b"\n"))["host_port"]
        yield process


def dial(port, action, address="127.0.0.1"):
    connection = socket.create_connection((address, port), timeout=TIMEOUT)
    connection.sendall(f"{action}\n".encode())
    return connection


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


def ask(port, action, address="127.0.0.1"):
    with dial(port, action, address) as connection:
        return read_to_end(connection).decode()


def ping(connection):
    connection.sendall(b"?")
    assert connection.recv(1) == b"?"
    return connection


def echoed(connection, data):
    """Sends the data and its end to an `echo`, and returns all that comes back."""

    def send():
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)

    sender = threading.Thread(target=send)
    sender.start()
    answer = read_to_end(connection)
    sender.join()
    return answer
