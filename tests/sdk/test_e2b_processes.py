"""Processes and terminals through sbx-e2b, in the details of envd's protocol."""

import hashlib

import pytest
from envd import Envd, as_user, encoded, frame
from host import output

pytestmark = pytest.mark.image("dev")

KILL = {"signal": "SIGNAL_SIGKILL"}
INVALID = (400, "invalid_argument")


@pytest.fixture(scope="module")
def envd(e2b_sandbox):
    return Envd(e2b_sandbox)


def stdin(data):
    return {"input": {"stdin": encoded(data)}}


def test_an_end_is_worded_as_envd_does(envd):
    failed = envd.start("echo out; echo err >&2; exit 3").finish()
    assert (failed.stdout, failed.stderr, failed.error) == (b"out\n", b"err\n", None)
    assert failed.end == {
        "exitCode": 3,
        "exited": True,
        "status": "exit status 3",
        "error": "exit status 3",
    }

    killed = envd.start("kill -TERM $$").finish().end
    assert (killed["exitCode"], killed["exited"], killed["status"]) == (
        -1,
        False,
        "signal: terminated",
    )

    missing = envd.stream("Start", {"process": {"cmd": "no-such-program"}}).finish()
    assert missing.end["exitCode"] == 127 and b"command not found" in missing.stderr

    late = envd.start("sleep 1000", {"Connect-Timeout-Ms": "100"}).finish()
    assert (late.end, late.error["code"]) == (None, "deadline_exceeded")
    # A timeout beyond the key's ceiling is shortened, and is no reason to refuse the command.
    assert envd.output("echo ran", {"Connect-Timeout-Ms": "9999999999"}) == "ran\n"


def test_a_command_starts_at_its_users_home(envd):
    assert envd.output("pwd; id -un") == "/home/user\nuser\n"
    assert envd.output("pwd; id -un; mkdir -p below", as_user("root")) == "/root\nroot\n"
    for folder in ("below", "~/below", "/root/below"):
        message = {"process": {"cmd": "pwd", "cwd": folder}}
        assert (
            envd.stream("Start", message, headers=as_user("root")).finish().stdout
            == b"/root/below\n"
        )


def test_a_bad_start_is_refused_before_any_event(envd):
    true = {"cmd": "true"}
    for messages, headers, code in (
        ([{"process": true | {"cwd": "missing"}}], {}, "invalid_argument"),
        ([{"process": true | {"cwd": "/"}}], as_user("nobody-here"), "unauthenticated"),
        ([{"process": true}], as_user("no name"), "unauthenticated"),
        ([{"process": true | {"args": [1]}}], {}, "invalid_argument"),
        ([{"process": true | {"envs": {"A=B": "c"}}}], {}, "invalid_argument"),
        ([{"process": true, "pty": {"size": {"rows": 70000}}}], {}, "invalid_argument"),
        ([{"process": true}], {"Connect-Timeout-Ms": "soon"}, "invalid_argument"),
        ([{}], {}, "invalid_argument"),
        ([], {}, "invalid_argument"),
        ([{"process": true}] * 2, {}, "invalid_argument"),
        ([frame({"process": true})[:-1]], {}, "invalid_argument"),
        ([b"\0\x7f\0\0\0"], {}, "resource_exhausted"),
    ):
        stream = envd.stream("Start", *messages, headers=headers)
        assert (list(stream), stream.error["code"]) == ([], code), (messages, stream.error)
    assert envd.failure("List", b"", {"Content-Type": "application/proto"}) == (
        501,
        "unimplemented",
    )


def test_input_arrives_in_order_by_pid_or_by_tag(envd):
    large = bytes(range(256)) * 2000
    summing = envd.start("exec sha256sum", stdin=True, tag="sum")
    by_pid, by_tag = summing.started(), {"process": {"tag": "sum"}}

    config = {"cmd": "sh", "args": ["-c", "exec sha256sum"], "envs": {}}
    assert (
        by_pid["process"] | {"tag": "sum", "config": config} in envd.expect("List", {})["processes"]
    )
    envd.expect("SendInput", by_pid | stdin(large))
    pieces = [{"start": by_tag}, {"data": stdin(b"a")}, {"keepalive": {}}, {"data": stdin(b"b")}]
    assert list(envd.stream("StreamInput", *pieces)) == [{}]
    assert envd.failure("SendInput", by_pid | {"input": {"pty": "eA=="}}) == INVALID
    assert envd.failure("Update", by_pid | {"pty": {}}) == INVALID
    envd.expect("CloseStdin", by_tag)

    assert summing.finish().stdout.split()[0].decode() == hashlib.sha256(large + b"ab").hexdigest()
    assert envd.failure("SendInput", by_pid | stdin(b"late")) == (404, "not_found")


