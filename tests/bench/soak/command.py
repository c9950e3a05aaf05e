"""tests/bench/run soak: sets the host up, runs the jobs and the faults, and sums up."""

import argparse
import os
import socket
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from random import Random

import pools
import sources
import world
from host import output, sbxctl_json

from . import audit, builds, census, evidence, faults, kinds, stories, volumes
from .job import CutShort, Job, Violation
from .story import Lost
from .truth import Ledger

# However slow the host is, no deadline may pass but those that a job sets itself.
CONFIGURATION = """\
[Sandbox]
Image=base
Memory=128M
Disk=32M
TTL=4h
Idle=4h
Timeout=1h
[Host]
MemoryOvercommit=100
BootTimeout=10min
AgentTimeout=10min
RunsMaxUse=1T
E2BTemplates=base=base
"""
# How many of each kind there are in one round of jobs, which has about 2000 operations.
SHARES = {
    kinds.plain: 50,
    kinds.results: 20,
    kinds.workspace: 6,
    kinds.job_file: 20,
    kinds.held: 10,
    kinds.cancelled: 5,
    kinds.timeout: 6,
    kinds.not_found: 4,
    kinds.signalled: 4,
    kinds.refused: 3,
    kinds.network: 12,
    kinds.grant: 12,
    stories.with_sbxctl: 12,
    stories.with_the_api: 11,
    stories.with_e2b: 6,
    stories.with_mcp: 8,
    stories.sleeper: 5,
    stories.lineage: 2,
    volumes.volume: 5,
    builds.build: 1,
}
KINDS = {kind.__name__: kind for kind in SHARES}
FAULTS = (*faults.SHARES, "disk")
TENANTS = 6
KEY_OPTIONS = (
    *("--e2b", "--max-rate=100000", "--max-sandboxes=1000", "--max-snapshots=1000"),
    "--max-publish=20000-29999",
)
OVERLAPPING_REQUESTS = 3
# Less than it takes an idle broker to leave.
SETTLE_SECONDS = 20
DRAIN_SECONDS = 900


def bounded(least, most):
    def number(text):
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}")
        return int(text)

    return number


def parse(arguments):
    parser = argparse.ArgumentParser(prog="tests/bench/run soak")
    parser.add_argument("--operations", type=bounded(20, 1_000_000), default=10_000)
    parser.add_argument("--at-once", type=bounded(1, 200), default=16)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=bounded(1, 1440), default=120, help="for the jobs")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--faults", nargs="*", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--harshness", type=bounded(1, 20), default=1, help="multiplies the kills")
    parser.add_argument("--without", nargs="+", choices=[*KINDS, *FAULTS], default=[])
    options = parser.parse_args(arguments)
    options.kinds = [KINDS[name] for name in options.kinds if name not in options.without]
    options.faults = [fault for fault in options.faults if fault not in options.without]
    if not options.kinds:
        parser.error("no kind of job is left")
    return options


def deal(random, chosen):
    """Yields each kind once, so that a short soak has them all, and then each by its share."""
    yield from random.sample(chosen, len(chosen))
    deck = [kind for kind in chosen for _ in range(SHARES[kind])]
    while True:
        yield from random.sample(deck, len(deck))


def perform(kind, job):
    job.folder.mkdir()
    try:
        kind(job)
        ending = "it did all that it had planned"
    except (CutShort, Lost) as cut:
        ending = str(cut)
    except Violation as violation:
        ending = "with a violation"
        job.ledger.violation(job.name, violation)
    except Exception:
        ending = "with a violation"
        job.ledger.violation(job.name, traceback.format_exc())
    job.leave()
    return ending


def work(ledger, options, parent):
    deadline = time.monotonic() + options.minutes * 60
    dealt, dealing, jobs = deal(Random(options.seed), options.kinds), threading.Lock(), []

    def one_after_another(_thread):
        while ledger.operations < options.operations and time.monotonic() < deadline:
            with dealing:
                kind = next(dealt)
                name = f"{kind.__name__}-{len(jobs)}"
                job = Job(ledger, name, Random(f"{options.seed} {name}"), parent / name)
                jobs.append(job)
            ending = perform(kind, job)
            ledger.count("Jobs", kind.__name__.replace("_", " "))
            ledger.count("Endings of jobs", ending)
            # Waits as a real caller would. Otherwise a full disk would refuse all jobs at once.
            if ending in ("failed (no_space)", "failed (capacity)"):
                ledger.has_room.wait()

    def watch():
        begun, step = time.monotonic(), options.operations // 20
        for mark in range(step, options.operations + 1, step):
            if faults.await_operations(ledger, mark):
                ledger.most_units = max(ledger.most_units, len(os.listdir("/run/sbx/jobs")))
                print(f"{mark} operations after {time.monotonic() - begun:.0f} s", flush=True)

    kills, services, filling = (Random(f"{options.seed} {number}") for number in range(3))
    slow = [fault for fault in options.faults if fault in (*faults.SERVICES, "reload")]
    quick = [fault for fault in options.faults if fault not in (*slow, "disk")]
    with ThreadPoolExecutor(4) as others, ThreadPoolExecutor(options.at_once) as threads:
        beside = [
            others.submit(watch),
            others.submit(faults.strike_throughout, ledger, kills, quick, options.harshness),
            others.submit(faults.strike_throughout, ledger, services, slow, options.harshness),
        ]
        if "disk" in options.faults:
            amounts = options.operations, options.at_once
            beside.append(others.submit(faults.fill_disk_throughout, ledger, filling, *amounts))
        try:
            list(threads.map(one_after_another, range(options.at_once)))
        finally:
            with ledger.progress:
                ledger.is_over = True
                ledger.progress.notify_all()
    for each in beside:
        each.result()
    if options.faults and not ledger.counts["Faults"]:
        ledger.violation("the soak", "no fault found a victim, so it has shown nothing")
    if ledger.operations < options.operations:
        ledger.violation("the soak", f"it took more than {options.minutes} minutes")
    return jobs


