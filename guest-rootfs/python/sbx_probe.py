"""Collects what `sbxctl audit-clones` compares. It runs as root in each clone's interpreter.

An item's value is either a text, which should differ from clone to clone, or a boolean, which
should be true in every clone.
"""

import glob
import importlib.util
import json
import multiprocessing
import os
import random
import re
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import sbx_probe_runtimes

# These come from <linux/tcp.h> and <elf.h>.
TCP_REPAIR = 19
TCP_REPAIR_QUEUE = 20
TCP_QUEUE_SEQ = 21
TCP_SEND_QUEUE = 2
TCP_REPAIR_ON = 1
TCP_REPAIR_OFF_NO_WP = -1
AT_BASE = 7
AT_RANDOM = 25

TLS_NEW_SESSION_TICKET = 4
EXT4_UUID_OFFSET = 1024 + 0x68
GENERATION = Path("/run/sbx/generation")
HOOK = Path("/run/sbx/clone.d/audit")
HOOK_OUTPUT = Path("/run/audit-hook")
# One is on each of the guest's disks.
MARK_FILES = (Path("/workspace/audit-marks"), Path("/tmp/audit-marks"))
# This matches a UUID, a long number in hex, or a name that tempfile has made.
DRAWN_NAME = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{16}|/tmp[a-z0-9_]{8}\b")
IPYTHON_SEARCH_DEPTH = 3


def connection_to_elsewhere(port: int) -> socket.socket:
    """Makes a connection whose peer is not a loopback address, so that a clone must reset it.

    TCP repair mode sends no packet. A real connection would make the kernel draw its secret for
    sequence numbers before the fork, and sequence_secret() must find that secret undrawn.
    """
    subprocess.run(["ip", "address", "replace", "192.0.2.1/32", "dev", "lo"], check=True)
    connection = socket.socket()
    connection.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_ON)
    connection.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR_QUEUE, TCP_SEND_QUEUE)
    connection.setsockopt(socket.IPPROTO_TCP, TCP_QUEUE_SEQ, 1)
    connection.bind(("192.0.2.1", port))
    connection.connect(("192.0.2.1", 1000))
    connection.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_OFF_NO_WP)
    connection.setblocking(False)
    return connection


def has_failed(connection: socket.socket) -> bool:
    try:
        connection.recv(1)
    except BlockingIOError:
        return False
    except OSError:
        return True
    return False


def sequence_secret() -> str:
    """Returns a fingerprint of the kernel's secret for TCP sequence numbers.

    A connection's first sequence number is a hash of its addresses, keyed with that secret, plus a
    clock that ticks every 64 ns. Subtracting the clock leaves the hash.
    """
    hashes = []
    for port in range(2000, 2012, 2):
        with socket.create_server(("127.0.0.1", port)), socket.socket() as client:
            client.bind(("127.0.0.1", port + 1))
            clock = time.time_ns() >> 6
            client.connect(("127.0.0.1", port))
            client.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_ON)
            client.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR_QUEUE, TCP_SEND_QUEUE)
            first = client.getsockopt(socket.IPPROTO_TCP, TCP_QUEUE_SEQ)
            # Keep only the top byte, which a small error in the clock rarely changes.
            hashes.append(((first - clock) >> 24) & 0xFF)
    # Leave out the first connection. It is slow, so its reading of the clock is the least exact.
    return bytes(hashes[1:]).hex()


def anonymous_context(protocol: Any) -> ssl.SSLContext:
    """Anonymous ciphers need no certificate, and TLS 1.2 sends its session ticket in the clear."""
    context = ssl.SSLContext(protocol)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("AECDH:@SECLEVEL=0")
    return context


