"""The life of the sandbox behind the MCP tools."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import visitor
from building import IMAGES
from caller import Api
from host import SHARED, SNAPSHOTS, TIMEOUT, output, sbxctl, sbxctl_json, vmm_pid
from mcp_client import Http, Stdio, text_of, tool_call
from mcp_results import failure, note_of, shell, success
from sleepers import SMALL, await_sleep, expire_on_paper

DETACHED = {"start_new_session": True, "stderr": subprocess.PIPE}
# The base image has no other server. Perl is in every Debian system.
SERVER = """perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 3000, Listen => 9);
$SIG{PIPE} = "IGNORE";
open(READY, ">/tmp/ready"); close READY;
while ($c = $s->accept) {
    while (<$c>) { last if /^\\r/ }
    print $c "HTTP/1.0 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\nhi"; close $c }'"""


def sandboxes():
    return [box["name"] for box in sbxctl_json("list") if box["name"] not in SHARED]


def checkpoints():
    return sorted(path.name for path in SNAPSHOTS.glob("*/*.snapshot"))


def kill(client):
    """Kills the server as clients do. Its standard error closes once the clean-up is over."""
    os.killpg(client.process.pid, signal.SIGKILL)
    return client.process.stderr.read()


def run_another_server():
    output("sbxctl", "mcp")


def serve(client):
    shell(client, "mkfifo /tmp/ready")
    shell(client, SERVER, background=True)
    shell(client, "cat /tmp/ready")


@pytest.mark.vmm
def test_it_starts_at_the_first_call_goes_back_to_a_checkpoint_and_ends_with_the_client():
    with Stdio(*SMALL) as client:
        failure(client.call("shell"))
        assert sandboxes() == []

        shell(client, "echo good >file; word=before")
        assert success(client.call("checkpoint")) == {"name": "default"}
        shell(client, "rm file; word=after")
        assert success(client.call("restore")) == {"name": "default"}
        assert shell(client, "cat file; echo $word") == "good\nbefore\n"
        assert (len(sandboxes()), len(checkpoints())) == (1, 1)
    assert (client.process.returncode, sandboxes(), checkpoints()) == (0, [], [])


def test_it_sleeps_when_idle_and_ends_in_its_sleep_with_a_killed_client():
    with Stdio(*SMALL, **DETACHED) as client:
        # Both calls are the first.
        for word in ("one", "two"):
            client.send(tool_call("write_file", {"path": word, "content": word}))
        notes = sorted(note_of(client.receive()["result"]) for _ in range(2))
        assert [note[:13] for note in notes] == ["", "A new sandbox"]
        assert shell(client, "cat one two") == "onetwo"
        (name,) = sandboxes()
        serve(client)
        url = urlsplit(text_of(client.call("expose_port", port=3000)))
        success(client.call("checkpoint"))

        output("sbxctl", "update", "--idle", "1s", name)
        await_sleep(name)
        assert kill(client) == b""
    assert (sandboxes(), checkpoints()) == ([], [])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((url.hostname, url.port), TIMEOUT)


@pytest.mark.slow
def test_a_death_is_told_once_and_a_checkpoint_outlives_it():
    with Stdio(*SMALL) as client:
        for word in ("old", "new"):
            shell(client, f"echo {word} >file")
            success(client.call("checkpoint", name="step"))
        assert len(checkpoints()) == 1
        assert "you have step" in failure(client.call("restore", name="other"))

        (name,) = sandboxes()
        os.kill(vmm_pid(name), signal.SIGKILL)
        said = failure(client.call("shell", command="touch ran"))
        assert re.search("is gone.*not a failure of the code.*next call starts.*restore", said)
        success(client.call("restore"))
        assert shell(client, "cat *") == "new\n"


