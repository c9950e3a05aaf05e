"""Commands in a held sandbox: their streams, their clients and their process trees."""

import base64
import fcntl
import os
import pty
import random
import signal
import termios
from contextlib import ExitStack, contextmanager

import pytest
from host import (
    MIB,
    TIMEOUT,
    ending,
    finish,
    journal,
    output,
    read_until,
    run,
    sbxctl,
    sbxctl_json,
    spawned,
    unit,
)

# These two processes leave the command's session and its process tree.
ESCAPERS = "setsid sleep 7771 & (nohup sleep 7772 &) >/dev/null 2>&1"
COUNT_ESCAPERS = "pgrep -cf '^sleep 777[12]$' || true"
AWAIT_ESCAPERS = f"until [ $({COUNT_ESCAPERS}) = 2 ]; do :; done"


@pytest.mark.quick
@pytest.mark.vmm
def test_steps_share_files_and_processes(box):
    pid = box.output("echo kept >file; sleep 7770 & echo $!").strip()
    assert box.output(f"cat file; ps -o args= {pid}; kill {pid}") == "kept\nsleep 7770\n"


def test_a_background_child_may_go_on_writing(box):
    box.output("mkfifo go done; (cat go; head -c 1M /dev/zero && echo survived >done) &")
    assert box.output("echo >go; cat done") == "survived\n"


@pytest.mark.parametrize(
    "size",
    [
        pytest.param(4 * MIB, marks=pytest.mark.vmm),
        pytest.param(100_000_000, marks=pytest.mark.slow),
    ],
)
def test_what_is_piped_through_cat_comes_back_whole(box, size):
    data = random.Random(size).randbytes(size)
    same = box.output("cat", input=data) == data
    assert same


def test_bytes_are_bytes(box):
    script = r"printf 'a\0b\377\303'; printf '\342\202' >&2; /bin/printf '\254' >&2"
    result = run(*box.command(script), input=b"")
    assert (result.stdout, result.stderr) == (b"a\0b\xff\xc3", "€".encode())

    answer = box.exec(script)
    assert base64.b64decode(answer["stdout_base64"]) == b"a\0b\xff\xc3"
    assert (answer["stdout"][:3], answer["stderr"]) == ("a\0b", "€")
    assert "stderr_base64" not in answer


def test_arguments_arrive_as_they_were_given(box):
    words = ["", "a b", "$HOME", "%i", "--json", "\n", os.fsdecode(b"\xff"), "x" * 100_000]
    printed = output("sbxctl", "exec", box.name, "--", "printf", r"%s\0", *words, input=b"")
    assert printed.split(b"\0")[:-1] == list(map(os.fsencode, words))


def test_a_foreground_reader_that_stalls_loses_nothing_and_holds_up_nobody(box):
    with spawned(*box.command("seq 1000000")) as stalled:
        read_until(stalled.stdout, b"1\n")
        assert box.output("pgrep -c -x seq") == "1\n"
        rest, _ = stalled.communicate(timeout=TIMEOUT)
    same = rest.split() == [b"%d" % n for n in range(2, 1000001)]
    assert same


def test_a_reader_that_leaves_ends_the_command(box):
    pipeline = f"sbxctl exec {box.name} yes | head -1; echo ${{PIPESTATUS[0]}}"
    assert output("bash", "-c", pipeline) == "y\n141\n"
    assert box.output("pgrep -c -x yes || true") == "0\n"


@pytest.mark.quick
def test_attach_gives_the_output_so_far_then_what_follows(box):
    box.output("mkfifo reached go")
    execution = box.detach("echo before; : >reached; cat go; exit 4")
    box.output("cat reached")
    with spawned("sbxctl", "attach", box.name, execution) as process:
        read_until(process.stdout, b"before\n")
        box.output("echo after >go")
        assert process.communicate(timeout=TIMEOUT) == (b"after\n", b"")
        assert process.returncode == 4
    assert sbxctl_json("attach", box.name, execution)["stdout"] == "before\nafter\n"


def test_an_attached_client_neither_blocks_nor_kills_an_execution(box):
    box.output("mkfifo go")
    execution = box.detach("echo up; cat go; head -c 8M /dev/zero")
    attach = ("sbxctl", "attach", box.name, execution)
    with spawned(*attach) as stalled, spawned(*attach) as interrupted:
        for process in (stalled, interrupted):
            read_until(process.stdout, b"up\n")
        interrupted.send_signal(signal.SIGINT)
        interrupted.wait(TIMEOUT)
        box.output(": >go")
        assert ending(sbxctl_json(*attach[1:])) == ("exited", None, 0)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
def test_a_lost_connection_leaves_the_command_running(box, number):
    with spawned(*box.command("mkfifo go; echo up; cat go")) as process:
        read_until(process.stdout, b"up\n")
        process.send_signal(number)
        process.wait(TIMEOUT)
    execution = box.status()["executions"][-1]
    assert execution["status"] == "running"
    box.output("echo on >go")
    assert output("sbxctl", "attach", box.name, execution["id"]) == "up\non\n"


def test_the_last_mebibyte_and_the_status_outlive_the_vm(create):
    box = create()
    execution = box.detach("seq 400000; echo small >&2; exit 9")
    sbxctl("attach", box.name, execution)
    output("sbxctl", "stop", box.name)

    whole = "".join(f"{n}\n" for n in range(1, 400001))
    answer = sbxctl_json("attach", box.name, execution)
    same = answer["stdout"] == whole[-MIB:]
    assert same
    assert (answer["stdout_dropped"], answer["truncated"]) == (len(whole) - MIB, True)
    assert (answer["stderr"], ending(answer)) == ("small\n", ("exited", None, 9))
    assert "dropped" in sbxctl("logs", box.name, execution).stderr
    assert box.status()["executions"][0]["exit_code"] == 9


