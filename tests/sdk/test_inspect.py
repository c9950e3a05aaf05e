"""The provider for Inspect, installed from the wheel, and driven by Inspect itself."""

import json
import os
import re
import signal
from pathlib import Path
from subprocess import STDOUT

import pools
import pytest
import sbx
import sources
from building import make_tiny_root
from host import TIMEOUT, read_until, run, spawned
from installs import CHECKOUT, pip_install

pytestmark = pytest.mark.client("inspect")

PYTHON = "/opt/clients/inspect/bin/python"
INSPECT = "/opt/clients/inspect/bin/inspect"
CHECKS = CHECKOUT / "tests/sdk/inspect_checks"
EVALUATE = (INSPECT, "eval", "waiting_task.py", "--sandbox", "sbx", "--model", "mockllm/model")
# One process runs many checks. Like every wait, this only turns a hang into a failure.
CHECKS_SECONDS = 4 * TIMEOUT


@pytest.fixture(scope="module")
def provider(packages, tmp_path_factory):
    (wheel,) = packages.glob("*.whl")
    return pip_install(tmp_path_factory.mktemp("provider"), "--no-deps", wheel)


class User:
    """Has a key of a new tenant, and runs programs with it."""

    def __init__(self, key, provider, folder):
        self.client = sbx.Client(api_key=key)
        self.logs = folder / "logs"
        self.variables = os.environ | {
            "SBX_API_KEY": key,
            "PYTHONPATH": str(provider),
            "HOME": str(folder),
            "INSPECT_LOG_DIR": str(self.logs),
            "INSPECT_DISPLAY": "plain",
            "PYTHONUNBUFFERED": "1",
            "COLUMNS": "200",
        }

    def start(self, *command, **variables):
        return spawned(*command, cwd=CHECKS, env=self.variables | variables, stderr=STDOUT)

    def succeed(self, *command, **variables):
        with self.start(*command, **variables) as process:
            printed = process.communicate(timeout=CHECKS_SECONDS)[0].decode()
        assert process.returncode == 0, printed
        return printed

    def check(self, *arguments, python=PYTHON, **variables):
        """Runs files of inspect_checks, and returns how many of their checks passed."""
        printed = self.succeed(python, "-m", "pytest", *arguments, **variables)
        assert not re.search(r"\d+ (skipped|xfailed)", printed)
        return int(re.search(r"(\d+) passed", printed)[1])

    def leftovers(self):
        return len(list(self.client.list_sandboxes())), len(list(self.client.list_snapshots()))


@pytest.fixture
def new_user(new_key, provider, tmp_path):
    users = []

    def make(*rights):
        users.append(User(new_key(*rights), provider, tmp_path))
        return users[-1]

    yield make
    for user in users:
        with user.client as client:
            for box in list(client.list_sandboxes()):
                box.stop()
            for snapshot in list(client.list_snapshots()):
                client.delete_snapshot(snapshot["id"])


@pytest.fixture
def context(tmp_path_factory):
    folder = tmp_path_factory.mktemp("context")
    make_tiny_root(folder / "root")
    return str(folder)


@pytest.mark.image("dev")
def test_all_of_inspects_self_check_passes(new_user):
    (source,) = Path("/opt/clients/inspect").glob("lib/*/*/inspect_ai/util/_sandbox/self_check.py")
    assert new_user().check("check_conformance.py") == source.read_text().count("async def test_")


def test_configurations_commands_and_clones(new_user):
    assert new_user().check("check_config.py", "check_provider.py", "check_volumes.py")


def test_the_example_runs_with_room_for_one_sandbox(new_user):
    user = new_user("--max-sandboxes", "1")
    printed = user.succeed(PYTHON, CHECKOUT / "sdk/examples/inspect_eval/task.py")
    assert re.search(r"accuracy\s+1\.000", printed), printed
    assert user.leftovers() == (0, 0)


