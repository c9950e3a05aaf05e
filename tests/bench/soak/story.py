"""A user who keeps sandboxes for many requests, through one front, and repeats what a fault stops.

Each refusal and each lost connection must be explained by a fault. A sandbox may be lost only if
its own run was killed.
"""

import time
from dataclasses import dataclass, field

from .job import Violation, await_condition, require
from .model import Model
from .truth import DIED, NOTICE_SECONDS, ending_of, invocation_of

ATTEMPTS_MAX = 30
RETRY_SECONDS = 0.5
# This is the soak's own request, and no operation.
TIDYING = "the search for leftovers"
# What a front may say of a sandbox that has died. None stands for a front that gives no reasons.
DEATH = ("vm_died", "save_failed", "boot_failed", None)
# A request may meet the work of an earlier one whose client is gone.
UNSETTLED = ("not_ready", "in_progress", "name_in_use", "paused", "bad_request", "no_sandbox", None)


class Refused(Exception):
    def __init__(self, reason, evidence):
        super().__init__(f"{reason}: {evidence}")
        self.reason = reason


class Unanswered(Exception):
    """The client was killed, or the connection to a service broke."""

    def __init__(self, service=None, evidence=None):
        super().__init__(f"{service}: {evidence}")
        self.service = service


class Lost(Exception):
    """A fault has made the sandbox useless, and its user was told so."""


@dataclass(eq=False)
class Box:
    name: str
    # What its front knows it by.
    handle: object = None
    model: Model = field(default_factory=Model)
    port: int | None = None
    generation: int = 0
    died: bool = False
    created: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Shape:
    """What a new sandbox is asked for with."""

    snapshot: str | None = None
    sleeps: bool = False
    port: int | None = None
    volume: str | None = None
    read_only: bool = False


