"""Runs the parts of the benchmark that are named, or all of them, or a command. It needs a lab."""

import os
import sys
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


def main():
    if "SBX_LAB_HOST" not in os.environ:
        sys.exit("This changes the host that it runs on. Use tests/bench/run.")
    words = sys.argv[1:]
    if words and words[0] in COMMANDS:
        command, settings = COMMANDS[words[0]]
        configure(settings)
        sys.exit(command(words[1:]))
    if unknown := set(words) - set(PARTS):
        sys.exit(
            f"No part is called {min(unknown)}. There are: {', '.join(PARTS)}; "
            f"or one of {', '.join(COMMANDS)}, alone"
        )
    # A part that measures the pool turns it on itself.
    configure(f"{LONG_LIVES}{ROOM}Pool=0\n")
    print(reach.command.describe_machine())
    for part in words or PARTS:
        PARTS[part]()


if __name__ == "__main__":
    main()
