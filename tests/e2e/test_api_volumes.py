"""Tenants' volumes, and volumes in tasks."""

import json
import os
import pwd
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import test_tasks
from caller import Api, ended, make_tar, read_tar, worker_drained
from host import TIMEOUT, ending, output, sbxctl_json
from test_task_snapshots import sbxctl_as_api

api, store = test_tasks.api, test_tasks.store


@pytest.fixture
def data(api):
    """The path of a volume named data, which is removed whatever still uses it."""
    path = "/v1/volumes/" + api("POST", "/v1/volumes", {"name": "data", "size_mib": 32})["id"]
    yield path
    for box in api("GET", "/v1/sandboxes")["data"]:
        api("DELETE", f"/v1/sandboxes/{box['id']}")
    for snapshot in api("GET", "/v1/snapshots")["data"]:
        api("DELETE", f"/v1/snapshots/{snapshot['id']}")
    assert api.send("DELETE", path).status in (200, 404)


def mount(path="/data", **more):
    return [{"volume": "data", "path": path} | more]


def test_files_go_in_and_out_of_a_volume_that_outlives_its_sandbox(api, data):
    large = os.urandom(3 << 20)
    with ThreadPoolExecutor() as pool:
        tar = make_tar(("d/a", b"1"), ("large", large))
        uploads = [
            pool.submit(api, "PUT", f"{data}/archive", tar, path="/"),
            pool.submit(api, "PUT", "/v1/volumes/data/files", b"2", path="d/b"),
        ]
    assert [upload.result()["complete"] for upload in uploads] == [True, True]
    assert api("GET", f"{data}/files", path="/large") == large

    box = api.sandbox(volumes=mount())
    volume = api("GET", "/v1/volumes/data")
    assert box.described["volumes"] == mount(volume=volume["id"], read_only=False, private=False)
    assert volume["users"] == [{"kind": "sandbox", "id": box.id, "read_only": False}]
    box.output("cd /data; cat d/a d/b >d/both; rm d/a")
    assert api.refusal("GET", f"{data}/files", path="d/b") == (409, "volume_in_use")
    assert api.refusal("DELETE", data) == (409, "volume_in_use")
    api("DELETE", box.path)

    assert api("POST", f"{data}/files/remove", {"path": "d/b"})["removed"]
    assert [each["path"] for each in api("GET", f"{data}/files/list", path="d")["data"]] == [
        "/d/both"
    ]
    assert read_tar(api("GET", f"{data}/archive", path="d")) == {"both": b"12"}
    assert api.refusal("GET", f"{data}/files/stat", path="d/a") == (404, "no_file")
    assert api.refusal("PUT", f"{data}/files", b"", path="../etc/x") == (400, "bad_path")
    assert api("GET", "/v1/sandboxes")["data"] == []
    assert api("DELETE", "/v1/volumes/data") == {"id": volume["id"], "deleted": True}
    assert api("GET", "/v1/volumes")["data"] == []


def test_no_tenant_sees_or_mounts_the_volume_of_another(api, data):
    other, theirs = Api.with_key(), data.rpartition("/")[2]
    assert other("GET", "/v1/volumes")["data"] == []
    tried = 0
    for path, item in other("GET", "/v1/openapi.json")["paths"].items():
        for method in set(item) - {"parameters"} if "{volume}" in path else ():
            query = {"path": "x"} if re.search("files(/stat|/list)?$|archive", path) else {}
            body = {"path": "x"} if method == "post" else None
            for name in (theirs, "data"):
                refusal = other.refusal(method.upper(), path.format(volume=name), body, **query)
                assert refusal == (404, "no_volume"), (method, path)
            tried += 1
    assert tried == 9

    own = other("POST", "/v1/volumes", {"name": "data", "size_mib": 16})
    for route, order in (("/v1/sandboxes", {}), ("/v1/tasks", {"command": ["true"]})):
        assert other.refusal("POST", route, order | {"volumes": mount(volume=theirs)}) == (
            404,
            "no_volume",
        )
        smuggled = order | {"volumes": mount(f"/a {theirs}:/b")}
        assert other.refusal("POST", route, smuggled) == (400, "bad_request")
    other("DELETE", f"/v1/volumes/{own['id']}")

    def ask_mcp(key):
        arguments = {"command": "touch /data/x && echo mounted"}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        call["params"] = {"name": "shell", "arguments": arguments}
        return json.dumps(key("POST", "/mcp", call, image="base", volumes=f"{theirs}:/data"))

    assert "you have no volume" in ask_mcp(other)
    assert "mounted" in ask_mcp(api)


