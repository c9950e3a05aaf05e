"""Installs a released sbx, has it store and start things, and upgrades it to this checkout.

Every test runs after the upgrade. A fixture whose name starts with old_ runs before it, and so uses
the released programs. Only those that the selected tests need are run, because each boots a guest.
"""

import os
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.register_assert_rewrite("caller", "host", "sources", "world")

import file_routes  # noqa: E402
import names  # noqa: E402
import world  # noqa: E402
from caller import Api  # noqa: E402
from host import Box, output, sbxctl_json, show  # noqa: E402
from sources import Caller, with_sqlite  # noqa: E402

# Deadlines that an emulated host cannot meet by accident.
SETTINGS = """\
[Sandbox]
Image=base
TTL=4h
Idle=4h
Timeout=4h
[Host]
BootTimeout=4min
AgentTimeout=4min
"""
SMALL = ("--memory", "128M", "--disk", "16M")
# This command holds a variable in its memory, and waits until the test writes to the pipe `go`.
WAITING_COMMAND = "kept=process; echo before; cat go; echo $kept"


def pytest_runtestloop(session):
    if "SBX_LAB_HOST" not in os.environ and not session.config.option.collectonly:
        pytest.exit("These tests change the host that they run on. Use tests/run released.", 2)


def pytest_collection_modifyitems(items):
    """The SDKs' tests come last, because they change the host's settings and run queued tasks."""
    items.sort(key=lambda test: test.get_closest_marker("sdk_tools") is not None)
    items.sort(key=lambda test: test.get_closest_marker("first") is None)


def install(package):
    output("dpkg", "--force-confold", "--install", package)


def create(*options):
    return Box(output("sbxctl", "create", *options).strip())


@pytest.fixture(scope="session", autouse=True)
def upgrade(request):
    settings = Path("/etc/sbx/sbx.conf.d/05-released.conf")
    settings.parent.mkdir(exist_ok=True)
    # The VM host is slow, and starts too few guests for a template to pay off.
    cold = os.environ["SBX_LAB_HOST"] == "vm"
    settings.write_text(f"{SETTINGS}[Sandbox]\nCold={'yes' if cold else 'no'}\n")
    install("/release/sbx.deb")
    for test in request.session.items:
        for fixture in test.fixturenames:
            if fixture.startswith("old_"):
                request.getfixturevalue(fixture)
    (package,) = Path("/package").glob("*.deb")
    # This starts the released sbx-launch, which stays for a minute after its last request.
    output("sbxctl", "snapshot", "list")
    install(package)


@pytest.fixture(scope="session")
def new_launcher(upgrade):
    output("systemctl", "stop", "sbx-launch.service")


@pytest.fixture(autouse=True)
def launcher(request):
    """The tests would otherwise keep the released sbx-launch busy, and never reach the new one."""
    if not request.node.get_closest_marker("first"):
        request.getfixturevalue("new_launcher")


@pytest.fixture(scope="session")
def released_source():
    with tarfile.open("/release/source.tar") as archive:
        archive.extractall("/release/source")
    return Path("/release/source")


@pytest.fixture(scope="session")
def old_names(released_source):
    return {name: kind.offered(released_source) for name, kind in names.KINDS.items()}


@pytest.fixture(scope="session")
def old_saves(tmp_path_factory):
    """A sandbox with a waiting command and an interpreter is snapshotted, exported and paused."""
    folder = tmp_path_factory.mktemp("export")
    box = create("--image", "python", "--cold", *SMALL, "--env", "KEPT=variable", "paused")
    box.output("echo file >file")
    assert box.value("number = 41; number") == 41
    box.output("mkfifo go")
    command = box.detach(WAITING_COMMAND)
    output("sbxctl", "snapshot", "create", box.name, "snapshot")
    export = ("--key-file", folder / "key", "snapshot", folder / "export")
    output("sbxctl", "snapshot", "export", *export)
    output("sbxctl", "pause", box.name)
    return SimpleNamespace(box=box, command=command, key=folder / "key", export=folder / "export")


@pytest.fixture(scope="session")
def old_run(old_saves):
    """A run that has ended, with what the release showed of it."""
    script = "echo out; echo err >&2; exit 3"
    ran = sbxctl_json("run", "--from", "snapshot", "--name", "ended", "--", "sh", "-c", script)
    assert ran["rc"] == 3
    return SimpleNamespace(command=ran["id"], shown=sbxctl_json("status", "ended"))


@pytest.fixture(scope="session")
def old_keys():
    good, revoked = Api.with_key("--max-vcpus", "1", "good"), Api.with_key("revoked")
    output("sbxctl", "key", "revoke", revoked.key["id"])
    return SimpleNamespace(good=good, revoked=revoked, listed=sbxctl_json("key", "list"))


@pytest.fixture(scope="session")
def old_image(tmp_path_factory):
    """An imported image with one program, which prints its environment and a file's mode."""
    root = tmp_path_factory.mktemp("image")
    root.chmod(0o755)
    output("musl-gcc", "-static", "-o", root / "probe", names.CHECKOUT / "tests/e2e/probe.c")
    output("sbxctl", "image", "import", "--env", "KEPT=imported", root, "imported")
    return "imported"


@pytest.fixture(scope="session")
def old_tasks(old_keys, old_image, tmp_path_factory):
    """A finished task, and one that stays queued because the host is drained."""
    api = old_keys.good
    finished = api.wait(api.submit("echo done; echo made >result", memory_mib=128, disk_mib=16))
    output("sbxctl", "worker", "drain")
    workspace = tmp_path_factory.mktemp("workspace")
    (workspace / "input").write_text("input\n")
    options = ("--image", old_image, *SMALL, "--workspace", workspace, "--secret", "SEALED=secret")
    queued = output("sbxctl", "task", "submit", *options, "/probe", "input")
    return SimpleNamespace(api=api, finished=finished, queued=queued.strip())


@pytest.fixture(scope="session")
def old_api_snapshot(old_keys):
    """A sandbox of the API's that keeps running, and a snapshot of it. Both have the old agent."""
    api = old_keys.good
    sandbox = api.sandbox(metadata={"from": "the release"})
    snapshot = api("POST", "/v1/snapshots", {"sandbox": sandbox.id})
    return SimpleNamespace(api=api, sandbox=sandbox, id=snapshot["id"])


@pytest.fixture(scope="session")
def old_file_refusals(old_api_snapshot):
    return file_routes.refusals(old_api_snapshot.sandbox)


@pytest.fixture(scope="session")
def old_supervisor(old_saves):
    box = create("--from", "snapshot", "running")
    return SimpleNamespace(box=box, command=old_saves.command, pid=show(box.name, "MainPID"))


@pytest.fixture(scope="session")
def old_held():
    return create("held")


@pytest.fixture(scope="session")
def old_networks():
    """Sandboxes with each kind of network, in an internet that is made of the lab's namespaces."""
    with world.built():
        yield SimpleNamespace(
            traces_before=world.sbx_traces(),
            public=create("--network", "public", "public"),
            listed=create("--allow", "good.test", "listed"),
        )


@pytest.fixture(scope="session")
def old_grant():
    with with_sqlite():
        caller = Caller(create("--grant", "file", "granted"))
        assert caller.query("file", "SELECT 1").rows == [[1]]
        yield caller
