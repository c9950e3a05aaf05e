"""Tasks that start from a snapshot."""

import json
import pwd
from contextlib import contextmanager
from pathlib import Path

import pytest
import test_tasks
from caller import Api, UnixConnection, ended, read_tar, worker_drained
from host import Box, await_event, ending, output, run, sbxctl_json
from sources import let_grant, with_sqlite

api, store = test_tasks.api, test_tasks.store
pytestmark = pytest.mark.usefixtures("users")
SET_UP = (
    "echo 40 >base; echo old >edited; mkdir d; echo x >d/moved; echo y >gone; echo ram >/dev/shm/m"
)


@contextmanager
def worker_stopped():
    output("systemctl", "stop", "sbx-worker.socket", "sbx-worker.service")
    try:
        yield
    finally:
        output("systemctl", "start", "sbx-worker.socket", "sbx-worker.service")


def sbxctl_as_api(verb, *arguments):
    """The API's user has the group sbx only within its units."""
    switch = ("setpriv", "--reuid=sbx-api", "--regid=sbx", "--clear-groups")
    return json.loads(run(*switch, "sbxctl", *verb.split(), "--json", *arguments).stdout)


def record_of(user, snapshot):
    uid = pwd.getpwnam(user).pw_uid
    return Path(f"/var/lib/sbx/snapshots/{uid}/{snapshot}.snapshot/snapshot.json")


@pytest.fixture
def save():
    """Makes snapshots of a sandbox of alice's, in which a command is running."""
    box = Box(output("sbxctl", "create", user="alice").strip(), user="alice")
    box.output(SET_UP)
    box.detach("mkfifo /tmp/never; cat /tmp/never")

    def make(name, *options):
        output("sbxctl", "snapshot", "create", *options, box.name, name, user="alice")
        return name

    return make


def submit(snapshot, script, *options):
    command = ("task", "submit", "--from", snapshot, *options, "--", "bash", "-c", script)
    return output("sbxctl", *command, user="alice").strip()


@pytest.mark.vmm
def test_a_users_task_gets_the_set_up_and_gives_only_its_own_changes(api, save, folder):
    (folder / "in").mkdir()
    (folder / "in/more").write_text("2")
    folder.chmod(0o777)
    script = """echo $(($(<base) + $(<more))) $(</dev/shm/m) $KEY
        echo new >edited; mv d e; rm gone more; echo made >made"""
    options = ("--workspace", folder / "in", "--secret", "KEY=k", "--results-deletions", "report")
    task = submit(save("ready"), script, *options)
    done = sbxctl_json("task", "wait", "--results", folder / "out", task, user="alice")
    assert (ending(done), done["stdout"]) == (("exited", None, 0), "42 ram k\n")
    files = {str(path.relative_to(folder / "out")) for path in (folder / "out").rglob("*")}
    assert files == {"edited", "e", "e/moved", "made"}
    assert sorted(done["results"]["deleted"]) == ["d/", "gone", "more"]
    assert "From: the snapshot ready" in output("sbxctl", "task", "status", task, user="alice")

    assert (
        sbxctl_json("task", "submit", "--from", "ready", "true", user="bob")["reason"]
        == "no_snapshot"
    )
    for wrong in (("--memory", "300M"), ("--image", "other"), ("--network", "public")):
        refused = sbxctl_json("task", "submit", "--from", "ready", *wrong, "true", user="alice")
        assert refused["reason"] == "bad_request" and refused["message"].startswith(wrong[0])


