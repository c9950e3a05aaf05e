"""Runs the parts of the benchmark that are named, or all of them, or the soak. It needs a lab."""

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
    "cp": held.copying,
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


def main():
    if "SBX_LAB_HOST" not in os.environ:
        sys.exit("This changes the host that it runs on. Use tests/bench/run.")
    soaking = sys.argv[1:2] == ["soak"]
    if not soaking and (unknown := set(sys.argv[1:]) - set(PARTS)):
        sys.exit(f"No part is called {min(unknown)}. There are: {', '.join(PARTS)}; or soak, alone")
    defaults = Path("/etc/sbx/sbx.conf.d/bench.conf")
    defaults.parent.mkdir(exist_ok=True)
    defaults.write_text("[Sandbox]\nTTL=4h\nIdle=4h\nTimeout=1h\n[Host]\nMemoryOvercommit=8\n")

    lab = ", ".join(os.environ[f"SBX_LAB_{key}"] for key in ("HOST", "SUITE", "VMM"))
    emulated = os.environ["SBX_LAB_EMULATED"] == "yes"
    print(f"{lab}; {os.cpu_count()} cores; {'emulated CPU' if emulated else 'KVM'}")
    if soaking:
        sys.exit(soak.command.main(sys.argv[2:]))
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()


if __name__ == "__main__":
    main()
