"""What a supervisor, its children and the proxy can reach of the host, and that it is enough."""

import errno
import json
import os
import re
import shutil
import socket
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from guest import resolve
from host import (
    CPU,
    LOADER_DIR,
    Box,
    events,
    output,
    read_until,
    sbxctl_json,
    show,
    spawned,
    unit,
)
from sources import Caller, with_sqlite
from tracee import traced
from world import SHARED

LIBRARIES = f"/usr/lib/{CPU}-linux-gnu"
PROGRAMS = ("/usr/libexec/sbx/sbx-front", "/usr/libexec/sbx/sbx-salvage")


@pytest.fixture(scope="module", autouse=True)
def data(defaults):
    with with_sqlite():
        yield


@pytest.fixture(scope="module")
def caller(data, world):
    """A sandbox with a proxy, whose sbx-front has started."""
    options = ("--grant", "file", "--network", "public", "shared-broker")
    started = Caller(Box(output("sbxctl", "create", *options).strip()))
    assert started.query("file", "SELECT 1").rows == [[1]]
    yield started
    output("sbxctl", "stop", "shared-broker")


@pytest.fixture
def open_to_all(folder):
    """A file, a program and two sockets that every user of the host can use."""
    (folder / "file").write_text("public")
    shutil.copy("/bin/true", folder / "program")
    abstract = f"sbx-test-{os.getpid()}"
    with ExitStack() as stack:
        for address in (str(folder / "socket"), "\0" + abstract):
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(address)
            server.listen(128)
        (folder / "socket").chmod(0o666)
        yield [*(str(folder / name) for name in ("file", "program", "socket")), "@" + abstract]


def child_of(parent, name):
    return output("pgrep", "--parent", parent, name).strip()


def reachable(pid, place, targets):
    return json.loads(
        output(sys.executable, Path(__file__).with_name("reach.py"), pid, place, *targets)
    )


def mounts_of(pid):
    """Maps each mount point to its options."""
    rows = map(str.split, Path(f"/proc/{pid}/mountinfo").read_text().splitlines())
    return {row[4]: set(row[5].split(",")) for row in rows}


@pytest.mark.smoke
@pytest.mark.vmm
def test_the_supervisor_and_its_children_reach_nothing_of_the_host(caller, open_to_all):
    supervisor = show(caller.box.name, "MainPID")
    for pid in (supervisor, child_of(supervisor, "sbx-front"), child_of(supervisor, "sbx-proxy")):
        assert reachable(pid, "inside", open_to_all) == []
        assert reachable(pid, "outside", open_to_all) == open_to_all
    assert reachable(supervisor, "inside", PROGRAMS) == list(PROGRAMS)


@pytest.mark.vmm
def test_the_private_roots_hold_only_what_is_listed(caller):
    supervisor = show(caller.box.name, "MainPID")
    own_folder = f"/run/sbx/jobs/{caller.box.name}.job"
    mounts = mounts_of(supervisor)
    del mounts["/"]
    code = {LIBRARIES, LOADER_DIR, *PROGRAMS}
    sockets = {"/run/sbx/broker/jobs", "/run/systemd/journal", "/run/systemd/notify"}
    assert set(mounts) == code | sockets | {own_folder}
    assert all({"ro", "nosuid", "nodev"} <= options for options in mounts.values())
    assert {path for path, options in mounts.items() if "noexec" not in options} == code
    root = os.stat(f"/proc/{supervisor}/root")
    assert (root.st_uid, root.st_mode & 0o777) == (0, 0o755)
    assert set(mounts_of(child_of(supervisor, "sbx-proxy"))) == {"/", f"{own_folder}/network.json"}


