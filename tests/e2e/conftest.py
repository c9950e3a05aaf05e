"""Every test runs as root in the lab, on real VMs, and must leave the host as it found it."""

import itertools
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("caller", "host", "pools", "sources", "world")

import pools  # noqa: E402
import world as worlds  # noqa: E402
from host import (  # noqa: E402
    CPU,
    HOST_IS_EMULATED,
    SHARED,
    SNAPSHOTS,
    Box,
    job_uids,
    leftovers,
    names_on_host,
    output,
    run,
    sbxctl_json,
    unit,
)

# The job that builds a template has this in front of its name, and a unit of another kind.
TEMPLATE_MARK = "@"

# These tests count or break what the whole host has, such as its units, its disks or its launcher.
# Any other test that does so uses the fixture no_pool.
MODULES_WITHOUT_POOL = {
    *("bad_input", "crashes", "doctor", "drafts", "durability", "firewall", "launcher", "limits"),
    *("network_privileges", "page_cache", "races", "root_work", "saved_disks", "saved_memory"),
    *("snapshots", "space", "start_path", "templates", "units", "unrecorded_endings", "vmm_disk"),
    *("freed_memory", "template_rates"),
}

serial = itertools.count(1)


def pytest_runtestloop(session):
    if "SBX_LAB_HOST" not in os.environ and not session.config.option.collectonly:
        pytest.exit("These tests change the host that they run on. Use tests/run.", 2)


def pytest_runtest_setup(item):
    if item.get_closest_marker("x86") and CPU != "x86_64":
        pytest.skip("this test is written for x86-64")


@pytest.fixture(scope="session", autouse=True)
def defaults():
    """Makes the small image the default, and sets timeouts that a slow machine does not reach."""
    path = Path("/etc/sbx/sbx.conf.d/10-tests.conf")
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        "[Sandbox]\nImage=base\nTTL=4h\nIdle=4h\n[Host]\nBootTimeout=4min\nAgentTimeout=4min\n"
    )
    yield
    path.unlink()


@pytest.fixture
def no_pool(defaults):
    """Sets Pool=0, below the test's own settings."""
    path = Path("/etc/sbx/sbx.conf.d/20-no-pool.conf")
    path.write_text("[Host]\nPool=0\n")
    yield
    path.unlink()


@pytest.fixture(autouse=True)
def default_pool(request, defaults):
    """An emulated host has one slow CPU, and a refill would take it from the test."""
    topic = request.module.__name__.removeprefix("test_")
    if topic in MODULES_WITHOUT_POOL or HOST_IS_EMULATED:
        request.getfixturevalue("no_pool")


@pytest.fixture(autouse=True)
def nothing_is_left(defaults):
    """Stops the test's sandboxes, and fails if any of them has left something on the host.

    The host itself is searched, because `sbxctl list` does not show a run that has finished.

    The pool forgets all demand between tests. So it serves only a test that repeats a start itself,
    whichever tests came before.
    """
    pools.drain()
    # An earlier test has already failed for these.
    inherited = names_on_host()
    yield
    pools.drain()
    boxes = [box for box in sbxctl_json("list") if box["name"] not in SHARED]
    names = {box["name"] for box in boxes} | names_on_host() - inherited - set(SHARED)
    # For a sandbox that is ending by itself, the stop only waits for its teardown.
    units = [unit(name) for name in names if not name.startswith(TEMPLATE_MARK)]
    if units:
        output("systemctl", "stop", *units)
    for box in boxes:
        if box["state"] == "paused":
            output("sbxctl", "stop", box["name"])
    for kept in [*SNAPSHOTS.glob("*/*.snapshot"), *SNAPSHOTS.glob("*/*.volume")]:
        shutil.rmtree(kept)
    remaining = names_on_host() - inherited - set(SHARED)
    assert {name: leftovers(name) for name in remaining} == {}
    # Each running sandbox has one uid for its VMM and one for its supervisor.
    assert len(job_uids()) == 2 * len(sbxctl_json("list"))


@pytest.fixture(scope="session")
def shared_box(defaults):
    yield Box(output("sbxctl", "create", SHARED[0]).strip())
    run("sbxctl", "stop", SHARED[0], check=True)