def test_a_snapshot_is_lent_only_with_its_proof_and_only_to_the_api(api, store, save):
    with worker_drained():
        task = submit(save("lent"), "true")
        lane = store(f"SELECT lane FROM sbx_tasks WHERE id = '{task}'")
        output("sbxctl", "task", "cancel", task)
    proof = json.loads(lane.split(" ", 1)[1])["assets"]["snapshot"]["proof"]
    uid = pwd.getpwnam("alice").pw_uid

    def read_from(loan):
        return "run", "--from", loan, "--", "cat", "base"

    assert sbxctl_as_api(*read_from(f"lent@{uid}@{proof}"))["stdout"] == "40\n"
    assert sbxctl_as_api(*read_from(f"lent@{uid}@{'0' * 32}"))["reason"] == "no_snapshot"
    assert sbxctl_json(*read_from(f"lent@{uid}@{proof}"), user="bob")["reason"] == "bad_request"

    order = {"command": ["true"], "snapshot": f"lent@{uid}@{proof}"}
    assert api.refusal("POST", "/v1/tasks", order) == (404, "no_snapshot")
    root = Api(connect=lambda: UnixConnection("/run/sbx/local.sock"))
    assert root.refusal("POST", "/v1/tasks", order) == (404, "no_snapshot")


@test_tasks.ON_BOTH_STORES
def test_a_lent_snapshot_cannot_have_a_volume_that_it_does_not_keep_from_changing(api, create):
    output("sbxctl", "volume", "create", "--size", "16M", "notes", user="alice")
    box = create("-v", "notes:/notes:ro", user="alice")
    for user in ("alice", None):
        output("sbxctl", "snapshot", "create", box.name, "reader", user=user)

    def outcome_for(user):
        task = sbxctl_json("task", "submit", "--from", "reader", "ls", "/notes", user=user)["id"]
        return ending(sbxctl_json("task", "wait", task, user=user))

    assert outcome_for("alice") == ("exited", None, 0)
    assert outcome_for(None)[:2] == ("failed", "no_volume")


def test_a_tenants_tasks_wait_for_their_snapshot_and_fail_without_it(api):
    box = api.sandbox(on_idle="pause", env={"A": "inherited"})
    box.output(SET_UP)
    snapshot = api("POST", "/v1/snapshots", {"sandbox": box.id})["id"]
    api("DELETE", box.path)
    order = {"command": ["true"], "snapshot": snapshot}
    assert Api.with_key().refusal("POST", "/v1/tasks", order) == (404, "no_snapshot")
    small = Api.with_key("--tenant", api.key["tenant"], "--max-disk", "8M")
    assert small.refusal("POST", "/v1/tasks", order) == (403, "over_limit")

    tasks = [api.submit(f"echo $A $(<base) {i} >out", snapshot=snapshot) for i in range(2)]
    for i, task in enumerate(tasks):
        assert ended(api.wait(task)) == ("exited", None, 0)
        results = read_tar(api("GET", f"/v1/tasks/{task}/archive"))
        assert results == {"out": f"inherited 40 {i}\n".encode()}
    assert api("GET", f"/v1/snapshots/{snapshot}")["uses"] == 2

    with worker_drained():
        task = api.submit("true", snapshot=snapshot)
        [listed] = api("GET", "/v1/tasks", state="queued")["data"]
        assert listed["waiting"]["reason"] == "snapshot" and listed["snapshot"] == snapshot
        assert "is drained" in api("GET", f"/v1/tasks/{task}")["waiting"]["message"]
        api("DELETE", f"/v1/snapshots/{snapshot}")
    failed = api.wait(task)
    assert (ended(failed)[:2], failed["attempts"]) == (("failed", "no_snapshot"), 0)
    assert "waiting" not in failed


def test_an_import_serves_a_task_and_another_snapshot_of_that_name_does_not(
    api, store, save, folder
):
    folder.chmod(0o777)
    key = ("--key-file", folder / "key")
    with worker_stopped():
        moved = submit(save("moved"), "cat base")
        replaced = submit(save("replaced"), "true")
        foreign = submit(save("foreign"), "true")
        # To this host, the first task now comes from another.
        store(f"UPDATE sbx_tasks SET lane = replace(lane, 'wrk_', 'far_') WHERE id = '{moved}'")
        output("sbxctl", "snapshot", "export", *key, "moved", folder / "file", user="alice")
        output("sbxctl", "snapshot", "remove", "moved", "replaced", user="alice")
        output("sbxctl", "snapshot", "import", *key, folder / "file", user="alice")
        save("replaced")
        record = json.loads(record_of("alice", "foreign").read_text())
        record["machine"]["cpu"] = "another maker"
        record_of("alice", "foreign").write_text(json.dumps(record))

    assert output("sbxctl", "task", "wait", moved) == "40\n"
    for task, reason in ((replaced, "no_snapshot"), (foreign, "incompatible")):
        failed = sbxctl_json("task", "wait", task)
        assert (failed["status"], failed["reason"], failed["attempts"]) == ("failed", reason, 0)
    assert "a CPU of another maker" in failed["message"]


