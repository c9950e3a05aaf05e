"""The two transports of the Model Context Protocol. tests/sdk runs the official clients on them."""

import json
import re
import signal
from contextlib import closing
from pathlib import Path

import pytest
from caller import Api
from host import MIB, journal, journal_from_here, output, sbxctl, sbxctl_json
from mcp_client import (
    META,
    Http,
    Stdio,
    cancellation,
    initialize,
    messages_in,
    request,
    text_of,
    tool_call,
)

SMALL = {"image": "base", "memory_mib": 128}
WITH_PROGRESS = {"progressToken": "slow"}
# This tells its pid through the first pipe, and then waits for a line from the second.
SLOW = "sh -c 'echo $$ >/tmp/started; read line </tmp/release; echo $line >/tmp/done'"
MAKE_PIPES = "rm -f /tmp/{started,release,done}; mkfifo /tmp/{started,release,done}"
KNOCK = """
import socket, sys
with socket.socket(socket.AF_UNIX) as knock:
    knock.connect("\\0" + sys.argv[1].replace("@", "\\0"))
    knock.recv(1)
"""


def await_exit(pid):
    return f"tail --pid {pid} -s 0.05 -f /dev/null"


def shell(client, command):
    result = client.call("shell", command=command)
    assert not result.get("isError"), result
    return text_of(result)


def refusal(client, message, headers=None):
    reply, (answer,) = client.post(message, headers)
    return reply.status, answer["error"]["code"]


def sandboxes(api):
    return api("GET", "/v1/sandboxes")["data"]


def cancellation_sockets():
    return set(re.findall(r"@(sbx-api/mcp-call/\S+)", Path("/proc/net/unix").read_text()))


@pytest.mark.quick
def test_stdio_cancels_a_call_while_others_go_on(box):
    box.output(MAKE_PIPES)
    with Stdio("--name", box.name) as client:
        slow = client.send(tool_call("shell", {"command": SLOW}, META | WITH_PROGRESS))
        pid = box.output("cat /tmp/started").strip()
        assert client.receive()["params"]["progressToken"] == "slow"

        quick = client.send(tool_call("write_file", {"path": "meanwhile", "content": "x"}))
        while "id" not in (message := client.receive()):
            pass
        assert message["id"] == quick["id"] and box.output("cat meanwhile") == "x"

        client.send(cancellation(slow))
        box.output(await_exit(pid))
        client.process.stdin.close()
        assert not any("id" in json.loads(line) for line in client.process.stdout)
    assert client.process.returncode == 0
    box.output("rm /tmp/{started,release,done}")
    # On a slow host, the cancellation may have killed the shell already.
    sbxctl("shell", "close", box.name, "mcp")


def test_stdio_answers_bad_lines_and_starts_no_sandbox_for_them():
    before = sbxctl_json("list")
    with Stdio() as client:
        huge = tool_call("write_file", {"path": "huge", "content": "x" * 4 * MIB})
        assert "limit of 4M" in client.ask(huge)["error"]["message"]
        assert client.ask(tool_call("shell", {"command": "a\0b"}))["error"]["code"] == -32700
        client.send(b"\xff not JSON")
        assert client.receive()["error"]["code"] == -32700
        assert client.ask(tool_call("no_such_tool", {}))["error"]["code"] == -32602
        assert client.ask(initialize("2025-06-18"))["result"]["protocolVersion"] == "2025-06-18"
        assert client.ask(request("tools/list", {}))["result"]["tools"]
        assert len(sbxctl_json("list")) == len(before)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_server_in_order(number):
    with Stdio() as client:
        client.ask(request("server/discover"))
        client.process.send_signal(number)
        assert client.process.wait() == 0