@pytest.mark.parametrize("count", [8, pytest.param(40, marks=pytest.mark.slow)])
def test_many_executions_run_at_once(box, count):
    with ExitStack() as stack:
        command = box.command("echo up; cat")
        processes = [stack.enter_context(spawned(*command)) for _ in range(count)]
        for process in processes:
            read_until(process.stdout, b"up\n")
        for number, process in reversed(list(enumerate(processes))):
            assert process.communicate(b"%d" % number, TIMEOUT) == (b"%d" % number, b"")


def test_a_cancel_takes_the_whole_tree_and_no_other(box):
    other = box.detach("sleep infinity")
    execution = box.detach(f"{ESCAPERS}; sleep infinity")
    box.output(AWAIT_ESCAPERS)
    assert sbxctl_json("cancel", box.name, execution)["status"] == "aborted"
    assert box.output(COUNT_ESCAPERS) == "0\n"
    assert sbxctl_json("logs", box.name, other)["status"] == "running"
    output("sbxctl", "cancel", box.name, other)


def test_a_timeout_takes_the_whole_tree(box):
    script = f"{ESCAPERS}; {AWAIT_ESCAPERS}; echo both run; sleep infinity"
    # A timeout that comes before the processes have started proves nothing, so it is lengthened.
    for timeout in ("1s", "5s", "1min"):
        answer = box.exec(script, "--timeout", timeout)
        assert (answer["status"], box.output(COUNT_ESCAPERS)) == ("timed_out", "0\n")
        if answer["stdout"]:
            break
    assert answer["stdout"] == "both run\n"


@contextmanager
def on_terminal(*command):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (30, 100))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with spawned(
        *command,
        **streams,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        yield process, ours
    os.close(ours)
    os.close(theirs)


@pytest.mark.quick
@pytest.mark.vmm
def test_a_terminal_with_resize_and_ctrl_c(box):
    script = """
        trap 'stty size' WINCH; trap 'echo caught; exit 5' INT
        sleep infinity & tty; stty size; while :; do wait; done
    """
    with on_terminal(*box.command(script, "--tty")) as (process, terminal):
        assert b"/dev/pts/" in read_until(terminal, b"30 100\r\n")
        termios.tcsetwinsize(terminal, (40, 120))
        read_until(terminal, b"40 120\r\n")
        os.write(terminal, b"\x03")
        # The terminal's echo of the key may come between this word and the end of its line.
        read_until(terminal, b"caught")
        assert process.wait(TIMEOUT) == 5
        assert termios.tcgetattr(terminal)[3] & termios.ICANON
    assert box.exec("test -t 0 || test -t 1")["exit_code"] == 1


def test_a_detached_terminal_can_be_attached_to(box):
    execution = box.detach("echo ready; read -r line; echo got $line", "--tty")
    with on_terminal("sbxctl", "attach", box.name, execution) as (process, terminal):
        read_until(terminal, b"ready\r\n")
        os.write(terminal, b"this\r")
        read_until(terminal, b"got this")
        assert process.wait(TIMEOUT) == 0


def test_an_execution_overrides_the_sandboxs_environment(create, folder):
    (folder / "env").write_bytes(b"\xef\xbb\xbf# note\r\nexport A='from file'\r\nB = b\r\n")
    box = create("--env-file", folder / "env", "--env", "C=c", "--cwd", "/tmp")
    script = "echo $A/$B/$C/$D $PWD"
    assert box.output(script) == "from file/b/c/ /tmp\n"
    options = ("--env", "B=other", "--env", "D", "--cwd", "/")
    assert box.output(script, *options, env=os.environ | {"D": "d"}) == "from file/other/c/d /\n"
    assert box.output(script) == "from file/b/c/ /tmp\n"


def places_that_hold(value, name):
    """Searches the host's files, and all that the host says about the sandbox."""
    folders = ("/run/sbx", "/run/systemd", "/var/lib/sbx/jails", "/var/lib/sbx/runs")
    texts = {
        "status": output("sbxctl", "status", "--json", name) + output("sbxctl", "list"),
        "unit": output("systemctl", "show", unit(name)),
        "journal": str(journal(f"SBX_JOB={name}")),
    }
    search = run("grep", "-rlF", "-D", "skip", value, *folders)
    assert search.returncode in (0, 1), search
    return [place for place, text in texts.items() if value in text] + search.stdout.split()


def test_environment_values_are_write_only(name, job):
    value = f"value-{os.urandom(8).hex()}"
    job(f"Environment=FIRST={value}", "Disk=16M")
    run("systemctl", "start", unit(name), check=True)
    exec_ = ("sbxctl", "exec", "--json", "--env", f"SECOND={value}", name, "--", "sh", "-c")
    # The control: both variables reach the command. The script itself must not hold their value.
    script = 'test -n "$FIRST" && test "$FIRST" = "$SECOND" && sync && cat /proc/cmdline'

    assert value not in output(*exec_, script)
    assert places_that_hold(value, name) == []
    output(*exec_, "echo $FIRST >leak; sync")
    assert places_that_hold(value, name) == [f"/var/lib/sbx/jails/{name}.job/workspace.img"]


def test_json_is_one_object_for_a_failure_too(box):
    with box.running("exit 2") as process:
        keys = set(finish(process))
    wanted = {"status", "reason", "exit_code", "stdout", "stderr", "truncated"}
    assert wanted <= keys
    for arguments in (["no-such-box", "true"], ["--timeout", "soon", box.name, "true"]):
        assert wanted <= set(sbxctl_json("exec", *arguments))
    assert sbxctl_json("attach", box.name, "99999")["reason"] == "no_execution"
