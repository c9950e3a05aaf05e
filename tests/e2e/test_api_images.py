"""Building through the API: a key's rights, the streamed log, and what other tenants see."""

import json
import tarfile
from contextlib import closing

import pytest
from caller import Api, make_tar, worker_drained
from host import SNAPSHOTS, await_event, await_record, journal_from_here, output, sbxctl_json

pytestmark = pytest.mark.image("builder")

SECRET = "hush-4f1d0c9a77"
DOCKERFILE = b"""FROM base
COPY greeting /srv/
RUN --mount=type=secret,id=token wc -c </run/secrets/token >/srv/length
RUN --mount=type=bind,target=/context cp -a /context /srv/context
ENV MARK=team
WORKDIR /srv
"""
CONTEXT = make_tar(
    ("./Dockerfile", DOCKERFILE),
    ("./greeting", b"hello\n"),
    ("./private/key", SECRET.encode()),
    ("./.dockerignore", b"private\n"),
    mode="w:gz",
)
SMALL = {"name": "small", "dockerfile": "FROM scratch\nENV A=b\nCOPY greeting /\n"}


def body(order, context=CONTEXT):
    return json.dumps(order).encode() + b"\n" + context


def follow(api, order, context=CONTEXT):
    with closing(api.begin("POST", "/v1/builds", body(order, context))) as connection:
        reply = connection.getresponse()
        assert reply.status == 200, reply.read()
        yield from (json.loads(line[6:]) for line in reply if line.startswith(b"data: "))


def own_images(api):
    return [image for image in api("GET", "/v1/images", limit=100)["data"] if image.get("own")]


def test_a_build_is_held_to_the_keys_rights():
    assert Api.with_key().refusal("POST", "/v1/builds", body(SMALL)) == (403, "not_allowed")
    api = Api.with_key("--build", "--max-memory", "512M", "--max-sandboxes", "0")
    for member, refusal in (
        ({"network": "public"}, (403, "not_allowed")),
        ({"allow": ["example.com"]}, (403, "not_allowed")),
        ({"memory_mib": 1024}, (403, "over_limit")),
        ({"name": "img_" + "a" * 24}, (400, "bad_request")),
        ({"snapshot": "snap_x"}, (400, "bad_request")),
    ):
        assert api.refusal("POST", "/v1/builds", body(SMALL | member)) == refusal
    assert api.refusal("POST", "/v1/builds", b"\0" * 100) == (400, "bad_request")
    linked = make_tar((".dockerignore", tarfile.SYMTYPE, ".gitignore"))
    assert "not a regular file" in list(follow(api, SMALL, linked))[-1]["error"]["message"]
    # The builder would be one of the key's sandboxes.
    assert list(follow(api, SMALL))[-1]["error"]["code"] == "quota"


