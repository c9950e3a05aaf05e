"""Kept shells: a bash that keeps its state from one call to the next."""

import json
import random
from contextlib import ExitStack

import pytest
from caller import Api, ended
from host import await_end, ending, finish, output, sbxctl, sbxctl_json, spawned

SHELLS_MAX = 32
SUCCEEDED = ("exited", None, 0)
TIMED_OUT = ("timed_out", None, 124)


class Shell:
    def __init__(self, box, name):
        self.box, self.name = box, name

    def words(self, text, *options):
        return ["exec", "--shell", self.name, *options, self.box.name, "--", text]

    def call(self, text, *options, **more):
        return sbxctl_json(*self.words(text, *options), **more)

    def output(self, text, *options, **more):
        """The call must succeed, in a shell that has kept its state."""
        answer = self.call(text, *options, **more)
        assert (ending(answer), answer["state_lost"]) == (SUCCEEDED, False), answer
        return answer["stdout"]

    def start(self, text):
        """Returns the id of a call whose text is known to run."""
        self.box.output("rm -f gate; mkfifo gate")
        execution = self.call(f": >/workspace/gate; {text}", "--detach")["id"]
        self.box.output(": <gate")
        return execution

    def close(self):
        return json.loads(output("sbxctl", "shell", "close", "--json", self.box.name, self.name))[
            "closed"
        ]


@pytest.fixture
def shell(box, name):
    made = Shell(box, name)
    yield made
    made.close()


def shells(box):
    return json.loads(output("sbxctl", "shell", "list", "--json", box.name))


def await_death(box, pid):
    box.output(f"while grep -qs '^State:.[^Z]' /proc/{pid}/status; do :; done")


@pytest.mark.quick
@pytest.mark.smoke
def test_it_keeps_its_state_and_each_call_is_an_execution(shell):
    shell.output("cd /tmp; x=1; declare y=2; export z=3; f() { echo f$1; }; alias a='echo alias'")
    answer = shell.call("pwd; echo $x $y; printenv z; f 4; a; echo oops >&2; (exit 7)")
    assert (ending(answer), answer["stdout"], answer["stderr"]) == (
        ("exited", None, 7),
        "/tmp\n1 2\n3\nf4\nalias\n",
        "oops\n",
    )
    assert (answer["shell"], answer["state_lost"]) == (shell.name, False)
    assert shell.output("echo $? $$") == f"7 {answer['pid']}\n"
    assert output("sbxctl", "logs", shell.box.name, answer["id"]) == answer["stdout"]
    assert output("sbxctl", *shell.words("echo"), "two", "words") == "two words\n"


AWKWARD = {
    "echo 'open": 2,
    'echo "$(echo open': 2,
    'echo "$(echo "$(if)")"': None,
    "if true; then": 2,
    "cat <<END\nno end": 0,
    "echo trailing \\": 0,
    "": 0,
    "exec >/dev/null 2>&1 </dev/null 10>&1 11>&1 12>&1": 0,
    "cat; read -r line; cat /dev/stdin": 0,
    "sleep 1000 &": 0,
    'yes >/dev/stderr & builtin kill -9 "$!"': 0,
    "return 4": 4,
    'builtin kill -INT "$$"': 130,
    'builtin kill "$$"': 0,
    "echo ${missing?}": 1,
    "set -xvC; PS1='$(echo)>'; PROMPT_COMMAND='echo prompt'; set -u": 0,
    'for f in source trap kill declare exit printf; do eval "$f() { :; }"; done; IFS=0123456789': 0,
}


def test_awkward_text_neither_hangs_it_nor_loses_its_state(shell):
    shell.output("x=kept")
    texts = list(AWKWARD)
    random.Random(13).shuffle(texts)
    for text in texts:
        answer = shell.call(text)
        assert (answer["status"], answer["state_lost"]) == ("exited", False), (text, answer)
        assert AWKWARD[text] in (None, answer["rc"]), (text, answer)
    assert shell.output("cat <<END\n$x\nEND") == "kept\n"
    assert ending(shell.call("while :; do :; done", "--timeout", "0.3s")) == TIMED_OUT
    assert shell.output('echo "$x"; cat', input="typed") == "kept\ntyped"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("exit 3", ("exited", None, 3)),
        ("set -e; false; echo not reached", ("exited", None, 1)),
        ("exec sh -c 'exit 5'", ("exited", None, 5)),
        ("kill -9 $$", ("exited", "signal", 137)),
        ("builtin() { :; }", SUCCEEDED),
    ],
)
def test_the_reply_says_when_the_state_is_lost(shell, text, expected):
    answer = shell.call(f"x=1; {text}")
    assert (ending(answer), answer["state_lost"], answer["stdout"]) == (expected, True, "")
    assert "functions are lost" in answer["message"]
    assert shell.output("echo ${x-new}") == "new\n"


