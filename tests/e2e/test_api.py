"""Sandboxes, executions and files through the API."""

import gzip
import hashlib
import http.client
import json
import os
import sqlite3
import tarfile
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from caller import STATE, Api, Sandbox, ended, joined, kill_api, make_tar, read_tar
from host import (
    MIB,
    SHARED,
    await_event,
    events,
    journal,
    journal_from_here,
    output,
    read_until,
    sbxctl_json,
    spawned,
)


@pytest.fixture(scope="module")
def api(defaults):
    return Api.with_key("--max-rate", "100000")


@pytest.fixture(scope="module")
def sandbox(api):
    held = api.sandbox(env={"KEPT": "in-the-sandbox"}, metadata={"for": "tests"})
    SHARED.append(held.name)
    yield held
    api("DELETE", held.path)
    SHARED.remove(held.name)


def forget_answers():
    """Makes the registry look as if the API had died after the work, before it stored the reply."""
    with closing(sqlite3.connect(STATE / "api.db")) as registry, registry:
        assert registry.execute("UPDATE answers SET answer = NULL").rowcount > 0


@pytest.mark.quick
@pytest.mark.smoke
def test_a_file_is_written_and_run(api, sandbox):
    files = f"{sandbox.path}/files"
    api("PUT", files, b"#!/bin/bash\necho $((6 * 7)) $KEPT $OWN", path="a/b/run", mode="755")
    seen = list(sandbox.events(sandbox.start("a/b/run; echo no >&2; exit 3", env={"OWN": "own"})))
    assert (joined(seen), joined(seen, "stderr")) == (b"42 in-the-sandbox own\n", b"no\n")
    assert ended(seen[-1]["execution"]) == ("exited", None, 3)
    assert api("GET", files, path="/workspace/a/b/run").startswith(b"#!/bin/bash")
    shown = api("GET", sandbox.path)
    assert (shown["state"], shown["metadata"]) == ("running", {"for": "tests"})
    assert sbxctl_json("status", sandbox.name)["owner"] == int(output("id", "-u", "sbx-api"))


def test_each_ending_has_its_status(api, sandbox):
    late = sandbox.start("sleep 999", timeout_seconds=0.5)
    assert ended(sandbox.wait(late)) == ("timed_out", None, None)
    missing = api("POST", f"{sandbox.path}/executions", {"command": ["nope"]})["id"]
    assert ended(sandbox.wait(f"{sandbox.path}/executions/{missing}"))[:2] == (
        "failed",
        "not_found",
    )
    waiting = sandbox.start("sleep 999")
    assert ended(api("GET", waiting))[0] == "running"
    for _ in range(2):
        assert ended(api("POST", f"{waiting}/cancel"))[0] == "aborted"
    assert api.refusal("GET", f"{sandbox.path}/executions/exe_99999") == (404, "no_execution")


def test_a_stream_replays_and_resumes(sandbox):
    execution = sandbox.start(r"printf 'one\xff'; read; printf two >&2; printf three", stdin=True)
    with closing(sandbox.events(execution)) as first:
        cut = next(first)
    assert (cut["data"], cut["id"]) == (b"one\xff", "4-0")
    sandbox.api("POST", f"{execution}/stdin", b"\n")
    rest = list(sandbox.events(execution, headers={"Last-Event-ID": cut["id"]}))
    assert (joined(rest), joined(rest, "stderr")) == (b"three", b"two")
    assert joined(sandbox.events(execution, stdout_offset=2)) == b"e\xffthree"
    kept = sandbox.wait(execution)["output"]
    assert b64decode(kept["stdout_base64"]) == b"one\xffthree" and not kept["truncated"]


