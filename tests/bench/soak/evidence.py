"""What the host logged around each violation. The lab is gone afterwards, so it is printed."""

import re

from host import run

VIOLATIONS_MAX = 12
SECONDS_BEFORE = 20
LINES_MAX = 25
# Records of requests and of commands would crowd out the rest.
ROUTINE = re.compile(r"Execution \d+ started|exited with code 0|: 2\d\d$")


def journal_lines(matches, *limits):
    printed = run("journalctl", "--quiet", "--output=short-precise", *limits, *matches).stdout
    lines = [line[7:300] for line in printed.splitlines() if not ROUTINE.search(line)]
    return lines[-LINES_MAX:]


def print_evidence(ledger, jobs):
    by_name = {job.name: job for job in jobs}
    for name, moment in ledger.violations[:VIOLATIONS_MAX]:
        if not (job := by_name.get(name)):
            continue
        print(f"\nBefore the violation in {name}:")
        names = [each.name for each in (*job.sandboxes, *job.boxes) if each.name] or [name]
        matches = [f"SBX_JOB={each}" for each in names]
        matches += ["+", *(f"UNIT=sbx@{each}.service" for each in names)]
        for line in journal_lines(matches, f"--until=@{moment + 1:.0f}"):
            print(f"  {line}")
        for fault_moment, text in ledger.history:
            if 0 <= moment - fault_moment < SECONDS_BEFORE:
                print(f"  {moment - fault_moment:.1f} s before: {text}")