@pytest.mark.slow
def test_the_next_server_removes_what_a_killed_keeper_has_left():
    marked = {"env": os.environ | {"MCP_TEST": "abandoned"}} | DETACHED
    with Stdio(*SMALL, **marked) as client:
        success(client.call("checkpoint"))
        # The control: a sandbox whose client lives is left alone.
        run_another_server()
        assert (len(sandboxes()), len(checkpoints())) == (1, 1)

        for pid in output("pgrep", "--exact", "sbxctl").split():
            if int(pid) != client.process.pid and has_variable(pid, b"MCP_TEST=abandoned"):
                os.kill(int(pid), signal.SIGKILL)
        kill(client)
    assert (len(sandboxes()), len(checkpoints())) == (1, 1)
    run_another_server()
    assert (sandboxes(), checkpoints()) == ([], [])


def has_variable(pid, assignment):
    try:
        return assignment in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_sandbox_with_a_name_is_kept_and_other_options_do_not_get_it():
    # The name is too long to fit in a snapshot's.
    name = "kept-" + "x" * 59
    with Stdio(*SMALL, "--name", name) as client:
        shell(client, "word=kept")
        success(client.call("checkpoint", name="n" * 24))
    with Stdio(*SMALL, "--name", name) as client:
        result = client.call("shell", command="echo $word")
        assert (text_of(result), note_of(result)) == ("kept\n", "")
        assert "you have " + "n" * 24 in failure(client.call("restore", name="other"))
    with Stdio("--name", name) as client:
        assert "made with other options" in failure(client.call("shell", command="true"))
    assert sandboxes() == [name]


def test_a_kept_sandbox_never_brings_one_projects_files_to_another(folder, name):
    first, second = folder / "first", folder / "second"
    first.mkdir()
    second.mkdir()
    options = (*SMALL, "--name", name, "--workspace", ".", "--results", ".")
    with Stdio(*options, cwd=first) as client:
        shell(client, "touch made")
    with Stdio(*options, cwd=second) as client:
        assert "made with other options" in failure(client.call("shell", command="true"))
    with Stdio(*options, cwd=first) as client:
        assert shell(client, "ls") == "made\n"
    assert list(folder.glob("*/*")) == [first / "made"]


def test_results_arrive_even_after_a_kill(folder):
    (folder / "given").write_text("old\n")
    with Stdio(*SMALL, "--workspace", folder, "--results", folder / "out", **DETACHED) as client:
        assert shell(client, "cat given; echo new >given") == "old\n"
        shell(client, "while :; do echo line; sleep 0.01; done >log", background=True)
        assert list((folder / "out").iterdir()) == []
        assert kill(client) == b""
    assert [(folder / path).read_text() for path in ("given", "out/given")] == ["old\n", "new\n"]
    assert sandboxes() == []


@pytest.mark.slow
def test_a_call_wakes_it_and_so_does_fetching_the_results(folder):
    with Stdio(*SMALL, "--idle", "1s", "--results", folder) as client:
        shell(client, "word=kept; touch early")
        success(client.call("checkpoint"))
        shell(client, "touch undone")
        success(client.call("restore"))
        (name,) = sandboxes()
        await_sleep(name)
        shell(client, "touch $word")
        await_sleep(name)
    assert sorted(path.name for path in folder.iterdir()) == ["early", "kept"]
    assert (sandboxes(), checkpoints()) == ([], [])