def ticket_key_name(context: ssl.SSLContext) -> str:
    """Does a handshake in memory, and returns the name of the key that sealed its ticket."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = anonymous_context(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(down, up)
    server = context.wrap_bio(up, down, server_side=True)
    for side in (client, server, client, server):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    record = down.read()
    # The record's header has 5 bytes. The message's header, lifetime and length have 10 more, and
    # OpenSSL starts a ticket with 16 bytes that name the key.
    if record[5] != TLS_NEW_SESSION_TICKET:
        raise ValueError("the server sent no NewSessionTicket")
    return record[15:31].hex()


def scratch_uuid() -> str:
    with open("/dev/vdb", "rb") as disk:
        return os.pread(disk.fileno(), 16, EXT4_UUID_OFFSET).hex()


def address_layout(auxiliary_vector: bytes) -> str:
    """Returns the addresses of a process's loader, and of a place on its stack."""
    entries = dict(struct.iter_unpack("QQ", auxiliary_vector))
    return f"{entries[AT_BASE]:x} {entries[AT_RANDOM]:x}"


def has_vmgenid() -> bool:
    return bool(glob.glob("/sys/bus/*/drivers/vmgenid/*:*"))


def import_if_installed(name: str) -> Any:
    if not importlib.util.find_spec(name.partition(".")[0]):
        return None
    return importlib.import_module(name)