class Story:
    def __init__(self, job, make_front):
        self.job, self.ledger, self.random = job, job.ledger, job.random
        self.front = make_front(job)
        self.boxes = []
        # Each is the front's name for it, and the Box that it was made of, as it was then.
        self.snapshots = []
        self.sleeps = False
        # Whether the last request had an attempt whose effect is unknown, and whether any had.
        self.in_doubt = self.ever_in_doubt = False

    def record(self, box):
        """Returns the sandbox's status, once any run of it that was killed has ended."""
        await_condition(
            lambda: not self.ledger.run_was_killed(invocation_of(box.name)), f"{box.name}'s end"
        )
        return self.job.status(box)

    def check_death(self, box, refusal, since):
        """Raises Lost if the sandbox has ended, which only a kill of that run may have caused."""
        if not self.ledger.name_was_killed(box.name):
            return
        record = self.record(box)
        if record.get("state") != "ended":
            return
        require(ending_of(record) == DIED, f"after {refusal}, it has ended otherwise", record)
        require(self.ledger.run_was_killed(record["invocation"]), "it died by itself", record)
        true = refusal.reason in DEATH or self.is_explained(box, refusal, since, starts=False)
        require(true, "a dead sandbox was answered for with", refusal)
        box.died = True
        raise Lost("vanished (vm_died)")

    def any_was_killed(self):
        return any(self.ledger.name_was_killed(box.name) for box in self.job.boxes)

    def is_explained(self, box, refusal, since, *, starts):
        ledger, reason = self.ledger, refusal.reason
        if self.in_doubt and reason in UNSETTLED:
            return True
        full = ledger.disk_was_full(since)
        own = bool(box) and ledger.name_was_killed(box.name, since - NOTICE_SECONDS)
        stranger = starts and ledger.stranger_was_killed(since)
        services = ("sbx-launch", *self.front.services)
        service = any(ledger.service_was_killed(each, since) for each in services)
        return ledger.launcher_explains(reason, since) or {
            "no_space": full,
            "capacity": full,
            "store_unavailable": full,
            "boot_failed": own or stranger,
            "save_failed": own,
            "vm_died": stranger,
            # An earlier attempt's sandbox has the port, until it finds that nobody claims it.
            "port_in_use": self.in_doubt,
            "volume_in_use": self.ever_in_doubt,
            "volume_not_flushed": full or stranger or self.any_was_killed(),
            None: full or own or stranger or service,
        }.get(reason, False)

    def count(self, what):
        if what != TIDYING:
            self.ledger.count_operation(self.front.name, what)

    def ask(self, what, box, request, *, starts=False, achieved=None):
        """Repeats a request until it succeeds, and returns its answer.

        `starts` says that it starts new sandboxes. `achieved` tells whether an attempt that got no
        answer has done the work, for a request that is refused if it is repeated."""
        self.in_doubt = False
        self.front.begin_request()
        for attempt in range(ATTEMPTS_MAX):
            since = time.monotonic()
            try:
                answer = request()
                self.count(what)
                return answer
            except Unanswered as lost:
                killed = not lost.service or self.ledger.service_was_killed(lost.service, since)
                require(killed, f"{what} got no answer, with nothing killed", lost)
                self.in_doubt = self.ever_in_doubt = True
            except Refused as refusal:
                self.count(what)
                self.judge(what, box, refusal, since, starts)
                self.front.begin_request()
                if self.in_doubt and achieved and achieved():
                    return None
            self.ledger.has_room.wait()
            time.sleep(RETRY_SECONDS * attempt)
        raise Violation(f"{what} never succeeded")

    def judge(self, what, box, refusal, since, starts):
        self.ledger.count("Refusals", refusal.reason or "with no reason given")
        if refusal.reason == "disk_full":
            born = box.created if box else since
            require(self.ledger.disk_was_full(born), "the disk was never full", refusal)
            raise Lost("exited (disk_full)")
        if box:
            self.check_death(box, refusal, since)
        explained = self.is_explained(box, refusal, since, starts=starts)
        require(explained, f"no fault accounts for the answer to {what}", refusal)
        if refusal.reason is None or self.ledger.launcher_explains(refusal.reason, since):
            self.in_doubt = self.ever_in_doubt = True

    def adopt(self, box, origin=None):
        """`origin` is what it is a clone of."""
        if origin:
            box.model, box.generation = origin.model.copy(), origin.generation + 1
            self.ledger.note_generation(box.generation)
        self.ledger.known_names.add(box.name)
        self.boxes.append(box)
        self.job.boxes.append(box)
        return box

    def create(self, shape, origin=None):
        what = "create from a snapshot" if shape.snapshot else "create"
        box = self.ask(what, None, lambda: self.front.create(shape), starts=True)
        box.port = shape.port
        return self.adopt(box, origin)

    def run(self, what, box, script, *, as_root=False):
        return self.ask(what, box, lambda: self.front.run(box, script, as_root))

    def stop(self, box):
        self.boxes.remove(box)
        self.ask("stop", None, lambda: self.front.stop(box))

    def remove_snapshot(self, entry):
        self.snapshots.remove(entry)
        self.ask("snapshot remove", None, lambda: self.front.remove_snapshot(entry[0]))

    def strays(self):
        listed = self.job.ask_host("list", "--label", f"soak={self.job.name}")["list"]
        known = {box.name for box in self.job.boxes}
        return [each["name"] for each in listed if each["name"] not in known]

    def clear(self):
        """Removes all that it was told of. Only a request with no answer may have made more."""
        for box in list(self.boxes):
            self.stop(box)
        for entry in list(self.snapshots):
            self.remove_snapshot(entry)
        for name in self.strays():
            self.job.discard(name)
            allowed = self.ever_in_doubt and not self.front.is_idempotent
            require(allowed, "nobody was told of the sandbox", name)

    def finish(self):
        self.clear()
        self.ledger.has_room.wait()
        self.ask(TIDYING, None, lambda: self.front.close(self.ever_in_doubt))
