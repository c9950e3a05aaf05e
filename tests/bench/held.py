"""Work in a held sandbox: the latency of exec, scaling and the disk cap."""

import shutil
import tempfile
from pathlib import Path
from statistics import median

from host import process_status, show
from measure import SLOW, heading, milliseconds, rounds, row, sandbox, target, timed

FORK_AND_EXEC = "a=$EPOCHREALTIME; /usr/bin/true; echo $a $EPOCHREALTIME"


def latency():
    heading("sbxctl exec -- true")
    outside, inside = [], []
    with sandbox() as box:
        for _ in rounds(10):
            outside += [timed("sbxctl", "exec", box.name, "--", "true") for _ in range(10)]
            lines = box.output(f"for _ in {{1..10}}; do {FORK_AND_EXEC}; done").splitlines()
            inside += [float(end) - float(begun) for begun, end in map(str.split, lines)]
        ours = [run for run in box.status()["executions"] if run["command"] == "true"]
    milliseconds("of which: starting sbxctl", [timed("sbxctl", "--version") for _ in rounds(30)])
    milliseconds("of which: the link and the guest", [run["duration_usec"] / 1e6 for run in ours])
    more = milliseconds("from the host", outside) - milliseconds("bash in the guest", inside)
    target("the difference", more, "ms", most=5)


def print_output(box, factor):
    return timed(*box.command(f"head -c {factor * (2 if SLOW else 20)}M /dev/zero"))


def copy_files(box, factor):
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder, "tree")
        for number in range(factor * (50 if SLOW else 500)):
            path = tree / str(number % 50) / str(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(bytes(1000))
        took = timed("sbxctl", "cp", tree, f"{box.name}:")
        shutil.rmtree(tree)
        took += timed("sbxctl", "cp", f"{box.name}:tree", folder)
    box.output("rm -r tree; sync")
    return took


def execute(box, factor):
    count = factor * (10 if SLOW else 150)
    return sum(timed("sbxctl", "exec", box.name, "--", "true") for _ in range(count))


def scaling():
    heading("Ten times the work")
    for label, work in (("output", print_output), ("files", copy_files), ("executions", execute)):
        with sandbox() as box:
            supervisor = show(box.name, "MainPID")
            once = median(work(box, 1) for _ in range(3))
            before = int(process_status(supervisor)["VmHWM"].split()[0])
            target(f"{label}: time", work(box, 10) / once, "x", most=12)
            grown = int(process_status(supervisor)["VmHWM"].split()[0]) - before
            target(f"{label}: growth of the supervisor's peak memory", grown / 1024, "MiB", most=2)


def disk_cap():
    heading("The disk's cap, from inside the guest, once its first burst is spent")
    for option, cap, block, unit in (
        ("--disk-bandwidth=8M", 8, "1M", "MiB/s"),
        ("--disk-iops=100", 100, "4k", "1/s"),
    ):
        write = f"dd if=/dev/zero of=big oflag=direct status=none bs={block}"
        script = f"{write} count={2 * cap}; TIMEFORMAT=%R; time {write} count={8 * cap}"
        with sandbox("--image", "base", option) as box:
            row(option, 8 * cap / float(box.exec(script)["stderr"]), unit)
