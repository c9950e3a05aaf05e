"""Labels, and changes to a running sandbox's TTL and idle time."""

import json

import pytest
from caller import Api
from host import Box, await_end, events, output, run, sbxctl, sbxctl_json, unit

SECOND = 1_000_000
HOUR = 3600 * SECOND
# It would forge a journal field, and clear a terminal.
NASTY = "x\nSBX_EVENT=forged\x1b[2J 'é' %n"


def update(box, *options):
    return sbxctl_json("update", *options, box.name, user=box.user)


def listed(*labels):
    options = [word for label in labels for word in ("--label", label)]
    return {box["name"]: box["labels"] for box in sbxctl_json("list", *options)}


def test_the_ttl_moves_either_way_within_the_hosts_ceiling(configure, create):
    configure("[Host]\nMaxTTL=10h\n")
    box = create()
    assert HOUR / 2 < update(box, "--ttl", "1h")["ttl_left_usec"] <= HOUR
    assert 8 * HOUR < update(box, "--ttl", "9h")["ttl_left_usec"] <= 9 * HOUR
    for too_long in ("11h", "infinity"):
        assert update(box, "--ttl", too_long, "--idle", "1h")["reason"] == "over_limit"
    for bad in (("--ttl", "soon"), ("--idle", "0"), ("--memory", "1G"), ()):
        assert update(box, *bad)["reason"] == "bad_request"
    assert box.status()["idle_usec"] == 4 * HOUR

    assert update(box, "--ttl", "0")["rc"] == 0
    assert await_end(box.name)["reason"] == "ttl"
    logged = [int(each["SBX_TTL_USEC"]) for each in events(box.name, "updated")]
    assert logged == [HOUR, 9 * HOUR, 0]


def test_an_update_outlasts_a_pause_and_wins_over_the_job_file(job, name):
    job("Idle=3h", 'Label=team=red "note=two words"', "Label=step=1")
    run("systemctl", "start", unit(name), check=True)
    box = Box(name)
    assert listed("team=red") == {name: {"team": "red", "note": "two words", "step": "1"}}
    update(box, "--idle", "2h", "--ttl", "1h", "--label", "step=2", "--remove-label", "note")
    output("sbxctl", "pause", name)
    assert listed("step=2") == {name: box.status()["labels"]}
    output("sbxctl", "resume", name)
    status = box.status()
    assert (status["idle_usec"], status["labels"]) == (2 * HOUR, {"team": "red", "step": "2"})
    assert status["ttl_left_usec"] <= HOUR

    update(box, "--idle", "1ms")
    ended = await_end(name)
    assert (ended["reason"], ended["labels"]) == ("idle", status["labels"])


@pytest.mark.quick
def test_labels_are_bounded_text_that_forks_inherit(create):
    box = create("--label", "team=red", "--label", f"note={NASTY}")
    [fork] = box.fork(1, "--label", "team=blue", "--label", "empty=")
    assert listed(f"note={NASTY}") == {
        box.name: {"team": "red", "note": NASTY},
        fork.name: {"team": "blue", "note": NASTY, "empty": ""},
    }
    assert list(listed("empty=")) == [fork.name]
    assert listed("team=red", "empty=") == {}
    for shown in (output("sbxctl", "list"), output("sbxctl", "status", box.name)):
        assert "note=x\\x0aSBX_EVENT=forged\\x1b[2J" in shown and "\x1b" not in shown
    [started] = events(box.name, "started")
    assert json.loads(started["SBX_LABELS"])["note"] == NASTY
    assert events(box.name, "forged") == []

    many = [word for i in range(19) for word in ("--label", f"key{i}=")]
    bad = ("bare", "=value", f"{'k' * 41}=", f"k={'v' * 501}", "k=\udcff")
    for options in (many, *(("--label", label) for label in bad)):
        assert update(box, *options)["reason"] == "bad_request"
    assert sbxctl("fork", *many, box.name).returncode == 125
    assert update(box, "--label", f"{'é' * 40}={'é' * 500}")["rc"] == 0
    assert len(box.status()["labels"]) == 3

    # Not even a supervisor that is killed takes the labels with it.
    output("systemctl", "kill", "--signal=KILL", "--kill-who=main", unit(fork.name))
    assert await_end(fork.name)["labels"]["team"] == "blue"


def test_the_apis_metadata_is_the_labels_and_filters_its_list():
    api = Api.with_key("--max-ttl", "5h")
    first = api.sandbox(metadata={"team": "red", "a=b": "c&d"})
    route = f"{first.path}/update"
    assert listed("team=red") == {first.name: {"team": "red", "a=b": "c&d"}}
    update(Box(first.name), "--label", "admin=yes")
    [second] = api("POST", f"{first.path}/fork", {"metadata": {"team": "blue"}})["data"]
    assert second["metadata"] == {"team": "blue", "a=b": "c&d", "admin": "yes"}

    changed = api("POST", route, {"metadata": {"a=b": "c&d"}, "idle_seconds": 7200})
    assert (changed["metadata"], changed["idle_seconds"]) == ({"a=b": "c&d"}, 7200)
    assert api.refusal("POST", route, {"ttl_seconds": 6 * 3600})[1] == "over_limit"
    assert api("POST", route, {"ttl_seconds": 3600})["ttl_left_seconds"] <= 3600
    api("POST", f"{first.path}/pause")
    assert api.refusal("POST", route, {"metadata": {}})[1] == "sandbox_paused"

    def found(metadata=None, **query):
        query |= {"metadata": json.dumps(metadata)} if metadata else {}
        page = api("GET", "/v1/sandboxes", **query)
        return [each["id"] for each in page["data"]], page["has_more"]

    assert found({"a=b": "c&d"}, image="base") == ([second["id"], first.id], False)
    assert found({"a=b": "c&d"}, limit=1) == ([second["id"]], True)
    assert found({"a=b": "c&d"}, limit=1, starting_after=second["id"]) == ([first.id], False)
    assert found({"team": "blue"}, limit=1) == ([second["id"]], False)
    assert found(state="paused", limit=1) == ([first.id], False)
    assert found(created_after=first.described["created"]) == ([second["id"]], False)
    assert found({"team": "red"}) == found(image="python") == ([], False)
    for bad in ("team=red", "[]", '{"a": 1}'):
        assert api.refusal("GET", "/v1/sandboxes", metadata=bad) == (400, "bad_request")

    api("POST", f"/v1/sandboxes/{second['id']}/update", {"ttl_seconds": 0})
    await_end(second["name"])
    assert api("GET", f"/v1/sandboxes/{second['id']}")["metadata"] == second["metadata"]
