"""Signals, an execution's pid and figures, and the options for its input and output."""

import os
import signal

import pytest
from host import MIB, ending, output, sbxctl, sbxctl_json


def start(box, script):
    """Returns the id of a detached script, once that has written to the FIFO `ready`."""
    box.output("rm -f ready; mkfifo ready")
    execution = box.detach(script)
    box.output(": <ready")
    return execution


def kill(box, execution, *options):
    assert sbxctl_json("kill", *options, box.name, execution)["sent"]
    return sbxctl_json("attach", box.name, execution)


@pytest.mark.quick
def test_a_signal_gives_the_ending_that_the_process_has(box):
    answer = kill(box, start(box, ": >ready; exec sleep 1000"))
    assert (ending(answer), answer["signal"]) == (("exited", "signal", 143), signal.SIGTERM)

    handling = "trap 'echo handled; exit 5' RTMIN+1; : >ready; while :; do :; done"
    execution = start(box, handling)
    assert sbxctl_json("kill", "--signal", "sigstop", box.name, execution)["status"] == "running"
    output("sbxctl", "kill", "-s", signal.SIGCONT.value, box.name, execution)
    answer = kill(box, execution, "--signal", "RTMIN+1")
    assert (ending(answer), answer["stdout"]) == (("exited", None, 5), "handled\n")

    assert not sbxctl_json("kill", box.name, execution)["sent"]
    assert sbxctl_json("kill", box.name, 99999)["reason"] == "no_execution"
    assert sbxctl_json("kill", "--signal", "65", box.name, execution)["reason"] == "bad_request"


def test_a_signal_reaches_every_process_or_the_first_alone(box):
    # The child has a session of its own, and then says that it is ready.
    script = """trap : TERM; setsid sh -c ': >ready; exec sleep 1000' & child=$!
        wait $child; kill -USR1 $child; wait $child; kill -l $?"""
    assert kill(box, start(box, script), "--kill-whom", "main")["stdout"] == "USR1\n"
    script = "trap : TERM; setsid sh -c ': >ready; exec sleep 1000'; kill -l $?"
    assert kill(box, start(box, script))["stdout"] == "TERM\n"


def test_the_pid_is_known_at_once_and_running_executions_are_listed(box):
    script = "echo $$; exec sleep 1000"
    plain = box.exec(script, "--detach", "-e", "A=b", "--cwd", "/tmp")
    assert box.output(f"ps -o ppid= {plain['pid']}").strip().isdigit()
    (listed,) = (each for each in sbxctl_json("ps", box.name) if each["id"] == plain["id"])
    assert [listed[key] for key in ("pid", "argv", "environment", "cwd")] == [
        plain["pid"],
        ["bash", "-c", script],
        ["A=b"],
        "/tmp",
    ]
    (stored,) = (each for each in box.status()["executions"] if each["id"] == plain["id"])
    assert stored["pid"] == plain["pid"] and "environment" not in stored
    output("sbxctl", "cancel", box.name, plain["id"])

    answer = box.exec("echo $$")
    assert answer["stdout"] == f"{answer['pid']}\n"


def test_the_list_holds_no_secret_and_survives_a_pause(create):
    box = create()
    plain = box.exec("sleep 1000", "--detach", "-e", "A=b")
    box.exec("sleep 1000", "--detach", "--secret", "S=hush")
    before = sbxctl_json("ps", box.name)
    assert [each.get("environment") for each in before] == [["A=b"], None]
    output("sbxctl", "pause", box.name)
    output("sbxctl", "resume", box.name)
    for key in ("pid", "argv", "environment"):
        assert [each.get(key) for each in sbxctl_json("ps", box.name)] == [
            each.get(key) for each in before
        ]
    assert kill(box, plain["id"], "-s", "KILL")["signal"] == signal.SIGKILL


def test_the_figures_are_those_of_all_of_one_executions_processes(box):
    large = box.exec("head -c 40M /dev/zero | tail -c 32M | wc -c; times")
    small = box.exec("true")
    assert 32 * MIB < large["memory_peak_bytes"] < 64 * MIB
    assert 0 < small["memory_peak_bytes"] < 8 * MIB
    childrens_user_time = float(large["stdout"].split()[3].removeprefix("0m").rstrip("s"))
    assert large["cpu_usec"] >= childrens_user_time * 1e6
    assert 0 < small["cpu_usec"] < large["cpu_usec"]


def test_an_execution_can_wait_until_its_output_is_closed(box):
    late = (
        "(while grep -qs '^State:.[^Z]' /proc/$$/status; do :; done; sleep 0.2; echo late) & exit 3"
    )
    answer = box.exec(late, "--wait-for-output")
    assert (ending(answer), answer["stdout"]) == (("exited", None, 3), "late\n")
    assert box.exec("sleep 1000 &", "--wait-for-output", "--timeout", "0.5s")["rc"] == 124


def test_the_options_for_standard_input(box):
    reading, writing = os.pipe()
    os.write(writing, b"for the next reader")
    os.close(writing)
    with open(reading, "rb") as source:
        assert box.output("cat", "-n", input=None, stdin=source) == b""
        assert source.read() == b"for the next reader"

    assert box.output("cat", "-i", input="passed") == "passed"
    assert box.output("[[ -t 0 ]] && echo terminal", "-it").endswith("terminal\n")
    assert box.output("cat; echo ended", "-nt") == "ended\n"
    for refused in ("-in", "-ie", "-ix"):
        assert sbxctl(*box.command("true", refused)[1:]).returncode == 125
