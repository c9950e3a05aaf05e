"""The faults. They are paced by the operations, so their number does not depend on the host."""

import math
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from host import SLICE, VMM, output, run, unit

from .truth import invocation_of

STATE = Path("/var/lib/sbx")
OWN_DISK = Path("/share/disk")
FILLER = STATE / "filler"
SYSTEM = Path("/sys/fs/cgroup/system.slice")
SERVICES = (
    *("sbx-api", "sbx-broker", "sbx-e2b", "sbx-launch", "sbx-port"),
    *("sbx-preview", "sbx-sleep", "sbx-worker"),
)
# How many of each for a thousand operations.
SHARES = {"supervisor": 9, "VMM": 9, "client": 14, "reload": 2} | dict.fromkeys(SERVICES, 2)
OPERATIONS_PER_FULL_DISK = 2500
# A fault comes up to this long after an operation, or it would always meet the next one's start.
DELAY_SECONDS_MAX = 0.3
FULL_SECONDS_MAX = 20
STOP_SECONDS_MAX = 30
# A service's children can accept requests until systemd has noticed its death.
LATE_SECONDS = 0.5
BLOCK_BYTES = 4096
REFILL_SECONDS = 0.05


def members(cgroup):
    with suppress(OSError):
        files = cgroup.glob("**/cgroup.procs")
        return [int(pid) for path in files for pid in path.read_text().split()]
    return []


def find(cgroup, program, parent=None):
    for pid in members(cgroup):
        name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(") ")
        state, its_parent = rest.split()[:2]
        if name.startswith(program) and state != "Z" and parent in (None, int(its_parent)):
            return pid
    return None


def kill(cgroup, program, parent=None):
    """Returns whether there was one. The second look makes sure that the pid is still its own."""
    with suppress(OSError):
        if pid := find(cgroup, program, parent):
            with open(os.pidfd_open(pid), "rb") as process:
                if find(cgroup, program, parent) == pid:
                    signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                    return True
    return False


def is_builder(name):
    return Path(f"/run/sbx/jobs/{name}.job/image").resolve().name.startswith("builder")


def kill_in(ledger, name, *program):
    with ledger.lock:
        invocation = invocation_of(name)
        if not invocation or not kill(SLICE / unit(name), *program):
            return False
        ledger.note_kill(name, invocation)
        ledger.note(f"{program[0]} of {name} was killed")
    return True


def kill_vmm_of(ledger, name):
    if kill_in(ledger, name, VMM):
        ledger.count("Faults", "VMM of a volume's writer killed")


def kill_in_sandbox(ledger, random, *program):
    """Any sandbox may be hit: also a member of the pool, a task's and a builder."""
    names = sorted(path.name[4:-8] for path in SLICE.glob("sbx@*.service"))
    exposed = [name for name in names if not (ledger.spares_builders and is_builder(name))]
    return any(kill_in(ledger, name, *program) for name in random.sample(exposed, len(exposed)))


def kill_client(ledger, random):
    with ledger.lock:
        if not ledger.clients:
            return False
        client = random.choice(sorted(ledger.clients, key=lambda each: each.pid))
        ledger.clients.remove(client)
        client.kill()
        ledger.note(f"the client {client.args[:6]} was killed")
    return True


def kill_service(ledger, random, service):
    """Kills its main process. systemd then ends the others, and a request can meet that too."""
    found = sorted([*SYSTEM.glob(f"{service}.service"), *SYSTEM.glob(f"*/{service}@*.service")])
    if not found:
        return False
    cgroup = random.choice(found)
    with ledger.lock:
        earlier, ledger.services_killed[service] = ledger.services_killed[service], math.inf
    doomed = members(cgroup)
    if killed := kill(cgroup, service, 1):
        ledger.note(f"{cgroup.name} was killed")
    deadline = time.monotonic() + STOP_SECONDS_MAX
    while killed and set(doomed) & set(members(cgroup)) and time.monotonic() < deadline:
        time.sleep(REFILL_SECONDS)
    with ledger.lock:
        ledger.services_killed[service] = time.monotonic() + LATE_SECONDS if killed else earlier
    return killed


def strike(ledger, random, fault):
    """Returns whether there was a victim."""
    match fault:
        case "supervisor":
            return kill_in_sandbox(ledger, random, "sbx-vm", 1)
        case "VMM":
            return kill_in_sandbox(ledger, random, VMM)
        case "client":
            return kill_client(ledger, random)
        case "reload":
            if (result := run("systemctl", "daemon-reload")).returncode != 0:
                ledger.violation("the reload", result.stderr)
            return True
    return kill_service(ledger, random, fault)


def await_operations(ledger, count, seconds=None):
    """Returns False if the time or the jobs run out first."""
    with ledger.progress:
        ledger.progress.wait_for(lambda: ledger.operations >= count or ledger.is_over, seconds)
        return ledger.operations >= count and not ledger.is_over


def strike_throughout(ledger, random, chosen, harshness):
    """Deals the faults from a shuffled deck, so that each has its share."""
    deck = [fault for fault in chosen for _ in range(SHARES[fault])]
    moment = 0
    while deck:
        for fault in random.sample(deck, len(deck)):
            moment += random.expovariate(harshness * len(deck) / 1000)
            if not await_operations(ledger, moment):
                return
            time.sleep(random.uniform(0, DELAY_SECONDS_MAX))
            if strike(ledger, random, fault):
                ledger.count("Faults", fault if fault == "reload" else f"{fault} killed")


def take_all_space(filler):
    """Other writers come and go meanwhile."""
    size = os.statvfs(STATE).f_bavail * BLOCK_BYTES
    while size >= BLOCK_BYTES:
        try:
            os.posix_fallocate(filler, os.fstat(filler).st_size, size)
        except OSError:
            size //= 2


def fill_disk(ledger, operations):
    """It stays full until that many more operations have been answered."""
    ledger.has_room.clear()
    period = [time.monotonic(), math.inf]
    ledger.full_times.append(period)
    ledger.note("the disk was filled")
    enough, deadline = ledger.operations + operations, period[0] + FULL_SECONDS_MAX
    try:
        with FILLER.open("wb") as filler:
            while ledger.operations < enough and time.monotonic() < deadline:
                take_all_space(filler.fileno())
                time.sleep(REFILL_SECONDS)
    finally:
        FILLER.unlink()
        period[1] = time.monotonic()
        ledger.note("the disk was freed")
        ledger.has_room.set()
    ledger.count("Faults", "disk filled")


def fill_disk_throughout(ledger, random, operations, at_once):
    times = max(operations // OPERATIONS_PER_FULL_DISK, 1)
    for number in range(times):
        if await_operations(ledger, (number + random.uniform(0.3, 0.7)) * operations / times):
            fill_disk(ledger, 3 * at_once)


def use_own_disk(images):
    """A VM host's state has a disk to itself. A container's moves to one, with those images."""
    if os.environ["SBX_LAB_HOST"] == "vm":
        return
    if not OWN_DISK.is_mount():
        sys.exit("The soak needs a disk that it may fill. Use tests/bench/run.")
    links = [STATE / "images" / image for image in images]
    wanted = (*links, *(link.resolve() for link in links), STATE / "images/.store/.lock")
    output("cp", "-a", "--parents", *(p.relative_to(STATE) for p in wanted), OWN_DISK, cwd=STATE)
    output("systemctl", "stop", *(f"{name}.service" for name in SERVICES if name != "sbx-port"))
    output("mount", "--bind", OWN_DISK, STATE)
    output("systemd-tmpfiles", "--create", "sbx.conf")
