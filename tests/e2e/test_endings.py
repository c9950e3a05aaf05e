"""Every status and reason, each from a real VM. host_oom needs a whole kernel: see test_limits."""

import os
import signal

import pytest
from host import (
    await_end,
    ending,
    events,
    finish,
    leftovers,
    output,
    read_until,
    run,
    sbxctl,
    sbxctl_json,
    show,
    spawned,
    unit,
    vmm_pid,
)

NOT_AT_FAULT = "not a failure of the code"
ON_EACH_VMM = pytest.mark.vmm


@pytest.mark.quick
@pytest.mark.smoke
@pytest.mark.parametrize(
    ("script", "expected", "exit_code"),
    [
        ("true", ("exited", None, 0), 0),
        pytest.param("exit 125", ("exited", None, 125), 125, marks=ON_EACH_VMM),
        ("exit 137", ("exited", None, 137), 137),
        ("kill -KILL $$", ("exited", "signal", 137), 137),
        ("kill -SEGV $$", ("exited", "signal", 139), 139),
    ],
)
def test_the_codes_own_answer(box, script, expected, exit_code):
    answer = box.exec(script)
    assert (ending(answer), answer["exit_code"]) == (expected, exit_code)
    assert (answer["stdout"], answer["stderr"], answer["truncated"]) == ("", "", False)


@pytest.mark.parametrize(
    ("arguments", "reason", "code"),
    [
        (["--", "no-such-program"], "not_found", 127),
        (["--", "/etc/passwd"], "not_executable", 126),
        (["--cwd", "/nowhere", "--", "true"], "bad_directory", 126),
        (["--user", "nobody-here", "--", "true"], "unknown_user", 126),
        (["--user", "4294967295", "--", "true"], "unknown_user", 126),
        (["--user", "4294967296", "--", "true"], "unknown_user", 126),
    ],
)
def test_a_command_that_cannot_start(box, arguments, reason, code):
    answer = sbxctl_json("exec", box.name, *arguments)
    assert (ending(answer), answer["exit_code"]) == (("failed", reason, code), None)


def test_a_script_saved_with_crlf_is_explained(box):
    box.output(r"printf '#!/bin/sh\r\ntrue\r\n' >script; chmod +x script")
    assert "CRLF" in sbxctl("exec", box.name, "./script").stderr


@pytest.mark.quick
@pytest.mark.vmm
def test_a_timeout(box):
    answer = box.exec("trap '' TERM; sleep infinity", "--timeout", "300ms")
    assert (ending(answer), answer["exit_code"]) == (("timed_out", None, 124), None)
    assert "--timeout" in answer["message"]


def test_out_of_memory_even_if_the_shell_would_go_on(box):
    answer = box.exec("tail /dev/zero; echo carried on")
    assert (ending(answer), answer["stdout"]) == (("out_of_memory", None, 137), "")
    assert "--memory" in answer["message"]
    assert ending(box.exec("true")) == ("exited", None, 0)


@pytest.mark.smoke
def test_a_full_disk_is_reported_whatever_the_exit_code(create):
    box = create("--cold", "--disk", "16M")
    for place in ("/tmp", "/workspace"):
        answer = box.exec(f"cat /dev/zero >{place}/big; rm {place}/big")
        assert ending(answer) == ("exited", "disk_full", 0)
        assert "--disk" in answer["message"]
        assert ending(box.exec(f"head -c 8M /dev/zero >{place}/fits")) == ("exited", None, 0)
    assert "disk_full" in run(*box.command("cat /dev/zero >big; true")).stderr


def test_a_host_disk_that_fills_is_not_blamed_on_the_code(configure, small_disk, create):
    configure("[Host]\nKeepFree=0\nDiskOvercommit=infinity\n")
    small_disk("/var/lib/sbx/jails", "24M")
    answer = create().exec("head -c 64M /dev/zero >big; sync; true")
    assert ending(answer) == ("exited", "disk_full", 0)
    assert "host's own disk" in answer["message"]


def test_ctrl_c_aborts(box):
    with box.running("sleep infinity") as process:
        process.send_signal(signal.SIGINT)
        answer = finish(process)
    assert ending(answer) == ("aborted", None, 130)
    assert "not at fault" in answer["message"]


def test_ctrl_c_during_boot_leaves_nothing(name):
    follow = ("journalctl", "-f", "-n", "all", "-o", "cat", "-u", unit(name))
    command = ("sbxctl", "run", "--json", "--name", name, "--", "sleep", "infinity")
    with spawned(*follow) as log, spawned(*command) as process:
        read_until(log.stdout, b"Starting")
        process.send_signal(signal.SIGINT)
        assert ending(finish(process)) == ("aborted", None, 130)
    assert (show(name, "ActiveState"), leftovers(name)) == ("inactive", [])


