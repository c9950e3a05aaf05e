"""Forks: what a clone keeps of its parent, and what it must not."""

import pytest
from host import (
    HOST_IS_EMULATED,
    SNAPSHOTS,
    TIMEOUT,
    ending,
    events,
    output,
    read_until,
    sbxctl,
    sbxctl_json,
    spawned,
)
from test_templates import IDENTITY


def running():
    return {row["name"] for row in sbxctl_json("list")}


@pytest.mark.quick
@pytest.mark.smoke
@pytest.mark.vmm
def test_a_fork_branches_files_and_processes_and_renews_the_identity(create):
    parent = create("--user", "root", "--env", "KEPT=variable")
    parent.output("mkfifo go; echo parent >file; echo '192.0.2.9 mine' >>/etc/hosts")
    own = parent.output(IDENTITY)
    execution = parent.detach("echo before; memory=process; read -r line <go; echo $memory $line")
    clones = parent.fork(2)

    seen = [own, *(clone.output(IDENTITY) for clone in clones)]
    assert [len(set(values)) for values in zip(*map(str.splitlines, seen), strict=True)] == [3] * 5
    assert parent.output(IDENTITY).splitlines()[:3] == own.splitlines()[:3]
    for box in (*clones, parent):
        script = (
            "cat file; hostname >file; echo $KEPT >go; grep -c -e mine -e $(hostname) /etc/hosts"
        )
        assert box.output(script) == "parent\n2\n"
        assert output("sbxctl", "attach", box.name, execution) == "before\nprocess variable\n"

    records = [clone.status() for clone in clones]
    assert sorted((r["source"], r["parent"], r["ordinal"]) for r in records) == [
        ("fork", parent.name, n) for n in (1, 2)
    ]
    assert events(clones[0].name, "started")[0]["SBX_PARENT"] == parent.name


@pytest.mark.vmm
def test_the_parents_streams_lose_and_repeat_nothing(create):
    parent = create()
    lines = [b"%d\n" % number for number in range(200_000)]
    with (
        spawned(*parent.command("echo up; cat")) as echo,
        spawned(*parent.command("seq 0 199999")) as stalled,
    ):
        read_until(echo.stdout, b"up\n")
        read_until(stalled.stdout, b"0\n")
        with spawned("sbxctl", "fork", parent.name) as fork:
            for line in lines:
                echo.stdin.write(line)
                assert read_until(echo.stdout, b"\n") == line
                if fork.poll() is not None:
                    break
            assert fork.wait(TIMEOUT) == 0, fork.stderr.read()
            clone = fork.stdout.read().decode().strip()
        same = stalled.communicate(timeout=TIMEOUT)[0] == b"".join(lines[1:])
        assert same
    # In the clone the commands have no client: `cat` reads the end of its input, and `seq` runs on.
    answers = [sbxctl_json("attach", clone, number) for number in "12"]
    assert [answer["rc"] for answer in answers] == [0, 0]
    assert any(answer["stdout"].endswith("199998\n199999\n") for answer in answers)


def test_a_clone_is_forked_in_turn_and_outlives_its_parent(create):
    parent = create()
    parent.output("echo 1 >/dev/shm/depth")
    (child,) = parent.fork()
    output("sbxctl", "stop", parent.name)
    child.output("echo 2 >>/dev/shm/depth")
    (grandchild,) = child.fork()
    assert grandchild.output("cat /dev/shm/depth /run/sbx/generation") == "1\n2\n3\n"
    assert child.fork()[0].status()["ordinal"] == 2


@pytest.mark.slow
def test_a_timeout_goes_on_in_a_clone(create):
    parent = create()
    execution = parent.detach("sleep infinity", "--timeout", "5s")
    (clone,) = parent.fork()
    assert sbxctl_json("attach", clone.name, execution)["status"] == "timed_out"


def test_hooks_run_as_their_owners_before_the_thaw(create):
    parent = create()
    hook = "/run/sbx/clone.d/mine"
    script = """#!/bin/sh
        wc -c </tmp/watched >/tmp/at-hook; sleep 0.5; wc -c </tmp/watched >>/tmp/at-hook
        echo $SBX_GENERATION $(id -un) $(hostname) >/tmp/said
    """
    parent.output(f"cat >{hook}; chmod +x {hook}", input=script)
    parent.detach("while :; do echo >>/tmp/watched; sleep 0.05; done")
    parent.detach("exec tail -f /dev/null")
    parent.output("until test -s /tmp/watched && pgrep -x tail; do :; done")
    result = sbxctl("fork", parent.name)
    clone = result.stdout.strip()
    assert output("sbxctl", "exec", clone, "cat", "/tmp/said") == f"2 user {clone}\n"
    first, second = output("sbxctl", "exec", clone, "cat", "/tmp/at-hook").split()
    assert first == second
    assert "not reseeded" in result.stderr
    assert "tail[" in result.stderr
    assert parent.exec("test -e /tmp/said")["rc"] == 1


def test_a_clone_whose_hook_fails_does_not_start(create):
    parent = create()
    parent.output("ln -s /bin/false /run/sbx/clone.d/broken")
    before = running()
    answer = sbxctl_json("fork", "--count", 3, parent.name)
    assert ending(answer) == ("failed", "boot_failed", 125)
    assert "clone.d/broken" in answer["message"]
    assert running() == before
    assert parent.output("echo alive") == "alive\n"


