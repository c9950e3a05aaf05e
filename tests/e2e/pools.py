"""Looking at the pool's members, and waiting for them."""

import os
import time
from pathlib import Path

from host import TIMEOUT, output

LINKS = Path("/run/sbx/pool")


def ready():
    return {link.stem for link in LINKS.glob("*.job")}


def wait_until(condition):
    """A link appears after its unit's last record, so there is no event to wait for."""
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, os.listdir(LINKS)
        time.sleep(0.02)


def settled():
    """Waits until the requests so far have done all that they do to the pool."""
    wait_until(lambda: not launcher_has_children())
    return ready()


def launcher_has_children():
    processes = Path("/sys/fs/cgroup/system.slice/sbx-launch.service/cgroup.procs")
    return processes.exists() and len(processes.read_text().split()) > 1


def drain():
    """Stops every member, and has the pool forget the starts so far."""
    output("/usr/libexec/sbx/sbx-launch", "drain-pool")
