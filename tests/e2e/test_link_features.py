"""What a supervisor learns of its agent's features, and the errno that comes with a failure.

The tests talk to the control socket themselves, because no verb of sbxctl sends `needs` yet. The
`released` lane has the tests against the agent that was really released."""

import errno
import json
import shutil
import socket
import struct
from pathlib import Path

import pytest
from host import output, sbxctl_json
from hostile import AGENT, CLOSE, SUCCEED, Frame, fields, wait_for, write

PROGRAMS = Path("/usr/libexec/sbx/guest.cpio")
HEADER = struct.Struct("<IIBBH")
TIMEOUT = 300
# What the agent of this checkout announces.
FEATURES = [
    "errno",
    "early_claim",
    "process",
    "shell",
    "contexts",
    "extended_tree",
    "results_choice",
    "baseline",
    "query",
    "ports",
    "usage",
    "trim",
    "files",
    "wide_window",
    "home",
    "volumes",
]
MISSING_FILE = {"path": "/workspace/missing", "name": ""}


def replies(box, verb, **arguments):
    """Makes one request, and yields each message that answers it."""
    request = json.dumps({"version": 1, "request": verb, **arguments}).encode()
    with socket.socket(socket.AF_UNIX) as control:
        control.settimeout(TIMEOUT)
        control.connect(f"/run/sbx/jobs/{box.name}.job/control")
        control.sendall(HEADER.pack(len(request), 0, Frame.MESSAGE, 0, 0) + request)
        with control.makefile("rb") as stream:
            while True:
                size, _, kind, _, _ = HEADER.unpack(stream.read(HEADER.size))
                payload = stream.read(size)
                if kind == Frame.MESSAGE:
                    yield json.loads(payload)


def ask(box, verb, **arguments):
    return next(replies(box, verb, **arguments))


def outcome(box, verb, **arguments):
    """The end of a request that starts a channel."""
    answers = replies(box, verb, **arguments)
    assert "error" not in next(answers)
    return next(answers)["outcome"]


def source_and_features(box):
    status = ask(box, "status")
    return status["source"], status["agent_features"]


@pytest.mark.vmm
def test_the_features_are_learned_on_every_kind_of_start(create):
    box = create()
    assert source_and_features(box) == ("template", FEATURES)
    assert source_and_features(box.fork()[0]) == ("fork", FEATURES)
    assert source_and_features(create("--from", box.snapshot())) == ("snapshot", FEATURES)
    assert source_and_features(box) == ("template", FEATURES)
    output("sbxctl", "pause", box.name)
    output("sbxctl", "resume", box.name)
    assert source_and_features(box) == ("paused", FEATURES)


def test_a_request_is_served_only_if_its_needs_are_met(box):
    touch = {"argv": ["touch", "/workspace/ran"]}
    refusal = ask(box, "exec", needs=["errno", "teleport"], **touch)["error"]
    assert refusal["reason"] == "old_agent"
    assert "'teleport'" in refusal["message"]
    assert ask(box, "teleport", needs=["teleport"])["error"]["reason"] == "old_agent"
    for malformed in ("errno", [1], {}):
        assert ask(box, "exec", needs=malformed, **touch)["error"]["reason"] == "bad_request"
    assert box.output("ls /workspace") == ""

    assert outcome(box, "exec", needs=["errno"], **touch)["exit_code"] == 0
    assert box.output("ls /workspace") == "ran\n"


def test_a_failure_carries_its_errno(box):
    assert outcome(box, "send", **MISSING_FILE)["errno"] == errno.ENOENT
    box.output("mkdir -m 700 /workspace/closed; touch /workspace/closed/file", "--user", "root")
    assert outcome(box, "send", path="/workspace/closed/file", name="")["errno"] == errno.EACCES
    assert outcome(box, "exec", argv=["/no/such/program"])["errno"] == errno.ENOENT
    assert "errno" not in outcome(box, "exec", argv=["false"])


@pytest.fixture(scope="module")
def hostile_programs(tmp_path_factory):
    """The guest's programs, followed by tests/hostile/agent.c. The later of two files counts."""
    stage = tmp_path_factory.mktemp("hostile")
    shutil.copy(AGENT, stage / "sbx-agent")
    agent = output("cpio", "--create", "--format=newc", input=b"sbx-agent\n", cwd=stage)
    (stage / "guest.cpio").write_bytes(PROGRAMS.read_bytes() + agent)
    return stage / "guest.cpio"


@pytest.fixture
def hostile_box(hostile_programs, create):
    output("mount", "--bind", hostile_programs, PROGRAMS)
    try:
        return create("--cold", "--disk", "16M")
    finally:
        output("umount", PROGRAMS)


def misbehave(box, *steps):
    assert sbxctl_json("exec", box.name, "--", "misbehave", SUCCEED, *steps)["rc"] == 0


def errno_of_forged_failure(box, number):
    failure = fields(Frame.EXIT, b"error=forged", b"errno=" + number)
    misbehave(box, wait_for(Frame.START), write(failure, CLOSE))
    ended = outcome(box, "send", **MISSING_FILE)
    assert ended["message"] == "forged"
    return ended.get("errno")


def fork_that_names(box, *features):
    """Returns a clone whose agent has answered IDENTIFY with these features."""
    answer = fields(Frame.DONE, *(b"feature=" + name for name in features), channel=0)
    misbehave(box, wait_for(Frame.IDENTIFY), write(answer))
    return box.fork()[0]


def test_what_an_agent_says_of_itself_is_checked(hostile_box):
    assert source_and_features(hostile_box) == ("cold", FEATURES)
    assert errno_of_forged_failure(hostile_box, b"4095") == 4095
    for number in (b"0", b"-2", b"4096", b"4294967298", b"two", b""):
        assert errno_of_forged_failure(hostile_box, number) is None

    later = fork_that_names(hostile_box, b"teleport", b"\x1b[2J", b"errno", b"errno")
    assert ask(later, "status")["agent_features"] == ["errno"]
    assert ask(later, "status", needs=["teleport"])["error"]["reason"] == "old_agent"

    old = fork_that_names(hostile_box)
    assert ask(old, "status")["agent_features"] == []
    refusal = ask(old, "send", needs=["errno"], **MISSING_FILE)["error"]
    assert refusal["reason"] == "old_agent"
    assert "'errno'" in refusal["message"]
    assert errno_of_forged_failure(old, b"2") is None
    assert old.output("echo alive") == "alive\n"