def test_python_is_reseeded_unless_the_clones_are_to_be_identical(create):
    parent = create("--image", "python")
    draw = (
        "import random, numpy, socket; random.random(), numpy.random.random(), socket.gethostname()"
    )

    def distinct(*options):
        clones = parent.fork(2, *options)
        return clones, [
            len(set(values)) for values in zip(*(c.value(draw) for c in clones), strict=True)
        ]

    clones, counts = distinct("--identical")
    assert counts == [1, 1, 2]
    assert events(clones[0].name, "started")[0]["SBX_IDENTICAL"] == "1"
    assert "identical" in output("sbxctl", "status", clones[0].name)
    clones, counts = distinct()
    assert (counts, clones[0].status()["not_reseeded"]) == ([2, 2, 2], [])


def test_a_python_that_sleeps_through_the_first_signal_is_still_reseeded(create):
    parent = create("--image", "python", "--memory", "256M", "--cold")
    # Between these two pauses Python runs no handler, as when a signal comes just before a call.
    program = "import ctypes; list(map(ctypes.CDLL(None).pause, (0, 0))); ctypes.CDLL(None).pause()"
    parent.detach(f"exec python3 -c '{program}'")
    # 34 is the number of pause(2).
    parent.output("until grep -qs '^34 ' /proc/[0-9]*/syscall; do :; done")
    (clone,) = parent.fork()
    assert clone.status()["not_reseeded"] == []


@pytest.mark.slow
def test_pythons_that_work_together_still_do_in_a_clone(create):
    parent = create("--image", "python")
    parent.value("""
import asyncio, multiprocessing, socket
manager = multiprocessing.Manager()
shared = manager.list([1])
server = socket.create_server(("127.0.0.1", 0))
near = socket.create_connection(server.getsockname())
far, _ = server.accept()
""")
    (clone,) = parent.fork()
    code = "near.send(b'!'); list(shared), list(manager.list([2])), far.recv(1)"
    assert (clone.value(code), clone.status()["not_reseeded"]) == (([1], [2], b"!"), [])


def check_audit(count):
    audit = sbxctl_json("audit-clones", "--count", count)
    assert (audit["problems"], audit["rc"]) == ([], 0)
    items = {row["item"]: row for row in audit["items"]}
    assert {row.get("forked", count) for row in items.values() if row["promised"]} == {count}
    assert items["TLS session ticket key"]["forked_without"] == 1
    assert items["a kept shell's $RANDOM"]["forked_without"] == 1
    assert items["fork names just what it cannot reseed"]["forked"] == count
    assert items["Perl's rand"]["forked"] == 1
    assert items["a live Python's hash seed"]["forked"] == 1


@pytest.mark.smoke
def test_the_audit_passes_and_its_control_repeats():
    check_audit(3)


@pytest.mark.slow
@pytest.mark.skipif(HOST_IS_EMULATED, reason="its 200 clones would take about half an hour")
def test_the_audit_of_fifty():
    check_audit(50)


def test_a_host_can_cap_or_forbid_forks_under_races(create, configure):
    path = configure("[Host]\nMaxForks=3\n")
    parent = create()
    command = ("sbxctl", "fork", "--count", "2", parent.name)
    with spawned(*command) as first, spawned(*command) as second:
        assert sorted(process.wait(TIMEOUT) for process in (first, second)) == [0, 125]
    assert parent.fork()[0].status()["ordinal"] == 3
    output("sbxctl", "pause", parent.name)
    output("sbxctl", "resume", parent.name)
    assert ending(sbxctl_json("fork", parent.name)) == ("failed", "over_limit", 125)
    path.write_text("[Host]\nMaxForks=0\n")
    assert "forbids" in sbxctl_json("fork", create().name)["message"]


def test_a_fork_that_does_not_fit_makes_no_clone(create, configure):
    parent = create()
    before = running()
    configure(f"[Host]\nMaxSandboxes={len(before) + 2}\n")
    assert sbxctl_json("fork", "--count", 3, parent.name)["reason"] == "capacity"
    assert running() == before
    assert list(SNAPSHOTS.glob("*/*.fork")) == []


@pytest.mark.parametrize("given", ["create", "exec", "job"])
def test_a_guest_that_has_seen_a_secret_is_not_cloned_by_accident(create, name, job, folder, given):
    if given == "job":
        job("Environment=TOKEN=hush", "Secret=TOKEN")
        output("systemctl", "start", f"sbx@{name}")
    else:
        create(*(["--secret", "TOKEN=hush"] if given == "create" else []), name)
    options = ["--secret", "TOKEN=hush"] if given == "exec" else []
    assert output("sbxctl", "exec", *options, name, "printenv", "TOKEN") == "hush\n"

    for arguments in (["fork", name], ["snapshot", "create", name]):
        result = sbxctl(*arguments)
        assert (result.returncode, "--copy-secrets" in result.stderr) == (125, True)
    if given != "create":
        return
    clone = output("sbxctl", "fork", "--copy-secrets", name).strip()
    assert sbxctl_json("fork", clone)["reason"] == "has_secrets"
    output("sbxctl", "snapshot", "create", "--once", name, "once")
    export = ("snapshot", "export", "--key-file", folder / "key", "once", folder / "file")
    assert sbxctl_json(*export)["reason"] == "has_secrets"
    output("sbxctl", "pause", name)
    output("sbxctl", "resume", name)
    assert sbxctl_json("fork", name)["reason"] == "has_secrets"