@pytest.fixture(scope="module")
def python(defaults):
    yield Box(output("sbxctl", "create", "--image", "python", SHARED[1]).strip())
    run("sbxctl", "stop", SHARED[1], check=True)


@pytest.fixture(scope="module")
def world():
    with worlds.built() as built:
        yield built


@pytest.fixture
def box(shared_box):
    """The shared sandbox, with an empty workspace. A test must do it no lasting harm.

    Earlier tests fill its memory, so a test that saves a guest is faster with a new one.
    """
    shared_box.output("find /workspace -mindepth 1 -delete", "--user", "root")
    return shared_box


@pytest.fixture
def name():
    """A sandbox name that no other test uses."""
    return f"job-{next(serial)}-{os.urandom(2).hex()}"


@pytest.fixture
def create():
    """Returns a function that runs `sbxctl create` and returns a Box."""
    return lambda *options, user=None: Box(
        output("sbxctl", "create", *options, user=user).strip(), user
    )


@pytest.fixture
def folder():
    """A temporary folder that, unlike tmp_path, other users can read."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path:
        os.chmod(path, 0o755)
        yield Path(path)


@pytest.fixture
def put():
    """Returns a function that writes a file. The file is removed after the test."""
    written = []

    def write(path, content):
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        written.append(path)
        return path

    yield write
    for path in written:
        path.unlink(missing_ok=True)


@pytest.fixture
def configure(put):
    """Returns a function that sets the test's own drop-in of sbx.conf."""
    return lambda text: put("/etc/sbx/sbx.conf.d/50-test.conf", text)


@pytest.fixture
def job(put, name):
    """Returns a function that writes the [Sandbox] section of the job file for `name`."""
    return lambda *lines: put(f"/etc/sbx/jobs/{name}.conf", "\n".join(["[Sandbox]", *lines, ""]))


@pytest.fixture
def drop_in():
    """Returns a function that gives a unit a drop-in for the test, as `systemctl edit` does."""
    folders = set()

    def edit(unit_name, text):
        path = Path(f"/etc/systemd/system/{unit_name}.d/override-{unit_name}.conf")
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        folders.add(path.parent)
        run("systemctl", "daemon-reload", check=True)

    yield edit
    for path in folders:
        shutil.rmtree(path)
    if folders:
        run("systemctl", "daemon-reload", check=True)


@pytest.fixture(scope="session")
def unit_filters(defaults, tmp_path_factory):
    """The number of seccomp filters that every process of a sandbox inherits from its unit.

    Because of them /proc says "Seccomp: 2" even for a process that installs no filter of its own.
    """
    status = tmp_path_factory.mktemp("filters") / "status"
    folder = Path(f"/run/systemd/system/{unit('filters')}.d")
    folder.mkdir()
    copy = f"ExecStart=\nExecStart=cp /proc/self/status {status}"
    no_vm = "Type=oneshot\nExecStartPre=\nExecStopPost="
    (folder / "probe.conf").write_text(f"[Service]\n{no_vm}\n{copy}\n")
    output("systemctl", "start", unit("filters"))
    shutil.rmtree(folder)
    return int(re.search(r"Seccomp_filters:\s+(\d+)", status.read_text())[1])


@pytest.fixture
def small_disk():
    """Returns a function that mounts a small file system over one of the host's folders."""
    mounted = []

    def mount(path, size):
        run("mount", "-t", "tmpfs", "-o", f"size={size},mode=700", "small", path, check=True)
        mounted.append(path)
        run("systemd-tmpfiles", "--create", "sbx.conf", check=True)

    yield mount
    for path in mounted:
        run("umount", "--lazy", path, check=True)


@pytest.fixture(scope="session")
def users():
    """alice and bob are in the group sbx, and carol is not."""
    for user, groups in (("alice", "sbx"), ("bob", "sbx"), ("carol", "")):
        run("useradd", "--user-group", "--groups", groups, user, check=True)
    yield
    for user in ("alice", "bob", "carol"):
        run("userdel", user, check=True)