@pytest.mark.quick
def test_a_volume_is_made_once_and_within_the_quotas():
    key = Api.with_key("--max-storage", "100M", "--max-snapshots", "2")

    def make(name, size, **options):
        return key.send("POST", "/v1/volumes", {"name": name, "size_mib": size}, **options)

    first = make("a", 64, once="k").json
    assert make("a", 64, once="k").json == first and first["size_mib"] == 64
    assert make("a", 16).refusal == (409, "volume_exists")
    assert make("vol_a", 16).refusal == (400, "bad_request")
    assert make("b", 64).refusal == (429, "quota")
    assert make("b", 16).status == 201
    assert "limit of 2 volumes" in make("c", 16).json["error"]["message"]
    assert key("GET", "/v1/storage")["volumes_bytes"] >> 20 == 80
    assert [each["name"] for each in key("GET", "/v1/volumes")["data"]] == ["b", "a"]
    for name in "ab":
        key("DELETE", f"/v1/volumes/{name}")
    assert key("GET", "/v1/storage")["used_bytes"] == 0


def await_reason(api, task, reason):
    for _ in range(TIMEOUT * 4):
        waiting = api("GET", f"/v1/tasks/{task}", wait_seconds=0.25)["waiting"]
        if waiting["reason"] == reason:
            return waiting["message"]
    raise AssertionError(waiting)


def test_tasks_wait_for_a_writable_volume_and_take_turns(api, data):
    holder = api.sandbox(volumes=mount())
    writers = [api.submit(f"echo {i} >>/data/log", volumes=mount()) for i in range(2)]
    assert "for writing" in await_reason(api, writers[0], "volume_in_use")
    assert ended(api.wait(api.submit("true"))) == ("exited", None, 0)
    api("DELETE", holder.path)

    done = [api.wait(task) for task in writers]
    assert [(ended(task), task["attempts"]) for task in done] == [(("exited", None, 0), 1)] * 2
    # The volume is free, and has all that was written, as soon as the task has finished.
    assert api("GET", f"{data}/files", path="log") == b"0\n1\n"

    with worker_drained():
        late = api.submit("true", volumes=mount(read_only=True))
        assert api("GET", f"/v1/tasks/{late}")["waiting"]["reason"] == "volume"
        api("DELETE", data)
        again = api("POST", "/v1/volumes", {"name": "data", "size_mib": 16})
    assert ended(api.wait(late))[:2] == ("failed", "no_volume")
    api("DELETE", f"/v1/volumes/{again['id']}")


def test_a_loan_for_reading_does_not_allow_writing(api, store, users):
    output("sbxctl", "volume", "create", "--size", "16M", "notes", user="alice")

    def lend(mode):
        """Returns a loan for each text that the API has learnt of the volume from a task."""
        submit = ("task", "submit", "--volume", f"notes:/n:{mode}", "--", "true")
        task = sbxctl_json(*submit, user="alice")["id"]
        assert ending(sbxctl_json("task", "wait", task)) == ("exited", None, 0)
        lane = store(f"SELECT lane FROM sbx_tasks WHERE id = '{task}'")
        output("sbxctl", "task", "remove", task, user="alice")
        (asset,) = json.loads(lane.split(" ", 1)[1])["assets"]["volumes"]
        uid = pwd.getpwnam("alice").pw_uid
        return [f"notes@{uid}@{asset[member]}" for member in ("proof", "identity")]

    def write(loan):
        script = "touch /n/a && ls /n"
        return sbxctl_as_api("run", "--volume", f"{loan}:/n", "--", "sh", "-c", script)

    for loan in lend("ro"):
        assert write(loan)["reason"] == "no_volume"
    for_writing, _ = lend("rw")
    assert write(for_writing)["stdout"] == "a\n"


def test_a_user_lends_a_volume_only_to_a_task(api, store, users):
    output("sbxctl", "volume", "create", "--size", "16M", "notes", user="alice")
    submit = ("task", "submit", "--volume", "notes:/notes", "--", "sh", "-c", "echo hi >/notes/a")
    assert sbxctl_json(*submit, user="bob")["reason"] == "no_volume"
    task = sbxctl_json(*submit, user="alice")["id"]
    assert ending(sbxctl_json("task", "wait", task)) == ("exited", None, 0)

    lane = store(f"SELECT lane FROM sbx_tasks WHERE id = '{task}'")
    proof = json.loads(lane.split(" ", 1)[1])["assets"]["volumes"][0]["proof"]
    loan = f"notes@{pwd.getpwnam('alice').pw_uid}@"

    def read(name):
        return "run", "--volume", f"{name}:/n:ro", "--", "cat", "/n/a"

    assert sbxctl_as_api(*read(loan + proof))["stdout"] == "hi\n"
    assert sbxctl_as_api(*read(loan + "0" * len(proof)))["reason"] == "no_volume"
    assert sbxctl_json(*read(loan + proof), user="bob")["reason"] == "no_volume"
    order = {"command": ["true"], "volumes": mount(volume=loan + proof)}
    assert api.refusal("POST", "/v1/tasks", order) == (404, "no_volume")
    output("sbxctl", "task", "remove", task, user="alice")
    output("sbxctl", "volume", "remove", "notes", user="alice")
