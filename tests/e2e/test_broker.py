"""Tokens, limits and the running of the broker. The source here is a real SQLite file."""

import base64
import http.client
import json
import os
import select
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from host import (
    TIMEOUT,
    Box,
    await_event,
    cgroup,
    ending,
    events,
    journal,
    main_pid,
    output,
    process_status,
    read_until,
    run,
    sbxctl,
    sbxctl_json,
    seccomp_filters,
    show,
    spawned,
)
from sleepers import DROWSY, await_sleep
from sources import Caller, define, invocation, with_sqlite

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture(scope="module", autouse=True)
def data(defaults):
    with with_sqlite() as folder:
        yield folder / "data"


@pytest.fixture(scope="module")
def caller(data):
    yield Caller(Box(output("sbxctl", "create", "--grant", "file,ledger", "shared-broker").strip()))
    output("sbxctl", "stop", "shared-broker")


def payload_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def front_pid(box):
    return int(output("pgrep", "--parent", show(box.name, "MainPID"), "sbx-front"))


def broker_pid():
    return int(main_pid("sbx-broker"))


@pytest.mark.quick
@pytest.mark.smoke
@pytest.mark.vmm
def test_a_job_gets_rows_and_its_clone_a_token_of_its_own(create):
    parent = Caller(create("--grant", "file"))
    reply = parent.query("file", "SELECT * FROM items WHERE id > ?", 1)
    assert reply.json == {
        "columns": ["id", "name"],
        "types": ["INTEGER", "TEXT"],
        "rows": [[2, "bolt"]],
        "truncated": False,
    }
    assert parent.box.output("ls /sys/class/net") == "lo\n"

    parent.box.output("mkfifo open go")
    kept = "exec 3<>/dev/tcp/proxy.internal/80; : <open; : <go; cat request >&3; cat <&3"
    parent.box.output("cat >request", input=parent.request("GET", "/sources").decode())
    waiting = parent.box.detach(kept)
    parent.box.output(": >open")
    child = Caller(*parent.box.fork())
    assert child.query("file", "SELECT 1", token=parent.token).refusal == (403, "wrong_job")
    assert child.query("file", "SELECT 1").rows == parent.query("file", "SELECT 1").rows == [[1]]
    for each, expected in ((parent, "HTTP/1.1 200"), (child, "")):
        each.box.output(": >go")
        assert sbxctl_json("attach", each.box.name, waiting)["stdout"][:12] == expected


@pytest.mark.slow
def test_a_sleeper_wakes_with_its_grants(create):
    box = create(*DROWSY, "--grant", "file")
    await_sleep(box.name)
    with box.running("cat"):
        assert Caller(box).query("file", "SELECT 1").rows == [[1]]


def test_each_execution_has_a_fresh_token_for_its_own_run(caller, job, name):
    tokens = [
        caller.token,
        Caller(caller.box).token,
        caller.send("POST", "/token", token="").json["token"],
    ]
    assert len(set(tokens)) == 3
    for token in tokens:
        said = payload_of(token)
        assert (said["sub"], said["run"], said["grants"]) == (
            caller.box.name,
            caller.box.status()["invocation"],
            ["file", "ledger"],
        )
        assert 600 <= said["exp"] - said["iat"] <= 601
        assert caller.query("file", "SELECT 1", token=token).rows == [[1]]

    job("Grant=file", "Exec=sh -c 'test ${#JOB_TOKEN} -gt 200'")
    output("systemctl", "start", "--wait", f"sbx@{name}")