def test_a_tenants_image_is_its_own():
    api, other = Api.with_key("--build"), Api.with_key("--build")
    order = {
        "name": "app:v1",
        "secrets": {"token": SECRET},
        "start_command": "head -c8 /dev/urandom | od -An -tx8 >/tmp/up; exec sleep 9999",
        "ready_command": "test -s /tmp/up",
    }
    events = follow(api, order)
    next(event for event in events if "FROM base" in event["text"])
    # The secret is in the builder now. The sandbox further down is the control.
    (builder,) = api("GET", "/v1/sandboxes")["data"]
    path = f"/v1/sandboxes/{builder['id']}"
    read_secret = {"command": ["cat", "/run/sbx-build/secret-token"]}
    for action, request in (("executions", read_secret), ("fork", {}), ("pause", {})):
        assert api.refusal("POST", f"{path}/{action}", request) == (403, "not_allowed")
    assert api("GET", path)["id"] == builder["id"]

    *log, end = events
    assert end["type"] == "end", (log, end)
    assert any("COPY greeting" in event["text"] for event in log)
    image = end["image"]
    assert own_images(api) == [image] and image["names"] == ["app:v1"]
    storage = api("GET", "/v1/storage")
    assert storage["images_bytes"] >= image["size_bytes"] > 0
    assert storage["snapshots_bytes"] > image["started_guest_bytes"] > 0

    box = api.sandbox(image="app:v1")
    script = "echo $(id -un) $MARK $(cat greeting length /tmp/up)"
    said = box.output(script)
    assert said.split()[:4] == ["root", "team", "hello", str(len(SECRET))]
    # The task has the same server, so both are clones of the started guest.
    assert api.wait(api.submit(script, image="app:v1"))["output"]["stdout"] == said
    # The start command is the control: it is in the saved memory, and the secret is in no part.
    parts = list(SNAPSHOTS.glob(f"*/{image['id']}*/*"))
    found = output("grep", "-ahoF", "-e", SECRET, "-e", "exec sleep 9999", *parts)
    assert set(found.splitlines()) == {"exec sleep 9999"}

    assert own_images(other) == [] and other("GET", "/v1/storage")["used_bytes"] == 0
    for name in ("app:v1", image["id"]):
        path = f"/v1/images/{name}"
        for request in (("GET", path), ("DELETE", path), ("POST", f"{path}/warm", {})):
            assert other.refusal(*request) == (404, "no_image")
        assert other.refusal("POST", f"{path}/tag", {"name": "mine"}) == (404, "no_image")
        assert other.refusal("POST", "/v1/sandboxes", {"image": name}) == (400, "bad_image")
        task = {"image": name, "command": ["true"]}
        assert other.refusal("POST", "/v1/tasks", task) == (400, "bad_image")

    assert list(follow(api, order))[-1] == end | {"unchanged": True}
    api("POST", "/v1/images/app:v1/tag", {"name": "base"})
    assert other.sandbox(image="base").output("echo x$MARK") == "x\n"
    api("POST", "/v1/images/base/warm", {})
    warmed = api.sandbox(image="base").output(script)
    assert warmed != said and warmed.split()[:4] == said.split()[:4]

    api("DELETE", f"/v1/images/{image['id']}")
    assert own_images(api) == [] and not list(SNAPSHOTS.glob("*/*.snapshot"))
    assert box.output(script) == said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "options", "code"),
    [
        ({"dockerfile": "FROM scratch\nCOPY absent /\n"}, (), "build_failed"),
        ({"dockerfile": "FROM base\n", "start_command": "exit 3"}, (), "start_failed"),
        ({"dockerfile": "FROM base\n"}, ("--max-storage", "1M"), "quota"),
    ],
)
def test_a_failed_build_leaves_at_most_a_cache(change, options, code):
    api = Api.with_key("--build", *options)
    error = list(follow(api, SMALL | {"ready_command": "false"} | change))[-1]["error"]
    assert (error["code"], error.get("line")) == (code, 2 if code == "build_failed" else None)
    assert own_images(api) == []
    if code != "quota":
        assert api("GET", "/v1/storage")["snapshots_bytes"] > 0
        api("DELETE", "/v1/images/small")
    assert not list(SNAPSHOTS.glob("*/*"))


@pytest.mark.slow
def test_a_queued_task_keeps_the_image_that_is_rebuilt():
    api = Api.with_key("--build")

    def rebuild(mark):
        order = {"name": "app", "dockerfile": f"FROM base\nENV MARK={mark}\n"}
        return list(follow(api, order))[-1]["image"]["id"]

    def names():
        return {image["id"]: image["names"] for image in own_images(api)}

    first = rebuild("first")
    with worker_drained():
        task = api.submit("echo $MARK", image="app")
        second = rebuild("second")
        assert names() == {second: ["app"], first: [f"for-tasks:{first}"]}
        assert api("GET", "/v1/task-images") == {"images": [first]}
        assert Api.with_key()("GET", "/v1/task-images") == {"images": []}
    assert api.wait(task)["output"]["stdout"] == "first\n"

    api("POST", "/v1/images/app/tag", {"name": "app"})
    assert names() == {second: ["app"]}


@pytest.mark.slow
def test_hanging_up_cancels_a_build():
    api = Api.with_key("--build")
    events = follow(api, {"name": "x", "dockerfile": "FROM base\nRUN echo begun; sleep 9999\n"})
    next(event for event in events if event["text"] == "begun")
    (builder,) = api("GET", "/v1/sandboxes")["data"]
    events.close()
    await_event(builder["name"], "released")
    assert own_images(api) == []


@pytest.mark.slow
def test_a_revocation_ends_a_guest_that_is_getting_ready():
    api = Api.with_key("--build")
    since = journal_from_here()
    never_ready = {"ready_command": "false", "ready_timeout_seconds": 1800}
    events = follow(api, SMALL | {"dockerfile": "FROM base\n"} | never_ready)
    next(event for event in events if "storing the image" in event["text"])
    await_record(since, "--grep", "started: /bin/sh$")
    output("sbxctl", "key", "revoke", "--stop", api.key["id"])
    assert not [box for box in sbxctl_json("list") if box["image"].startswith("img_")]
    assert list(events)[-1]["type"] == "error"
    assert not list(SNAPSHOTS.glob("*/*.image"))
