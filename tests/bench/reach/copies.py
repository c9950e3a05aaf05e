"""sbxctl cp, beside what the guest's CPU allows.

That one CPU must both drive the link and write or read the file. So the best possible time for a
copy is the sum of the times that each of the two takes alone.
"""

import os
import socket
import tempfile
import time
from pathlib import Path
from statistics import median

import bare
from host import MIB
from measure import timed

from .table import Row
from .tools import idle_sandbox

RAW_PUMP = """
block = bytearray(1 << 18)
while True:
    os.write(fd, b"!")
    left = {size}
    while left: left -= os.readv(fd, [block])
    os.write(fd, b"!")
    left = {size}
    while left: left -= os.write(fd, memoryview(block)[:left])
    os.read(fd, 1)
"""


def raw_round(connection, size):
    """Returns the seconds into the guest, and out of it."""
    data = bytearray(size)
    connection.recv(1)
    begun = time.perf_counter()
    connection.sendall(data)
    connection.recv(1)
    turned = time.perf_counter()
    assert connection.recv_into(data, size, socket.MSG_WAITALL) == size
    ended = time.perf_counter()
    connection.sendall(b"!")
    return turned - begun, ended - turned


def own_round(box, size):
    """Returns the seconds to write the file and to read it, with no link."""
    write = f"dd if=/dev/zero of=file bs=256k count={size >> 18} status=none"
    read = "dd if=file of=/dev/null bs=256k status=none"
    script = f"TIMEFORMAT=%R; time {write}; sync; time {read}; rm file; sync"
    return tuple(map(float, box.exec(script)["stderr"].split()))


def copy_round(box, local):
    remote = f"{box.name}:file"
    inward = timed("sbxctl", "cp", local, remote)
    local.unlink()
    box.output("sync")
    outward = timed("sbxctl", "cp", remote, local)
    box.output("rm file; sync")
    return inward, outward


def copy_times(sizes):
    """Returns the best possible seconds and those of cp, first inward and then outward."""
    rounds = []
    with (
        idle_sandbox("--cold") as box,
        bare.like(box) as machine,
        tempfile.TemporaryDirectory() as folder,
        machine.raw_link(RAW_PUMP.format(size=sizes.copied)) as connection,
    ):
        local = Path(folder, "file")
        local.write_bytes(os.urandom(sizes.copied))
        for _ in range(sizes.rounds + 1):
            raw = raw_round(connection, sizes.copied)
            rounds.append((raw, own_round(box, sizes.copied), copy_round(box, local)))
    for direction in (0, 1):
        link, own, copy = (median(t[direction] for t in kind) for kind in zip(*rounds, strict=True))
        yield link + own, copy


def copies(sizes):
    mib = sizes.copied / MIB
    for direction, (best, copy) in zip(("in", "out"), copy_times(sizes), strict=True):
        label = f"cp {direction}, over what the guest's CPU allows"
        yield Row(label, best / copy, f"{mib / copy:.0f} / {mib / best:.0f} MiB/s", least=0.8)
