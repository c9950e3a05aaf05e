"""Runs the examples of one page of the manual, and keeps count of what became of each."""

import re
from contextlib import contextmanager
from pathlib import Path

from host import output, run
from manual_pages import examples_of

# The lab has no uplink. With this folder empty, a recipe's build stops where it would download.
NO_SOURCES = "/etc/sbx/apt"
RECIPE_BUILD = re.compile(r"(?m)^(?:sudo )?(sbxctl image build (?!.*--context).*)\n")

RUN, IN_PART, NOT_RUN = "run", "run in part", "not run"
# The page, the example's first line, one of the three outcomes above, and the reason for it.
OUTCOMES = []


def replaced(text, instead):
    for old, new in (instead or {}).items():
        assert old in text, f"the example no longer has {old!r}"
        text = text.replace(old, new)
    return text


def as_root(script, **options):
    # journald stores a record a moment after it was sent.
    script = re.sub(r"(?m)^journalctl", "journalctl --sync; journalctl", script)
    done = run("bash", "-e", "-o", "pipefail", "-c", script, **options)
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


class Page:
    """Each method takes the first example that has not been used yet and contains `words`.

    `instead` maps a text of the example to what stands in for it, such as a shorter count.
    """

    def __init__(self, name, reader, put):
        self.name, self.reader, self.put = name, reader, put
        self.unused = examples_of(name)
        self.failures = []

    def take(self, words, outcome=RUN, reason=None):
        """Returns the example's text, which the caller must run or compare."""
        matching = [example for example in self.unused if words in example]
        assert matching, f"{self.name} has no further example with {words!r}"
        self.unused.remove(matching[0])
        OUTCOMES.append((self.name, matching[0].splitlines()[0], outcome, reason))
        return matching[0]

    def skip(self, words, reason):
        self.take(words, NOT_RUN, reason)

    @contextmanager
    def _noting_failure(self, words):
        """One run then reports all of a page's broken examples."""
        try:
            yield
        except AssertionError as failure:
            self.failures.append(f"{self.name}, the example with {words!r}: {failure}")

    def run(self, words, prints="", instead=None, root=False):
        """Runs commands as the reader, or as root. `prints` is a regular expression."""
        text = self.take(words)
        builds = RECIPE_BUILD.findall(text)
        if builds:
            OUTCOMES[-1] = (*OUTCOMES[-1][:2], IN_PART, "a recipe's build needs Debian's archive")
        printed = ""
        with self._noting_failure(words):
            for command in builds:
                self.build_up_to_the_download(command)
            script = replaced(RECIPE_BUILD.sub("", text), instead) or "true"
            printed = as_root(script, cwd=self.reader.home) if root else self.reader.run(script)
            assert re.search(prints, printed, re.S), f"{prints!r} is not in:\n{printed}"
            assert "-- No entries --" not in printed, printed
        return printed

    def build_up_to_the_download(self, command):
        Path(NO_SOURCES).mkdir(exist_ok=True)
        refusal = run("sh", "-c", command, cwd=self.reader.home).stderr
        assert NO_SOURCES in refusal, refusal

    def run_python(self, words, prints="", python="python3", before="", after=""):
        """Runs a program as the reader, between the lines that the page takes for granted."""
        program = self.put(self.reader.home / "example.py", before + self.take(words) + after)
        with self._noting_failure(words):
            printed = self.reader.run(f"{python} {program}")
            assert re.search(prints, printed, re.S), f"{prints!r} is not in:\n{printed}"

    def show(self, words, ignoring=()):
        """Runs a command after "$ ". Its output must have the sample's words, in their order."""
        command, _, sample = self.take(words).removeprefix("$ ").partition("\n")
        with self._noting_failure(words):
            printed = self.reader.run(command)
            expected, found = (
                [word for word in re.findall(r"\b[A-Za-z]{2,}\b", text) if word not in ignoring]
                for text in (sample, printed)
            )
            assert found == expected, printed

    def install(self, words, path, instead=None):
        """Writes a file for the test, and has systemd read it. The caller must show its effect."""
        self.put(path, replaced(self.take(words), instead))
        output("systemctl", "daemon-reload")

    def finish(self):
        assert not self.failures, "\n\n".join(self.failures)
        assert self.unused == [], f"no test runs these examples of {self.name}"
