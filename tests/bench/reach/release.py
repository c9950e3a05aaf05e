"""Times the denominators of the table on a release, upgrades the host, and times them again.

A ratio also improves if its denominator gets slower. This shows that none has. It needs the lab.
"""

import sys
from collections import defaultdict
from pathlib import Path

from host import output, run

from . import command, copies, saves, starts
from .table import print_table, ratio
from .tools import idle_sandbox

LABELS = {
    "exec": "exec in a live sandbox",
    "floor": "the floor",
    "named": "a named start, which is also the first start",
    "first": "a first fork of an idle 512M guest with no files",
    "later": "a later fork of it",
    "at once": "named starts at once",
    "in": "the best time that the guest's CPU allows for cp in",
    "out": "the same for cp out",
}


def denominators(package, sizes):
    output("dpkg", "--force-confold", "--install", package)
    # The launcher of the package before stays for a minute after its last request.
    run("systemctl", "stop", "sbx-launch.service")
    print(command.describe_machine(), flush=True)
    samples = defaultdict(list)
    with starts.references() as sample_references:
        for _ in range(sizes.rounds):
            sample_references(samples)
    for _ in range(sizes.rounds):
        with idle_sandbox() as box:
            saves.sample_forks(samples, box)
        samples["at once"].append(saves.named_starts_at_once(sizes.at_once))
    for direction, (best, _) in zip(("in", "out"), copies.copy_times(sizes), strict=True):
        samples[direction].append(best)
    return samples


def main(words):
    _, sizes = command.parse(words)
    released = Path("/release/sbx.deb")
    if not released.exists():
        sys.exit("Name the release, as in: tests/bench/run --release 0.1.0 denominators")
    (checkout,) = Path("/package").glob("*.deb")
    old = denominators(released, sizes)
    new = denominators(checkout, sizes)
    print("\nThis checkout, over the release:")
    print_table([ratio(label, new[key], old[key], 1) for key, label in LABELS.items()])
    return 0