def test_a_token_is_refused_anywhere_else_and_when_altered(caller, create, box, name):
    head, payload, signature = caller.token.split(".")
    widened = (
        base64.urlsafe_b64encode(json.dumps(payload_of(caller.token) | {"exp": 2**40}).encode())
        .decode()
        .rstrip("=")
    )
    for token in (
        f"{head}.{widened}.{signature}",
        f"{head}.{payload}.",
        caller.token[:-2],
        "secret",
    ):
        assert caller.query("file", "SELECT 1", token=token).refusal == (401, "bad_token")
    assert caller.query("file", "SELECT 1", token="").refusal == (401, "no_token")

    stranger = Caller(box)
    assert stranger.token == ""
    assert stranger.send("POST", "/token").refusal == (403, "not_granted")
    lie = f"X-Job: {caller.box.name}"
    assert stranger.send(
        "POST",
        "/invoke",
        invocation("file", "SELECT 1", job=caller.box.name),
        lie,
        token=caller.token,
    ).refusal == (403, "wrong_job")

    first = Caller(create("--grant", "file", name))
    assert first.query("ledger", "SELECT 1").refusal == (403, "not_granted")
    output("sbxctl", "pause", name)
    output("sbxctl", "resume", name)
    resumed = Caller(first.box)
    assert (first.query("file", "SELECT 1").refusal, resumed.query("file", "SELECT 1").rows) == (
        (403, "wrong_job"),
        [[1]],
    )
    output("sbxctl", "stop", name)
    second = Caller(create("--grant", "file", name))
    assert second.query("file", "SELECT 1", token=resumed.token).refusal == (403, "wrong_job")


def test_a_process_outside_the_jobs_unit_gets_nothing(caller):
    """The job's token and its uid are not enough: the caller must be in the job's cgroup."""
    head = {"version": 1, "request": "call", "op": "sources", "token": caller.token}
    script = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
        "s.connect('socket')\n"
        "try: s.send(sys.argv[1].encode())\nexcept OSError: pass\n"
        "try: print(s.recv(999))\nexcept OSError: print(s.recv(999))"
    )
    started = events(caller.box.name, "started")[-1]
    uid = int(started["SBX_VMM_UID"]) + 1
    ask = ["python3", "-c", script, "H" + json.dumps(head)]
    as_job = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    inside = "/run/sbx/broker/jobs"
    assert "Permission denied" in run(*as_job, "ls", inside).stderr
    assert "no part of a running job" in output(*as_job, *ask, cwd=inside)
    assert "does not take that request" in output(*ask, cwd=inside)
    enter = f'echo $$ >{cgroup(caller.box.name)}/cgroup.procs; exec "$@"'
    assert '"status":200' in output("sh", "-c", enter, "sh", *as_job, *ask, cwd=inside)


def test_a_token_expires_and_a_process_can_get_another(configure, create):
    configure("[Host]\nTokenLifetime=1s\n")
    caller = Caller(create("--grant", "file"))
    time.sleep(max(payload_of(caller.token)["exp"] - time.time(), 0))
    reply = caller.query("file", "SELECT 1")
    assert reply.refusal == (401, "token_expired")
    assert "/token" in reply.json["error"]["message"]
    assert (
        payload_of(caller.send("POST", "/token").json["token"])["exp"]
        > payload_of(caller.token)["exp"]
    )


def test_the_key_rotates_under_running_jobs(create, caller, users):
    old = Caller(create("--grant", "file"))
    keys = Path("/var/lib/sbx/broker/keys.json")
    before = keys.read_text()
    assert "only root" in sbxctl("broker", "rotate-key", user="alice").stderr
    output("sbxctl", "broker", "rotate-key")
    output("systemctl", "restart", "sbx-broker")
    assert json.loads(keys.read_text())["seed"] not in before
    assert old.query("file", "SELECT 1").rows == [[1]]
    output("sbxctl", "broker", "rotate-key", "--revoke")
    assert old.query("file", "SELECT 1").refusal == (401, "bad_token")
    caller.token = Caller(caller.box).token
    assert caller.query("file", "SELECT 1").rows == [[1]]


def test_the_source_says_who_may_grant_it(users, create, data):
    answer = sbxctl_json("run", "--grant", "file", "true", user="bob")
    assert ending(answer) == ("failed", "not_allowed", 125)
    assert "Users=" in answer["message"]
    assert "no source named flie" in sbxctl("run", "--grant", "flie", "true").stderr

    define("team", "Type=sqlite", f"Path={data}/other.db", "Users=@sbx")
    caller = Caller(create("--grant", "team", user="bob"))
    assert caller.query("team", "SELECT 1").rows == [[1]]
    define("team", "Type=sqlite", f"Path={data}/other.db", "Users=alice")
    assert caller.query("team", "SELECT 1").refusal == (403, "not_allowed")