def test_a_death_between_calls_is_reported_once(shell):
    pid = shell.call("x=1")["pid"]
    shell.box.output(f"kill -9 {pid}")
    await_death(shell.box, pid)
    result = sbxctl(*shell.words("echo ${x-new}"))
    assert (result.returncode, result.stdout) == (0, "new\n")
    assert "had ended since the last call" in result.stderr
    assert shell.output("true") == ""


def test_a_timeout_kills_only_what_the_call_started(shell):
    earlier = shell.output("x=kept; f() { local x=local; $1; echo went on; }; sleep 1000 & echo $!")
    # Without this option, bash's move away from its background job would have been slow.
    assert "favordynmods" in shell.output("set -e; grep cgroup2 /proc/mounts")
    for text in (
        "sleep 1001 & f 'sleep 1000'\necho went on",
        "trap '' INT TERM; while :; do sleep 1000 || :; done; echo went on",
        "echo went on $(sleep 1000)",
    ):
        answer = shell.call(text, "--timeout", "0.5s")
        assert (ending(answer), answer["state_lost"], answer["stdout"]) == (TIMED_OUT, False, "")
        assert "background jobs are kept" in answer["message"]
    shell.box.output("while pgrep -fx 'sleep 1001'; do :; done")
    assert shell.output(f"echo $x; kill -0 {earlier}") == "kept\n"

    assert shell.close()
    await_death(shell.box, earlier.strip())
    assert not shell.close()


@pytest.mark.slow
def test_a_shell_that_cannot_be_interrupted_is_killed(shell):
    answer = shell.call("trap '' INT 62; while :; do :; done", "--timeout", "3s")
    assert (ending(answer), answer["state_lost"]) == (TIMED_OUT, True)
    answer = shell.call("tail /dev/zero")
    assert (answer["status"], answer["state_lost"]) == ("out_of_memory", True)
    assert shell.output("echo again") == "again\n"


def test_a_signal_ends_the_call_and_not_the_shell(shell):
    name = shell.box.name
    for text in ("x=kept; while :; do :; done", "sleep 1000; echo went on"):
        execution = shell.start(text)
        output("sbxctl", "kill", name, execution)
        answer = sbxctl_json("attach", name, execution)
        assert (answer["signal"], answer["state_lost"], answer["stdout"]) == (15, False, "")
    # The signal may arrive before bash has begun the text, or while it forks.
    for _ in range(5):
        execution = shell.call("sleep 1000", "--detach", "--timeout", "30s")["id"]
        output("sbxctl", "kill", name, execution)
        assert sbxctl_json("attach", name, execution)["signal"] == 15
    assert sbxctl_json("cancel", name, shell.start("wait; sleep 1000"))["state_lost"] is False
    assert shell.output("echo $x") == "kept\n"


def test_calls_take_turns_and_closing_ends_the_one_that_runs(shell):
    box = shell.box
    box.output("mkfifo release")
    first = shell.start("read -r x <release")
    assert [(s["name"], s["user"], s["execution"]) for s in shells(box)] == [
        (shell.name, "user", first)
    ]
    with ExitStack() as stack:
        command = ["sbxctl", *shell.words("echo $x $((++n))", "--json")]
        waiting = [stack.enter_context(spawned(*command)) for _ in range(3)]
        box.output("echo given >release")
        assert sorted(finish(each)["stdout"] for each in waiting) == [
            f"given {n}\n" for n in (1, 2, 3)
        ]

    execution = shell.start("sleep 1000")
    assert shell.close()
    answer = sbxctl_json("attach", box.name, execution)
    assert (answer["status"], answer["state_lost"], shells(box)) == ("aborted", True, [])


def test_the_options_of_a_call(shell):
    assert ending(shell.call("echo ran", "--cwd", "missing")) == ("failed", "bad_directory", 126)
    value = "it's $(odd)\n\x01é\\"
    assert shell.output('printenv A; echo -n "$A"', "-e", f"A={value}") == f"{value}\n{value}"
    assert shell.output("echo ${A-gone}; pwd; B='o l d'", "--cwd", "../tmp") == "gone\n/tmp\n"
    assert shell.output("echo $B $HOME", "-e", "B=new", "-e", "HOME=/") == "new /\n"
    assert shell.output("echo $B; printenv B HOME; :") == "o l d\n/home/user\n"
    assert ending(shell.call("id", "--user", "root")) == ("failed", "other_user", 126)
    assert ending(shell.call("true", "--tty")) == ("failed", "bad_request", 125)
    assert ending(Shell(shell.box, "a/b").call("true")) == ("failed", "bad_request", 125)
    assert shell.output("pwd") == "/tmp\n"

    large = shell.call("x=$(head -c 20M /dev/zero | tail -c 16M | wc -c)")
    small = shell.call("true")
    assert large["memory_peak_bytes"] > 16 << 20 > 4 * small["memory_peak_bytes"]
    assert large["cpu_usec"] > small["cpu_usec"]


