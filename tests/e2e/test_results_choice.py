"""Results that report deletions, and results from a folder other than /workspace."""

import pytest
from caller import Api, read_tar
from host import events, output, run, sbxctl, sbxctl_json, unit

FILES = ("kept", "gone", "moved", "to-folder", "old/a", "old/deep/b", "sub/kept", "sub/gone")
CHANGE = "rm -r gone old sub/gone to-folder; mkdir to-folder; mv moved to-folder; echo new >sub/new"
DELETED = ["gone", "moved", "old/", "sub/gone", "to-folder"]


@pytest.fixture
def project(folder):
    for name in FILES:
        (folder / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "project" / name).write_text(name)
    return folder / "project"


def files_in(top):
    return sorted(str(path.relative_to(top)) for path in top.rglob("*") if path.is_file())


@pytest.mark.quick
def test_deletions_are_reported_and_applied_only_on_request(create, project, folder):
    box = create("--workspace", project)
    out = ("--results", folder / "out")
    assert "deleted" not in box.exec(CHANGE, *out)["results"]
    report = box.exec("true", *out, "--results-deletions=report")["results"]
    assert (report["deleted"], report["deleted_count"], report["complete"]) == (DELETED, 5, True)

    # The inventory goes with the disk. This sandbox's folder is below the workspace.
    (clone,) = box.fork()
    options = ("--results", project / "sub", "--results-from=sub", "--results-deletions=report")
    result = run(*clone.command("true", *options))
    assert (result.returncode, result.stderr) == (0, "sbxctl: deleted: gone\n")
    assert files_in(project) == sorted([*FILES, "sub/new"])

    (project / "old/mine").write_text("The sandbox never had this.")
    applied = sbxctl_json("stop", "--results", project, "--results-deletions=apply", box.name)
    assert (applied["rc"], applied["results"]["skipped"]) == (0, 1), applied
    assert files_in(project) == ["kept", "old/mine", "sub/kept", "sub/new", "to-folder/moved"]


def test_results_come_from_any_folder(create, folder):
    box = create("--user", "root")

    def results(path, script="true"):
        out = folder / path.replace("/", "-")
        options = ("--results", out, "--results-from", path, "--results-deletions=report")
        report = box.exec(script, *options)["results"]
        return report["complete"], files_in(out), report.get("deleted"), report["skipped"]

    script = "cd /usr/share; rm -r base-files common-licenses/GPL; echo new >common-licenses/new"
    expected = ["base-files/", "common-licenses/GPL"]
    complete, files, deleted, skipped = results("/usr/share", script)
    assert (complete, files, sorted(deleted), skipped) == (
        True,
        ["common-licenses/new"],
        expected,
        0,
    )
    assert results("/usr/sbin") == (True, [], [], 0)
    assert results("/dev/shm", "echo new >/dev/shm/new") == (True, ["new"], [], 0)
    assert results("link", "ln -s /tmp link; echo new >/tmp/new") == (True, ["new"], [], 0)
    assert results("/absent") == (False, [], None, 0)
    refused = sbxctl("exec", "--results-from", "/tmp", box.name, "true")
    assert (refused.returncode, "--results DIR" in refused.stderr) == (125, True)

    # The image is not at hand after the VM's death, so its deletions are not known.
    crash = "sync; echo c >/proc/sysrq-trigger"
    assert results("/usr/../usr/share/", crash) == (False, ["common-licenses/new"], [], 0)


def test_salvaged_deletions_are_reported_and_never_applied(project):
    options = ("--workspace", project, "--results", project, "--results-deletions=apply")
    script = "rm -r gone old; sync; echo c >/proc/sysrq-trigger"
    report = sbxctl_json("run", "--user=root", *options, "--", "sh", "-c", script)["results"]
    assert (report["salvaged"], report["deleted"]) == (True, ["gone", "old/"])
    assert (report["complete"], files_in(project)) == (False, sorted(FILES))


def test_a_job_file_and_a_task_choose_their_results(project, name, job):
    lines = (f"Workspace={project}", f"Exec=sh -c '{CHANGE}'", "ResultsFrom=sub")
    job(*lines, f"Results={project}/sub", "ResultsDeletions=apply")
    output("systemctl", "start", "--wait", unit(name))
    assert files_in(project / "sub") == ["kept", "new"]
    assert sbxctl_json("status", name)["results"]["deleted"] == ["gone"]
    assert "Removed 1" in events(name, "results")[0]["MESSAGE"]
    job(*lines)
    assert run("systemctl", "start", unit(name)).returncode != 0
    assert "Results=" in sbxctl_json("status", name)["message"]

    api = Api.with_key()
    inputs = [{"path": path, "content": path} for path in FILES]
    task = api.submit(CHANGE, files=inputs, results_from="sub", results_deletions="report")
    assert api.wait(task)["results"]["deleted"] == ["gone"]
    assert read_tar(api("GET", f"/v1/tasks/{task}/archive")) == {"new": b"new\n"}