def test_sqlite_is_read_only_and_stays_in_its_file(caller, data):
    before = {path: path.read_bytes() for path in data.glob("*.db")}
    for sql in (
        "INSERT INTO items (name) VALUES ('x')",
        "WITH a AS (SELECT 1) DELETE FROM items",
        "SELECT 1; DROP TABLE items",
        "CREATE TEMP TABLE t (a)",
        "PRAGMA query_only=OFF",
        "BEGIN",
    ):
        assert caller.query("file", sql).status in (400, 403), sql
    for source in ("file", "ledger"):
        for sql in (
            f"ATTACH '{data}/other.db' AS other",
            f"VACUUM INTO '{data}/copy.db'",
            "SELECT load_extension('libc.so.6')",
        ):
            assert caller.query(source, sql).status in (400, 403), sql
    assert {path: path.read_bytes() for path in data.glob("*.db")} == before

    assert (
        caller.query(
            "ledger", "INSERT INTO items (name) VALUES (?)", "'); DROP TABLE items; --"
        ).json["changed"]
        == 1
    )
    assert caller.query("ledger", "SELECT count(*) FROM items; -- a comment").rows == [[3]]


def test_values_survive_sqlite(caller):
    values = [
        None,
        -(2**63),
        2**63 - 1,
        0.1,
        2.0,
        "",
        'a\0"\\\n\u2028😀',
        {"base64": "AP8="},
        {"base64": ""},
    ]
    assert repr(
        caller.query("file", f"SELECT {','.join('?' * len(values))}", *values).rows
    ) == repr([values])
    assert caller.query("file", "SELECT $2, $1, 9e999, CAST(x'ff' AS TEXT)", 1, 2).rows == [
        [2, 1, "Infinity", {"base64": "/w=="}]
    ]
    assert caller.query(
        "file", "SELECT value FROM json_each(:list)", params={"list": [7]}
    ).rows == [[7]]


def test_a_job_lists_its_sources_and_their_tables(caller):
    assert [
        (each["name"], each["type"]) for each in caller.send("GET", "/sources").json["sources"]
    ] == [("file", "sqlite"), ("ledger", "sqlite")]
    columns = [
        {"name": "id", "type": "INTEGER", "nullable": True},
        {"name": "name", "type": "TEXT", "nullable": False},
    ]
    assert caller.send("GET", "/sources/file").json["tables"] == [
        {"name": "items", "columns": columns}
    ]


def test_a_bad_request_is_told_what_to_send(caller):
    for target, body, refusal, advice in (
        ("/invoke", b"{", (400, "bad_request"), "not a JSON object"),
        ("/invoke", b'{"q": "SELECT 1"}', (400, "bad_request"), "file, ledger"),
        ("/invoke", invocation("file", None), (400, "bad_request"), '"q"'),
        ("/invoke", invocation("file", "SELECT ?"), (400, "bad_request"), '"params"'),
        (
            "/invoke",
            invocation("file", "SELECT nope"),
            (400, "query_failed"),
            "no such column: nope",
        ),
        ("/invoke", invocation("file", "SELECT ?", "x" * 2**20), (413, "too_large"), "1M"),
        ("/query", b"{}", (404, "not_found"), "POST /invoke"),
    ):
        reply = caller.send("POST", target, body)
        assert reply.refusal == refusal
        assert advice in reply.json["error"]["message"]


