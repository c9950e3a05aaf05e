"""Saves and forks. A sandbox's first save can cost more than later ones, so both are timed."""

import itertools
import json
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from host import MIB, TIMEOUT, Box, output

from .table import Row, ratio
from .tools import (
    APART,
    SETTLE,
    exec_time,
    idle_sandbox,
    named_start,
    new_name,
    snapshot_of,
    state_file_system,
    stopped_afterwards,
    together,
    write_files,
)

ECHO_INTERVAL = 0.002
DELETED = 200 * MIB


class Echo:
    """Bounces a byte off `cat` in a guest, over and over, and notes when each comes back.

    The guest's own clock cannot time a save, because it stops with the guest."""

    def __init__(self, box):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = subprocess.Popen(["sbxctl", "exec", box.name, "--", "cat"], **pipes)
        self.bounce()

    def bounce(self):
        self.process.stdin.write(b"!")
        assert self.process.stdout.read(1) == b"!"
        return time.perf_counter()

    def longest_silence(self, action):
        """Returns the longest time without an echo during the action, with its round trip."""
        moments, done = [self.bounce()], threading.Event()

        def keep_bouncing():
            while not done.wait(ECHO_INTERVAL):
                moments.append(self.bounce())

        thread = threading.Thread(target=keep_bouncing, daemon=True)
        thread.start()
        try:
            action()
        finally:
            done.set()
        thread.join(TIMEOUT)
        # The action may return before the guest goes on.
        moments.append(self.bounce())
        return max(later - earlier for earlier, later in itertools.pairwise(moments))

    def close(self):
        self.process.communicate(timeout=TIMEOUT)


def standstill(sizes):
    samples = defaultdict(list)
    for _ in range(sizes.rounds):
        with idle_sandbox("--memory", "512M") as box, ExitStack() as stack:
            samples["exec"] += [exec_time(box) for _ in range(5)]
            echo = Echo(box)
            stack.callback(echo.close)
            samples["nothing"].append(echo.longest_silence(lambda: time.sleep(SETTLE)))
            for kind in ("first", "later", "later"):
                time.sleep(APART)
                silence = echo.longest_silence(lambda: stack.enter_context(snapshot_of(box)))
                samples[kind].append(silence)
    label = "an idle 512M guest stands still for its first save, over exec"
    yield ratio(label, samples["first"], samples["exec"], 1.5)
    yield ratio("  for a later save", samples["later"], samples["exec"], 1.5)
    yield ratio(
        "  with no save: the most that the method adds", samples["nothing"], samples["exec"]
    )


def fork_time(box, count=1, apart=APART):
    """Returns the seconds until each clone has run a command."""
    time.sleep(apart)
    with stopped_afterwards() as names:
        begun = time.perf_counter()
        names += output("sbxctl", "fork", "--count", count, box.name).split()
        together(lambda name: exec_time(Box(name)), names)
        return time.perf_counter() - begun


def sample_forks(samples, box):
    samples["first"].append(fork_time(box))
    samples["later"] += [fork_time(box) for _ in range(2)]


def both_ratios(label, over, under, most):
    yield ratio(label, over["first"], under["first"], most)
    yield ratio("  a later fork of the same sandbox", over["later"], under["later"], most)


def forks(sizes):
    samples, named = defaultdict(list), []
    for _ in range(sizes.rounds):
        with idle_sandbox() as box:
            sample_forks(samples, box)
            samples["back to back"] += [fork_time(box, apart=0) for _ in range(2)]
        named += [named_start() for _ in range(3)]
    starts = {"first": named, "later": named}
    yield from both_ratios("a first fork, over a named start", samples, starts, 1.5)
    yield ratio("  back to back", samples["back to back"], named)


def large_forks(sizes):
    small, large = defaultdict(list), defaultdict(list)
    for _ in range(sizes.rounds):
        for samples, memory in ((small, 512 * MIB), (large, sizes.large_memory)):
            with idle_sandbox("--memory", f"{memory // MIB}M") as box:
                sample_forks(samples, box)
    label = f"a first fork of an idle {sizes.large_memory // MIB}M guest, over one of 512M"
    yield from both_ratios(label, large, small, 1.3)


def forks_with_files(sizes):
    empty, full = defaultdict(list), defaultdict(list)
    for _ in range(min(sizes.rounds, 2)):
        for samples, size in ((empty, 0), (full, sizes.files)):
            with idle_sandbox() as box:
                write_files(box, size)
                sample_forks(samples, box)
    kind = state_file_system()
    label = f"a first fork with {sizes.files // MIB}M of files, over none, on {kind}"
    yield from both_ratios(label, full, empty, 1.2 if kind in ("xfs", "btrfs") else None)


def named_starts_at_once(count):
    """The sandboxes stay, as clones do, so that no teardown slows the starts."""

    def start(name):
        output("sbxctl", "create", name)
        exec_time(Box(name))

    time.sleep(APART)
    with stopped_afterwards() as names:
        names += [new_name() for _ in range(count)]
        begun = time.perf_counter()
        together(start, names)
        return time.perf_counter() - begun


def many_forks(sizes):
    forked, named = [], []
    for _ in range(min(sizes.rounds, 2)):
        with idle_sandbox() as box:
            forked.append(fork_time(box, sizes.at_once))
            named.append(named_starts_at_once(sizes.at_once))
    label = f"{sizes.at_once} forks at once, over {sizes.at_once} named starts"
    yield ratio(label, forked, named, 1.2)


def generations(sizes):
    """Each generation is a fork of the one before, and writes a file."""
    with ExitStack() as stack:
        box = stack.enter_context(idle_sandbox())
        names = stack.enter_context(stopped_afterwards())
        snapshots = []
        for number in range(1, sizes.generations + 1):
            box.output(f"head -c 64k /dev/urandom >generation-{number}")
            if number in (1, sizes.generations):
                snapshots.append(stack.enter_context(snapshot_of(box)))
            (clone,) = box.fork()
            names[:] = [clone.name]
            output("sbxctl", "stop", box.name)
            box = clone
        times = [
            [named_start("--from", snapshot) for snapshot in snapshots]
            for _ in range(3 * sizes.rounds)
        ]
    first, last = zip(*times, strict=True)
    yield ratio(
        f"a start from generation {sizes.generations}, over one from the first", last, first
    )


def clone_bytes(box):
    """Returns the size of a snapshot, and of the files that a clone of it has to itself."""
    with snapshot_of(box) as snapshot, idle_sandbox("--from", snapshot) as clone:
        snapshots = json.loads(output("sbxctl", "snapshot", "list", "--json"))
        (listed,) = (each for each in snapshots if each["name"] == snapshot)
        files = (path.lstat() for path in Path(f"/var/lib/sbx/jails/{clone.name}.job").iterdir())
        return listed["size_bytes"], sum(f.st_blocks * 512 for f in files if f.st_nlink == 1)


def deleted_files(_sizes):
    costs = []
    for size in (0, DELETED):
        with idle_sandbox() as box:
            write_files(box, size)
            box.output("rm -r files")
            costs.append(clone_bytes(box))
    for what, none, some in zip(("a snapshot", "a clone's disks"), *costs, strict=True):
        label = f"MiB that {DELETED // MIB}M, written and deleted, add to {what}"
        yield Row(label, (some - none) / MIB, f"{some / MIB:.0f} - {none / MIB:.0f} MiB")
