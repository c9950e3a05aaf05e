"""Starts: repeated, named, cold, beside many sandboxes, with a volume, and through the API."""

import os
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

import bare
from caller import Api
from host import MIB, output, run, sbxctl_json

from .table import ratio
from .tools import (
    APART,
    SETTLE,
    NotMeasured,
    exec_time,
    idle_sandbox,
    named_start,
    new_name,
    result_time,
    stopped_afterwards,
    together,
)

# A start counts as repeated only after this many like it.
UNCOUNTED = 3


def repeated_runs(count, apart):
    times = []
    for _ in range(count):
        time.sleep(apart)
        times.append(result_time("run"))
    return times


@contextmanager
def references():
    """Yields a function that adds samples of exec, the floor and a named start to its argument."""

    def sample(samples):
        for _ in range(3):
            machine.reset()
            time.sleep(SETTLE)
            samples["exec"] += [exec_time(box) for _ in range(3)]
            samples["floor"].append(machine.first_result())
            samples["named"].append(named_start())

    with idle_sandbox() as box, bare.like(box) as machine:
        yield sample


def runs(sizes):
    samples = defaultdict(list)
    with references() as sample_references:
        repeated_runs(UNCOUNTED, APART)
        for _ in range(sizes.rounds):
            samples["apart"] += repeated_runs(4, APART)
            # The pool is refilled after a run, which must not slow the references.
            time.sleep(APART)
            sample_references(samples)
        # These come last, because they may teach the pool to keep more.
        back_to_back = repeated_runs(1 + 6 * sizes.rounds, 0)[1:]
    apart, execs, floor = samples["apart"], samples["exec"], samples["floor"]
    yield ratio("a repeated run, over exec in a live sandbox", apart, execs, 1.5)
    yield ratio("  back to back", back_to_back, execs)
    yield ratio("a repeated run, over the floor", apart, floor, 0.35)
    yield ratio("  back to back", back_to_back, floor)
    yield ratio("a named start, over the floor", samples["named"], floor, 1.2)


def crowd(sizes):
    """The first start is timed before the crowd comes and after it has gone, against drift."""

    def join(name):
        answer = sbxctl_json("create", name)
        if answer["rc"] != 0 and answer["reason"] != "capacity":
            raise NotMeasured(answer["message"])
        return answer["rc"] == 0

    named_start()
    first = [named_start() for _ in range(2 * sizes.rounds)]
    with stopped_afterwards() as names:
        names += [new_name() for _ in range(sizes.crowd)]
        admitted = [
            name for name, ok in zip(names, together(join, names, threads=2), strict=True) if ok
        ]
        # On a host that is full before the crowd is, this makes room for the timed start.
        output("sbxctl", "stop", admitted[-1])
        time.sleep(APART)
        last = [named_start() for _ in range(4 * sizes.rounds)]
    time.sleep(APART)
    first += [named_start() for _ in range(2 * sizes.rounds)]
    yield ratio(f"start number {len(admitted)}, over the first", last, first, 1.15)


def first_command(sizes):
    samples = defaultdict(list)
    for number in range(UNCOUNTED + 2 * sizes.rounds):
        time.sleep(APART)
        for kind, name in (("repeated", []), ("named", [new_name()])):
            with stopped_afterwards() as names:
                names.append(output("sbxctl", "create", *name).strip())
                times = [result_time("exec", names[0]) for _ in range(4)]
            if number >= UNCOUNTED:
                samples[kind].append(times[0])
                samples[f"{kind}, later"] += times[1:]
    for kind in ("repeated", "named"):
        label = f"the first command after a {kind} create, over later ones"
        yield ratio(label, samples[kind], samples[f"{kind}, later"])


def cold_boot(sizes):
    named_start()
    pairs = [(named_start("--cold"), named_start()) for _ in range(sizes.rounds)]
    yield ratio("a cold boot, over a named start", *zip(*pairs, strict=True))


def volume(sizes):
    name, block = new_name(), os.urandom(MIB)
    with ExitStack() as stack:
        stack.callback(run, "sbxctl", "volume", "remove", name)
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            for number in range(sizes.volume_data // MIB):
                Path(folder, str(number)).write_bytes(block)
            # The file system needs some room of its own.
            size = max(10240, sizes.volume_data * 11 // 10 // MIB)
            command = ("sbxctl", "volume", "create", "--from", folder, "--size", f"{size}M", name)
            output(*command, timeout=3600)
        option = f"--volume={name}:/data:ro"
        pairs = [(named_start(option), named_start()) for _ in range(1 + 3 * sizes.rounds)][1:]
    label = f"a start with a read-only volume of {size}M that holds {sizes.volume_data // MIB}M"
    yield ratio(f"{label}, over none", *zip(*pairs, strict=True))


def through_the_api(sizes):
    samples = defaultdict(list)
    api = Api.with_key()
    with ExitStack() as stack:
        stack.callback(run, "sbxctl", "key", "revoke", api.key["id"])
        names = stack.enter_context(stopped_afterwards())
        for number in range(UNCOUNTED + 3 * sizes.rounds):
            time.sleep(APART)
            begun = time.perf_counter()
            box = api.sandbox()
            created = time.perf_counter()
            names.append(box.name)
            run_true(box)
            answered = time.perf_counter()
            # The pool is refilled meanwhile.
            time.sleep(APART / 2)
            execs = [result_time("exec", box.name) for _ in range(3)]
            removing = time.perf_counter()
            api("DELETE", box.path)
            if number >= UNCOUNTED:
                samples["its removal"].append(time.perf_counter() - removing)
                samples["a repeated create"].append(created - begun)
                samples["the same with its first command"].append(answered - begun)
                samples["exec"] += execs
    for label in ("a repeated create", "the same with its first command", "its removal"):
        yield ratio(f"API: {label}, over exec", samples[label], samples["exec"])


def run_true(box):
    started = box.api("POST", f"{box.path}/executions", {"command": ["true"]})
    done = box.wait(f"{box.path}/executions/{started['id']}")
    assert done["outcome"]["exit_code"] == 0, done