def test_killing_the_api_in_mid_stream_loses_nothing(sandbox):
    expected = "".join(f"{n}\n" for n in range(1, 700001)).encode()
    execution, got = sandbox.start("seq 700000", lossless=True), b""
    for threshold in (1, 2 * MIB, None):
        with suppress(http.client.IncompleteRead, ConnectionResetError):
            for event in sandbox.events(execution, stdout_offset=len(got)):
                assert event.get("dropped", 0) == 0
                got += event["data"]
                if threshold and len(got) >= threshold:
                    threshold = kill_api()
    assert got == expected and ended(event["execution"]) == ("exited", None, 0)

    # Without `lossless` the command does not wait for a reader, and the lost bytes are counted.
    execution = sandbox.start("seq 700000")
    assert sandbox.wait(execution)["output"]["stdout_dropped"] == len(expected) - MIB
    seen = list(sandbox.events(execution))
    assert seen[0]["dropped"] == len(expected) - MIB and joined(seen) == expected[-MIB:]


def test_a_lossless_execution_with_no_reader_still_ends(api, sandbox):
    late = sandbox.start("yes", lossless=True, timeout_seconds=1)
    assert ended(sandbox.wait(late))[0] == "timed_out"
    cancelled = sandbox.start("yes", lossless=True)
    assert ended(api("POST", f"{cancelled}/cancel"))[0] == "aborted"


def test_input_arrives_once_however_often_it_is_sent(api, sandbox):
    data = os.urandom(MIB)
    execution = sandbox.start("sha256sum", stdin=True)
    stdin = f"{execution}/stdin"
    for start, end in ((0, 1000), (0, 1000), (500, 600000)):
        assert api("POST", stdin, data[start:end], offset=start) == {"received": end, "open": True}
    assert api.refusal("POST", stdin, b"gap", offset=700000) == (400, "bad_request")
    assert not api("POST", stdin, data[600000:], close="true")["open"]
    assert sandbox.wait(execution)["output"]["stdout"][:64] == hashlib.sha256(data).hexdigest()
    assert not api("POST", stdin, b"late")["open"]
    assert sandbox.output("wc -c") == "0\n"


def test_a_terminal_is_resized_and_interrupted(api, sandbox):
    # Bash forgets a Ctrl-C that comes while its child is exiting, so a builtin gives the cue.
    script = 'stty size; read; size=$(stty size); echo "$size"; read'
    execution, seen = sandbox.start(script, tty={"rows": 24, "columns": 80}), b""
    for event in sandbox.events(execution):
        seen += event["data"]
        if event["data"] and seen.endswith(b"24 80\r\n"):
            api("POST", f"{execution}/resize", {"rows": 50, "columns": 132})
            api("POST", f"{execution}/stdin", b"\n")
        elif event["data"] and seen.endswith(b"50 132\r\n"):
            api("POST", f"{execution}/stdin", b"\x03")
    assert ended(event["execution"]) == ("exited", "signal", 130)


def test_files_and_archives_go_both_ways(api, sandbox):
    files, archive = f"{sandbox.path}/files", f"{sandbox.path}/archive"
    data = os.urandom(5 * MIB)
    assert api("PUT", files, iter([data]), path="/tmp/big é")["bytes"] == len(data)
    assert api("GET", files, path="/tmp/big é") == data
    tar = make_tar(("./x/é", b"1"), ("y", b""), ("x/l", tarfile.SYMTYPE, "é"), mode="w:gz")
    assert api("PUT", archive, tar, path="deep/tree")["files"] == 3
    script = "set -e; cd deep/tree; ln -s /etc/shadow out; mkfifo fifo; chmod 0 y"
    sandbox.output(script, user="root")
    assert read_tar(api("GET", archive, path="deep/tree", user="root")) == {
        "x": "",
        "x/é": b"1",
        "x/l": "é",
        "y": b"",
    }
    for method, path, refusal in (
        ("GET", "nope", (404, "no_file")),
        ("GET", "deep/tree/x", (400, "bad_request")),
        ("GET", "deep/tree/y", (409, "copy_failed")),
        ("PUT", "/etc/passwd", (409, "copy_failed")),
        ("PUT", "deep/", (400, "bad_request")),
    ):
        assert api.refusal(method, files, path=path) == refusal, path


