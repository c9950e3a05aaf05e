"""One job's requests. Each answer is checked, as it comes, against the ledger."""

import json
import math
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

import pools

from .truth import DIED, Sandbox, ending_of, exit_code_for, is_as_wanted

# These only turn a hang into a violation.
REQUEST_SECONDS = 900
ATTEMPTS_MAX = 10
POLL_SECONDS = 0.25


class Violation(Exception):
    pass


class CutShort(Exception):
    """A fault has ended the job, and the answer said so."""


def require(condition, what, evidence):
    if not condition:
        raise Violation(f"{what}: {evidence}")


def await_condition(condition, what):
    deadline = time.monotonic() + REQUEST_SECONDS
    while not condition():
        require(time.monotonic() < deadline, "waited in vain for", what)
        time.sleep(POLL_SECONDS)


def is_running(name):
    return Path(f"/run/sbx/jobs/{name}.job").exists()


def is_listening(port):
    """A connection would wake a sandbox, so this tries to take the port."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return True
    return False


class Job:
    def __init__(self, ledger, name, random, folder, *, is_rehearsal=False):
        self.ledger, self.name, self.random, self.folder = ledger, name, random, folder
        self.is_rehearsal = is_rehearsal
        self.word = random.randbytes(8).hex()
        self.sandboxes = []
        # The files that it was told had arrived, with their content.
        self.results = {}
        # A story's sandboxes, and the paths that it may not write again.
        self.boxes = []
        self.frozen_paths = set()
        self.began = self.asked = time.monotonic()

    @cached_property
    def sandbox(self):
        return self.enter(self.name)

    def enter(self, name):
        """With no name, sbx chooses one, and the pool may serve the start."""
        sandbox = Sandbox(None)
        self.sandboxes.append(sandbox)
        self.learn_name(sandbox, name)
        return sandbox

    def learn_name(self, sandbox, name):
        if not name or sandbox.name:
            return
        with self.ledger.lock:
            sandbox.name = name
            sandbox.killed = min(self.ledger.kills.get(name, [math.inf]))
            self.ledger.sandboxes[name] = sandbox

    def leave(self):
        for sandbox in self.sandboxes:
            sandbox.left = time.monotonic()

    @contextmanager
    def killable(self, process):
        """Yields a function that tells afterwards whether the process was sent SIGKILL."""
        chosen = False
        with self.ledger.lock:
            self.ledger.clients.add(process)
        try:
            yield lambda: chosen
        finally:
            with self.ledger.lock:
                chosen = process not in self.ledger.clients
                self.ledger.clients.discard(process)

    def client(self, *command, spared=False):
        """Returns the exit code and both streams, or None if the client was killed."""
        self.asked = time.monotonic()
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with (
            subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, **streams) as child,
            nullcontext(lambda: False) if spared else self.killable(child) as was_chosen,
        ):
            try:
                printed, complaint = child.communicate(timeout=REQUEST_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()
                raise Violation(f"no answer from {command}") from None
        if was_chosen() and child.returncode == -signal.SIGKILL:
            return None
        require(child.returncode >= 0, f"{command} crashed", complaint)
        return child.returncode, printed, complaint

    def call_sbxctl(self, *arguments, spared=False):
        """The printed object with the exit code as "rc", or None if the client was killed."""
        members = pools.ready() if arguments[0] in ("run", "create") else ()
        result = self.client("sbxctl", "--json", *arguments, spared=spared)
        if not result:
            return None
        require(result[1], "nothing was printed by", (arguments, result))
        answer = json.loads(result[1])
        if members and answer.get("name") in members:
            self.ledger.count("Checked", "starts of sbxctl that the pool served")
        return (answer if isinstance(answer, dict) else {"list": answer}) | {"rc": result[0]}

    def sbxctl(self, verb, *arguments):
        """The same for a user's request, which counts as an operation if it is answered."""
        if answer := self.call_sbxctl(verb, *arguments):
            self.ledger.count_operation("sbxctl", verb)
        return answer

    def ask_host(self, *arguments):
        """The same for the soak's own look at the host, which is repeated if the launcher dies."""
        while True:
            answer = self.call_sbxctl(*arguments, spared=True)
            if not self.ledger.launcher_explains(answer.get("reason"), self.asked):
                return answer

    def status(self, sandbox):
        asked = self.asked
        answer = self.ask_host("status", sandbox.name)
        self.asked = asked
        return answer

    def discard(self, name, port=None):
        """Stops the sandbox if there is one, and waits until it is gone."""
        answer = self.ask_host("stop", name)
        require(answer["rc"] == 0 or answer["reason"] == "no_sandbox", "a stop failed", answer)
        await_condition(lambda: not is_running(name), f"the end of {name}")
        await_condition(lambda: not port or not is_listening(port), f"the closing of {port}")

    def give_up(self, sandbox, answer, *, starting=False, since=None):
        ending = ending_of(answer)
        since = since or self.asked
        explained = self.ledger.explains(sandbox, ending, since, starting=starting)
        require(explained, "no fault accounts for", answer)
        require(answer["rc"] == 125, "wrong exit code", answer)
        sandbox.unstarted = ending[1] == "no_broker"
        # The launcher's death leaves a start in doubt, as the client's own would.
        if self.ledger.launcher_explains(ending[1], since):
            sandbox.abandoned = True
        elif ending == DIED or (starting and not sandbox.unstarted):
            sandbox.told = ending
        raise CutShort("{} ({})".format(*ending))

    def request(self, sandbox, *arguments, done=()):
        """Repeats a request until its client is not killed. `done` lists the refusals which mean
        that an earlier try had got through."""
        for attempt in range(ATTEMPTS_MAX):
            if answer := self.sbxctl(*arguments):
                if answer["rc"] != 0 and not (attempt and answer.get("reason") in done):
                    self.give_up(sandbox, answer)
                return answer
        raise Violation(f"every client was killed: {arguments}")

    def judge(self, sandbox, answer, wanted, *, starting=False, since=None):
        """Returns if the command ended as it would by itself."""
        since = since or self.asked
        full = self.ledger.disk_was_full(since, sandbox.left)
        wanted = self.ledger.adjust(wanted, answer, since)
        require(answer["rc"] == exit_code_for(answer), "wrong exit code", answer)
        if "id" in answer:
            sandbox.answers[answer["id"]] = answer
        else:
            require(not answer["stdout"], "output of a command that never ran", answer)
        if ending_of(answer) == ("exited", "disk_full") and full:
            raise CutShort("exited (disk_full)")
        whole = answer["stdout"] == wanted.stdout and not answer["truncated"]
        dropped = full and answer["truncated"]
        if is_as_wanted(answer, wanted):
            require(whole or dropped, f"the output is not {wanted.stdout!r}", answer)
            require(sandbox.killed > since, "an answer from a dead VM", answer)
            if "id" not in answer:
                sandbox.told = ending_of(answer)
            return
        require(wanted.stdout.startswith(answer["stdout"]) or dropped, "strange output", answer)
        self.give_up(sandbox, answer, starting=starting and "id" not in answer, since=since)

    def check_results(self, sandbox, answer, files):
        """Checks the results of a command that has exited."""
        report = answer.get("results", {})
        killed = self.ledger.was_killed(sandbox)
        require(killed or not report.get("salvaged"), "salvaged from a live VM", answer)
        if not report.get("complete"):
            require(killed, "the results did not arrive", answer)
            raise CutShort("exited, results reported missing")
        self.results |= files
        if report["salvaged"]:
            raise CutShort("exited, results salvaged")

    def await_end(self, sandbox):
        await_condition(lambda: not is_running(sandbox.name), f"the end of {sandbox.name}")

    def run(self, wanted, *arguments):
        is_named = self.is_rehearsal or self.random.random() < 0.4
        sandbox = self.enter(self.name if is_named else None)
        sandbox.purpose = wanted
        answer = self.sbxctl("run", *["--name", sandbox.name] * bool(sandbox.name), *arguments)
        if not answer:
            # Nobody stops it. It has to end by itself, and the audit reads how.
            sandbox.abandoned = True
            self.await_end(sandbox)
            raise CutShort("client killed")
        self.learn_name(sandbox, answer["name"])
        self.judge(sandbox, answer, wanted, starting=True)
        return answer

    @contextmanager
    def stopping(self, sandbox):
        try:
            yield sandbox
        finally:
            # A caller who has been told that the sandbox is gone would not stop it.
            if not sandbox.told:
                self.discard(sandbox.name)
            self.await_end(sandbox)

    @contextmanager
    def held(self, *options):
        with self.stopping(self.sandbox) as sandbox:
            answer = self.sbxctl("create", *options, sandbox.name)
            if not answer:
                sandbox.abandoned = True
                raise CutShort("client killed")
            if answer["rc"] != 0:
                self.give_up(sandbox, answer, starting=True)
            yield sandbox

    def begin(self, sandbox, script, *options):
        """Returns the answer, or only the id of a command that went on without its client."""
        for _ in range(ATTEMPTS_MAX):
            tag = f": {self.random.randbytes(4).hex()};"
            if answer := self.sbxctl("exec", *options, sandbox.name, "sh", "-c", f"{tag} {script}"):
                return answer
            for execution in self.status(sandbox).get("executions", []):
                if tag in execution["command"]:
                    return {"id": execution["id"]}
        raise Violation(f"every client was killed: {script}")

    def attach(self, sandbox, execution, wanted, since):
        while not (answer := self.sbxctl("attach", sandbox.name, execution)):
            pass
        self.judge(sandbox, answer, wanted, since=since)

    def exec(self, sandbox, script, wanted, *options):
        since = time.monotonic()
        answer = self.begin(sandbox, script, *options)
        if "rc" in answer:
            self.judge(sandbox, answer, wanted, since=since)
        else:
            self.attach(sandbox, answer["id"], wanted, since)

    def detach(self, sandbox, script):
        answer = self.begin(sandbox, script, "--detach")
        if answer.get("rc", 0) != 0:
            self.give_up(sandbox, answer)
        return answer["id"]