def test_an_interrupt_leaves_nothing_even_while_a_sample_waits_for_room(new_user):
    user = new_user("--max-sandboxes", "1")
    with user.start(*EVALUATE) as process:
        if b"waiting for room" not in read_until(process.stdout, b"a sample runs\n"):
            read_until(process.stdout, b"waiting for room")
        assert user.leftovers() == (1, 1)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=TIMEOUT)
    assert user.leftovers() == (0, 0)


def test_cleanup_removes_what_a_killed_run_left_and_nothing_else(new_user):
    user = new_user()
    with user.start(*EVALUATE, "--limit", "1") as process:
        read_until(process.stdout, b"a sample runs\n")
        process.kill()
    (left,) = user.client.list_sandboxes()
    # It would also end by itself, although this host's default is an hour.
    assert left.refresh()["ttl_left_seconds"] <= 300
    assert user.leftovers() == (1, 1)

    with user.client.create_sandbox(memory_mib=128) as other:
        assert left.id in user.succeed(INSPECT, "sandbox", "cleanup", "sbx")
        assert [box.id for box in user.client.list_sandboxes()] == [other.id]
    assert user.leftovers() == (0, 0)


@pytest.mark.image("builder")
def test_a_dockerfile(new_user, context):
    user = new_user("--build")
    assert user.check("check_builds.py::test_a_dockerfile", CONTEXT=context)


@pytest.mark.slow
@pytest.mark.image("builder")
def test_builds_of_compose_files_and_pulls(new_user, context):
    chosen = ("check_builds.py", "-k", "not test_a_dockerfile")
    assert new_user("--build").check(*chosen, CONTEXT=context)


@pytest.mark.slow
@pytest.mark.image("dev")
@pytest.mark.client("inspect-bridge")
def test_the_injected_tools_and_the_agent_bridge(new_user):
    assert new_user().check("check_tools.py", python="/opt/clients/inspect-bridge/bin/python")


@pytest.mark.slow
@pytest.mark.image("builder")
def test_a_key_that_may_reach_the_internet(new_user, context):
    user = new_user("--build", "--allow", "@public")
    assert user.check("check_network.py", "check_builds.py::test_a_dockerfile", CONTEXT=context)


@pytest.mark.slow
def test_a_key_that_may_grant_sources(new_user):
    with sources.with_sqlite():
        for name in ("file", "ledger"):
            sources.let_grant(name, "sbx-api")
        assert new_user("--grant", "file ledger").check("check_grants.py")


@pytest.mark.slow
def test_the_hosts_limits(new_user):
    pools.drain()
    running = len(list(Path("/run/sbx/jobs").glob("*.job")))
    settings = Path("/etc/sbx/sbx.conf.d/50-inspect.conf")
    settings.write_text(f"[Host]\nMaxSandboxes={running + 1}\nMaxForks=2\n")
    try:
        assert new_user().check("check_limits.py")
    finally:
        settings.unlink()


@pytest.mark.slow
def test_sandboxes_are_kept_on_request_and_a_key_needs_no_snapshots(new_user):
    user = new_user("--max-snapshots", "0", "--max-timeout", "10min")
    printed = user.succeed(*EVALUATE, "-T", "seconds=0", "--no-sandbox-cleanup")
    assert "each sample is set up anew" in printed
    (log,) = user.logs.iterdir()
    assert json.loads(user.succeed(INSPECT, "log", "dump", log))["status"] == "success"

    first, second = user.client.list_sandboxes()
    assert f"Kept {first.id}" in printed and first.refresh()["ttl_left_seconds"] > 300
    # This is the command that connection() gives.
    assert run("sbxctl", "exec", "--tty", "--cwd", "/tmp", first.id, "--", "true").returncode == 0
    user.succeed(INSPECT, "sandbox", "cleanup", "sbx", first.id)
    assert [box.id for box in user.client.list_sandboxes()] == [second.id]
    user.succeed(INSPECT, *re.search(r"sandbox cleanup sbx run_\w+", printed)[0].split())
    assert user.leftovers() == (0, 0)
