"""Runs the manual's examples from the pages themselves, with one test for each page.

They run as an unprivileged reader, unless the page addresses root. They change the host's settings
and units as they say, so they have a lab of their own.
"""

import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest

pytest.register_assert_rewrite("host", "page", "stand_ins")

import host  # noqa: E402
import pools  # noqa: E402
import world as worlds  # noqa: E402
from host import SNAPSHOTS, output, run, sbxctl_json  # noqa: E402
from page import OUTCOMES, Page  # noqa: E402
from reader import Reader  # noqa: E402

# The deadlines are long enough for a slow machine, and pip accepts the lab's own PyPI.
SETTINGS = """
[Host]
BootTimeout=4min
AgentTimeout=4min
Pool=0
[Sandbox]
Timeout=30min
TTL=4h
Idle=4h
Environment="PIP_TRUSTED_HOST=pypi.org files.pythonhosted.org"
"""
# The reader waits for a whole example, which may have several builds and starts.
host.TIMEOUT *= 4
LISTENERS = ("sbx-e2b", "sbx-preview")


def pytest_runtestloop(session):
    if "SBX_LAB_HOST" not in os.environ and not session.config.option.collectonly:
        pytest.exit("These tests change the host that they run on. Use tests/run manual.", 2)


def pytest_terminal_summary(terminalreporter):
    for page, first_line, outcome, reason in OUTCOMES:
        if reason:
            terminalreporter.write_line(f"{outcome}: {page}: {first_line.strip()}: {reason}")
    for outcome, count in Counter(each[2] for each in OUTCOMES).items():
        terminalreporter.write_line(f"examples {outcome}: {count}")


@pytest.fixture
def put():
    """Returns a function that writes a file. Afterwards the file is as it was, or gone."""
    before = {}

    def write(path, text, mode=0o644):
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        before.setdefault(path, path.read_text() if path.exists() else None)
        path.write_text(text)
        path.chmod(mode)
        return path

    write("/etc/sbx/sbx.conf.d/10-tests.conf", SETTINGS)
    yield write
    for path, text in before.items():
        if text is None:
            path.unlink(missing_ok=True)
        else:
            path.write_text(text)
    output("systemctl", "daemon-reload")
    for name in LISTENERS:
        output("systemctl", "disable", "--now", f"{name}.socket", f"{name}.service")


def remove_what_was_made():
    output("systemctl", "stop", "sbx@*.timer")
    pools.drain()
    for box in sbxctl_json("list"):
        run("sbxctl", "stop", box["name"])
    for name in ("snapshot", "volume", "image", "name"):
        for path in SNAPSHOTS.glob(f"*/*.{name}"):
            output("rm", "-r", path)
    run("systemctl", "reset-failed")


@pytest.fixture
def reader(put):
    with Reader() as new_reader:
        new_reader.run("export PYTHONPATH=/src/sdk/python")
        yield new_reader
        remove_what_was_made()


@pytest.fixture
def give(reader):
    """Returns a function that puts files in the reader's home. One with #! is executable."""

    def write(files):
        for name, text in files.items():
            path = reader.home / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)
        output("chown", "-R", "--reference", reader.home, reader.home)

    return write


@pytest.fixture
def open_page(reader, put):
    """Returns a function that opens a page. Each of its examples must then be used, and work."""
    opened = []

    def open_one(name):
        opened.append(Page(name, reader, put))
        return opened[-1]

    yield open_one
    for page in opened:
        page.finish()


@pytest.fixture
def world():
    with worlds.built() as built:
        yield built


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path:
        os.chmod(path, 0o755)
        yield Path(path)


@pytest.fixture
def new_images():
    """Removes the host's images that the test has added."""
    images = Path("/var/lib/sbx/images")
    before = set(images.iterdir())
    yield images
    for link in set(images.iterdir()) - before:
        link.unlink()
    shutil.rmtree("/etc/sbx/apt", ignore_errors=True)