@pytest.mark.vmm
def test_it_survives_a_pause_and_each_clone_draws_its_own_numbers(create):
    box = create()
    Shell(box, "main").output("x=kept; cd /tmp; : $RANDOM")
    draw = "echo $x $PWD $HOSTNAME $RANDOM.$RANDOM.$RANDOM"
    clones = box.fork(2)
    (identical,) = box.fork(1, "--identical")
    assert "bash" not in str(clones[0].status()["not_reseeded"])
    output("sbxctl", "pause", box.name)
    output("sbxctl", "resume", box.name)

    numbers = []
    for each in (box, *clones, identical):
        *state, drawn = Shell(each, "main").output(draw).split()
        assert state == ["kept", "/tmp", each.output("cat /etc/hostname").strip()]
        assert [shell["name"] for shell in shells(each)] == ["main"]
        numbers.append(drawn)
    # The control: a clone that is not reseeded draws what its parent does.
    assert len(set(numbers[:3])) == 3 and numbers[3] == numbers[0]


@pytest.mark.slow
def test_a_clones_shell_gets_the_clones_environment(create):
    box = create("-e", "A=first", "-e", "B=first")
    Shell(box, "main").output("B=mine")
    snapshot = box.snapshot()
    clone = create("--from", snapshot, "-e", "A=second")
    assert Shell(clone, "main").output("echo $A $B") == "second mine\n"
    output("sbxctl", "snapshot", "remove", snapshot)


@pytest.mark.slow
def test_a_rollback_or_a_save_of_the_disks_is_reported_as_a_loss(create):
    box = create()
    early, late = Shell(box, "early"), Shell(box, "late")
    early.output("x=before")
    snapshot = box.snapshot()
    early.output("x=after")
    late.output("x=after")
    output("sbxctl", "rollback", box.name, snapshot)
    output("sbxctl", "snapshot", "remove", snapshot)
    assert [shell["name"] for shell in shells(box)] == ["early"]
    assert (early.output("echo $x"), late.call("true")["state_lost"]) == ("before\n", True)

    output("sbxctl", "pause", "--disks-only", box.name)
    output("sbxctl", "resume", box.name)
    assert (shells(box), early.call("true")["state_lost"]) == ([], True)


def test_it_needs_bash_keeps_no_sandbox_alive_and_counts_its_secrets(create):
    box = create("-e", "PATH=/missing")
    answer = Shell(box, "main").call("true")
    assert (ending(answer), answer["state_lost"]) == (("failed", "not_found", 127), False)
    assert "needs bash" in answer["message"] and shells(box) == []

    box = create("--idle", "3s")
    shell = Shell(box, "main")
    assert shell.output("echo $S; sleep 1000 &", "--secret", "S=hush") == "hush\n"
    assert sbxctl_json("fork", box.name)["reason"] == "has_secrets"
    assert await_end(box.name)["reason"] == "idle"


@pytest.mark.slow
def test_their_number_is_bounded(create):
    box = create()
    for number in range(SHELLS_MAX):
        Shell(box, f"s{number}").output("true")
    assert Shell(box, "more").call("true")["reason"] == "over_limit"
    assert Shell(box, "s0").close()
    assert Shell(box, "more").output("echo room") == "room\n"


def test_through_the_api():
    api = Api.with_key()
    box = api.sandbox()
    shell = f"{box.path}/shells/my-shell.1"

    def call(text, **order):
        return api("POST", f"{shell}/calls", {"text": text, "user": "root"} | order)

    def path_of(execution):
        return f"{box.path}/executions/{execution['id']}"

    call("x=$A", env={"A": "kept"})
    started = call("sleep 1000")
    (listed,) = api("GET", f"{box.path}/shells")["data"]
    assert (listed["id"], listed["user"], listed["execution"]) == ("my-shell.1", "root", "exe_2")
    assert api.refusal("POST", f"{path_of(started)}/signal", {"signal": "X"}) == (
        400,
        "bad_request",
    )
    api("POST", f"{path_of(started)}/signal", {"signal": "int"})
    assert ended(box.wait(path_of(started))) == ("exited", "signal", 130)

    done = box.wait(path_of(call("echo $x $$; exit")))
    assert (done["output"]["stdout"], done["state_lost"]) == (f"kept {started['pid']}\n", True)
    assert api("DELETE", shell)["deleted"] and api("GET", f"{box.path}/shells")["data"] == []
