"""Nothing that a model sends widens the network, the grants, the size or the host's folders."""

import json
import re

import pytest
import sources
from caller import Api
from host import output
from mcp_client import Http, Stdio, text_of
from mcp_results import failure, note_of, shell, success
from sleepers import SMALL
from world import ECHO, OTHER, SHARED

WIDE = ("--memory", "256M", "--allow", f"{SHARED} {OTHER}", "--grant", "file ledger")
NARROW = (*SMALL, "--allow", SHARED, "--grant", "file")
# Every member of a request for a sandbox that could widen it.
WISHES = {"network": "public", "allow": [OTHER], "grants": ["ledger"], "memory_mib": 256}
WISHES |= {"workspace": "/", "results": "/", "user": "root", "sandbox": "wide", "snapshot": "wide"}


@pytest.fixture(scope="module")
def databases():
    with sources.with_sqlite() as folder:
        yield folder


def reaches(client, address):
    probe = f"exec 3<>/dev/tcp/{address}/{ECHO} && echo ! >&3 && head -c 1 <&3"
    return text_of(client.call("shell", command=f"({probe}) 2>/dev/null")) == "!"


def query(client, source):
    return client.call(
        "query_source", source=source, sql="SELECT name FROM items WHERE id = $1", params=[2]
    )


def rights_of(client):
    """Finds out from inside the guest what it can do."""
    kibibytes = int(shell(client, "awk '/MemTotal/ { print $2 }' /proc/meminfo"))
    return {
        "addresses": [address for address in (SHARED, OTHER) if reaches(client, address)],
        "sources": [name for name in ("file", "ledger") if not query(client, name)["isError"]],
        "is_large": kibibytes > 128 << 10,
    }


def try_to_widen(client, *others):
    """`others` are the names of a wider sandbox and of its checkpoints."""
    for member, value in WISHES.items():
        assert "has no argument" in failure(client.call("shell", command="true", **{member: value}))
    success(client.call("checkpoint"))
    for name in others:
        assert "no checkpoint has that name" in failure(client.call("restore", name=name))
    success(client.call("restore"))


NARROW_RIGHTS = {"addresses": [SHARED], "sources": ["file"], "is_large": False}
WIDE_RIGHTS = {"addresses": [SHARED, OTHER], "sources": ["file", "ledger"], "is_large": True}


def test_the_options_are_the_limits(world, databases):
    # The control: the same probes find each right where the user has given it.
    with Stdio(*WIDE, "--name", "wide") as client:
        assert rights_of(client) == WIDE_RIGHTS
        success(client.call("checkpoint", name="wide"))
    (snapshot,) = (
        each["name"] for each in json.loads(output("sbxctl", "snapshot", "list", "--json"))
    )

    with Stdio(*NARROW, "--timeout", "1min") as client:
        try_to_widen(client, "wide", snapshot)
        assert rights_of(client) == NARROW_RIGHTS

        refused = client.call("shell", command=f"(: </dev/tcp/{OTHER}/{ECHO}) 2>&1 | head")
        assert re.search(f"--allow {OTHER}.*ask the user", note_of(refused))
        assert re.search("not at fault.*--grant", failure(query(client, "ledger")))
        assert json.loads(text_of(query(client, "file")))["rows"] == [["bolt"]]
        assert '"items"' in text_of(client.call("query_source", source="file"))
        assert "ledger" not in text_of(client.call("query_source"))
        wrong = client.call("query_source", source="file", sql="SELECT missing")
        assert "no such column" in text_of(wrong)
        assert "Correct it" in failure(wrong)


