"""tests/run: runs the lanes, two at a time, and prints a summary."""

import asyncio
import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from xml.etree import ElementTree

from . import lanes, needs
from .base import CHECKOUT, LabError, run_main
from .lanes import LabLane, Lane
from .link import CHUNK_BYTES, write_all
from .plan import firecracker_programs
from .scratch import Command, new_scratch

LANES_AT_ONCE = 2
LANE_SECONDS = 4 * 3600
STOP_SECONDS = 120
TABLES = {"--quick": lanes.QUICK, "--full": lanes.FULL}
USAGE = f"""usage: tests/run [--quick | --full] [LANE...] [PYTEST-ARGUMENT...]

  --quick   the unit tests, the released names, and one test of each feature
  --full    every test, also the slow ones, on every kind of host

Lanes: {" ".join(lane.name for lane in lanes.FULL)}
"released" stands for all whose name starts with it. See docs/lab.md.
"""


class Output:
    """One lane's output. It is held back until the lanes before it have printed theirs."""

    def __init__(self) -> None:
        self._held: list[bytes] | None = []

    def write(self, data: bytes) -> None:
        if self._held is None:
            write_all(1, data)
        else:
            self._held.append(data)

    def line(self, text: str) -> None:
        self.write(f"{text}\n".encode())

    def release(self) -> None:
        held, self._held = self._held, None
        self.write(b"".join(held or []))


@dataclass(frozen=True)
class Result:
    lane: str
    counts: Counter[str]
    seconds: float


def _describe(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))


def _outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


async def _execute(command: Command, output: Output) -> bool:
    process = await asyncio.create_subprocess_exec(
        *("setpriv", "--pdeathsig=TERM", *command),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    assert process.stdout
    try:
        async with asyncio.timeout(LANE_SECONDS):
            while data := await process.stdout.read(CHUNK_BYTES):
                output.write(data)
            return await process.wait() == 0
    except TimeoutError:
        output.line(f"The lane took more than {LANE_SECONDS} s.")
        return False
    finally:
        if process.returncode is None:
            process.terminate()
            await asyncio.wait_for(process.communicate(), STOP_SECONDS)


def _lacks_firecracker(lane: LabLane) -> bool:
    programs = firecracker_programs(lane.architecture)
    return lane.vmm == "firecracker" and not all(map(shutil.which, programs))


async def _skip_without_firecracker(
    lane: LabLane, folder: Path, arguments: Sequence[str], output: Output
) -> Counter[str]:
    if not await _execute(lane.collect_command(folder, arguments), output):
        output.line("Its tests could not be listed.")
        return Counter(failed=1)
    tests = [line for line in (folder / lanes.COLLECTED).read_text().splitlines() if "::" in line]
    programs = " and ".join(firecracker_programs(lane.architecture))
    output.line(f"{programs} are not both on PATH, so these did not run on Firecracker:")
    for test in tests:
        output.line(f"SKIPPED {test}")
    return Counter(skipped=len(tests))


async def _with_needs(
    lane: LabLane, folder: Path, arguments: Sequence[str], output: Output
) -> LabLane:
    """A booted lab can add no image or client, so a first lab only collects the tests."""
    if not lane.may_have_needs(arguments):
        return lane
    # If a test file is broken, the lane itself will report that.
    await _execute(lane.collect_command(folder, arguments), output)
    wanted = folder / needs.LIST
    return lane.with_options(wanted.read_text().split() if wanted.exists() else [])


async def _test(lane: Lane, folder: Path, arguments: Sequence[str], output: Output) -> Counter[str]:
    if isinstance(lane, LabLane):
        if lane.release and not lane.release.is_in_history():
            output.line(f"SKIPPED {lane.name}: git has no commit {lane.release.commit} here.")
            return Counter(skipped=1)
        if _lacks_firecracker(lane):
            return await _skip_without_firecracker(lane, folder, arguments, output)
        lane = await _with_needs(lane, folder, arguments, output)

    succeeded = await _execute(lane.command(folder, arguments), output)
    report = folder / lanes.REPORT
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
    counts = Counter(map(_outcome, cases))
    if not counts["failed"] and not (succeeded and counts["passed"]):
        output.line("The lane broke or ran no test, which counts as one failure.")
        counts["failed"] = 1
    return counts


async def _run(chosen: Sequence[Lane], parent: Path, arguments: Sequence[str]) -> list[Result]:
    """Starts each lane as soon as a slot is free, and prints the lanes' output in their order."""
    slots = asyncio.Semaphore(LANES_AT_ONCE)

    async def run_lane(lane: Lane, output: Output) -> Result:
        async with slots:
            output.line(f"\n### {lane.name}")
            folder = parent / lane.name
            folder.mkdir()
            start = time.monotonic()
            counts = await _test(lane, folder, arguments, output)
            return Result(lane.name, counts, time.monotonic() - start)

    outputs = [Output() for _ in chosen]
    tasks = [asyncio.create_task(task) for task in map(run_lane, chosen, outputs)]
    results = []
    for task, output in zip(tasks, outputs, strict=True):
        output.release()
        results.append(await task)
    return results


def _by_name(table: Sequence[Lane]) -> dict[str, list[Lane]]:
    """A lane that the table lacks can still be named. "released" names those of every release."""
    known = {lane.name: lane for lane in (*lanes.FULL, *lanes.DEFAULT, *table)}
    released = [lane for lane in known.values() if isinstance(lane, LabLane) and lane.release]
    return {name: [lane] for name, lane in known.items()} | {"released": list(released)}


def _add_stand_in(chosen: list[Lane]) -> None:
    if any(lane.name == lanes.STAND_IN.name for lane in chosen):
        return
    for position, lane in enumerate(chosen):
        if isinstance(lane, LabLane) and not lane.release and _lacks_firecracker(lane):
            chosen.insert(position + 1, lanes.STAND_IN)
            return


def _choose(words: list[str]) -> tuple[list[Lane], list[str]]:
    """Returns the lanes that the command line asks for, and its arguments for pytest."""
    tables = [table for option, table in TABLES.items() if option in words]
    if len(tables) > 1:
        raise LabError("give --quick or --full, not both")
    table = tables[0] if tables else lanes.DEFAULT
    words = [word for word in words if word not in TABLES]

    by_name = _by_name(table)
    names = list(takewhile(by_name.__contains__, words))
    arguments = words[len(names) :]
    if names or arguments:
        named = (lane for name in names or [lanes.MAIN] for lane in by_name[name])
        chosen = list(dict.fromkeys(named))
    else:
        chosen = list(table)
    _add_stand_in(chosen)
    return chosen, arguments


def main() -> int:
    if sys.argv[1:] in (["-h"], ["--help"]):
        print(USAGE, end="")
        return 0
    chosen, arguments = _choose(sys.argv[1:])
    os.chdir(CHECKOUT)
    with new_scratch() as scratch:
        results = asyncio.run(_run(chosen, scratch.path, arguments))
    print("\n### summary")
    for result in results:
        print(f"{result.lane:28} {result.seconds:5.0f} s   {_describe(result.counts)}")
    total = sum((result.counts for result in results), Counter[str]())
    print(_describe(total))
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    run_main(main)
