"""Contexts: separate states for `eval`."""

import pytest
from host import ending, finish, output, sbxctl_json, spawned

# A context that starts without the template's Python would spend seconds on importing IPython.
PLAIN = ("--image", "python", "--env", "PYTHONPATH=/tmp/lib")


def plain(box):
    box.output(
        "mkdir /tmp/lib; echo 'raise ModuleNotFoundError(name=__name__)' >/tmp/lib/IPython.py"
    )
    return box


def listed(box):
    return {each["name"]: each for each in sbxctl_json("context", "list", box.name)}


def value(box, context, code, *options):
    answer = box.eval(code, "--context", context, *options)
    assert answer["rc"] == 0, answer
    return answer["value"]


def test_contexts_have_their_own_state_and_folder_and_run_side_by_side(create):
    box = plain(create(*PLAIN))
    assert value(box, "a", "import os; x = 'a'; os.chdir('lib')", "--cwd", "/tmp") is None
    assert box.value("import os; os.chdir('/usr'); 'x' in dir()") is False
    assert value(box, "a", "x, os.getcwd()") == "('a', '/tmp/lib')"
    assert box.value("os.getcwd()") == "/workspace"

    box.output("mkfifo gate")
    with spawned("sbxctl", "eval", "--json", "--context", "a", box.name) as waiting:
        waiting.stdin.write(b"open('/workspace/gate').read(); import signal; signal.pause()")
        waiting.stdin.close()
        waiting.stdin = None
        box.value("open('gate', 'w').close()")
        contexts = listed(box)
        assert (list(contexts), contexts["a"]["cwd"]) == (["a", "default"], "/tmp")
        assert contexts["a"]["execution"] and not contexts["default"]["execution"]
        output("sbxctl", "context", "restart", box.name, "a")
        assert finish(waiting)["status"] == "aborted"

    answer = box.eval("import os; 'x' in dir(), os.getcwd()", "--context", "a")
    assert (answer["value"], answer["variables_kept"]) == ("(False, '/tmp')", True)
    assert sbxctl_json("context", "remove", box.name, "a")["removed"]
    assert not sbxctl_json("context", "remove", box.name, "a")["removed"]
    assert (list(listed(box)), box.output("pgrep -c python3")) == (["default"], "1\n")


def test_bad_names_and_languages_are_refused_and_leave_nothing(python):
    python.eval("")
    for options in (["--context", "a b"], ["--language", "a/b"], ["--language", "x" * 33]):
        assert python.eval("", *options)["reason"] == "bad_request"
    other = python.eval("", "--context", "default", "--language", "bash")
    assert (other["reason"], "runs python" in other["message"]) == ("bad_request", True)
    unknown = python.eval("", "--context", "mine", "--language", "no-such")
    assert ending(unknown) == ("failed", "not_found", 127)
    assert "mine" not in listed(python)


@pytest.mark.vmm
def test_clones_keep_every_context_and_share_no_random_state(create):
    box = plain(create(*PLAIN))
    for context in ("a", "default"):
        value(box, context, f"import random, tempfile; name = '{context}'; tempfile.mktemp()")
    draw = "name, random.random(), tempfile.mktemp()"

    def draws(*options):
        clones = box.fork(2, *options)
        assert list(listed(clones[0])) == ["a", "default"]
        return [[value(clone, name, draw) for clone in clones] for name in ("a", "default")]

    for first, second in draws():
        name, *numbers = first.split()
        assert name == second.split()[0] and not set(numbers) & set(second.split())
    assert all(first == second for first, second in draws("--identical"))


def test_a_template_holds_no_history_and_nothing_of_a_session(create):
    look = """
import glob, os, tempfile, threading
shell = get_ipython()
history = shell.history_manager
files = [name for _, _, names in os.walk(shell.ipython_dir) for name in names if name != 'README']
(len(In), len(Out), history.enabled, files, shell.tempfiles + shell.tempdirs, glob.glob('/tmp/*'),
 threading.active_count(), [name for name in dir() if name in ('numpy', 'pandas', 'plot')])
"""
    box = create("--image", "python")
    answer = box.eval(look, "--context", "first")
    assert (answer["value"], answer["execution_count"]) == ("(2, 0, False, [], [], [], 1, [])", 1)


@pytest.mark.slow
def test_a_loss_is_reported_to_its_own_context_alone(create):
    box = plain(create(*PLAIN))
    pid = value(box, "a", "import os; os.getpid()")
    box.value("kept = 1")
    box.output(f"kill -9 {pid}; while grep -q '^State:.[^Z]' /proc/{pid}/status; do :; done")
    assert box.eval("kept")["variables_kept"]
    assert not box.eval("", "--context", "a")["variables_kept"]

    output("sbxctl", "pause", "--disks-only", box.name)
    output("sbxctl", "resume", box.name)
    assert list(listed(box)) == ["a", "default"]
    assert not box.eval("")["variables_kept"]


@pytest.mark.slow
def test_the_count_of_contexts_is_limited(create):
    box = plain(create(*PLAIN))
    for number in range(32):
        box.eval("import os; os._exit(0)", "--context", f"c{number}")
    assert box.eval("")["reason"] == "over_limit"
    output("sbxctl", "context", "remove", box.name, "c0")
    assert box.value("1") == 1