def test_no_request_reaches_a_path_of_the_host(api, sandbox, folder):
    canary = folder / "canary"
    canary.write_text("the host's")
    files, archive = f"{sandbox.path}/files", f"{sandbox.path}/archive"
    for path in (str(canary), f"../../../..{canary}", str(STATE / "api.db")):
        assert api.refusal("GET", files, path=path) == (404, "no_file")
    api("PUT", files, b"the guest's", path=str(canary), user="root")
    assert canary.read_text() == "the host's" and sandbox.output(f"cat {canary}") == "the guest's"
    for entry in (("../up", b"x"), (str(canary), b"x"), ("hard", tarfile.LNKTYPE, "absent")):
        refused = api.refusal("PUT", archive, make_tar(("first", b""), entry), path="bad")
        assert refused == (400, "bad_request")
    assert api.refusal("PUT", archive, b"no tar" * 200, path="bad") == (400, "bad_request")
    assert sandbox.output("ls bad 2>&1 || true").startswith("ls: cannot access")


def test_transfers_have_a_limit(api, sandbox, configure):
    configure("[Host]\nAPIMaxTransfer=64K\n")
    files, too_large = f"{sandbox.path}/files", (413, "too_large")
    sandbox.output("truncate -s 65K /tmp/sparse")
    assert api.refusal("GET", files, path="/tmp/sparse") == too_large
    assert api.refusal("PUT", files, bytes(MIB), path="large") == too_large
    assert api.refusal("PUT", files, iter([bytes(70000)]), path="large") == too_large
    bomb = make_tar(("zeroes", bytes(MIB)), mode="w:gz")
    archive = f"{sandbox.path}/archive"
    assert api.refusal("PUT", archive, bomb, path=".") == too_large
    links = make_tar(*[("link", tarfile.SYMTYPE, "x" * 4000)] * 3500, mode="w:gz")
    assert len(links) < 64000 and api.refusal("PUT", archive, links, path=".") == too_large
    twice = gzip.compress(make_tar(("a", b""), mode="w:gz"))
    assert api.refusal("PUT", archive, twice, path=".") == (400, "bad_request")


def test_a_retry_gets_the_first_answer(api):
    order = {"metadata": {"n": "1"}}
    with ThreadPoolExecutor(5) as pool:
        replies = list(
            pool.map(lambda _: api.send("POST", "/v1/sandboxes", order, once="a"), "12345")
        )
    assert len({reply.body for reply in replies}) == 1
    assert sum("Idempotent-Replayed" in reply.headers for reply in replies) == 4
    made = Sandbox(api, replies[0].json)
    count = {"command": ["bash", "-c", "echo x >>count"]}
    requests = [
        ("/v1/sandboxes", order, "a"),
        (f"{made.path}/executions", count, "b"),
        (f"{made.path}/fork", {"count": 2}, "c"),
        ("/v1/snapshots", {"sandbox": made.id}, "d"),
    ]

    def answers():
        return [api("POST", path, body, once=key) for path, body, key in requests]

    def ids(answered):
        return [[each["id"] for each in answer.get("data", [answer])] for answer in answered]

    first = answers()
    running = {box["name"] for box in sbxctl_json("list")}
    kill_api()
    assert answers() == first
    forget_answers()
    assert ids(answers()) == ids(first)
    assert {box["name"] for box in sbxctl_json("list")} == running
    assert made.output("cat count") == "x\n"
    assert len(api("GET", "/v1/snapshots")["data"]) == 1
    assert api.refusal("POST", "/v1/sandboxes", {}, once="a") == (422, "idempotency_mismatch")
    assert api.refusal("POST", f"{made.path}/fork", {}, once="a") == (422, "idempotency_mismatch")


@pytest.mark.slow
def test_a_create_that_was_cut_short_leaves_one_sandbox():
    api, order = Api.with_key("--max-sandboxes", "1"), {"cold": True}
    follow = ("journalctl", "--follow", "--lines=all", "-ocat", "-t", "systemd")
    with (
        spawned(*follow, journal_from_here()) as log,
        closing(api.begin("POST", "/v1/sandboxes", order, once="cut")),
    ):
        read_until(log.stdout, b"Starting sbx@")
        kill_api()
    made = Sandbox(api, api("POST", "/v1/sandboxes", order, once="cut"))
    assert [each["id"] for each in api("GET", "/v1/sandboxes")["data"]] == [made.id]
    assert [box["name"] for box in sbxctl_json("list") if box["name"] not in SHARED] == [made.name]


