"""What a network adds to a start, and how close a transfer comes to its cap."""

import world
from host import output
from measure import SLOW, heading, milliseconds, rounds, row, sandbox, target, timed
from start import reference_start, run_true

CONCURRENT = 10 if SLOW else 100
BASE = ("--image", "base")
NETWORKS = {"none": (), "public": ("--network", "public"), "listed": ("--allow", "@pypi")}


def added(label):
    """Milliseconds that a network adds, from the request to the VMM."""
    samples = {kind: [] for kind in (*NETWORKS, "the reference unit")}
    for number in rounds(31):
        for kind, options in NETWORKS.items():
            steps = run_true(f"{label}-{kind}-{number}", *BASE, *options)
            samples[kind].append(steps["request to VMM spawned"])
        samples["the reference unit"].append(reference_start(f"{label}-{number}"))
    none, public, listed, reference = (milliseconds(*each) for each in samples.items())
    most = max(public, listed) - none
    target("what a network adds, over the reference unit", most / reference, "x", most=1.5)
    return most


def starts():
    with world.built():
        for options in NETWORKS.values():
            output("sbxctl", "run", *BASE, *options, "true")
        heading("Request to VMM spawned, as the only sandbox")
        first = added("first")
        names = [f"networked-{number}" for number in range(CONCURRENT - 1)]
        for name in names:
            output("sbxctl", "create", *BASE, *NETWORKS["public"], name)
        heading(f"The same, as sandbox {CONCURRENT} with a network")
        last = added("last")
        output("systemctl", "stop", *(f"sbx@{name}" for name in names))
        target("what it adds to the last, over the first", last / first, "x", most=1.1)


def caps():
    cap = 4 if SLOW else 100
    burst = cap * 125_000 * 3 >> 16 << 16
    size = 2 * burst
    heading(f"A sustained transfer under a cap of {cap} Mbit/s")
    options = ("--allow", f"{world.OTHER} good.test:7002-7003", "--network-bandwidth", f"{cap}M")
    with world.built(), sandbox(*BASE, *options) as box:
        for way, host in (("routed", world.OTHER), ("relayed", "good.test")):
            take, give = "dd bs=64k iflag=fullblock,count_bytes status=none", "if=/dev/zero >&3"
            down = f"exec 3<>/dev/tcp/{host}/{world.SOURCE}; echo {burst + size} >&3; "
            down += f"{take} count={burst} <&3 >/dev/null; time {take} <&3 >/dev/null"
            up = f"exec 3<>/dev/tcp/{host}/{world.SINK}; echo {burst + size:015} >&3; "
            up += f"{take} count={burst} {give}; time {take} count={size} {give}"
            for direction, script in (("in", down), ("out", up)):
                rate = size * 8e-6 / float(box.exec(f"TIMEFORMAT=%R; {script}")["stderr"])
                row(f"{way}, {direction}", rate, "Mbit/s")
                target("its distance from the cap", abs(rate / cap - 1) * 100, "%", most=10)


def updates():
    heading("An update of the network, which opens and closes it in turn")
    with world.built(), sandbox(*BASE, *NETWORKS["listed"]) as box:
        changes, commands = [], []
        for number in rounds(20):
            wanted = ("--network", "none") if number % 2 else NETWORKS["listed"]
            changes.append(timed("sbxctl", "update", *wanted, box.name))
            commands.append(timed("sbxctl", "exec", box.name, "--", "true"))
        ratio = milliseconds("update", changes) / milliseconds("exec -- true", commands)
        row("the update, over the command", ratio, "x")