@pytest.mark.arm64
def test_the_filters_close_what_the_roots_leave_open(caller):
    """Each call has an invalid argument, so one that the filter lets through has no effect."""
    supervisor = show(caller.box.name, "MainPID")
    front, proxy = child_of(supervisor, "sbx-front"), child_of(supervisor, "sbx-proxy")
    resolver = child_of(proxy, "sbx-proxy")
    no_such_protocol = 99
    calls = {
        "stream": ("socket", socket.AF_UNIX, socket.SOCK_STREAM, no_such_protocol),
        "datagram": ("socket", socket.AF_UNIX, socket.SOCK_DGRAM, no_such_protocol),
        "packet": ("socket", socket.AF_UNIX, socket.SOCK_SEQPACKET, no_such_protocol),
        "read": ("openat", -1, 0, os.O_RDONLY),
        "write": ("openat", -1, 0, os.O_WRONLY),
        "truncate": ("openat", -1, 0, os.O_RDONLY | os.O_TRUNC),
    }

    def allowed(pid):
        with traced(int(pid)) as process:
            return {name for name, call in calls.items() if process.call(*call) != -errno.EPERM}

    assert (allowed(front), allowed(proxy), allowed(resolver)) == ({"packet"}, set(), {"read"})
    with spawned("cat") as control:
        control.stdin.write(b"started\n")
        read_until(control.stdout, b"started\n")
        assert allowed(control.pid) == set(calls)


def test_the_resolver_opens_no_file_once_it_asks_a_name_server(caller, tmp_path):
    resolver = child_of(child_of(show(caller.box.name, "MainPID"), "sbx-proxy"), "sbx-proxy")
    trace = ("strace", "--follow-forks", "--output-separately", "--output", tmp_path / "calls")
    with spawned(*trace, "--attach", resolver) as tracer:
        read_until(tracer.stderr, b"attached\n")
        assert resolve(caller.box, "good.test") == [SHARED]
        tracer.terminate()
        tracer.wait()
    lookups = [text for path in tmp_path.iterdir() if "htons(53)" in (text := path.read_text())]
    assert lookups
    for calls in lookups:
        before, after = calls.split("seccomp(SECCOMP_SET_MODE_FILTER, 0, {")
        assert "htons(53)" not in before
        assert not re.search(r"^(openat\(|socket\(AF_UNIX).* = \d+$", after, re.MULTILINE)
    assert any(
        re.search(r'^openat\(.*"/etc/hosts".* = \d+$', calls, re.MULTILINE) for calls in lookups
    )


def test_a_change_of_the_hosts_file_takes_effect_at_once(caller):
    hosts = Path("/etc/hosts")
    with replaced(hosts, hosts.read_bytes() + f"{SHARED} listed.test\n".encode()):
        assert resolve(caller.box, "listed.test") == [SHARED]


def test_restarts_of_the_journal_and_the_broker_are_survived(caller):
    name = caller.box.name
    journal_socket = Path("/run/systemd/journal/socket")
    first_socket = journal_socket.stat().st_ctime_ns
    for restarted in ("systemd-journald.service", "systemd-journald.socket"):
        output("systemctl", "restart", restarted)
        output("systemctl", "start", "systemd-journald.service")
        logged = len(events(name, "execution_started"))
        caller.box.output("true")
        assert len(events(name, "execution_started")) == logged + 1
    assert journal_socket.stat().st_ctime_ns != first_socket

    output("systemctl", "restart", "sbx-broker.socket", "sbx-broker.service")
    assert Caller(caller.box).query("file", "SELECT 1").rows == [[1]]


@contextmanager
def replaced(path, content):
    """Puts a new file in the place of another, as dpkg does, and later a copy of the old one."""

    def install(data):
        draft = path.with_suffix(".new")
        draft.write_bytes(data)
        shutil.copymode(path, draft)
        draft.rename(path)

    original = path.read_bytes()
    install(content)
    try:
        yield
    finally:
        install(original)


def test_an_upgrade_leaves_a_supervisor_its_own_programs(create, folder):
    box = create("--grant", "file", "--user", "root")
    library = Path(LIBRARIES, "libext2fs.so.2").resolve()
    with ExitStack() as stack:
        for program in PROGRAMS:
            stack.enter_context(replaced(Path(program), b"a version that does not match"))
        stack.enter_context(replaced(library, library.read_bytes()))
        output("systemctl", "daemon-reexec")

        assert Caller(box).query("file", "SELECT 1").rows == [[1]]
        answer = box.exec("echo kept >file; sync; echo c >/proc/sysrq-trigger", "--results", folder)
    assert answer["results"]["salvaged"]
    assert (folder / "file").read_text() == "kept\n"


def test_a_supervisor_in_the_hosts_network_does_not_start(drop_in, name):
    drop_in(unit(name), "[Service]\nPrivateNetwork=no\n")
    answer = sbxctl_json("run", "--name", name, "true")
    assert (answer["status"], "PrivateNetwork=yes" in answer["message"]) == ("failed", True)