def test_a_sandbox_is_paused_resumed_cloned_and_stopped(api):
    box = api.sandbox(ttl_seconds=3600, secrets={"TOKEN": "s3cret"})
    assert api("POST", f"{box.path}/extend", {"ttl_seconds": 7200})["ttl_left_seconds"] > 3600
    assert api("POST", f"{box.path}/extend", {"ttl_seconds": 7200})["ttl_left_seconds"] <= 7200
    reading = box.start("cat", stdin=True)
    api("POST", f"{reading}/stdin", b"before ")
    for _ in range(2):
        assert api("POST", f"{box.path}/pause")["state"] == "paused"
    assert box.id in [each["id"] for each in api("GET", "/v1/sandboxes")["data"]]
    refused = api.send("POST", f"{box.path}/executions", {"command": ["true"]})
    assert refused.refusal == (409, "sandbox_paused")
    for _ in range(2):
        assert api("POST", f"{box.path}/resume")["state"] == "running"
    api("POST", f"{reading}/stdin", b"after", offset=7, close="true")
    assert box.wait(reading)["output"]["stdout"] == "before after"

    assert api.refusal("POST", f"{box.path}/fork") == (409, "has_secrets")
    box.output("echo kept >file")
    snapshot = api("POST", "/v1/snapshots", {"sandbox": box.id, "copy_secrets": True})["id"]
    waiting = box.start("sleep 999")
    for _ in range(2):
        assert ended(api("DELETE", box.path))[:2] == ("vanished", "stopped")
    assert ended(box.wait(waiting))[:2] == ("vanished", "stopped")
    refused = api.send("POST", f"{box.path}/executions", {"command": ["true"]})
    assert (
        refused.refusal == (409, "sandbox_ended") and ended(refused.json["error"])[1] == "stopped"
    )
    assert box.id not in [each["id"] for each in api("GET", "/v1/sandboxes")["data"]]

    assert api.sandbox(snapshot=snapshot).output("cat file") == "kept\n"
    assert api("GET", f"/v1/snapshots/{snapshot}")["uses"] == 1
    api("DELETE", f"/v1/snapshots/{snapshot}")
    assert api.refusal("POST", "/v1/sandboxes", {"snapshot": snapshot}) == (404, "no_snapshot")


def test_an_eval_outlasts_the_api(api):
    box = api.sandbox(image="python")

    def start(code):
        return f"{box.path}/executions/" + api("POST", f"{box.path}/evals", {"code": code})["id"]

    box.output("mkfifo go")
    waiting = start(f"text = '{'x' * 200000}'; open('go').read(); print('hi'); len(text)")
    kill_api()
    box.output(": >go")
    done = box.wait(waiting)
    assert (done["output"]["stdout"], done["eval"]["value"]) == ("hi\n", "200000")
    *_, last = box.events(start("text[200000]"))
    assert last["execution"]["eval"]["traceback"]["type"] == "IndexError"
    empty = {"value": None, "figures": [], "outputs": [], "variables_kept": True}
    assert box.wait(start(""))["eval"].items() >= empty.items()


def test_a_pause_keeps_the_large_outputs_of_finished_and_running_evals(api):
    box = api.sandbox(image="python")
    show = "display({'text/html': 'x' * 3_000_000}, raw=True)"
    shown = {"text/html": "x" * 3_000_000}

    def start(code):
        return f"{box.path}/executions/" + api("POST", f"{box.path}/evals", {"code": code})["id"]

    box.output("mkfifo shown go")
    finished = start(show)
    box.wait(finished)
    running = start(f"{show}; open('shown', 'w').close(); open('go').read(); 7")
    box.output("cat shown")
    api("POST", f"{box.path}/pause", {})
    api("POST", f"{box.path}/resume", {})
    box.output(": >go")
    assert box.wait(running)["eval"]["outputs"] == [shown, {"text/plain": "7"}]
    assert box.wait(finished)["eval"]["outputs"] == [shown]


