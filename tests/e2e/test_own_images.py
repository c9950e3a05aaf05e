"""The store of built images: who can use one, what its sandboxes get, and what it costs.

These tests hand sbx-launch a copy of the host's small image, as a build would hand it its result.
So they need no builder.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from caller import Api, worker_drained
from host import SNAPSHOTS, TEMPLATES, output, run, sbxctl, sbxctl_json, unit

BASE = Path("/var/lib/sbx/images/base/root.erofs")
CONFIG_SIZE = 4096
ACCOUNTS = [{"name": "root", "uid": 0, "gid": 0}, {"name": "user", "uid": 1000, "gid": 1000}]
# The server takes a moment to get ready, and leaves a mark of its own start.
SERVER = {
    "start_command": "sleep 1; head -c8 /dev/urandom | od -An -tx8 >/tmp/up; exec sleep 9999",
    "ready_command": "test -s /tmp/up",
}
ASK = """
import os, socket, sys
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as launcher:
    launcher.connect("/run/sbx/launch.sock")
    socket.send_fds(launcher, [sys.argv[1].encode()], [os.open(sys.argv[2], os.O_RDONLY)])
    print(launcher.recv(65536).decode())
"""


def ask(user, request, file="/dev/null"):
    text = json.dumps({"version": 1} | request)
    return json.loads(output(sys.executable, "-c", ASK, text, file, user=user))


@pytest.fixture(scope="module")
def parts():
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as file, BASE.open("rb") as root:
        os.chmod(file.name, 0o644)
        file.seek(CONFIG_SIZE)
        shutil.copyfileobj(root, file)
        file.flush()
        yield file


@pytest.fixture
def store(parts, users):
    """Returns a function that stores an image for a user, and returns its id or the refusal."""

    def add(user, name, /, **config):
        text = json.dumps({"format": 1, "accounts": ACCOUNTS} | config)
        os.pwrite(parts.fileno(), text.ljust(CONFIG_SIZE).encode(), 0)
        image = "img_" + os.urandom(12).hex()
        sizes = {"sandbox.json": CONFIG_SIZE, "base.erofs": BASE.stat().st_size}
        request = {"request": "import_image", "snapshot": image, "sizes": sizes, "machine": {}}
        reply = ask(user, request, parts.name)
        if "error" in reply:
            return reply["error"]["reason"]
        output("sbxctl", "image", "tag", image, name, user=user)
        return image

    yield add
    for link in SNAPSHOTS.glob("*/*.name"):
        link.unlink()
    for image in SNAPSHOTS.glob("*/*.image"):
        shutil.rmtree(image)


def own_images(user):
    rows = json.loads(output("sbxctl", "image", "list", "--json", user=user))
    return {row["name"]: row["id"] for row in rows if row.get("own")}


def say(image, script, *options, user="alice"):
    return output("sbxctl", "run", "--image", image, *options, "--", "sh", "-c", script, user=user)


@pytest.mark.vmm
def test_sandboxes_begin_with_the_images_defaults_and_its_server_up(store, create):
    config = {"environment": ["A=image", "B=image"], "working_directory": "/srv", "user": "root"}
    image = store("alice", "app:v1", **config, **SERVER)
    output("sbxctl", "image", "warm", "app:v1", user="alice")

    script = "echo $(id -un) $PWD $A $B $(grep -lx sleep /proc/[0-9]*/comm | wc -l)"
    first = create("--image", "app:v1", "-e", "B=mine", user="alice")
    assert first.output(script).split() == ["root", "/srv", "image", "mine", "1"]
    mark = first.output("cat /tmp/up")
    assert say(image, "id -un; cat /tmp/up", "--user", "user") == f"user\n{mark}"

    # The saved memory has another size, so this one boots and starts a server of its own.
    larger = create("--image", "app:v1", "--memory", "300M", "-e", "B=mine", user="alice")
    assert larger.output(script).split() == ["root", "/srv", "image", "mine", "1"]
    assert larger.output("cat /tmp/up") != mark


def test_an_image_is_closed_to_others_and_outlived_by_its_sandboxes(store, create, configure):
    configure("[Host]\nPool=1\n")
    output("systemctl", "start", "sbx-pool")
    templates = set(TEMPLATES.glob("*/memory"))
    # It has the name of the host's default image.
    image = store("alice", "base", environment=["MARK=alice"])
    output("sbxctl", "image", "tag", "base", "private", user="alice")

    box = create("--image", "base", user="alice")
    assert box.output("echo $MARK") == "alice\n"
    assert set(TEMPLATES.glob("*/memory")) == templates
    for user in ("bob", None):
        assert say("base", "echo x$MARK", user=user) == "x\n"
    configure("")
    output("systemctl", "stop", "sbx-pool")

    assert own_images("alice") == {"base": image, "private": image}
    assert own_images("bob") == {}
    lent = f"{image}.{output('id', '-u', 'alice').strip()}"
    for name in ("private", image, lent):
        refusal = sbxctl_json("run", "--image", name, "--", "true", user="bob")
        assert refusal["reason"] == "bad_image"
        assert sbxctl("image", "remove", name, user="bob").returncode != 0
        assert sbxctl("image", "tag", name, "stolen", user="bob").returncode != 0
        assert Api.with_key().send("POST", "/v1/sandboxes", {"image": name}).status == 400
    assert "private" not in sbxctl("run", "--image", "absent", "--", "true", user="bob").stderr
    assert run("cat", next(SNAPSHOTS.glob("*/*.image")) / "base.erofs", user="bob").returncode != 0

    output("sbxctl", "snapshot", "create", "--disks-only", box.name, "kept", user="alice")
    output("sbxctl", "image", "remove", "base", user="alice")
    assert own_images("alice") == {"private": image}
    output("sbxctl", "image", "remove", "private", user="alice")
    assert not list(SNAPSHOTS.glob("*/img_*"))
    assert box.output("echo $MARK; head -c4 /usr/bin/od | tail -c3") == "alice\nELF"
    assert create("--from", "kept", user="alice").output("echo $MARK") == "alice\n"


def test_an_image_counts_against_the_quota(store, configure):
    size = BASE.stat().st_blocks * 512
    configure(f"[Host]\nMaxStoragePerUser={size * 3 // 2}\n")
    first = store("alice", "app")
    used = json.loads(output("sbxctl", "storage", "--json", user="alice"))[0]["images_bytes"]
    assert size * 0.9 < used < size * 1.1
    assert store("alice", "more") == "quota"

    # An image that loses its last name to another is removed.
    configure("")
    second = store("alice", "app:latest")
    assert own_images("alice") == {"app": second}
    assert not list(SNAPSHOTS.glob(f"*/{first}*"))


@pytest.mark.parametrize("name", ["../x", "a/b", ".x", "a:b:c", "a:", "x" * 65, "img_" + "a" * 24])
def test_a_bad_name_is_refused(users, name):
    request = {"request": "name_image", "image_name": name, "image": "img_" + "b" * 24}
    assert ask("alice", request)["error"]["reason"] == "bad_request"


def test_a_task_starts_from_its_users_image(store, folder):
    image = store("alice", "app", environment=["MARK=alice"], **SERVER)
    (folder / "input").write_text("given\n")
    command = ("--workspace", folder, "--", "sh", "-c", "echo $MARK; cat input")
    task = output("sbxctl", "task", "submit", "--image", "app", *command, user="alice").strip()
    assert output("sbxctl", "task", "wait", task, user="alice") == "alice\ngiven\n"
    output("sbxctl", "task", "remove", task, user="alice")

    task = output("sbxctl", "task", "submit", "--image", image, *command, user="bob").strip()
    assert "you have no image" in sbxctl("task", "wait", task, user="bob").stderr
    output("sbxctl", "task", "remove", task, user="bob")
    lent = f"{image}.{output('id', '-u', 'alice').strip()}"
    assert "no image" in sbxctl("task", "submit", "--image", lent, *command, user="bob").stderr


def test_a_server_starts_although_the_given_workspace_lacks_its_folder(store, folder):
    server = {"start_command": "pwd >/tmp/up", "ready_command": "test -s /tmp/up"}
    store("alice", "app", working_directory="/workspace/app", **server)
    assert say("app", "cat /tmp/up", "--workspace", folder) == "/workspace\n"
    (folder / "app").mkdir()
    assert say("app", "cat /tmp/up", "--workspace", folder) == "/workspace/app\n"


def test_a_queued_task_keeps_the_image_that_is_replaced(store):
    first = store("alice", "app", environment=["MARK=first"])
    with worker_drained():
        submit = ("sbxctl", "task", "submit", "--image", "app", "--", "printenv", "MARK")
        task = output(*submit, user="alice").strip()
        store("alice", "app")
        # No task needs the second image.
        third = store("alice", "app")
        assert own_images("alice") == {"app": third, f"for-tasks:{first}": first}
    assert output("sbxctl", "task", "wait", task, user="alice") == "first\n"
    output("sbxctl", "task", "remove", task, user="alice")

    fourth = store("alice", "app")
    assert own_images("alice") == {"app": fourth}
    assert not list(SNAPSHOTS.glob(f"*/{first}*"))


def test_a_server_that_fails_fails_the_start(store):
    store("alice", "app", start_command="echo no database; exit 3", ready_command="false")
    failure = sbxctl_json("run", "--image", "app", "--", "true", user="alice")
    assert failure["reason"] == "start_failed"
    assert re.search("code 3.*no database", failure["message"])


@pytest.mark.slow
def test_a_server_that_never_gets_ready_fails_the_start(store):
    store("alice", "app", ready_command="false", ready_timeout_usec=1_000_000)
    failure = sbxctl_json("run", "--image", "app", "--", "true", user="alice")
    assert "did not pass within 1s" in failure["message"]


@pytest.mark.slow
def test_a_guest_from_before_an_upgrade_is_not_used(store):
    store("alice", "app", **SERVER)
    output("sbxctl", "image", "warm", "app", user="alice")
    mark = say("app", "cat /tmp/up")
    (record,) = SNAPSHOTS.glob("*/img_*.snapshot/snapshot.json")
    saved = json.loads(record.read_text())
    for change in ({"created_usec": 1}, {"machine": saved["machine"] | {"vmm_version": "0.1"}}):
        record.write_text(json.dumps(saved | change))
        assert say("app", "cat /tmp/up") != mark
    # The control.
    record.write_text(json.dumps(saved))
    assert say("app", "cat /tmp/up") == mark


def test_root_sees_nothing_of_the_configuration(store, name, job, drop_in, tmp_path):
    store(None, "app", environment=["MARK=from-builder"], working_directory="/srv", **SERVER)
    job("Image=app", "Environment=OWN=from-admin", "Exec=sh -c 'cat /tmp/up; echo $MARK $PWD'")
    spec = f"/run/sbx/jobs/{name}.job/spec.json"
    copy = tmp_path / "spec.json"
    drop_in(unit(name), f"[Service]\nExecStartPre=+cp {spec} {copy}\n")
    output("systemctl", "start", "--wait", unit(name))
    assert re.fullmatch(r" \w{16}\nfrom-builder /srv\n", output("sbxctl", "logs", name))
    assert "from-admin" in copy.read_text()
    assert not re.search("from-builder|/srv|urandom", copy.read_text())