def test_rows_bytes_time_and_memory_are_limited(create, data):
    where = ("Type=sqlite", f"Path={data}/other.db")
    define("small", *where, "MaxRows=3", "Timeout=2s")
    define("short", *where, "MaxBytes=2M")
    caller = Caller(create("--grant", "small short"))
    for sql, truncated in ((ENDLESS.format("i"), True), (ENDLESS.format("i") + " LIMIT 3", False)):
        reply = caller.query("small", sql)
        assert (reply.rows, reply.json["truncated"]) == ([[1], [2], [3]], truncated)
    assert (
        caller.query("small", ENDLESS.format("i"), format="csv").headers["Sbx-Truncated"] == "true"
    )
    assert caller.query("small", ENDLESS.format("count(*)")).refusal == (504, "timeout")
    assert caller.query("short", "SELECT zeroblob(900000000)").refusal == (413, "too_large")

    wide = ENDLESS.format("printf('%1000d', i)")
    reply = caller.query("short", wide)
    assert (reply.json["truncated"], reply.headers["Transfer-Encoding"]) == (True, "chunked")
    assert 2_000_000 < len(reply.body) < 2_100_000
    with pytest.raises(http.client.IncompleteRead):
        caller.query("short", wide, format="csv")
    late = caller.query(
        "short", ENDLESS.format("printf('%1000d', i), json(iif(i < 999, 1, '{'))")
    ).json
    assert (len(late["rows"]), late["truncated"], late["error"]["code"]) == (
        998,
        True,
        "query_failed",
    )


def test_a_job_is_held_to_its_rate(configure, create):
    configure("[Host]\nBrokerRate=1\n")
    caller = Caller(create("--grant", "file"))
    many = caller.request("GET", "/sources").replace(
        b"Connection: close\r\n", b""
    ) * 400 + caller.request("GET", "/sources")
    replies = output(*caller.box.command(Caller.SCRIPT), input=many)
    assert 0 < replies.count(b"HTTP/1.1 200") < replies.count(b"HTTP/1.1 429")
    output("systemctl", "stop", "sbx-broker.service")
    assert sum(int(record.get("SBX_CALLS", 1)) for record in events(caller.box.name, "call")) == 401


@contextmanager
def stalled(caller, sql):
    """Makes a call and reads only the first line of its reply, so that the call stays open."""
    script = "exec 3<>/dev/tcp/proxy.internal/80; cat >&3; head -1 <&3; sleep infinity"
    with spawned(*caller.box.command(script)) as process:
        process.stdin.write(caller.request("POST", "/invoke", invocation("file", sql)))
        process.stdin.close()
        read_until(process.stdout, b"200 OK\r\n")
        yield


def test_a_slow_reader_holds_up_only_its_own_job(configure, create, caller):
    configure("[Host]\nBrokerConcurrency=1\n")
    slow = Caller(create("--grant", "file"))
    with stalled(slow, ENDLESS.format("printf('%1000d', i)")):
        assert slow.query("file", "SELECT 1").refusal == (429, "too_many_calls")
        assert caller.query("file", "SELECT 1").rows == [[1]]
        output("sbxctl", "stop", slow.box.name)
    assert int(await_event(slow.box.name, "call", "SBX_VERDICT=cancelled")["SBX_ROWS"]) < 50_000


@pytest.mark.slow
def test_a_query_that_cannot_be_interrupted_is_killed_after_its_job(create):
    caller = Caller(create("--grant", "file"))
    sql = "SELECT instr(printf('%.*c', 60000000, 'a'), printf('%.*cb', 30000000, 'a'))"
    caller.box.output(
        "cat >request", input=caller.request("POST", "/invoke", invocation("file", sql)).decode()
    )
    assert caller.query("file", "SELECT 1").rows == [[1]]
    source = os.pidfd_open(int(output("pgrep", "--full", f"^sbx-source file {caller.box.name}")))
    send = "set -e; exec 3<>/dev/tcp/proxy.internal/80; cat request >&3; cat <&3 >/dev/null &"
    caller.box.output(send)
    assert caller.query("file", "SELECT 1").rows == [[1]]
    output("sbxctl", "stop", caller.box.name)
    assert select.select([source], [], [], TIMEOUT)[0]
    assert await_event(caller.box.name, "call", "SBX_VERDICT=cancelled")["SBX_QUERY"] == sql


