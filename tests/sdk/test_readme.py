"""Runs the README's ways in as a new user. tests/package follows its installation."""

import json
import shlex
from pathlib import Path

import pytest
from e2b_front import CLIENTS
from host import output
from installs import OFFLINE
from reader import CHECKOUT, SYNCED_JOURNAL, Reader, section, steps_of

README = (CHECKOUT / "README.md").read_text()


def way_in(name):
    return steps_of(section(README, f"### {name}"))


@pytest.fixture(scope="module")
def reader(api):
    """The README counts on the default image, which the other tests replace with a smaller one."""
    settings = Path("/etc/sbx/sbx.conf.d/50-readme.conf")
    settings.write_text("[Sandbox]\nImage=python\n")
    with Reader() as user:
        user.copy_from_checkout("tools/example", "sdk/python")
        yield user
        settings.unlink()
        assert user.run("sbxctl list --json") == "[]\n"


def test_ci_runs_the_readmes_test_command():
    assert "\nsudo tests/run  " in section(README, "## Try it and test it")
    assert "\ntests/run ||" in (CHECKOUT / ".ci/run").read_text()


def test_systemctl(reader):
    try:
        assert reader.follow(way_in("systemctl"), instead=SYNCED_JOURNAL) == ["42\n"]
    finally:
        Path("/etc/sbx/jobs/answer.conf").unlink(missing_ok=True)


def test_sbxctl(reader):
    (printed,) = reader.follow(way_in("sbxctl"))
    answer = json.loads(printed.splitlines()[-1])
    assert (answer["status"], answer["stdout"]) == ("exited", "chart.py\nsales.csv\n")
    assert (reader.home / "out/chart.png").read_bytes().startswith(b"\x89PNG")


def test_mcp(reader):
    assert reader.follow(way_in("MCP")) == ["42\n"]


@pytest.mark.client("e2b")
@pytest.mark.image("dev")
def test_e2b(reader):
    # The lab has built the image before it booted, because it has no network.
    instead = {"sudo sbxctl image build dev": ":", "python3": f"{CLIENTS}/e2b/bin/python"}
    try:
        assert reader.follow(way_in("E2B's SDK"), instead)[-1] == "42\n\n"
    finally:
        output("systemctl", "disable", "sbx-e2b.socket")


def test_the_python_sdk(reader):
    reader.run(shlex.join(["export", *map("=".join, OFFLINE.items())]))
    assert reader.follow(way_in("sbx's SDKs"))[-1] == "42\n\n"