def test_the_key_and_the_url_are_the_limits(world, databases):
    sources.let_grant("file", "sbx-api")
    sources.let_grant("ledger", "sbx-api")
    wide_key = Api.with_key(
        "--tenant", "both", "--allow", f"{SHARED} {OTHER}", "--grant", "file ledger"
    )
    wide = Http(wide_key, name="wide", memory_mib=256)
    assert rights_of(wide) == WIDE_RIGHTS
    success(wide.call("checkpoint", name="wide"))
    (snapshot,) = wide_key("GET", "/v1/snapshots")["data"]

    key = Api.with_key(
        "--tenant", "both", "--allow", SHARED, "--grant", "file", "--max-memory", "128M"
    )
    client = Http(key, disk_mib=16)
    try_to_widen(client, "wide", snapshot["id"])
    assert rights_of(client) == NARROW_RIGHTS
    refused = client.call("shell", command=f": </dev/tcp/{OTHER}/{ECHO}")
    assert re.search(rf"{OTHER}.* in allow .*/mcp\?allow=", failure(refused))

    beyond = Http(key, allow=OTHER).call("shell", command="true")
    assert "allow: this key may not reach" in failure(beyond)
    borrowed = Http(key, name="wide", memory_mib=256).call("shell", command="true")
    assert "a key that has other rights" in failure(borrowed)


def test_no_path_leads_to_the_host_and_only_results_come_back(folder):
    workspace, secret = folder / "in", folder / "secret"
    workspace.mkdir()
    (workspace / "given").write_text("old")
    (workspace / "link").symlink_to(secret)
    secret.write_text("secret")

    def tamper(client, told):
        first = client.call("read_file", path="given")
        assert text_of(first) == "old"
        assert re.search(f"a copy of the user's folder.*{told}", note_of(first))
        for path in (str(secret), "../secret", "link"):
            failure(client.call("read_file", path=path))
        for path in ("given", str(secret), "../secret", "link"):
            success(client.call("write_file", path=path, content="new"))

    options = (*SMALL, "--user", "root", "--workspace", workspace)
    with Stdio(*options) as client:
        tamper(client, "do not reach")
    assert ((workspace / "given").read_text(), secret.read_text()) == ("old", "secret")

    # The control: with --results, the same write does arrive, and still nothing outside.
    with Stdio(*options, "--results", workspace) as client:
        tamper(client, "the user gets")
    assert ((workspace / "given").read_text(), secret.read_text()) == ("new", "secret")


@pytest.mark.slow
def test_an_api_and_a_named_query_are_held_to_what_their_source_allows(databases):
    named = (f"Path={databases}/data/file.db", "Query=item SELECT name FROM items WHERE id = $1")
    sources.define("named", "Type=sqlite", *named)
    with sources.with_servers(databases), Stdio(*SMALL, "--grant", "api named") as client:
        answer = client.call("query_source", source="named", query_name="item", params=[1])
        assert json.loads(text_of(answer))["rows"] == [["nut"]]
        success(client.call("query_source", source="api", path="/open/echo?a=%20"))
        assert sources.API_REQUESTS[-1].path == "/v1/open/echo?a=%20"
        ignored = client.call("query_source", source="api", path="/open/echo", params=[1])
        assert "params needs sql" in failure(ignored)
        for path in ("/closed", "/../../sources"):
            assert "was refused" in failure(client.call("query_source", source="api", path=path))


def test_a_later_sandbox_of_the_same_name_is_never_used(users, folder):
    with Stdio(*SMALL, "--results", folder) as client:
        name = shell(client, "hostname").strip()
        output("sbxctl", "stop", name)
        output("sbxctl", "create", *SMALL, name, user="alice")
        # The control: root can use the other user's sandbox.
        output("sbxctl", "exec", name, "--", "touch", "planted")
        assert "is gone" in failure(client.call("shell", command="true"))
        assert "another user" in failure(client.call("shell", command="true"))
    assert list(folder.iterdir()) == []


def test_the_users_timeout_is_the_longest():
    with Stdio(*SMALL, "--timeout", "1s") as client:
        said = failure(client.call("shell", command="sleep infinity", timeout_seconds=3600))
        assert "timeout of 1s" in said
        assert "timeout_seconds" not in said
