"""A reader of the manual: an unprivileged user who types a page's examples into one shell.

The tests take the commands and the expected output from the page itself, so the two cannot drift.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from host import as_user, output, read_until

CHECKOUT = Path(__file__).resolve().parents[2]
USER = "reader"
# Records of runs outlive their owner. No later account of the lab gets a uid as high as this.
UID = 5000
USER_PATH = "/usr/local/bin:/usr/bin:/bin"
# The lab has no sudo. This script does the same through a setuid copy of setpriv, in a folder that
# only the reader can enter.
SUDO = """#!/bin/bash
user=root
while getopts u:g: option; do
    case $option in
    u) user=$OPTARG ;;
    g) group=$OPTARG ;;
    *) exit 1 ;;
    esac
done
exec "$(dirname "$0")/setpriv" --reuid "$user" --regid "${group:-$user}" --init-groups \\
    --reset-env -- "${@:OPTIND}"
"""
# No model runs in the lab. This `claude mcp add` starts the server, and calls one tool itself.
CLAUDE = """#!/usr/bin/python3 -B
import sys
import mcp_client

assert sys.argv[1:7] == ["mcp", "add", "sbx", "--", "sbxctl", "mcp"], sys.argv
with mcp_client.Stdio(*sys.argv[7:]) as server:
    print(mcp_client.text_of(server.call("shell", command="echo $((6 * 7)); ls")), end="")
"""
# journald stores a record a moment after it was sent, and no person types that fast.
SYNCED_JOURNAL = {"sudo journalctl": "sudo journalctl --sync; sudo journalctl"}
# A page shows one id or duration, and each run has its own.
ID = r"\b[a-z]+_[0-9a-z]{12,}\b"
DURATION = r"\b\d+(?:us|ms|s|min|h)(?: \d+(?:us|ms|s|min|h))*\b"


@dataclass(frozen=True)
class Step:
    commands: str
    shown: str | None = None  # What the page says that the commands print.


def section(markdown, heading):
    """Returns the text below a heading such as "## Install it", with its subsections."""
    level = heading.index(" ")
    text = markdown[markdown.index(f"\n{heading}\n") + 1 :]
    return re.split(rf"\n#{{2,{level}}} ", text)[0]


def steps_of(markdown):
    """Returns a step for each block of sh or python. A block of text is the last step's output."""
    steps = []
    for language, text in re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", markdown):
        if language == "text":
            assert steps[-1].shown is None, f"no command prints this:\n{text}"
            steps[-1] = Step(steps[-1].commands, text)
        elif language == "python":
            steps.append(Step(f"python3 -c {shlex.quote(text)}"))
        else:
            assert language == "sh", f"no test can run this block:\n{text}"
            steps.append(Step(text))
    assert steps
    return steps


def _without_padding(text):
    return "\n".join(" ".join(line.split()) for line in text.strip().splitlines())


def matches(shown, printed, varying=()):
    """Compares outputs. "..." stands for any text, and a match of `varying` for any other match."""
    choices = [r"\.\.\.", *varying]
    wildcards = re.compile("|".join(f"(?P<n{n}>{choice})" for n, choice in enumerate(choices)))
    shown, pattern, position = _without_padding(shown), "", 0
    for found in wildcards.finditer(shown):
        index = int(found.lastgroup[1:])
        pattern += re.escape(shown[position : found.start()])
        pattern += f"(?:{choices[index]})" if index else "(?s:.*)"
        position = found.end()
    pattern += re.escape(shown[position:])
    return re.fullmatch(pattern, _without_padding(printed)) is not None


class Reader:
    """The account exists inside the `with` block. The caller undoes what the examples have done."""

    def __init__(self, groups=("sbx",)):
        self.groups = groups

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(dir="/var/tmp"))
        self.home = self.folder / "home"
        self.folder.chmod(0o755)
        output(
            *("useradd", "--uid", UID, "--user-group", "--groups", ",".join(self.groups)),
            *("--create-home", "--home-dir", self.home, "--shell", "/bin/bash", USER),
        )
        self._install_programs()
        self._log_in()
        return self

    def __exit__(self, *_):
        self._log_out()
        output("userdel", "--force", USER)
        shutil.rmtree(self.folder)

    def _install_programs(self):
        programs = self.folder / "bin"
        programs.mkdir(0o750)
        shutil.chown(programs, group=USER)
        shutil.copy(shutil.which("setpriv"), programs)
        (programs / "setpriv").chmod(0o4755)
        shutil.copy(CHECKOUT / "tests/e2e/mcp_client.py", programs)
        for name, script in (("sudo", SUDO), ("claude", CLAUDE)):
            (programs / name).write_text(script)
            (programs / name).chmod(0o755)

    def _log_in(self):
        environment = {"HOME": str(self.home), "USER": USER, "LANG": "C.UTF-8"}
        self.shell = subprocess.Popen(
            as_user(USER, ["bash", "-o", "pipefail"]),
            env=environment | {"PATH": f"{self.folder}/bin:{USER_PATH}"},
            cwd=self.home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self.shell.stdin.write(b"trap 'reader_failed=$?' ERR\n")

    def _log_out(self):
        with self.shell, suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)

    def log_in_again(self):
        """Starts a new shell, which has the account's present groups."""
        self._log_out()
        self._log_in()

    def copy_from_checkout(self, *paths):
        """Makes the home folder look like the top of a checkout, as far as these paths go."""
        output("cp", "--recursive", "--parents", *paths, self.home, cwd=CHECKOUT)
        output("chown", "--recursive", f"{USER}:", self.home)

    def run(self, commands, fails=False):
        """Returns all that a terminal would show. No command may fail, unless one must."""
        with tempfile.NamedTemporaryFile("r", dir=self.folder, errors="replace") as terminal:
            shutil.chown(terminal.name, USER)
            line = f"reader_failed=0; eval {shlex.quote(commands)} </dev/null &>>{terminal.name}"
            self.shell.stdin.write(f'{line}; echo "$reader_failed"\n'.encode())
            try:
                status = int(read_until(self.shell.stdout, b"\n"))
            finally:
                printed = terminal.read()
                print(f"$ {commands.strip()}\n{printed}")
        assert (status != 0) == fails, f"exit code {status} from:\n{commands}\n{printed}"
        return printed

    def follow(self, steps, instead=None, failing=(), varying=(), before=None):
        """Runs the steps in order, checks what the page shows, and returns what each has printed.

        `instead` replaces the text of commands that the lab cannot run as they stand. A step must
        fail if it contains one of the texts in `failing`. `before` maps a text to a function to
        call before each step that contains it.
        """
        instead, before = instead or {}, before or {}
        for text in (*instead, *failing, *before):
            assert any(text in step.commands for step in steps), f"the page lacks: {text}"
        outputs, differences = [], []
        for step in steps:
            commands = step.commands
            for text, replacement in instead.items():
                commands = commands.replace(text, replacement)
            for text, prepare in before.items():
                if text in step.commands:
                    prepare()
            printed = self.run(commands, fails=any(text in step.commands for text in failing))
            if step.shown is not None and not matches(step.shown, printed, varying):
                differences.append(f"{commands}The page shows:\n{step.shown}It printed:\n{printed}")
            outputs.append(printed)
        assert not differences, "\n".join(differences)
        return outputs
