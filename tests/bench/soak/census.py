"""Lists everything that jobs could leave behind on the host, to compare before and after."""

import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import world
from host import SLICE, job_uids, output

PROPERTIES = Path("/run/systemd/system.control")
FOLDERS = ("/run/sbx", "/var/lib/sbx", "/etc/sbx", "/var/tmp", "/tmp", PROPERTIES)
# Records are meant to stay, and sbx.run(5) bounds them.
RECORD = re.compile(r"/var/lib/sbx/runs/([0-9a-f]{32}|names)/|/var/lib/sbx/runs/[0-9a-f]{32}$")
# Templates and the copies of images are caches. A half-made one starts with a dot.
TEMPLATE = re.compile(r"/var/lib/sbx/(templates|image-copies)/[^.]")
# SQLite has these only while a database is open.
SIDE_FILE = re.compile(r"/var/lib/sbx/api/.*\.db-(wal|shm)$")
# sbx.storage(7) keeps one of these for each account that has had a task.
TASK_BYTES = re.compile(r"/var/lib/sbx/api/storage/[^./][^/]*\.tasks$")
# These start on demand and leave when idle. While they stay, they must not grow.
SERVICES = (
    "sbx-launch",
    "sbx-broker",
    "sbx-net",
    "sbx-api",
    "sbx-e2b",
    "sbx-preview",
    "sbx-worker",
)


def processes():
    """Returns each process's name by its pid, leaving out the soak's own and the kernel's."""
    rows = map(str.split, output("ps", "-e", "-o", "pid=,ppid=,comm=").splitlines())
    return {
        int(pid): " ".join(name)
        for pid, parent, *name in rows
        if os.getpid() not in (int(pid), int(parent)) and 2 not in (int(pid), int(parent))
    }


def units():
    listing = output("systemctl", "list-units", "--all", "--plain", "--no-legend", "sbx*@*")
    return [" ".join(line.split()[:4]) for line in listing.splitlines()]


def descriptors():
    found = []
    for pid, name in processes().items():
        if pid == 1 or name in SERVICES:
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(FileNotFoundError):
                    found.append(f"{name}: {re.sub(r'[0-9]+', 'N', os.readlink(link))}")
    return found


def is_retired_limit(path):
    """A job file's unit may stay loaded, so sbx empties its limits and leaves their names."""
    files = path.iterdir() if path.is_dir() else [path]
    return PROPERTIES in path.parents and all(file.stat().st_size == 0 for file in files)


def may_stay(path):
    patterns = (RECORD, TEMPLATE, SIDE_FILE, TASK_BYTES)
    with suppress(FileNotFoundError):
        return any(each.match(str(path)) for each in patterns) or is_retired_limit(path)
    return False


def files():
    paths = (path for folder in FOLDERS for path in Path(folder).rglob("*"))
    kept = (path for path in paths if not may_stay(path))
    # A service's PrivateTmp= has a new name at each of its starts.
    return [re.sub(r"\.service-\w{6}\b", ".service", str(path)) for path in kept]


def take():
    traces = world.sbx_traces()
    rules = traces.pop("nft -s list ruleset")
    listings = {
        "processes": processes().values(),
        "units": units(),
        "cgroups": [str(path) for path in SLICE.glob("*/")],
        "descriptors": descriptors(),
        "files": files(),
        "mounts": Path("/proc/1/mounts").read_text().splitlines(),
        "uids": job_uids(),
        "links, addresses and routes": [
            f"{source}: {line}" for source, text in traces.items() for line in text.splitlines()
        ],
        "rules": rules.splitlines(),
    }
    return {what: Counter(listing) for what, listing in listings.items()}


def differences(before, after):
    return [
        f"{count} {what} {way}: {item}"
        for what in before
        for way, items in (
            ("more", after[what] - before[what]),
            ("fewer", before[what] - after[what]),
        )
        for item, count in items.items()
    ]