def ipython_shell() -> Any:
    """Returns the shell that runs this code, or None in plain Python."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def find_drawn_names(value: object, depth: int = IPYTHON_SEARCH_DEPTH) -> set[str]:
    """Returns the ids, keys and temporary paths that an object of IPython's holds.

    Each clone would get the same ones from its template, since no reseed can replace them.
    """
    if isinstance(value, (bytes, uuid.UUID, Path)):
        value = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    if isinstance(value, str):
        # The names of cells hold a hash of their code, which is not drawn.
        is_drawn = DRAWN_NAME.search(value) and not value.startswith("<")
        return {value} if is_drawn else set()

    is_ipythons = any(cls.__module__.startswith("IPython") for cls in type(value).__mro__)
    if depth == 0 or not is_ipythons:
        return set()
    members = dict(getattr(value, "__dict__", {}))
    members.update(members.get("_trait_values", {}))
    return {name for each in members.values() for name in find_drawn_names(each, depth - 1)}


def make_rows(items: dict[str, object], promised: bool, control: bool) -> list[dict[str, object]]:
    """Turns items into rows of the report.

    `promised` says that sbx makes the items differ between clones. `control` says that they must be
    equal when the rewrite is turned off, which proves that the audit can detect a repeat.
    """
    return [
        {
            "item": item,
            "value": value if isinstance(value, bool) else str(value),
            "promised": promised,
            "control": control,
        }
        for item, value in items.items()
    ]


class Probe:
    """The audit makes a Probe either in the parent before a fork, or in each restored sandbox."""

    def __init__(self) -> None:
        self.forked = False
        self.marks = ""
        self.connections: list[socket.socket] = []
        self.names_in_ipython = find_drawn_names(ipython_shell())
        self.random = random.Random()
        self.numpy_random = import_if_installed("numpy.random")
        self.generator = self.numpy_random.default_rng() if self.numpy_random else None
        self.torch: Any = None
        self.witnesses: list[sbx_probe_runtimes.Witness] = []
        self.server = anonymous_context(ssl.PROTOCOL_TLS_SERVER)

    def before_first_fork(self) -> None:
        """Makes every lazy value be drawn before the fork, so that the clones inherit it."""
        self.forked = True
        HOOK.write_text(f"#!/bin/sh\nod -An -N8 -tx8 /dev/urandom >{HOOK_OUTPUT}\n")
        HOOK.chmod(0o755)
        HOOK_OUTPUT.touch()
        self.witnesses = sbx_probe_runtimes.start_witnesses()
        self.torch = import_if_installed("torch")
        if self.torch:
            self.torch.rand(1)
        Path("/proc/sys/kernel/random/boot_id").read_text()
        tempfile.mktemp()
        uuid.uuid1()
        ssl.RAND_bytes(1)

    def before_fork(self, mark: str) -> None:
        """Runs before each save of a chain, and renews what an earlier restore has changed."""
        self.generation = GENERATION.read_text()
        self.connections.append(connection_to_elsewhere(1001 + len(self.connections)))
        self.marks += mark
        for path in MARK_FILES:
            with path.open("a") as file:
                file.write(mark)

    def read_marks(self) -> list[str]:
        """The files are read from the disks, and not from the memory that was saved with them."""
        found = [self.marks]
        for path in MARK_FILES:
            with path.open() as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                found.append(file.read())
        return found

    def from_witnesses(self, is_reseeded: bool) -> dict[str, object]:
        items: dict[str, object] = {}
        for witness in self.witnesses:
            if witness.runtime.is_reseeded == is_reseeded:
                items.update(witness.draw())
        return items

    def from_kernel(self) -> dict[str, object]:
        return {
            "os.urandom": os.urandom(16).hex(),
            "uuid.uuid4": uuid.uuid4().hex,
            "a new program's address layout": address_layout(
                subprocess.check_output(["cat", "/proc/self/auxv"])
            ),
            "TCP sequence secret, if none was used": sequence_secret(),
        }

    def drawn_on_first_use(self) -> dict[str, object]:
        items: dict[str, object] = {
            "boot_id": Path("/proc/sys/kernel/random/boot_id").read_text(),
            "a live random.Random": self.random.random(),
            "tempfile's names": tempfile.mktemp(),
            "OpenSSL's generator": ssl.RAND_bytes(16).hex(),
            "TLS session ticket key": ticket_key_name(self.server),
            "multiprocessing's authkey": multiprocessing.current_process().authkey.hex(),
        }
        if self.generator:
            items["a live numpy Generator"] = self.generator.random()
        return items

    def inherited(self) -> dict[str, object]:
        earlier_generation = self.generation if self.forked else "0\n"
        items: dict[str, object] = {
            "host name": socket.gethostname(),
            "machine-id": Path("/etc/machine-id").read_text(),
            "scratch file system's UUID": scratch_uuid(),
            "random.random": random.random(),
            "generation has advanced": GENERATION.read_text() != earlier_generation,
        }
        if self.numpy_random:
            items["numpy.random.random"] = self.numpy_random.random()
        if self.torch:
            items["PyTorch's default generator"] = self.torch.rand(4).tolist()
        if self.forked:
            items["uuid.uuid1's node"] = uuid.uuid1().node
            items["what a hook drew"] = HOOK_OUTPUT.read_text()
            items["an open connection has failed"] = has_failed(self.connections[-1])
        return {**items, **self.from_witnesses(is_reseeded=True)}

    def from_ipython(self) -> dict[str, object]:
        """A fork rightly has its parent's history, so only a template's is looked at."""
        shell = ipython_shell()
        if not shell:
            return {}
        items: dict[str, object] = {
            "IPython's display ids": sys.modules["IPython.display"].DisplayHandle().display_id,
            "IPython's temporary files": shell.mktempfile(),
        }
        if not self.forked:
            cells = [cell for cell in shell.history_manager.input_hist_raw if cell]
            items["IPython has only this cell in its history"] = len(cells) <= 1
            items["IPython has no id from the template"] = not self.names_in_ipython
        return items

    def unchangeable(self) -> dict[str, object]:
        return {
            **self.from_witnesses(is_reseeded=False),
            "a live Python's hash seed": hash("sbx"),
            "a live process's address layout": address_layout(Path("/proc/self/auxv").read_bytes()),
        }

    def report(self) -> None:
        """Prints the items as JSON, with the marks and the pids that were not reseeded."""
        kernel_items = self.from_kernel()
        # The kernel's values may differ even without the rewrite. VMGenID reseeds the kernel. So
        # does its timer, if the guest was saved just before that fired. The audit can avoid the
        # timer by forking again, but it cannot save a template again.
        kernel_repeats = self.forked and not has_vmgenid()
        rows = [
            *make_rows(kernel_items, promised=True, control=kernel_repeats),
            *make_rows(self.drawn_on_first_use(), promised=True, control=self.forked),
            *make_rows(self.inherited(), promised=True, control=True),
            *make_rows(self.from_ipython(), promised=True, control=False),
            *make_rows(self.unchangeable(), promised=False, control=False),
        ]
        stale = [each.process.pid for each in self.witnesses if not each.runtime.is_reseeded]
        marks = self.read_marks() if self.forked else []
        print(json.dumps({"rows": rows, "not_reseeded": stale, "marks": marks}))
