"""The quota in bytes of each user and tenant."""

import os
import shutil
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest
from caller import Api, read_tar
from host import MIB, SNAPSHOTS, Box, ending, output, sbxctl, sbxctl_json, template_of

SMALL = ("--memory", "128M", "--disk", "16M")
SHAPE = {"memory_mib": 128, "disk_mib": 16}


def storage(user):
    (account,) = sbxctl_json("storage", user=user)
    return account


def at_once(function, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def random_file(size):
    return [{"path": "in", "content_base64": b64encode(os.urandom(size)).decode()}]


def test_a_user_is_refused_every_kind_of_save_and_loses_nothing(create, configure, users, folder):
    # Guests that were booted share no memory, so their saves are of about one size.
    boxes = [create(*SMALL, "--cold", user="alice") for _ in range(2)]
    box = boxes[0]
    box.output("echo kept >/dev/shm/file")
    first = box.snapshot()
    size = storage("alice")["snapshots_bytes"]
    # The root file system counts too if it is a copy, as it is with the images on another mount.
    parts = [path.stat() for path in SNAPSHOTS.glob(f"*/{first}.snapshot/*")]
    assert 0 <= sum(part.st_blocks * 512 for part in parts if part.st_nlink == 1) - size < MIB

    # There is room for one more, and two ask for it.
    limit = size * 5 // 2 // MIB
    configure(f"[Host]\nMaxStoragePerUser={limit}M\n")
    answers = at_once(lambda b: sbxctl_json("snapshot", "create", b.name, user="alice"), boxes)
    assert sorted(answer.get("reason", "") for answer in answers) == ["", "quota"]
    full = storage("alice")
    assert size < full["used_bytes"] <= full["limit_bytes"] == limit * MIB

    shutil.chown(folder, "alice")
    bundle = ("--key-file", folder / "key")
    output("sbxctl", "snapshot", "export", *bundle, first, folder / "file", user="alice")
    moved = ("snapshot", "import", *bundle, folder / "file", "moved")
    for request in (("pause", box.name), ("fork", box.name), moved):
        refusal = sbxctl_json(*request, user="alice")
        assert ending(refusal) == ("failed", "quota", 125), request
        for part in (f"your limit of {limit}M (snapshots ", "MaxStoragePerUser="):
            assert part in refusal["message"]
    assert sbxctl_json("pause", box.name)["reason"] == "quota"
    assert box.output("cat /dev/shm/file") == "kept\n"
    assert storage("alice") == full
    assert list(SNAPSHOTS.glob(".drafts/*")) == []

    # Another user has a quota of their own, and only root sees both.
    assert storage("bob")["used_bytes"] == 0
    assert full in sbxctl_json("storage")
    assert sbxctl("storage", user="alice").stdout.splitlines()[1].split()[0] == "user:alice"

    # What is over the limit still opens, and can be removed.
    configure("[Host]\nMaxStoragePerUser=1M\n")
    assert (
        output("sbxctl", "run", "--from", first, "--", "cat", "/dev/shm/file", user="alice")
        == "kept\n"
    )
    for snapshot in sbxctl_json("snapshot", "list", user="alice"):
        output("sbxctl", "snapshot", "remove", snapshot["name"], user="alice")
    assert storage("alice")["used_bytes"] == 0

    # The control. The next pause takes the room of the last, so one save's room is enough.
    configure(f"[Host]\nMaxStoragePerUser={size * 3 // 2}\n")
    for _ in range(2):
        output("sbxctl", "pause", box.name, user="alice")
        assert storage("alice")["paused_bytes"] > MIB
        output("sbxctl", "resume", box.name, user="alice")
    assert storage("alice")["running_bytes"] > MIB


@pytest.mark.slow
def test_an_imported_root_counts_for_as_long_as_anything_holds_it(create, configure, users, folder):
    bundle = ("--key-file", folder / "key")
    output("sbxctl", "snapshot", "export", *bundle, create(*SMALL).snapshot(), folder / "file")
    for path in folder.iterdir():
        path.chmod(0o644)

    def imported(name):
        return sbxctl_json("snapshot", "import", *bundle, folder / "file", name, user="bob")

    size = imported("first")["size_bytes"]
    whole = storage("bob")["used_bytes"]
    assert whole > size + MIB
    configure(f"[Host]\nMaxStoragePerUser={whole * 5 // 2}\n")
    answers = at_once(imported, ["a", "b", "c"])
    assert sorted(answer.get("reason", "") for answer in answers) == ["", "quota", "quota"]

    create("--from", "first", user="bob")
    for snapshot in sbxctl_json("snapshot", "list", user="bob"):
        output("sbxctl", "snapshot", "remove", snapshot["name"], user="bob")
    assert storage("bob")["used_bytes"] == storage("bob")["running_bytes"] == whole - size


def test_a_users_tasks_and_snapshots_share_the_limit(create, configure, users, folder):
    box = create(*SMALL, user="bob")
    snapshot = box.snapshot()
    size = storage("bob")["used_bytes"]
    configure(f"[Host]\nMaxStoragePerUser={size + 4 * MIB}\n")
    (folder / "in").write_bytes(os.urandom(6 * MIB))
    submit = ("task", "submit", *SMALL, "--workspace", folder, "--", "mv", "in", "out")
    assert sbxctl_json(*submit, user="bob")["reason"] == "quota"

    output("sbxctl", "snapshot", "remove", snapshot, user="bob")
    task = output("sbxctl", *submit, user="bob").strip()
    output("sbxctl", "task", "wait", task, user="bob")
    refusal = sbxctl_json("snapshot", "create", box.name, user="bob")
    assert (refusal["reason"], "(tasks 6" in refusal["message"]) == ("quota", True)

    output("sbxctl", "task", "remove", task, user="bob")
    box.snapshot()


def test_each_tenant_has_a_limit_of_its_own(configure):
    configure("[Host]\nMaxStoragePerUser=0\n")
    api, other = Api.with_key("--tenant", "stores"), Api.with_key()
    assert api("GET", "/v1/storage")["limit_bytes"] == 256 << 30
    boxes = [api.sandbox(**SHAPE, cold=True) for _ in range(2)]
    first = api("POST", "/v1/snapshots", {"sandbox": boxes[0].id})
    size = api("GET", "/v1/storage")["used_bytes"]
    assert size >= first["size_bytes"] > MIB

    configure(f"[Host]\nMaxStoragePerUser=0\nMaxStoragePerTenant={size * 5 // 2}\n")
    replies = at_once(lambda box: api.send("POST", f"{box.path}/pause"), boxes)
    assert sorted(reply.status for reply in replies) == [200, 429]
    refused, paused = boxes if replies[0].status == 429 else reversed(boxes)
    assert api.refusal("POST", f"{refused.path}/fork", {}) == (429, "quota")
    assert api.refusal("POST", "/v1/snapshots", {"sandbox": refused.id}) == (429, "quota")
    assert refused.output("echo alive") == "alive\n"
    used = api("GET", "/v1/storage")
    assert used["snapshots_bytes"] == size
    assert size < used["used_bytes"] == size + used["paused_bytes"] <= used["limit_bytes"]
    assert used in sbxctl_json("storage")
    assert other("GET", "/v1/storage")["used_bytes"] == 0
    assert other.refusal("GET", "/v1/accounts") == (403, "not_allowed")

    # At the limit, a sandbox can still be resumed and paused again.
    api("POST", f"{paused.path}/resume")
    api("POST", f"{paused.path}/pause")

    # A key's own limit replaces the host's.
    generous = Api.with_key("--tenant", "stores", "--max-storage", "10G")
    (clone,) = generous("POST", f"{refused.path}/fork", {})["data"]
    assert Box(clone["name"]).output("echo clone") == "clone\n"
    api("DELETE", f"/v1/snapshots/{first['id']}")
    assert api("GET", "/v1/storage")["snapshots_bytes"] == 0


def test_each_account_pays_once_for_the_memory_that_its_saves_share(create, configure, users):
    box = create(*SMALL, user="alice")
    box.snapshot()
    size = storage("alice")["used_bytes"]
    memory = (template_of(box) / "memory").stat().st_blocks * 512
    limit = 2 * size - memory // 2
    configure(f"[Host]\nMaxStoragePerUser={limit}\nMaxStoragePerTenant={limit}\n")
    box.snapshot()
    assert storage("alice")["used_bytes"] > size

    roomy, small = Api.with_key(), Api.with_key("--max-storage", str(size - memory // 2))
    order = {"sandbox": roomy.sandbox(**SHAPE).id}
    for _ in range(2):
        roomy("POST", "/v1/snapshots", order)
    order = {"sandbox": small.sandbox(**SHAPE).id}
    assert small.refusal("POST", "/v1/snapshots", order) == (429, "quota")


def test_tasks_cannot_pass_the_limit_together():
    api = Api.with_key("--max-storage", "1M")
    # They stay queued, and so keep their inputs.
    output("systemctl", "stop", "sbx-worker.socket", "sbx-worker.service")
    try:
        order = {"command": ["true"], "files": random_file(50_000)}
        replies = at_once(lambda _: api.send("POST", "/v1/tasks", order), range(30))
        assert {reply.status for reply in replies} == {201, 429}
        assert MIB - 65536 < api("GET", "/v1/storage")["tasks_bytes"] <= MIB
        for reply in replies:
            if reply.status == 201:
                api("POST", f"/v1/tasks/{reply.json['id']}/cancel")
    finally:
        output("systemctl", "start", "sbx-worker.socket")

    tasks = [api.submit("head -c 600K /dev/urandom >out; echo made", **SHAPE) for _ in range(2)]
    finished = [api.wait(task) for task in tasks]
    assert [task["output"]["stdout"] for task in finished] == ["made\n"] * 2
    files = [len(read_tar(api("GET", f"/v1/tasks/{task}/archive"))) for task in tasks]
    assert sorted(files) == [0, 1]
    assert "storage" in finished[files.index(0)]["results"]["message"]

    noisy = api.wait(api.submit("head -c 900K /dev/zero | tr '\\0' x; echo end", **SHAPE))["output"]
    assert (len(noisy["stdout"]), noisy["stdout"][-5:]) == (4096, "xend\n")
    assert api("GET", "/v1/storage")["used_bytes"] <= MIB
