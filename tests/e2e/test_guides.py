"""Follows each page of docs/guides as a new user, and checks the outputs that it shows."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import pools
import pytest
from host import await_event, await_record, output, run
from reader import CHECKOUT, DURATION, ID, Reader, matches, steps_of
from sources import psql

GUIDES = CHECKOUT / "docs/guides"
# The sizes that a guide sets must come out as they are.
MEASURED_SIZE = r"\b(?!(?:512M|4G|8G|10G|50G)\b)[\d.]+[KMG]\b"
RANDOM_NAME = r"\b[a-z0-9]{10}(?= running sbx-api)"


def guide(name):
    return steps_of((GUIDES / f"{name}.md").read_text())


def outputs_of(command, steps, outputs):
    return [
        printed for step, printed in zip(steps, outputs, strict=True) if command in step.commands
    ]


@pytest.fixture
def reader(configure):
    """The guides count on the default image, which the other tests replace with a smaller one."""
    configure("[Sandbox]\nImage=python\n")
    with Reader() as user:
        yield user


@pytest.fixture
def undo():
    """Returns a function that registers a command to run after the test, the last one first."""
    with ExitStack() as stack:
        yield lambda *command: stack.callback(run, *command)


def test_each_guide_has_a_test():
    names = {f"test_{page.stem.replace('-', '_')}" for page in GUIDES.iterdir()}
    assert names and names <= set(globals())


def test_an_output_that_differs_from_the_page_is_noticed():
    assert matches("NAME  AGE\n...\nweb   3s", "NAME AGE\ndb 1s\nweb 1min 2s\n", [DURATION])
    assert not matches("web 3s", "web 4s")
    assert not matches("web 3s", "web never", [DURATION])
    assert not matches("a.c", "abc")
    assert not matches("42", "42\nA warning")


def test_coding_agent(reader, undo):
    undo("systemctl", "stop", "sbx-preview.service")
    undo("systemctl", "disable", "--now", "sbx-preview.socket")
    preview = "sbxctl preview web 3000"
    stop = "sbxctl stop --results"
    steps = guide("coding-agent")
    outputs = reader.follow(
        steps,
        instead={
            preview: f'exec 5< <(exec {preview}); preview=$!; read -r link <&5; echo "$link"',
            "'LINK'": '"$link"',
            stop: f'kill "$preview"; wait "$preview"; {stop}',
        },
        failing=["diff "],
        varying=[r"3000-[0-9a-z]{24}"],
    )
    assert outputs_of("claude", steps, outputs) == ["42\nindex.html\n"]
    assert "Open from 7 to 12" in (reader.home / "bakery/index.html").read_text()


@pytest.fixture
def no_sales_database_afterwards():
    was_running = run("systemctl", "is-active", "postgresql").returncode == 0
    yield
    Path("/etc/sbx/sources/sales.conf").unlink(missing_ok=True)
    Path("/etc/sbx/sales.password").unlink(missing_ok=True)
    output("systemctl", "daemon-reload")
    output("systemctl", "stop", "sbx-broker.service")
    psql("DROP DATABASE IF EXISTS sales (FORCE); DROP ROLE IF EXISTS assistant;", "postgres")
    if not was_running:
        output("systemctl", "stop", "postgresql")


def test_data_assistant(reader, no_sales_database_afterwards):
    steps = guide("data-assistant")
    last_call = "SBX_QUERY=DELETE FROM orders RETURNING city"
    outputs = reader.follow(
        steps,
        instead={"sudo apt install postgresql": "sudo systemctl start postgresql"},
        before={"journalctl": lambda: await_event("analyst", "call", last_call)},
    )
    assert outputs_of("claude", steps, outputs) == ["42\n"]
    (chart,) = reader.home.glob("charts/*")
    assert chart.read_bytes().startswith(b"\x89PNG")
    assert psql("SELECT count(*) FROM orders", "sales") == "4\n"


def test_rollouts(reader):
    reader.follow(guide("rollouts"), failing=["task wait --json"])
    assert reader.run("sbxctl task list --json; sbxctl snapshot list --json").split() == ["[]"] * 2


@pytest.fixture
def no_team_afterwards():
    yield
    run("sbxctl", "stop", "notebook")
    run("sbxctl", "worker", "resume")
    Path("/etc/sbx/sbx.conf.d/team.conf").unlink(missing_ok=True)
    output("systemctl", "stop", "sbx-pool")
    shutil.rmtree("/etc/systemd/system.control/microvm.slice.d", ignore_errors=True)
    output("systemctl", "daemon-reload")
    run("userdel", "--remove", "maria")


def test_team_host(reader, no_team_afterwards):
    # tests/package runs this guide's upgrade. The test of a power cut resumes a pause after a boot.
    elsewhere = {"sudo apt install ../sbx_*.deb": ":", "sudo reboot": ":"}
    # Other tests share this host, and the page shows only the team's rows.
    only_the_team = {
        f"sudo sbxctl {verb}\n": f"for row in {rows}; do sudo sbxctl {verb} | grep -w $row; done\n"
        for verb, rows in (("list", "NAME maria support"), ("storage", "ACCOUNT support maria"))
    }
    reader.follow(
        guide("team-host"),
        instead=elsewhere | only_the_team,
        before={
            "StatusText": lambda: pools.wait_until(pools.ready),
            "journalctl": lambda: await_record("SBX_TENANT=support", "SBX_ERROR=quota"),
        },
        failing=["sbxctl exec notebook -- ls", "--memory 8G"],
        varying=[ID, DURATION, MEASURED_SIZE, RANDOM_NAME, r"[\d.]+%", "qemu|firecracker"],
    )
    limits = output("systemctl", "show", "-p", "MemoryMax,CPUQuotaPerSecUSec", "microvm.slice")
    assert sorted(limits.split()) == ["CPUQuotaPerSecUSec=4s", f"MemoryMax={16 << 30}"]