def test_a_restart_empties_one_context(api, sandbox):
    def say(context, code):
        order = {"code": code, "context": context, "language": "bash"}
        execution = api("POST", f"{sandbox.path}/evals", order)["id"]
        return sandbox.wait(f"{sandbox.path}/executions/{execution}")["output"]["stdout"]

    for context in ("a", "b"):
        say(context, "kept=1; cd /tmp")
    restarted = api("POST", f"{sandbox.path}/contexts/a/restart")
    assert (restarted["id"], restarted["language"]) == ("a", "bash")
    assert [say(context, "echo $PWD$kept") for context in ("a", "b")] == ["/workspace\n", "/tmp1\n"]
    for context in ("a", "b"):
        api("DELETE", f"{sandbox.path}/contexts/{context}")


def test_values_of_the_environment_are_never_returned(api, sandbox):
    value = os.urandom(8).hex()
    order = {"command": ["true"], "env": {"A": value}, "secrets": {"B": value}}
    wrong = [{"env": {f"A={value}": ""}}, {"env": {"A": [value]}}, {"env": f"A={value}"}]
    executions = f"{sandbox.path}/executions"
    replies = [api.send("POST", executions, order | more) for more in wrong]
    replies.append(api.send("POST", executions, json.dumps(order)[:-4].encode() + b"\xff"))
    assert {reply.status for reply in replies} == {400}
    replies.append(api.send("POST", executions, order, once="env"))
    sandbox.wait(f"{executions}/{replies[-1].json['id']}")
    replies += [api.send("GET", path) for path in (executions, sandbox.path, "/v1/sandboxes")]
    stored = [path.read_bytes() for path in STATE.iterdir()]
    # The control: these files do hold the sandbox's record, in plain text.
    assert any(sandbox.id.encode() in text for text in stored)
    for text in [reply.body for reply in replies] + stored + [str(journal("-b")).encode()]:
        assert value.encode() not in text and b"in-the-sandbox" not in text
    assert sandbox.output("echo $A", env={"A": value}) == f"{value}\n"


def test_lists_come_in_pages(api, sandbox):
    started = [sandbox.start("true").rpartition("/")[2] for _ in range(3)]
    listed, cursor = [], {}
    while (page := api("GET", f"{sandbox.path}/executions", limit=2, **cursor))["data"]:
        listed += [each["id"] for each in page["data"]]
        cursor = {"starting_after": listed[-1]}
        assert page["has_more"] == (listed[-1] != "exe_1")
    assert listed[:3] == started[::-1] and len(set(listed)) == len(listed)
    first = api("GET", "/v1/images", limit=1)
    assert first["data"][0]["id"] == "base" and first["has_more"]
    assert "python" in [
        each["id"] for each in api("GET", "/v1/images", starting_after="base")["data"]
    ]
    assert api.refusal("GET", "/v1/sandboxes", starting_after="sb_0") == (400, "bad_request")


def test_a_request_is_found_in_the_journal_by_its_id(api, sandbox):
    reply = api.send("GET", f"{sandbox.path}/executions/exe_99999")
    request = reply.headers["Request-Id"]
    assert reply.json["error"]["request_id"] == request
    record = await_event(sandbox.name, "request", f"SBX_REQUEST={request}")
    wanted = {"SBX_KEY": api.key["id"], "SBX_SANDBOX": sandbox.id, "SBX_ERROR": "no_execution"}
    assert wanted.items() <= record.items() and record["SBX_OPERATION"] == "getExecution"
    assert api.key["secret"] not in str(events(sandbox.name, "request"))


def test_a_full_host_refuses_a_sandbox_and_a_retry_gets_one_later(api, sandbox, configure):
    full = configure("[Host]\nMaxSandboxes=1\n")
    reply = api.send("POST", "/v1/sandboxes", once="room")
    assert reply.refusal == (503, "capacity") and reply.headers["Retry-After"]
    full.unlink()
    assert api("POST", "/v1/sandboxes", once="room")["state"] == "running"