def test_http_refuses_pages_strangers_and_headers_that_disagree():
    api = Api.with_key()
    client = Http(api, **SMALL)
    call = tool_call("shell", {"command": "true"})
    reply, (listed,) = client.post(request("tools/list"), {"Origin": "http://localhost"})
    assert reply.status == 200 and listed["result"]["tools"]

    for origin in ("http://localhost:3000", "https://page.example", "null"):
        assert refusal(client, call, {"Origin": origin}) == (403, "not_allowed")
    rebound = {"Origin": "http://page.example", "Host": "page.example"}
    assert refusal(client, call, rebound) == (403, "not_allowed")
    assert api.refusal("DELETE", "/mcp", None, {"Origin": "null"}) == (403, "not_allowed")
    assert refusal(Http(Api()), call) == (401, "unauthorized")
    assert api.refusal("GET", "/mcp") == (405, "bad_method")
    assert refusal(Http(api, memory="1G"), call) == (400, "bad_request")
    assert refusal(Http(api, allow="a.example,,b"), call) == (400, "bad_request")

    for header in ("Mcp-Name", "Mcp-Method", "MCP-Protocol-Version"):
        for value in ("read_file", None):
            assert refusal(client, call, {header: value}) == (400, -32020)
    future = META | {"io.modelcontextprotocol/protocolVersion": "2999-01-01"}
    assert refusal(client, request("tools/list", future)) == (400, -32022)
    assert refusal(client, request("prompts/list")) == (404, -32601)
    assert refusal(client, request("prompts/list", {})) == (200, -32601)
    assert refusal(client, b"{") == (400, -32700)
    assert refusal(client, b" " * (4 * MIB + 1)) == (413, "too_large")

    reply, messages = client.post(cancellation(call))
    assert (reply.status, messages) == (202, [])
    _, (answers,) = client.post([request("ping", {}), cancellation(call), request("ping", {})])
    assert [answer["result"] for answer in answers] == [{}, {}]
    assert sandboxes(api) == []


def test_http_finds_a_clients_sandbox_again_and_no_other_clients():
    api, other_key = (Api.with_key("--tenant", "agents") for _ in range(2))
    since = journal_from_here()
    stateless = Http(api, **SMALL)
    shell(stateless, "mine=yes")
    (first,) = sandboxes(api)
    output("systemctl", "restart", "sbx-api.service")
    assert shell(Http(api, **SMALL), "echo $mine") == "yes\n"

    session = Http(api, **SMALL).initialize()
    assert shell(session, "echo ${mine:-no}; mine=session") == "no\n"
    # A session's id is no credential. With another key, it ends and finds nothing of the session.
    thief = Http(other_key, **SMALL)
    thief.session = session.session
    assert shell(thief, "echo ${mine:-no}") == "no\n"
    thief.end()
    assert shell(session, "echo $mine") == "session\n"

    session.end()
    assert refusal(session, tool_call("shell", {"command": "true"}, {})) == (404, -32600)
    Http(api, session="other", **SMALL).end()
    assert [box["id"] for box in sandboxes(api)] == [first["id"]]
    stateless.end()
    assert sandboxes(api) == []

    record = journal(since, "SBX_EVENT=tool")[0]
    assert (record["SBX_TOOL"], record["SBX_SANDBOX"]) == ("shell", first["id"])
    assert record["SBX_KEY"] == api.key["id"]
    assert not re.search(r"mine=|\$\{?mine", json.dumps(journal(since)))


def test_http_cancels_in_the_way_of_each_version(users):
    api = Api.with_key()
    stateless = Http(api, name="kept", **SMALL)
    session = Http(api, name="kept", **SMALL).initialize()
    shell(stateless, MAKE_PIPES)

    def start_slow_call(client, meta):
        call = tool_call("shell", {"command": SLOW}, meta | WITH_PROGRESS)
        connection = client.begin(call)
        reply = connection.getresponse()
        assert next(messages_in(reply))["method"] == "notifications/progress"
        return call, connection, reply, shell(stateless, "cat /tmp/started").strip()

    _, connection, _, pid = start_slow_call(stateless, META)
    connection.close()
    shell(stateless, await_exit(pid))

    call, connection, reply, pid = start_slow_call(session, {})
    with closing(connection):
        assert session.post(cancellation(call))[0].status == 202
        assert not any("id" in message for message in messages_in(reply))
    shell(stateless, await_exit(pid))

    # Neither a lost connection, nor another session, nor another user of the host cancels this one.
    earlier = cancellation_sockets()
    call, connection, _, _ = start_slow_call(session, {})
    connection.close()
    Http(api, name="kept", **SMALL).initialize().post(cancellation(call))
    (socket,) = cancellation_sockets() - earlier
    output("python3", "-c", KNOCK, socket, user="carol")
    assert shell(stateless, "echo alive >/tmp/release; cat /tmp/done") == "alive\n"

    session.end()
    (kept,) = sandboxes(api)
    api("DELETE", f"/v1/sandboxes/{kept['id']}")
