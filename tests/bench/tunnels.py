"""How close a connection to a guest's port comes to the raw link, and what one costs to open."""

import socket
import time
from statistics import median

import bare
from host import MIB, TIMEOUT
from measure import SLOW, heading, milliseconds, rounds, row, sandbox, target
from ports import PORT, forwarded, free_port
from reach.copies import RAW_PUMP, raw_round

COPIED = (16 if SLOW else 96) * MIB
# The same pump as on the raw link, with a connection from the host as its descriptor.
SERVER = f"""
import os, socket
listener = socket.create_server(("127.0.0.1", {PORT}))
if os.fork():
    os._exit(0)
while True:
    connection, _ = listener.accept()
    if connection.recv(1) == b"p":
        try:
            exec({RAW_PUMP.format(size=COPIED)!r}, {{"os": os, "fd": connection.fileno()}})
        except Exception:
            pass
    connection.close()
"""
# Prints the seconds for the same bytes over the guest's loopback. A port needs that work too.
LOOPBACK = f"""
import os, socket, time
listener = socket.create_server(("127.0.0.1", 0))
if not os.fork():
    connection = socket.create_connection(listener.getsockname())
    block = bytes(1 << 18)
    for _ in range({COPIED} >> 18):
        connection.sendall(block)
    os._exit(0)
connection, block, begun = listener.accept()[0], bytearray(1 << 18), time.perf_counter()
while connection.recv_into(block):
    pass
print(time.perf_counter() - begun)
"""


def dial(port):
    connection = socket.create_connection(("127.0.0.1", port), TIMEOUT)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # With a timeout, MSG_WAITALL would not wait.
    connection.settimeout(None)
    return connection


def round_trip(port):
    begun = time.perf_counter()
    with dial(port) as connection:
        connection.sendall(b"c")
        assert connection.recv(1) == b""
    return time.perf_counter() - begun


def throughput():
    heading(f"A port, {COPIED // MIB}M each way")
    published = free_port()
    with sandbox("--cold", "--publish", f"{published}:{PORT}") as box, bare.like(box) as machine:
        with machine.raw_link(RAW_PUMP.format(size=COPIED)) as connection:
            raw = [raw_round(connection, COPIED) for _ in rounds(5)]
        alone = median(float(box.output("python3 -", input=LOOPBACK)) for _ in rounds(3))
        box.output("python3 -", input=SERVER)
        with forwarded(box) as process:
            for way, port in (("forwarded", process.port), ("published", published)):
                milliseconds(
                    f"a {way} connection, opened and closed", [round_trip(port) for _ in rounds(31)]
                )
        with dial(published) as connection:
            connection.sendall(b"p")
            tunnelled = [raw_round(connection, COPIED) for _ in rounds(5)]
    row("the guest alone, over its own loopback", COPIED / MIB / alone, "MiB/s")
    for index, direction in enumerate(("in", "out")):
        link, port = (COPIED / MIB / median(t[index] for t in times) for times in (raw, tunnelled))
        row(f"the raw link, {direction}", link, "MiB/s")
        row(f"a port, {direction}", port, "MiB/s")
        target(f"a port over the raw link, {direction}", 100 * port / link, "%", least=50)
