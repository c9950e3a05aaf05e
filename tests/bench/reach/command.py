"""Runs the parts, and prints the machine and the table."""

import argparse
import os
import platform
import re
import shutil
import signal
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from host import HOST_IS_EMULATED, MIB, TEMPLATES, output

from . import copies, saves, starts
from .table import print_table
from .tools import NotMeasured, Sizes, idle_sandbox, state_file_system

# The parts that fill the pool come last, so that its members are not beside the others' sandboxes.
PARTS = {
    "crowd": starts.crowd,
    "standstill": saves.standstill,
    "fork": saves.forks,
    "fork-large": saves.large_forks,
    "fork-files": saves.forks_with_files,
    "fork-many": saves.many_forks,
    "generations": saves.generations,
    "deleted": saves.deleted_files,
    "cp": copies.copies,
    "cold": starts.cold_boot,
    "volume": starts.volume,
    "run": starts.runs,
    "first": starts.first_command,
    "api": starts.through_the_api,
}
SMALL = Sizes(rounds=1, at_once=3, crowd=10, generations=5, copied=16 * MIB, volume_data=64 * MIB)


def host_memory():
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def describe_machine():
    with idle_sandbox() as box:
        status = box.status()
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    version = output("sbxctl", "--version").splitlines()[0]
    guests = "an emulated CPU" if status["emulated"] else "KVM"
    host = " in a host whose own CPU is emulated" if HOST_IS_EMULATED else ""
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{host_memory() / (1 << 30):.0f}G, load {os.getloadavg()[0]:.1f}\n"
        f"Linux {platform.release()}; /var/lib/sbx on {state_file_system()}\n"
        f"{version}; {status['vmm']} on {guests}{host}; "
        f"the image {status['image']} with {status['memory_bytes'] // MIB}M"
    )


def positive(text):
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
    return int(text)


def parse(words):
    """Returns the names of the parts, and the sizes."""
    parser = argparse.ArgumentParser(description="Measure what starts, saves and forks cost.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--brief", action="store_true", help="one round, and few sandboxes")
    parser.add_argument("--rounds", type=positive, metavar="N", help="default: 3")
    parser.add_argument("--volume-data", type=positive, metavar="MIB", help="default: 1024")
    arguments = parser.parse_intermixed_args(words)
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)}; there are: {', '.join(PARTS)}")

    sizes = SMALL if arguments.brief or HOST_IS_EMULATED else Sizes()
    # The large guest and its clone must both fit.
    fitting = host_memory() * 2 // 5 // (512 * MIB) * (512 * MIB)
    sizes = replace(sizes, large_memory=max(min(sizes.large_memory, fitting), 512 * MIB))
    if arguments.rounds:
        sizes = replace(sizes, rounds=arguments.rounds)
    if arguments.volume_data:
        sizes = replace(sizes, volume_data=arguments.volume_data * MIB)
    return arguments.parts or list(PARTS), sizes


@contextmanager
def new_templates_removed():
    """Templates are a cache, and a sandbox that uses one does not notice its removal."""
    before = set(TEMPLATES.glob("[!.]*"))
    try:
        yield
    finally:
        for path in set(TEMPLATES.glob("[!.]*")) - before:
            shutil.rmtree(path, ignore_errors=True)


def cause_of(error):
    """A failed command is reported by what it printed."""
    detail = error.args[0] if error.args else error
    return str(getattr(detail, "stderr", None) or error).strip()


def main(words):
    """Returns 1 if a part could not be measured. A missed target is only reported."""
    parts, sizes = parse(words)
    if os.geteuid() != 0 or not shutil.which("sbxctl"):
        sys.exit("Run this as root, on a host where sbx is installed.")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)

    rows, failures = [], []
    with new_templates_removed():
        try:
            print(describe_machine(), flush=True)
        except AssertionError as error:
            sys.exit(f"No sandbox starts on this host: {cause_of(error)}")
        for part in parts:
            begun = time.monotonic()
            try:
                rows += PARTS[part](sizes)
            except (NotMeasured, AssertionError, OSError) as error:
                failures.append(f"{part} was not measured: {cause_of(error)}")
            except KeyboardInterrupt:
                failures.append(f"{part} was interrupted")
                break
            print(f"{part}: {time.monotonic() - begun:.0f} s", file=sys.stderr, flush=True)
    print_table(rows)
    for failure in failures:
        print(failure)
    return 1 if failures else 0