def test_the_end_waits_for_the_output_unless_the_process_is_killed(envd):
    assert (
        envd.output(
            "(while kill -0 $$ && ! grep -q zombie /proc/$$/status; do :; done; echo late) &"
        )
        == "late\n"
    )

    waiting = envd.start(
        "sleep 1000 & echo $! >/tmp/child; echo; wait", {"Keepalive-Ping-Interval": "1"}
    )
    process = waiting.started()
    while "data" not in next(waiting)["event"]:
        pass
    assert next(waiting) == {"event": {"keepalive": {}}}
    assert envd.failure("SendInput", process | stdin(b"x")) == INVALID
    envd.expect("SendSignal", process | KILL)
    assert waiting.finish().end["status"] == "signal: killed"
    # What it had started in the background is still there.
    envd.output("kill $(cat /tmp/child)")


def test_a_command_waits_for_a_slow_client_but_not_for_one_that_has_left(envd):
    size = 12 << 20
    slow = envd.start(f"head -c {size} /dev/zero; touch /tmp/slow-ended")
    left = envd.start(f"head -c {size} /dev/zero; touch /tmp/left-ended")
    left.started()
    left.close()

    # The first began sooner, so it would have ended by now if nothing held it back.
    envd.output("until test -e /tmp/left-ended; do sleep 0.1; done; test ! -e /tmp/slow-ended")
    slow.finish()
    assert (slow.error, len(slow.stdout), slow.end["exitCode"]) == (None, size, 0)


def test_processes_and_watchers_outlive_a_restart_of_the_front(envd):
    envd.expect("MakeDir", {"path": "/tmp/restart"})
    watcher = envd.expect("CreateWatcher", {"path": "/tmp/restart"})
    script = "echo early; read word; mkdir /tmp/restart/$word; stty size; exit 7"
    first = envd.start(script, pty={"size": {"rows": 10, "cols": 20}})
    process = first.started()
    assert "pty" in next(first)["event"]["data"]

    output("systemctl", "restart", "sbx-e2b.service")
    first.close()

    second = envd.stream("Connect", process)
    assert second.started() == process
    envd.expect("Update", process | {"pty": {"size": {"rows": 30, "cols": 100}}})
    assert envd.failure("CloseStdin", process) == INVALID
    envd.expect("SendInput", process | {"input": {"pty": encoded(b"after\n")}})
    second.finish()
    assert (second.pty.split(), second.end["exitCode"]) == ([b"after", b"30", b"100"], 7)
    assert envd.expect("GetWatcherEvents", watcher)["events"] == [
        {"name": "after", "type": "EVENT_TYPE_CREATE"}
    ]
    envd.expect("RemoveWatcher", watcher)


def test_a_client_is_told_of_a_lack_of_memory_and_of_a_vm_that_is_taken_away(e2b):
    with e2b.sandbox() as sandbox:
        envd = Envd(sandbox)
        waiting = envd.start("sleep 1000")
        waiting.started()

        # Filling all of the guest's memory would take long, so the command lowers its own limit.
        limit = "echo 16M >/sys/fs/cgroup/$(cut -d: -f3 /proc/self/cgroup)/memory.max"
        starved = envd.start(f"{limit}; tail /dev/zero", as_user("root")).finish()
        assert (starved.end["exitCode"], starved.end["status"]) == (-1, "signal: killed")
        assert (
            "ran out of memory" in starved.end["error"] and b"ran out of memory" in starved.stderr
        )

        e2b.expect(204, "DELETE", f"/sandboxes/{sandbox['sandboxID']}")
        failure = waiting.finish().error
        assert failure["code"] == "unavailable"
        assert (
            "was not found" in failure["message"]
            and "not a failure of the code" in failure["message"]
        )


@pytest.mark.slow
def test_a_process_is_followed_again_after_a_pause(e2b):
    with e2b.sandbox() as sandbox:
        envd, path = Envd(sandbox), f"/sandboxes/{sandbox['sandboxID']}"
        first = envd.start("read line; head -c 3M /dev/zero; exit 4", stdin=True)
        process = first.started()

        e2b.expect(204, "POST", f"{path}/pause")
        assert "paused" in first.finish().error["message"]
        assert envd.failure("List", {}) == (502, "unavailable")
        e2b.expect(201, "POST", f"{path}/connect", {"timeout": 3600})

        second = envd.stream("Connect", process)
        second.started()
        envd.expect("SendInput", process | stdin(b"\n"))
        assert (len(second.finish().stdout), second.end["exitCode"]) == (3 << 20, 4)
        # A client that comes just after the end still learns the code.
        assert envd.stream("Connect", process).finish().end["exitCode"] == 4