def test_a_crash_costs_only_the_calls_in_flight(caller):
    script = "exec 3<>/dev/tcp/proxy.internal/80; cat request >&3; head -1 <&3; read; "
    script += "cat request >&3; grep -m1 -o 'HTTP/1.1 200' <&3"
    caller.box.output(
        "cat >request",
        input=caller.request("GET", "/sources").replace(b"Connection: close\r\n", b"").decode(),
    )
    with spawned(*caller.box.command(script)) as kept:
        read_until(kept.stdout, b"200 OK\r\n")
        os.kill(broker_pid(), signal.SIGKILL)
        run("systemctl", "stop", "sbx-broker.service")
        assert kept.communicate(b"\n", TIMEOUT)[0] == b"HTTP/1.1 200\n"
    front = os.pidfd_open(front_pid(caller.box))
    signal.pidfd_send_signal(front, signal.SIGKILL)
    assert select.select([front], [], [], TIMEOUT)[0]
    assert caller.query("file", "SELECT 1").rows == [[1]]


def test_no_command_starts_without_its_token(caller):
    output("systemctl", "stop", "sbx-broker.socket")
    answer = caller.box.exec("echo ran")
    output("systemctl", "start", "sbx-broker.socket")
    assert (ending(answer), answer["stdout"]) == (("failed", "no_broker", 125), "")


@pytest.mark.slow
def test_the_broker_exits_when_idle(caller):
    assert caller.query("file", "SELECT 1").rows == [[1]]
    assert select.select([os.pidfd_open(broker_pid())], [], [], TIMEOUT)[0]
    assert caller.query("file", "SELECT 1").rows == [[1]]


def test_every_call_is_one_record_and_none_holds_a_token(create):
    caller = Caller(create("--grant", "file"))
    caller.query("file", f"SELECT *, '{caller.token}' FROM items WHERE name <> ?", "private")
    refused = caller.query("file", f"SELECT\n[{caller.token}]")
    caller.query("ledger\nSBX_JOB=other", "SELECT 1")
    caller.send("GET", "/")
    await_event(caller.box.name, "call", "SBX_VERDICT=not_found")
    records = events(caller.box.name, "call")
    assert [
        tuple(record[f"SBX_{key}"] for key in ("SOURCE", "OPERATION", "QUERY", "ROWS", "VERDICT"))
        for record in records
    ] == [
        ("file", "query", "SELECT *, '[token]' FROM items WHERE name <> ?", "2", "ok"),
        ("file", "query", "SELECT\\x0a[[token]]", "0", "query_failed"),
        ("ledger\\x0aSBX_JOB=other", "query", "SELECT 1", "0", "not_granted"),
        ("", "invalid", "", "0", "not_found"),
    ]
    assert all(int(record["SBX_DURATION_USEC"]) > 0 for record in records)
    assert caller.token[-40:] not in json.dumps(journal("-b")) + refused.body.decode()


def test_what_parses_the_guests_http_holds_no_credential(caller):
    assert caller.query("file", "SELECT 1").rows == [[1]]
    front = front_pid(caller.box)
    status = process_status(front)
    assert (int(status["CapPrm"], 16), status["Seccomp"]) == (0, "2")
    # The front inherits the supervisor's filters, and must add a tighter one of its own.
    assert seccomp_filters(front) > seccomp_filters(show(caller.box.name, "MainPID"))
    assert status["Uid"] != process_status(broker_pid())["Uid"]
    assert Path(f"/proc/{front}/environ").read_bytes() == b""
    as_front = ("setpriv", f"--reuid={status['Uid'].split()[0]}", "--regid=65534", "--clear-groups")
    assert "Permission denied" in run(*as_front, "cat", "/var/lib/sbx/broker/keys.json").stderr


def test_the_workload_can_still_listen_on_port_80(python):
    script = "import socket; socket.create_server(('', 80)); print('bound')"
    assert python.output(f'python3 -S -c "{script}"', "--user", "root") == "bound\n"
