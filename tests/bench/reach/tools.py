"""What the parts share: their sizes, the stopwatch, and sandboxes that are always removed."""

import itertools
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from host import MIB, TIMEOUT, Box, output, run

# The time between two repeated requests, in seconds.
APART = 1.5
# How long the host gets to finish a teardown, so that it does not slow the next sample.
SETTLE = 0.3

_prefix = f"bench-{os.urandom(3).hex()}"
_serial = itertools.count()


@dataclass(frozen=True)
class Sizes:
    rounds: int = 3
    at_once: int = 20
    crowd: int = 100
    generations: int = 50
    large_memory: int = 4096 * MIB
    files: int = 500 * MIB
    copied: int = 96 * MIB
    volume_data: int = 1024 * MIB


class NotMeasured(Exception):
    """This host cannot give a part's figures."""


def new_name():
    return f"{_prefix}-{next(_serial)}"


def result_time(verb, *arguments):
    """Returns the seconds until sbxctl has printed the result of `true`, before any teardown."""
    command = ["sbxctl", verb, "--json", *map(str, arguments), "--", "true"]
    begun = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        line = process.stdout.readline()
        took = time.perf_counter() - begun
        process.wait(TIMEOUT)
    answer = json.loads(line)
    if answer["exit_code"] != 0:
        raise NotMeasured(answer["message"])
    return took


def exec_time(box):
    return result_time("exec", box.name)


def named_start(*options):
    """No pool serves a start that gives a name."""
    time.sleep(SETTLE)
    return result_time("run", "--name", new_name(), *options)


def together(function, items, threads=None):
    with ThreadPoolExecutor(threads or max(len(items), 1)) as executor:
        return list(executor.map(function, items))


@contextmanager
def stopped_afterwards():
    """Yields a list. Each sandbox whose name is in it at the end is stopped, if it exists."""
    names = []
    try:
        yield names
    finally:
        together(lambda name: run("sbxctl", "stop", name), names, threads=4)


@contextmanager
def idle_sandbox(*options):
    """Yields a sandbox that has run one command."""
    with stopped_afterwards() as names:
        box = Box(new_name())
        names.append(box.name)
        output("sbxctl", "create", *options, box.name)
        exec_time(box)
        yield box


@contextmanager
def snapshot_of(box):
    name = new_name()
    try:
        output("sbxctl", "snapshot", "create", box.name, name)
        yield name
    finally:
        run("sbxctl", "snapshot", "remove", name)


def write_files(box, size):
    """Writes files of 1M that hold no zeroes, which a copy could skip, and syncs them."""
    code = (
        "import os; block = os.urandom(1 << 20); os.mkdir('files')\n"
        f"for n in range({size // MIB}): open(f'files/{{n}}', 'wb').write(block)\n"
        "os.sync()"
    )
    output("sbxctl", "exec", "--timeout", "10min", box.name, "--", "python3", "-c", code)


def state_file_system():
    return output("findmnt", "-no", "FSTYPE", "--target", "/var/lib/sbx").split()[-1]
