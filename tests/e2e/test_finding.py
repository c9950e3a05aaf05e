"""Finding a sandbox by a name, the admin's view of the API's sandboxes, and ending many at once."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from caller import Api, Sandbox, UnixConnection, api_stopped, ended
from host import (
    SHARED,
    SNAPSHOTS,
    Box,
    await_record,
    journal_from_here,
    output,
    run,
    sbxctl,
    sbxctl_json,
    unit,
)

SMALL = ("--disk", "16M")


def at_once(count, function):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, range(count)))


def listed():
    return {box["name"]: box for box in sbxctl_json("list") if box["name"] not in SHARED}


@pytest.mark.quick
def test_fifty_requests_for_an_alias_make_one_sandbox():
    api, other = Api.with_key("--max-sandboxes=1"), Api.with_key()
    route = "/v1/aliases/chat:7@eu"
    assert api.refusal("GET", route) == (404, "no_sandbox")
    replies = at_once(50, lambda _: api("POST", route, {}))
    assert sorted(reply["existed"] for reply in replies) == [False] + [True] * 49
    assert {(reply["id"], reply["state"]) for reply in replies} == {(replies[0]["id"], "running")}
    box = Sandbox(api, replies[0])
    assert list(listed()) == [box.name]

    assert other.refusal("GET", route) == (404, "no_sandbox")
    foreign = other("POST", route, {})
    assert not foreign["existed"] and foreign["id"] != box.id

    api("POST", f"{box.path}/pause")
    found = api("POST", route, {"vcpus": 2})
    assert (found["id"], found["state"], found["existed"]) == (box.id, "paused", True)
    assert api("GET", route)["alias"] == "chat:7@eu"

    # The API is not told of this stop, as it is not of an ending by the TTL.
    output("sbxctl", "stop", box.name)
    assert api.refusal("POST", route, {"image": "absent"})[1] == "bad_image"
    fresh = api("POST", route, {})
    assert not fresh["existed"] and fresh["id"] != box.id
    assert api.refusal("POST", "/v1/aliases/-x", {}) == (400, "bad_request")
    assert api.refusal("POST", "/v1/sandboxes", {"alias": "x"}) == (400, "bad_request")


def test_fifty_creates_with_reuse_make_one_sandbox(name, users):
    replies = at_once(50, lambda _: sbxctl_json("create", "--reuse", name, user="alice"))
    assert sorted(reply["existed"] for reply in replies) == [False] + [True] * 49
    assert len({reply["invocation"] for reply in replies}) == 1
    assert Box(name, "alice").output("echo ready") == "ready\n"
    for user in ("bob", None):
        assert sbxctl_json("create", "--reuse", name, user=user)["reason"] == "name_in_use"

    output("sbxctl", "pause", name, user="alice")
    paused = sbxctl_json("create", "--reuse", name, user="alice")
    assert paused == {"name": name, "state": "paused", "existed": True, "rc": 0}
    assert output("sbxctl", "create", "--reuse", name, user="alice") == f"{name}\n"
    assert sbxctl_json("create", name, user="alice")["reason"] == "name_in_use"
    assert sbxctl_json("create", "--reuse")["reason"] == "bad_request"


def test_root_sees_tenants_and_uses_api_ids(users, tmp_path):
    api = Api.with_key("--tenant", "acme")
    box = Sandbox(api, api("POST", "/v1/aliases/mine", {}))
    tenancy = {"tenant": "acme", "key": api.key["id"], "api_id": box.id, "alias": "mine"}
    assert listed()[box.name].items() >= tenancy.items()
    assert re.search(rf"{box.name} .* acme +{api.key['id']} +{box.id}", output("sbxctl", "list"))
    assert f"API id: {box.id}" in output("sbxctl", "status", box.name)

    Box(box.id).output("echo text >file")
    output("sbxctl", "cp", f"{box.id}:file", tmp_path)
    assert (tmp_path / "file").read_text() == "text\n"
    assert sbxctl_json("status", box.id, user="alice")["reason"] == "no_sandbox"
    assert sbxctl_json("status", "sb_" + "0" * 24)["reason"] == "no_sandbox"
    lookup = ("curl", "-s", "--unix-socket", "/run/sbx/local.sock", "http://localhost/v1/lookups")
    lookup += ("--json", json.dumps({"names": [box.name]}))
    assert ["acme" in output(*lookup, user=user) for user in (None, "alice")] == [True, False]
    assert api.refusal("POST", "/v1/lookups", {"names": [box.name]}) == (403, "not_allowed")

    output("sbxctl", "pause", box.id)
    assert listed()[box.name].items() >= tenancy.items()
    with api_stopped():
        without = sbxctl("list", check=True)
    assert box.name in without.stdout and "tenants are left out" in without.stderr

    output("sbxctl", "stop", box.id)
    assert sbxctl_json("status", box.id).items() >= (tenancy | {"state": "ended"}).items()
    # The id must not lead to a user's sandbox that has taken the job's name since.
    output("sbxctl", "create", box.name, user="alice")
    assert sbxctl_json("stop", box.id)["reason"] == "no_sandbox"
    assert "tenant" not in listed()[box.name]


def test_stop_takes_several_names(create):
    first, second, third = (create(*SMALL).name for _ in range(3))
    assert sbxctl_json("stop", "--results", "out", first, second)["reason"] == "bad_request"
    stopped = sbxctl("stop", "--json", first, "absent", second)
    assert stopped.returncode == 125
    assert [
        (each["name"], each.get("state"), each["reason"]) for each in json.loads(stopped.stdout)
    ] == [
        (first, "ended", "stopped"),
        ("absent", None, "no_sandbox"),
        (second, "ended", "stopped"),
    ]
    assert list(listed()) == [third]
    failed = sbxctl("stop", "a/b", third)
    assert (failed.returncode, failed.stdout, listed()) == (125, "", {}) and "a/b" in failed.stderr


def test_root_removes_any_snapshot(create, users):
    def remaining():
        return sorted(path.parent.name for path in SNAPSHOTS.glob("*/same.snapshot"))

    api = Api.with_key("--tenant", "acme")
    tenants = api("POST", "/v1/snapshots", {"sandbox": api.sandbox(disk_mib=16).id})["id"]
    for user in ("alice", "bob", None):
        output("sbxctl", "snapshot", "create", create(*SMALL, user=user).name, "same", user=user)
    alice, bob = (output("id", "-u", user).strip() for user in ("alice", "bob"))
    assert [each["tenant"] for each in sbxctl_json("snapshot", "list") if "tenant" in each] == [
        "acme"
    ]

    remove = ("snapshot", "remove")
    assert sbxctl_json(*remove, "alice/same", user="bob")["reason"] == "not_allowed"
    assert sbxctl_json(*remove, "same") == {"name": "same", "removed": True, "rc": 0}
    assert remaining() == sorted([alice, bob])
    assert "alice/same" in sbxctl_json(*remove, "same")["message"]
    assert remaining() == sorted([alice, bob])

    (SNAPSHOTS / bob / "same.snapshot/snapshot.json").write_text("damaged")
    several = sbxctl_json(*remove, "alice/same", "nobody-has/same", tenants, "same")
    assert [each.get("removed") or each["reason"] for each in several] == [
        *(True, "bad_request", True, True)
    ]
    assert sbxctl_json("snapshot", "list") == api("GET", "/v1/snapshots")["data"] == []


def test_the_launcher_takes_an_owner_only_from_root(create, users):
    create(*SMALL, user="alice").snapshot()
    (snapshot,) = sbxctl_json("snapshot", "list")
    request = {"version": 1, "request": "remove_for", "snapshot": snapshot["name"]}
    script = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
        "s.connect('/run/sbx/launch.sock'); s.send(sys.argv[1].encode()); print(s.recv(9999))"
    )
    command = ("python3", "-c", script, json.dumps(request | {"owner": snapshot["owner"]}))
    assert ["no_snapshot" in output(*command, user=user) for user in ("bob", None)] == [True, False]
    assert sbxctl_json("snapshot", "list") == []


def test_revoking_with_stop_ends_what_the_key_started(request):
    api, colleague = (Api.with_key("--tenant", "team-to-stop") for _ in range(2))
    running, paused, kept = (each.sandbox(disk_mib=16) for each in (api, api, colleague))
    (clone,) = api("POST", f"{kept.path}/fork", {})["data"]
    api("POST", f"{paused.path}/pause")
    since = journal_from_here()
    busy = api.submit("sleep infinity", disk_mib=16)
    await_record(since, f"SBX_JOB={busy}.1", "SBX_EVENT=started")
    output("sbxctl", "worker", "drain", "--no-wait")
    request.addfinalizer(lambda: output("sbxctl", "worker", "resume"))
    queued, others = (each.submit("true") for each in (api, colleague))
    assert listed()[f"{busy}.1"].items() >= {"key": api.key["id"], "api_id": busy}.items()

    assert "stopped" not in sbxctl_json("key", "revoke", api.key["id"])
    assert len(listed()) == 5
    stopped = sbxctl_json("key", "revoke", "--stop", api.key["id"])["stopped"]
    assert sorted(stopped["sandboxes"]) == sorted([running.id, paused.id, clone["id"]])
    assert (sorted(stopped["tasks"]), stopped["unknown_count"]) == (sorted([busy, queued]), 0)
    for task in (busy, queued):
        assert ended(colleague("GET", f"/v1/tasks/{task}"))[0] == "aborted"
    run("systemctl", "stop", unit(f"{busy}.1"), check=True)
    assert list(listed()) == [kept.name]
    assert colleague("GET", f"/v1/tasks/{others}")["state"] == "queued"

    assert output("sbxctl", "key", "revoke", "--stop", api.key["id"]) == ""
    printed = output("sbxctl", "key", "revoke", "--stop", colleague.key["id"])
    assert printed == f"Stopped {kept.id}\nCancelled {others}\n"


def test_revoking_with_stop_ends_what_is_under_way():
    api = Api.with_key()

    def authenticated(route, body):
        """Returns a request whose key has been accepted, and whose body is still to be sent."""
        connection = UnixConnection()
        connection.putrequest("POST", route)
        connection.putheader("Authorization", f"Bearer {api.key['secret']}")
        connection.putheader("Content-Length", str(len(body)))
        connection.putheader("Expect", "100-continue")
        connection.endheaders()
        assert b" 100 " in connection.sock.recv(999)
        return connection, body

    late = [authenticated("/v1/sandboxes", b"{}"), authenticated("/v1/tasks", b'{"command":["x"]}')]
    since = journal_from_here()
    with closing(api.begin("POST", "/v1/sandboxes", {"cold": True})) as starting:
        await_record(since, "JOB_TYPE=start", "--grep=sbx@")
        assert (
            len(sbxctl_json("key", "revoke", "--stop", api.key["id"])["stopped"]["sandboxes"]) == 1
        )
        assert listed() == {}
        # On a fast host, the start may have been over before the revocation.
        assert starting.getresponse().status in (401, 201)
    for connection, body in late:
        with closing(connection):
            connection.send(body)
            assert connection.getresponse().status == 401
    assert listed() == {}
