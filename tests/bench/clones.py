"""Starts from a template: beside the floor, from a cold cache, and in numbers."""

import os
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import bare
from host import cgroup, output, run, spawned, template_of
from measure import SLOW, heading, milliseconds, rounds, row, sandbox, target, timed
from start import private_memory, reference_start, run_true

AT_ONCE = 3 if SLOW else 20
CONCURRENT = 10 if SLOW else 100
RUNSC = Path("/share/runsc/usr/bin/runsc")


def first_result(*options):
    """Seconds until sbxctl has printed the result, which it does before the teardown."""
    begun = time.perf_counter()
    with spawned("sbxctl", "run", "--json", *options, "true", stdin=subprocess.DEVNULL) as process:
        line = process.stdout.read(65536)
        took = time.perf_counter() - begun
        assert process.wait() == 0, line
    return took


def together(calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(lambda call: call(), calls))


def floor(machines):
    for machine in machines:
        machine.reset()
    return together([machine.first_result for machine in machines])


@contextmanager
def pool_of(size):
    settings = Path("/etc/sbx/sbx.conf.d/pool.conf")
    settings.write_text(f"[Host]\nPool={size}\n")
    output("systemctl", "start", "sbx-pool")
    yield
    settings.unlink()
    output("systemctl", "stop", "sbx-pool")


def from_pool(count):
    """The pool is being refilled meanwhile, as it would be in use."""
    with pool_of(count):
        return together([first_result] * count)


def gvisor_command():
    command = (RUNSC, "--network=none", "--ignore-cgroups", "do", "true")
    works = RUNSC.exists() and not SLOW and run(*command).returncode == 0
    return command if works else None


def starts():
    gvisor = gvisor_command()
    with ExitStack() as stack:
        with sandbox() as box:
            machines = [stack.enter_context(bare.like(box)) for _ in range(AT_ONCE)]
        for count in (1, AT_ONCE):
            heading(f"From the request to the result of true, {count} at once")
            samples = defaultdict(list)
            for _ in rounds(11) if count == 1 else range(1):
                samples["the floor"] += floor(machines[:count])
                samples["sbxctl run"] += together([first_result] * count)
                samples["sbxctl run, from the pool"] += from_pool(count)
                samples["sbxctl run --cold"] += together([lambda: first_result("--cold")] * count)
                if gvisor:
                    samples["runsc do, to its exit, not emulated"] += together(
                        [lambda: timed(*gvisor)] * count
                    )
            least, usual, pooled, cold, *_ = (milliseconds(*each) for each in samples.items())
            target("run, over the floor", usual / least, "x", most=2.5)
            target("--cold, over run", cold / usual, "x", least=6)
            target("from the pool, over the floor", pooled / least, "x", most=1)

    heading("sbxctl run -- true, step by step")
    steps = [run_true(f"restored-{number}") for number in rounds(9)]
    for step in steps[0]:
        milliseconds(step, [each[step] for each in steps])


def evict(*paths):
    for path in paths:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cold_cache():
    heading("sbxctl run -- true, with the template and the image out of the page cache")
    with sandbox() as box:
        template = template_of(box)
    working_set, aside = template / "working-set", template / "aside"
    samples = defaultdict(list)
    for _ in rounds(7):
        for label in ("with its working set prefetched", "without"):
            evict(*template.glob("*.img"), template / "memory", template / "image/root.erofs")
            samples[label].append(first_result())
            working_set.rename(aside) if working_set.exists() else aside.rename(working_set)
    for each in samples.items():
        milliseconds(*each)


def unit_memory(name):
    return sum(
        private_memory(pid)
        for procs in cgroup(name).rglob("cgroup.procs")
        for pid in procs.read_text().split()
    )


def start_steps(label):
    samples = defaultdict(list)
    for number in rounds(9):
        for step, took in run_true(f"{label}-{number}").items():
            samples[step].append(took)
        samples["the reference unit"].append(reference_start(f"{label}-{number}"))
    return samples


def density():
    heading(f"An idle clone that has run true, and {CONCURRENT} of them")
    with sandbox() as box, bare.like(box) as machine:
        output("sbxctl", "exec", box.name, "true")
        machine.reset()
        with machine.booted() as link:
            link.start("true")
            link.finish()
            ours, least = unit_memory(box.name), private_memory(machine.process.pid)
    row("the bare VMM's private memory", least, "MiB")
    row("the unit's, with its supervisor", ours, "MiB")
    target("the difference", ours - least, "MiB", most=8)

    alone = start_steps("alone")
    names, times = [f"many-{number}" for number in range(CONCURRENT)], []
    for name in names:
        times.append(timed("sbxctl", "create", name) + timed("sbxctl", "exec", name, "true"))
    crowded = start_steps("crowded")
    output("systemctl", "stop", *(f"sbx@{name}" for name in names))
    ratio = milliseconds("the last five", times[-5:]) / milliseconds("the first five", times[:5])
    target("the last, over the first", ratio, "x", most=1.5)
    for label, samples in (("alone", alone), (f"beside {CONCURRENT} sandboxes", crowded)):
        heading(f"sbxctl run -- true, {label}")
        for step, values in samples.items():
            milliseconds(step, values)


def saving():
    heading("Saving a sandbox of 512M")
    samples = defaultdict(list)
    with sandbox() as box:
        for number in range(3):
            samples["pause"].append(timed("sbxctl", "pause", box.name))
            samples["resume"].append(timed("sbxctl", "resume", box.name))
            samples["snapshot create"].append(
                timed("sbxctl", "snapshot", "create", box.name, number)
            )
            samples["rollback"].append(timed("sbxctl", "rollback", box.name, number))
            output("sbxctl", "snapshot", "remove", number)
            begun = time.perf_counter()
            (clone,) = box.fork()
            samples["fork"].append(time.perf_counter() - begun)
            output("sbxctl", "stop", clone.name)
        for _ in range(3):
            samples["pause --disks-only"].append(timed("sbxctl", "pause", "--disks-only", box.name))
            samples["resume from the disks"].append(timed("sbxctl", "resume", box.name))
    for each in samples.items():
        milliseconds(*each)