def test_the_ttl_takes_a_running_command():
    answer = sbxctl_json("run", "--ttl", "3s", "--timeout", "infinity", "--", "sleep", "infinity")
    assert (ending(answer), answer["exit_code"]) == (("vanished", "ttl", 125), None)
    assert NOT_AT_FAULT in answer["message"]
    assert "--ttl" in answer["message"]


def test_whoever_comes_back_to_a_reclaimed_sandbox_is_told_why(create):
    box = create("--idle", "100ms")
    await_end(box.name)
    answer = box.exec("true")
    assert ending(answer) == ("vanished", "idle", 125)
    assert NOT_AT_FAULT in answer["message"]
    assert "vanished (idle)" in sbxctl("cp", f"{box.name}:file", "/tmp").stderr


@pytest.mark.quick
@pytest.mark.vmm
def test_stopping_gives_the_guest_no_say(create):
    box = create()
    # The control: the script signals itself once, and that notice does show.
    script = "trap 'echo hook' TERM HUP INT PWR; kill $$; : >armed; sleep infinity & wait"
    with box.running(script) as process:
        box.output("until test -e armed; do :; done")
        output("systemctl", "stop", unit(box.name))
        answer = finish(process)
    assert (ending(answer), answer["stdout"]) == (("vanished", "stopped", 125), "hook\n")
    assert NOT_AT_FAULT in answer["message"]
    assert not leftovers(box.name)


@pytest.mark.parametrize(
    ("script", "cause", "console"),
    [
        pytest.param("echo c >/proc/sysrq-trigger", "panicked", "Kernel panic", marks=ON_EACH_VMM),
        pytest.param("echo b >/proc/sysrq-trigger", "rebooted", "Resetting", marks=ON_EACH_VMM),
        pytest.param("echo o >/proc/sysrq-trigger", "powered off", "reboot: ", marks=ON_EACH_VMM),
        ("kill -KILL $PPID", "agent", "the agent ended"),
    ],
    ids=["panic", "reboot", "poweroff", "agent"],
)
def test_a_guest_that_goes_down_is_no_success(name, script, cause, console):
    script = f"dmesg -n 7; {script}; sleep infinity"
    answer = sbxctl_json("run", "--name", name, "--user", "root", "--", "sh", "-c", script)
    assert ending(answer) == ("vanished", "vm_died", 125)
    assert cause in answer["message"]
    assert any(console in record["MESSAGE"] for record in events(name, "console"))
    assert not leftovers(name)


@pytest.mark.vmm
@pytest.mark.parametrize("victim", ["vmm", "supervisor"])
def test_a_killed_host_process_is_no_failure_of_the_code(create, victim):
    box = create()
    with box.running("sleep infinity") as process:
        pid = vmm_pid(box.name) if victim == "vmm" else int(show(box.name, "MainPID"))
        os.kill(pid, signal.SIGKILL)
        answer = finish(process)
    assert ending(answer) == ("vanished", "vm_died", 125)
    assert NOT_AT_FAULT in answer["message"]
    record = await_end(box.name)
    assert (record["reason"], leftovers(box.name)) == ("vm_died", [])
    assert "running" not in [execution["status"] for execution in record["executions"]]
    assert len(events(box.name, "ended")) == 1


def test_a_guest_that_never_answers_has_failed(configure, name):
    configure("[Host]\nBootTimeout=20ms\n")
    answer = sbxctl_json("run", "--name", name, "--", "true")
    assert ending(answer) == ("failed", "boot_failed", 125)
    assert "never ran" in answer["message"]


@pytest.mark.vmm
def test_a_guest_that_cannot_boot_shows_its_console(name, job, folder):
    job("Cold=yes")
    (folder / "empty").touch()
    programs = "/usr/libexec/sbx/guest.cpio"
    run("mount", "--bind", folder / "empty", programs, check=True)
    try:
        assert run("systemctl", "start", unit(name)).returncode != 0
    finally:
        run("umount", programs, check=True)
    (ended,) = events(name, "ended")
    assert (ended["SBX_STATUS"], ended["SBX_REASON"]) == ("failed", "boot_failed")
    assert any("Kernel panic" in record["MESSAGE"] for record in events(name, "console"))


def test_the_host_keeps_a_timeout_that_the_agent_ignores(configure, create):
    configure("[Host]\nAgentTimeout=1h\n")
    box = create("--user", "root")
    answer = box.exec("kill -STOP $PPID; sleep infinity", "--timeout", "2s")
    assert ending(answer) == ("timed_out", None, 124)


def test_a_guest_that_stops_answering_is_ended(configure, create):
    configure("[Host]\nAgentTimeout=3s\n")
    answer = create("--user", "root").exec("kill -STOP $PPID")
    assert ending(answer) == ("vanished", "vm_died", 125)
    assert "stopped answering" in answer["message"]