@pytest.mark.slow
def test_a_user_needs_copy_secrets_for_checkpoints_and_reaches_a_published_port(users, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    alice = {"user": "alice", "group": "alice", "extra_groups": ["sbx"], "cwd": "/"}
    with Stdio(*SMALL, "--secret", "TOKEN", "--publish", "18311:3000", **alice) as client:
        assert re.search("--copy-secrets.*ask the user", failure(client.call("checkpoint")))
        serve(client)
        assert text_of(client.call("expose_port", port=3000)) == "http://127.0.0.1:18311/"
    with Stdio(*SMALL, "--secret", "TOKEN", "--copy-secrets", **alice) as client:
        success(client.call("checkpoint"))
        success(client.call("restore"))
        assert shell(client, "echo $TOKEN") == "secret\n"
    assert (sandboxes(), checkpoints()) == ([], [])


@pytest.mark.slow
def test_a_sandbox_whose_results_cannot_arrive_is_not_removed(folder):
    with Stdio(*SMALL, "--results", folder, **DETACHED) as client:
        shell(client, "truncate -s 1G huge")
        client.process.stdin.close()
        assert b"was not stopped" in client.process.stderr.read()
    run_another_server()
    assert (client.process.returncode, len(sandboxes())) == (125, 1)


def test_wrong_options_are_refused_at_once_and_a_failed_start_is_explained():
    assert "name a folder that you can read" in sbxctl("mcp", "--workspace", "/missing").stderr
    assert "not kept" in sbxctl("mcp", "--name", "mcp-tmp-mine").stderr
    with Stdio("--image", "missing") as client:
        said = failure(client.call("shell", command="true"))
        assert re.search("missing.*Your code is not at fault.*tell the user", said)
    assert client.process.returncode == 0


@pytest.fixture
def data_image():
    """Only the name decides the choice. So where data is not built, base stands in for it."""
    link = IMAGES / "data"
    if link.exists():
        yield
        return
    link.symlink_to((IMAGES / "base").readlink())
    yield
    link.unlink()


def test_it_uses_data_where_that_is_built(configure, data_image):
    configure("[Sandbox]\nImage=\n")
    with Stdio(*SMALL) as client:
        name = shell(client, "hostname").strip()
        assert sbxctl_json("status", name)["image"] == "data"


@pytest.mark.slow
@pytest.mark.image("dev")
def test_it_uses_dev_where_that_is_built_unless_the_admin_has_chosen(configure, folder):
    with Stdio("--workspace", folder) as client:
        assert "A shell and core tools" in note_of(client.call("shell", command="true"))
    configure("[Sandbox]\nImage=\n")
    with Stdio("--workspace", folder) as client:
        assert "C and C++ compilers" in note_of(client.call("shell", command="true"))
        assert text_of(client.call("run_code", code="6 * 7", language="javascript")) == "42\n"


def test_over_http_it_has_checkpoints_and_previews_and_ends_with_its_session():
    api = Api.with_key("--max-rate", "100000")
    client = Http(api, memory_mib=128, disk_mib=16).initialize()
    assert "A new sandbox" in note_of(client.call("checkpoint", name="empty"))
    serve(client)
    with visitor.listener():
        url = urlsplit(text_of(client.call("expose_port", port=3000)))
        preview = {"origin": f"http://{url.netloc}", "token": url.query.partition("=")[2]}
        assert visitor.Visitor(preview)("/").body == b"hi"
    success(client.call("restore"))
    assert shell(client, "ls /tmp/ready 2>/dev/null | wc -l") == "0\n"

    (sandbox,) = api("GET", "/v1/sandboxes")["data"]
    os.kill(vmm_pid(sandbox["name"]), signal.SIGKILL)
    assert "not a failure of the code" in failure(client.call("shell", command="true"))
    assert "A new sandbox" in note_of(client.call("shell", command="true"))
    client.end()
    assert (sandboxes(), checkpoints()) == ([], [])


@pytest.mark.slow
def test_over_http_a_client_that_never_returns_leaves_nothing():
    api = Api.with_key()
    client = Http(api, memory_mib=128, disk_mib=16)
    success(client.call("checkpoint"))
    (sandbox,) = api("GET", "/v1/sandboxes")["data"]
    output("sbxctl", "update", "--idle", "1s", sandbox["name"])
    await_sleep(sandbox["name"])
    (record,) = SNAPSHOTS.glob(f"*/{sandbox['name']}.paused/snapshot.json")
    sleep = api("GET", f"/v1/sandboxes/{sandbox['id']}")["sleep"]
    assert sleep["until"] - record.stat().st_mtime < 3700

    expire_on_paper(sandbox["name"])
    # With nothing left to wait for, the service exits.
    output("systemctl", "restart", "--wait", "sbx-sleep.service")
    assert (sandboxes(), checkpoints()) == ([], [])


@pytest.mark.slow
def test_a_command_near_the_end_of_a_keys_ttl_still_runs():
    api = Api.with_key("--max-ttl", "20s")
    client = Http(api, memory_mib=128, disk_mib=16).initialize()
    shell(client, "word=kept")
    for _ in range(2):
        assert "timeout of 10s" in failure(client.call("shell", command="sleep infinity"))
    assert shell(client, "echo $word") == "kept\n"
    client.end()
