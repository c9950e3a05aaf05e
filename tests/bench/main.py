"""Runs the named parts of the benchmark, or a command, or reach and every part. It needs a lab."""

import os
import sys
import time
import traceback
from pathlib import Path

import agents
import api
import broker
import busy
import clones
import dockerfiles
import e2b_costs
import evals
import files
import held
import images
import network
import previews
import reach.command
import reach.release
import shells
import soak.command
import start
import tasks
import tunnels
import waking
import workspace
from host import output

PARTS = {
    "start": start.steps,
    "memory": start.memory,
    "restore": clones.starts,
    "cache": clones.cold_cache,
    "eval": evals.first_with_pandas,
    "cell": evals.warm_cell,
    "ipython": evals.cost_at_start,
    "density": clones.density,
    "save": clones.saving,
    "wake": waking.waking,
    "exec": held.latency,
    "shell": shells.latency,
    "busy": busy.control_path,
    "api": api.latency,
    "e2b": e2b_costs.latency,
    "streams": e2b_costs.streams,
    "mcp": agents.turn,
    "port": tunnels.throughput,
    "preview": previews.requests,
    "files": files.latency,
    "transfer": files.memory,
    "workspace": workspace.scaling,
    "scale": held.scaling,
    "disk": held.disk_cap,
    "network": network.starts,
    "bandwidth": network.caps,
    "update": network.updates,
    "broker": broker.queries,
    "compile": images.compiling,
    "build": dockerfiles.rebuilding,
    "slots": tasks.slots,
    "claims": tasks.claims,
}
LONG_LIVES = "[Sandbox]\nTTL=4h\nIdle=4h\nTimeout=1h\n"
# A hundred idle sandboxes use little memory, but the default admits them by their full size.
ROOM = "[Host]\nMemoryOvercommit=8\n"
# Each of these takes its own arguments, and has its own settings.
COMMANDS = {
    "reach": (reach.command.main, ROOM),
    "denominators": (reach.release.main, ROOM),
    "soak": (soak.command.main, LONG_LIVES + ROOM),
}


def configure(text):
    settings = Path("/etc/sbx/sbx.conf.d/bench.conf")
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(text)


def measure_part(part):
    """Returns whether it worked. A part that fails must not cost the rest of a long run."""
    begun = time.monotonic()
    try:
        PARTS[part]()
    except Exception:
        traceback.print_exc()
        return False
    finally:
        output("systemctl", "stop", "sbx@*.service")
        print(f"{part}: {time.monotonic() - begun:.0f} s", file=sys.stderr, flush=True)
    return True


def measure_parts(parts):
    """Returns the names of those that failed."""
    # A part that measures the pool turns it on itself.
    configure(f"{LONG_LIVES}{ROOM}Pool=0\n")
    output("systemctl", "stop", "sbx@*.service")
    print(reach.command.describe_machine())
    return [part for part in parts if not measure_part(part)]


def run_command(name, words):
    command, settings = COMMANDS[name]
    configure(settings)
    return command(words)


def main():
    if "SBX_LAB_HOST" not in os.environ:
        sys.exit("This changes the host that it runs on. Use tests/bench/run.")
    words = sys.argv[1:]
    if words and words[0] in COMMANDS:
        sys.exit(run_command(words[0], words[1:]))
    if unknown := set(words) - set(PARTS):
        sys.exit(
            f"No part is called {min(unknown)}. There are: {', '.join(PARTS)}; "
            f"or one of {', '.join(COMMANDS)}, alone"
        )

    failed = []
    if not words and run_command("reach", []) != 0:
        failed.append("reach")
    failed += measure_parts(words or PARTS)
    if failed:
        sys.exit(f"These parts were not measured in full: {', '.join(failed)}")


if __name__ == "__main__":
    main()