def rehearse(ledger, parent, label, *chosen):
    """Runs jobs with no faults, to start the on-demand services. Their operations do not count."""
    quiet = Ledger()
    quiet.keys, quiet.violations = ledger.keys, ledger.violations

    def one(kind):
        name = f"{kind.__name__}-{label}"
        perform(kind, Job(quiet, name, Random(name), parent / name, is_rehearsal=True))

    with ThreadPoolExecutor(len(chosen)) as threads:
        list(threads.map(one, chosen))


def wake_services(ledger, parent, label):
    """The launcher's event loop gets a timer once several requests overlap, and keeps it."""
    output("systemctl", "start", "sbx-api", "sbx-e2b", "sbx-preview", "sbx-worker")
    # The worker opens some of its sockets for its first task.
    task = output("sbxctl", "task", "submit", "true").strip()
    output("sbxctl", "task", "wait", task)
    output("sbxctl", "task", "remove", task)
    # While this timer runs, PID 1 has no descriptors for sbx-sleep.path.
    output("systemctl", "stop", "sbx-sleep.timer")
    with ExitStack() as stack:
        for _ in range(OVERLAPPING_REQUESTS):
            request = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            request.connect("/run/sbx/launch.sock")
        rehearse(ledger, parent, label, kinds.network, kinds.grant)


def await_empty_host():
    """Nothing but idleness empties the pool. The census reports any sandbox that stays."""
    deadline = time.monotonic() + DRAIN_SECONDS
    while os.listdir("/run/sbx/jobs") and time.monotonic() < deadline:
        time.sleep(1)


def settled_census(ledger, parent, label, is_final):
    """Polls, because source processes and links outlast their jobs briefly and send no event."""
    await_empty_host()
    wake_services(ledger, parent, label)
    deadline = time.monotonic() + SETTLE_SECONDS
    while not is_final(taken := census.take()) and time.monotonic() < deadline:
        time.sleep(1)
    return taken


def services_are_idle(taken):
    return all(taken["processes"][name] == 1 for name in census.SERVICES) and not (
        taken["processes"]["sbx-source"] or taken["units"] or taken["rules"]
    )


def summarize(ledger, before, after, seconds):
    for table in sorted(ledger.counts):
        print(f"\n{table}")
        for row, count in ledger.counts[table].most_common():
            print(f"  {row:<44}{count:>7}")
    print(f"\n{'The host':<46}{'before':>7}{'after':>7}")
    for what in before:
        print(f"  {what:<44}{before[what].total():>7}{after[what].total():>7}")
    print(f"\n{ledger.operations} operations took {seconds:.0f} s.", end=" ")
    print(f"Up to {ledger.most_units} units were seen at once.", end=" ")
    print(f"The longest line of clones had {ledger.most_generations} generations.")
    print(f"Violations: {len(ledger.violations)}")


def main(arguments):
    options, ledger = parse(arguments), Ledger()
    Path("/etc/sbx/sbx.conf.d/soak.conf").write_text(CONFIGURATION)
    print(f"{options.operations} operations, {options.at_once} jobs at once, seed {options.seed}")
    will_build = builds.build in options.kinds
    faults.use_own_disk(["base", *["builder"] * will_build])
    output("systemctl", "start", "sbx-e2b.socket", "sbx-preview.socket")
    ledger.keys = [sbxctl_json("key", "create", *KEY_OPTIONS) for _ in range(TENANTS)]
    with (
        world.built(),
        sources.with_sqlite(),
        tempfile.TemporaryDirectory(dir="/srv") as folder,
    ):
        parent = Path(folder)
        if will_build:
            builds.import_base(parent)
        rehearse(ledger, parent, "first", stories.with_sbxctl, stories.with_the_api)
        pools.drain()
        before = settled_census(ledger, parent, "first", services_are_idle)
        begun = time.monotonic()
        jobs = work(ledger, options, parent)
        seconds = time.monotonic() - begun

        builds.remove_image()
        after = settled_census(ledger, parent, "last", lambda taken: taken == before)
        for difference in census.differences(before, after):
            ledger.violation("the host", difference)
        audit.check(ledger, jobs)
        evidence.print_evidence(ledger, jobs)
    summarize(ledger, before, after, seconds)
    return 1 if ledger.violations else 0
