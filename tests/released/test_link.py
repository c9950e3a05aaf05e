"""A new supervisor learns what an agent can do in a way that the released agent survives."""

import json
import os
import socket
import struct
import tarfile

import file_routes
import pytest
from caller import make_tar
from host import MIB, Box, output, sbxctl_json

HEADER = struct.Struct("<IIBBH")
MESSAGE = 5


def ask(box, **members):
    """Sends a request to the sandbox's supervisor, and returns the reply."""
    payload = json.dumps({"version": 1, "request": "status"} | members).encode()
    with socket.socket(socket.AF_UNIX) as control, control.makefile("rb") as replies:
        control.settimeout(300)
        control.connect(f"/run/sbx/jobs/{box.name}.job/control")
        control.sendall(HEADER.pack(len(payload), 0, MESSAGE, 0, 0) + payload)
        size, _, kind, _, _ = HEADER.unpack(replies.read(HEADER.size))
        assert kind == MESSAGE
        return json.loads(replies.read(size))


def assert_the_agent_is_old(box):
    assert ask(box)["agent_features"] == []
    assert ask(box, needs=["errno"])["error"]["reason"] == "old_agent"
    assert ask(box, needs=[])["state"] == "running"
    assert sbxctl_json("forward", box.name, "0:80")["reason"] == "old_agent"
    assert ask(box, request="port", port=80)["error"]["reason"] == "old_agent"
    assert box.output("cat file") == "file\n"


@pytest.fixture
def clone(old_saves):
    box = Box(output("sbxctl", "create", "--from", "snapshot").strip())
    yield box
    output("sbxctl", "stop", box.name)


@pytest.mark.vmm
def test_the_released_agent_is_refused_what_it_lacks_and_lives_on(clone):
    assert_the_agent_is_old(clone)


def test_the_released_agent_is_still_known_as_old_after_a_new_supervisor_saved_it(clone):
    (fork,) = clone.fork()
    output("sbxctl", "pause", clone.name)
    output("sbxctl", "resume", clone.name)
    for box in (clone, fork):
        assert_the_agent_is_old(box)
    output("sbxctl", "stop", fork.name)


def test_the_new_agent_is_not_refused():
    box = Box(output("sbxctl", "create").strip())
    assert "errno" in ask(box, needs=["errno"])["agent_features"]
    output("sbxctl", "stop", box.name)


@pytest.fixture(params=["old supervisor", "old agent", "both new"])
def sandbox(request, old_api_snapshot):
    if request.param == "old supervisor":
        yield old_api_snapshot.sandbox
        return
    options = {"snapshot": old_api_snapshot.id} if request.param == "old agent" else {}
    sandbox = old_api_snapshot.api.sandbox(**options)
    yield sandbox
    sandbox.api("DELETE", sandbox.path)


def test_the_file_routes_answer_as_they_did_in_the_release(sandbox, old_file_refusals):
    assert old_file_refusals["GET files nope"] == (404, "no_file")
    assert file_routes.refusals(sandbox) == old_file_refusals


@pytest.fixture
def is_new(sandbox, request):
    return request.node.callspec.params["sandbox"] == "both new"


def test_a_tar_with_a_hard_link_arrives_whole_or_not_at_all(sandbox, is_new):
    tar = make_tar(("first", b"text"), ("second", tarfile.LNKTYPE, "first"))
    reply = sandbox.api.send("PUT", f"{sandbox.path}/archive", tar, path="linked")
    if is_new:
        assert sandbox.output("stat -c %h linked/second") == "2\n"
    else:
        assert reply.refusal[1] == "old_agent"
        sandbox.output("test ! -e linked")


def test_a_file_in_proc_never_arrives_empty(sandbox, is_new):
    reply = sandbox.api.send("GET", f"{sandbox.path}/files", path="/proc/meminfo")
    if is_new:
        assert reply.body.startswith(b"MemTotal:")
    else:
        assert reply.refusal[1] == "old_agent"


def test_large_transfers_reach_a_sandbox_of_any_age_and_newer_calls_are_refused(sandbox, is_new):
    api, large = sandbox.api, os.urandom(2 * MIB)
    api("PUT", f"{sandbox.path}/files", iter([large]), path="/tmp/large")
    api("PUT", f"{sandbox.path}/archive", make_tar(("in-tar", large)), path="/tmp")
    for path in ("/tmp/large", "/tmp/in-tar"):
        assert api("GET", f"{sandbox.path}/files", path=path) == large
    for method, route, query in (
        ("GET", "files/stat", {}),
        ("GET", "files", {"offset": 1}),
        ("PUT", "files", {"user": "root", "owner": "user"}),
    ):
        reply = api.send(method, f"{sandbox.path}/{route}", path="/tmp/large", **query)
        assert reply.status == 200 if is_new else reply.refusal == (409, "old_agent")


def test_holes_and_hard_links_reach_a_sandbox_of_any_age(sandbox, tmp_path):
    (tmp_path / "first").write_text("text")
    os.truncate(tmp_path / "first", 2 * MIB)
    os.link(tmp_path / "first", tmp_path / "second")
    output("sbxctl", "cp", f"{tmp_path}/.", f"{sandbox.name}:tree")
    sandbox.api("PUT", f"{sandbox.path}/files", b"written", path="tree/third")
    script = "cd tree; cmp first second && head -c 4 second && cat third && stat -c ' %a' third"
    assert sandbox.output(script) == "textwritten 644\n"


def test_the_released_agents_large_result_and_part_are_left_out(clone, tmp_path):
    script = "rm go; truncate -s 17M large; touch .sbx-abcdefghijk2345678 small-{1..20}"
    results = clone.exec(script, "--results", tmp_path)["results"]
    assert (results["complete"], "large (17M)" in results["message"]) == (False, True)
    assert len(list(tmp_path.glob("small-*"))) == 20
    assert not list(tmp_path.glob(".sbx-*"))


def test_contexts_are_refused_and_never_taken_for_the_default(sandbox, is_new):
    requests = {
        f"{sandbox.path}/evals": {"code": "1", "context": "mine"},
        f"{sandbox.path}/contexts/default/restart": None,
    }
    for path, body in requests.items():
        reply = sandbox.api.send("POST", path, body)
        assert reply.status < 300 if is_new else reply.refusal[1] == "old_agent"


def test_shells_and_signals_are_refused_and_never_half_done(sandbox, is_new):
    sleeper = sandbox.start("sleep 1000")
    requests = {
        f"{sleeper}/signal": {"signal": "WINCH"},
        f"{sandbox.path}/shells/main/calls": {"text": "true"},
        f"{sandbox.path}/executions": {"command": ["true"], "wait_for_output": True},
    }
    for path, body in requests.items():
        reply = sandbox.api.send("POST", path, body)
        assert reply.status < 300 if is_new else reply.refusal[1] == "old_agent"
    cancelled = sandbox.api("POST", f"{sleeper}/cancel")
    assert (cancelled["outcome"]["status"], "pid" in cancelled) == ("aborted", is_new)
