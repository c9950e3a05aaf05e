"""Records what each job should do and which faults hit it, and so which endings are correct."""

import math
import os
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from host import unit

STOPPED = ("vanished", "stopped")
DIED = ("vanished", "vm_died")
# A request that comes this soon after a kill can still meet the dying sandbox.
NOTICE_SECONDS = 5


@dataclass(frozen=True)
class Wanted:
    """How a command ends if nothing happens to it."""

    status: str = "exited"
    reason: str | None = None
    exit_code: int | None = 0
    stdout: str = ""
    without_broker: "Wanted | None" = None


@dataclass
class Sandbox:
    # It is None until sbx has chosen it.
    name: str | None
    # When its supervisor or its VMM was killed.
    killed: float = math.inf
    # Whether a client that could have been starting it was killed.
    abandoned: bool = False
    # Whether it was there, and its one command was refused.
    unstarted: bool = False
    # The endings that clients were given: the sandbox's own, and each execution's by its id.
    told: tuple | None = None
    answers: dict = field(default_factory=dict)
    # The one command that it was started for.
    purpose: Wanted | None = None
    created: float = field(default_factory=time.monotonic)
    # When its job was over.
    left: float = math.inf


class Ledger:
    """The record of faults. Each is entered, under the lock, before it can have any effect."""

    def __init__(self):
        self.lock = threading.RLock()
        self.progress = threading.Condition()
        self.operations = self.most_units = self.most_generations = 0
        self.is_over = False
        # The API's keys, each of a tenant of its own.
        self.keys = []
        self.sandboxes = {}
        self.known_names = set()
        self.clients = set()
        self.spares_builders = False
        # The times of the kills in each sandbox by its name, and the invocations that they hit.
        self.kills = defaultdict(list)
        self.killed_runs = set()
        # When a sandbox was last killed whose name no job had been told.
        self.stranger_killed = -math.inf
        self.services_killed = defaultdict(lambda: -math.inf)
        # Each entry is when the disk was filled, and when it was freed.
        self.full_times = []
        self.has_room = threading.Event()
        self.has_room.set()
        self.counts = defaultdict(Counter)
        # Each entry of these two has the time of day, to find it in the journal.
        self.violations = []
        self.history = []

    def count(self, table, row, amount=1):
        with self.lock:
            self.counts[table][row] += amount

    def count_operation(self, front, what):
        """An operation is one request of a user's, whose answer is checked."""
        self.count("Operations by front", front)
        self.count("Operations by kind", what)
        with self.progress:
            self.operations += 1
            self.progress.notify_all()

    def note_generation(self, generation):
        with self.lock:
            self.most_generations = max(self.most_generations, generation)

    def violation(self, name, text):
        self.violations.append((name, time.time()))
        print(f"VIOLATION at {time.strftime('%T')} {name}: {text}", flush=True)

    def note(self, text):
        self.history.append((time.time(), text))

    def note_kill(self, name, invocation):
        moment = time.monotonic()
        self.kills[name].append(moment)
        self.killed_runs.add(invocation)
        if sandbox := self.sandboxes.get(name):
            sandbox.killed = min(sandbox.killed, moment)
        elif name not in self.known_names:
            self.stranger_killed = moment

    def was_killed(self, sandbox):
        with self.lock:
            return sandbox.killed < math.inf

    def name_was_killed(self, name, since=-math.inf):
        with self.lock:
            return any(moment > since for moment in self.kills.get(name, ()))

    def run_was_killed(self, invocation):
        with self.lock:
            return invocation in self.killed_runs

    def stranger_was_killed(self, since):
        with self.lock:
            return self.stranger_killed > since - NOTICE_SECONDS

    def service_was_killed(self, service, since):
        with self.lock:
            return self.services_killed[service] > since

    def launcher_explains(self, reason, since):
        return reason == "unresponsive" and self.service_was_killed("sbx-launch", since)

    def disk_was_full(self, since, until=math.inf):
        return any(filled < until and since < freed for filled, freed in self.full_times)

    def adjust(self, wanted, answer, since):
        """A command that calls the broker has another answer of its own if that was killed."""
        other = wanted.without_broker
        fits = (
            other and self.service_was_killed("sbx-broker", since) and is_as_wanted(answer, other)
        )
        return other if fits else wanted

    def explains(self, sandbox, ending, since, *, starting):
        """Whether a fault accounts for a request, made at `since`, that did not have its way."""
        killed, full = self.was_killed(sandbox), self.disk_was_full(since, sandbox.left)
        killed = killed or (sandbox.name is None and self.stranger_was_killed(since))
        return self.launcher_explains(ending[1], since) or {
            ("vanished", "vm_died"): killed,
            ("failed", "boot_failed"): killed and starting,
            ("failed", "save_failed"): killed and not starting,
            ("failed", "no_space"): full,
            ("failed", "capacity"): full and starting,
            ("failed", "no_broker"): self.service_was_killed("sbx-broker", since),
        }.get(ending, False)


def invocation_of(name):
    """Returns the id of the sandbox's present run, or None."""
    try:
        return os.readlink(f"/run/systemd/units/invocation:{unit(name)}")
    except FileNotFoundError:
        return None


def ending_of(answer):
    return answer.get("status"), answer.get("reason")


def is_as_wanted(answer, wanted):
    """Compares the status, the reason and the exit code, but not the output."""
    got = (*ending_of(answer), answer.get("exit_code"))
    return got == (wanted.status, wanted.reason, wanted.exit_code)


def exit_code_for(answer):
    """Returns the exit code that sbx(7) promises for that answer."""
    if answer["status"] == "exited":
        complete = answer.get("results", {}).get("complete", True)
        return answer["exit_code"] or (0 if complete else 125)
    special = {("timed_out", None): 124, ("aborted", None): 130, ("failed", "not_found"): 127}
    return special.get(ending_of(answer), 125)