@pytest.mark.slow
def test_an_admins_copy_of_a_tenants_snapshot_serves_its_tasks(api, folder):
    folder.chmod(0o777)
    box = api.sandbox()
    box.output(SET_UP)
    snapshot = api("POST", "/v1/snapshots", {"sandbox": box.id, "disks_only": True})["id"]
    key = ("--key-file", folder / "key")
    with worker_stopped():
        task = api.submit("cat base", snapshot=snapshot)
        sbxctl_as_api("snapshot export", *key, snapshot, folder / "file")
        api("DELETE", f"/v1/snapshots/{snapshot}")
        imported = sbxctl_as_api("snapshot import", *key, folder / "file")
        assert imported["name"] == snapshot, imported
    assert api.wait(task)["output"]["stdout"] == "40\n"


def test_a_snapshot_for_one_use_serves_one_task_across_a_restart_of_the_worker(api, save):
    with worker_drained():
        first = submit(save("single", "--once"), "mkfifo go; cat go; echo first")
        second = submit("single", "true")
    box = Box(f"{first}.1")
    await_event(box.name, "execution_started")
    box.output("until [ -p go ]; do :; done")
    # The new worker must find the task's command, and not the one that the snapshot brought along.
    output("systemctl", "restart", "sbx-worker.service")
    box.exec(": >go")
    done = sbxctl_json("task", "wait", first)
    assert (done["stdout"], done["max_attempts"]) == ("first\n", 1)
    assert sbxctl_json("task", "wait", second)["reason"] == "spent"
    assert (
        sbxctl_json("task", "submit", "--from", "single", "true", user="alice")["reason"] == "spent"
    )


def test_a_task_needs_the_rights_for_what_its_snapshot_would_pass_on(api):
    with with_sqlite():
        let_grant("file", "sbx-api")
        rights = ("--tenant", api.key["tenant"], "--allow", "example.org")
        mighty = Api.with_key(*rights, "--grant", "file")
        box = mighty.sandbox(grants=["file"], allow=["example.org"])
        snapshot = mighty("POST", "/v1/snapshots", {"sandbox": box.id})["id"]
        mighty("DELETE", box.path)
        order = {"command": ["true"], "snapshot": snapshot}
        elsewhere = Api.with_key(*rights[:3], "example.net", "--grant", "file")
        for key, members, blamed in (
            (api, {"network": "none"}, "snapshot"),
            (Api.with_key(*rights), {"grants": []}, "grants"),
            (elsewhere, {}, "allow"),
        ):
            error = key.send("POST", "/v1/tasks", order | members).json["error"]
            assert (error["code"], error["param"]) == ("not_allowed", blamed)
        done = elsewhere.wait(
            elsewhere.submit("printenv JOB_TOKEN", snapshot=snapshot, network="none")
        )
        assert ended(done) == ("exited", None, 0)
        mighty("DELETE", f"/v1/snapshots/{snapshot}")


def test_a_task_waits_for_a_host_of_its_architecture(api):
    here = output("dpkg", "--print-architecture").strip()
    other = "arm64" if here == "amd64" else "amd64"
    assert ended(api.wait(api.submit("true", architecture=here))) == ("exited", None, 0)
    task = output("sbxctl", "task", "submit", "--architecture", other, "true").strip()
    failed = sbxctl_json("task", "wait", task)
    assert failed["reason"] == "unschedulable" and f"is not an {other} host" in failed["message"]
