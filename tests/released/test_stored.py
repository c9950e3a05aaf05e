"""This checkout opens and uses each thing that the release stored."""

import pytest
from host import Box, output, sbxctl, sbxctl_json

pytestmark = pytest.mark.vmm


def has_all_of(new, old):
    """Whether `new` has every member of `old` with the same value. It may have more members."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and has_all_of(new[key], value) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(new) == len(old) and all(map(has_all_of, new, old))
    return new == old


def assert_it_goes_on(box, command):
    """Checks the file, the variable, the interpreter and the command that old_saves left."""
    assert box.output("cat file; echo $KEPT; echo after >go") == "file\nvariable\n"
    assert output("sbxctl", "attach", box.name, command) == "before\nafter\nprocess\n"
    assert box.value("number + 1") == 42
    assert box.eval("number", "--env", "A=1")["outputs"] == [{"text/plain": "41"}]


def test_a_paused_sandbox_resumes(old_saves):
    box = old_saves.box
    assert box.status()["state"] == "paused"
    output("sbxctl", "resume", box.name)
    assert_it_goes_on(box, old_saves.command)
    output("sbxctl", "stop", box.name)


def test_a_snapshot_starts_a_clone_with_a_new_identity(old_saves):
    clone = Box(output("sbxctl", "create", "--from", "snapshot", "clone").strip())
    assert clone.output("cat /proc/sys/kernel/hostname") == "clone\n"
    assert_it_goes_on(clone, old_saves.command)
    output("sbxctl", "stop", clone.name)


def test_a_snapshot_gives_up_its_files(old_saves, tmp_path):
    output("sbxctl", "snapshot", "extract", "snapshot", tmp_path)
    assert (tmp_path / "file").read_text() == "file\n"


def test_an_export_is_imported_and_started(old_saves):
    output("sbxctl", "snapshot", "import", "--key-file", old_saves.key, old_saves.export, "copy")
    clone = Box(output("sbxctl", "create", "--from", "copy").strip())
    assert_it_goes_on(clone, old_saves.command)
    output("sbxctl", "stop", clone.name)


def test_a_run_record_reads_the_same(old_run):
    assert (old_run.shown["status"], old_run.shown["exit_code"]) == ("exited", 3)
    assert has_all_of(sbxctl_json("status", "ended"), old_run.shown)
    replay = sbxctl("attach", "ended", old_run.command)
    assert (replay.returncode, replay.stdout, replay.stderr) == (3, "out\n", "err\n")


def test_keys_keep_their_rights_and_stay_revoked(old_keys):
    listed = {key["id"]: key for key in sbxctl_json("key", "list")}
    assert len(old_keys.listed) == 2
    for key in old_keys.listed:
        assert has_all_of(listed[key["id"]], key)
    assert old_keys.good.send("GET", "/v1/sandboxes").status == 200
    assert old_keys.good.send("POST", "/v1/sandboxes", {"vcpus": 2}).status == 403
    assert old_keys.revoked.send("GET", "/v1/sandboxes").status == 401


def test_a_finished_task_keeps_its_output_and_files(old_tasks):
    path = f"/v1/tasks/{old_tasks.finished['id']}"
    assert old_tasks.finished["output"]["stdout"] == "done\n"
    assert has_all_of(old_tasks.api("GET", path), old_tasks.finished)
    assert old_tasks.api("GET", f"{path}/files", path="result") == b"made\n"


def test_a_queued_task_runs_on_an_imported_image_with_its_files_and_secrets(old_tasks):
    assert sbxctl_json("task", "status", old_tasks.queued)["state"] == "queued"
    output("sbxctl", "worker", "resume")
    printed = output("sbxctl", "task", "wait", old_tasks.queued)
    seen = dict(line.split("=", 1) for line in printed.splitlines())
    assert (seen["KEPT"], seen["SEALED"]) == ("imported", "secret")
    assert seen["input"] == f"{seen['uid']}:100644"


def test_the_registry_learns_which_key_made_a_sandbox_and_a_snapshot(old_api_snapshot):
    api, sandbox = old_api_snapshot.api, old_api_snapshot.sandbox
    shown = sbxctl_json("status", sandbox.id)
    assert (shown["name"], shown["key"]) == (sandbox.name, api.key["id"])
    keys = {each["name"]: each.get("key") for each in sbxctl_json("snapshot", "list")}
    assert keys[old_api_snapshot.id] == api.key["id"]
    usage = api("GET", f"{sandbox.path}/usage")
    assert usage["total"]["cpu_seconds"] > 0 and usage["guest_error"] == "old_agent"
