"""A save holds only what its guest has changed, and shares the rest with earlier saves."""

import json
import os
import random
import shutil
import struct
from pathlib import Path

import pytest
from host import (
    MIB,
    SNAPSHOTS,
    TIMEOUT,
    VMM,
    Box,
    await_event,
    cgroup,
    output,
    process_status,
    read_until,
    run,
    sbxctl_json,
    show,
    spawned,
    template_of,
    vmm_pid,
)
from pattern import PAGE, Pattern, vmm_saved_memory
from test_jail import writable_disks

# sbx never merges a smaller layer into a new base.
LAYER_LIMIT = 32 * MIB
KEEPS_CHANGES = Path("/run/sbx/launch-keeps-changes")
KTHREADD = "2"


def stored(name, kind="snapshot"):
    (folder,) = SNAPSHOTS.glob(f"*/{name}.{kind}")
    return folder


def layer_size(folder):
    return (folder / "memory.changes").stat().st_blocks * 512


def record(folder):
    return json.loads((folder / "snapshot.json").read_text())


def resident(box):
    status = process_status(vmm_pid(box.name))
    return int(status["VmRSS"].split()[0]) << 10


def clone_of(pattern, snapshot):
    return pattern.in_clone(Box(sbxctl_json("create", "--from", snapshot)["name"]))


def check_memory_is_only_read(box):
    """The opener, which has CAP_SYS_PTRACE, is gone by the time that the guest is served."""
    lists = cgroup(box.name).rglob("cgroup.procs")
    pids = [pid for each in lists for pid in each.read_text().split()]
    # KVM puts kernel threads in a VMM's cgroup. A container sees them as pid 0.
    processes = [pid for pid in pids if pid != "0" and process_status(pid)["PPid"] != KTHREADD]
    assert {int(process_status(pid)["CapPrm"], 16) for pid in processes} == {0}
    # A link in /proc has the mode 500 if its descriptor can only be read.
    folders = (f"/proc/{pid}/fd" for pid in processes)
    found = run("find", *folders, "-lname", "*/mem", "-printf", "%l %m\n").stdout
    assert set(found.splitlines()) == {f"/proc/{vmm_pid(box.name)}/mem 500"}


def remove(*snapshots):
    for snapshot in snapshots:
        output("sbxctl", "snapshot", "remove", snapshot)


@pytest.mark.quick
@pytest.mark.vmm
@pytest.mark.parametrize(
    "options",
    [
        pytest.param((), marks=pytest.mark.arm64),
        pytest.param(("--network", "public"), marks=pytest.mark.slow),
    ],
    ids=["plain", "network"],
)
def test_changes_are_laid_over_a_base_through_generations(create, options):
    box = create(*options)
    base = template_of(box) / "memory"
    pattern = Pattern(box, 2 * MIB)
    pattern.write(range(512))
    before = resident(box)
    first = box.snapshot()
    assert resident(box) < before + 32 * MIB
    assert (stored(first) / "memory").samefile(base)
    assert 2 * MIB < layer_size(stored(first)) < LAYER_LIMIT
    assert record(stored(first))["format"] == 3

    child = clone_of(pattern, first)
    if VMM == "qemu":
        maps = Path(f"/proc/{vmm_pid(child.box.name)}/maps").read_text().splitlines()
        assert {line.split()[1] for line in maps if line.endswith("/changes")} == {"rw-p"}
    # Other clones share the changes. Firecracker's supervisor has just written them into its VMM.
    assert writable_disks(child.box) == {"/scratch", "/workspace"}
    check_memory_is_only_read(child.box)
    output("sbxctl", "stop", box.name)
    remove(first)
    child.write(range(0, 512, 3))
    child.write(range(100, 200), zeroes=True)
    output("sbxctl", "pause", child.box.name)
    assert (stored(child.box.name, "paused") / "memory").samefile(base)
    output("sbxctl", "resume", child.box.name)
    assert child.wrong_pages() == []
    # The control: a page that a restore had missed would show.
    assert pattern.in_clone(child.box).wrong_pages() != []


def test_a_base_outlives_its_template_and_an_export_needs_none(create, folder):
    box = create("--memory", "136M", "--disk", "16M")
    pattern = Pattern(box, MIB)
    pattern.write(range(256))
    snapshot = box.snapshot()
    shutil.rmtree(template_of(box))
    output("sbxctl", "stop", box.name)
    assert clone_of(pattern, snapshot).wrong_pages() == []

    key = ("--key-file", folder / "key")
    output("sbxctl", "snapshot", "export", *key, snapshot, folder / "bundle")
    with open(folder / "bundle", "rb") as bundle:
        assert struct.unpack("<8sI", bundle.read(12)) == (b"sbxsnap\n", 1)
    remove(snapshot)
    output("sbxctl", "snapshot", "import", *key, folder / "bundle", "moved")
    assert not (stored("moved") / "memory.changes").exists()
    assert clone_of(pattern, "moved").wrong_pages() == []


@pytest.mark.slow
@pytest.mark.vmm
def test_the_clones_of_a_large_fork_share_its_changes(create):
    box = create("--memory", "128M")
    base = template_of(box) / "memory"
    pattern = Pattern(box, 20 * MIB)
    pattern.write(range(len(pattern.versions)))

    def memory_of(clone):
        return Path(f"/var/lib/sbx/jails/{clone.name}.job/memory")

    (only,) = box.fork()
    assert memory_of(only).samefile(base)
    output("sbxctl", "stop", only.name)
    first, *_, last = box.fork(6)
    assert memory_of(first).samefile(memory_of(last))
    # QEMU's clones map the changes, so only Firecracker's need them in a new base.
    assert memory_of(first).samefile(base) == (VMM == "qemu")
    assert pattern.in_clone(last).wrong_pages() == []


@pytest.mark.disks
def test_large_changes_become_a_base_that_clones_share(create):
    box = create()
    pattern = Pattern(box, 36 * MIB)
    pattern.write(range(len(pattern.versions)))
    large = box.snapshot()
    assert not (stored(large) / "memory.changes").exists()
    assert not (stored(large) / "memory").samefile(template_of(box) / "memory")

    child = clone_of(pattern, large)
    child.write(range(5, 500, 7))
    small = child.box.snapshot()
    assert (stored(small) / "memory").samefile(stored(large) / "memory")
    assert layer_size(stored(small)) < LAYER_LIMIT / 2
    remove(large)
    assert clone_of(child, small).wrong_pages() == []


def test_a_save_is_whole_for_a_launcher_that_cannot_keep_changes(create):
    box = create()
    pattern = Pattern(box, MIB)
    pattern.write(range(256))
    child = clone_of(pattern, box.snapshot())
    child.write(range(0, 256, 2))
    KEEPS_CHANGES.rmdir()
    try:
        whole = child.box.snapshot()
    finally:
        KEEPS_CHANGES.mkdir(exist_ok=True)
    assert (record(stored(whole))["format"], record(stored(whole))["has_changes"]) == (1, False)
    assert clone_of(child, whole).wrong_pages() == []


def test_the_vmm_saves_the_memory_if_sbx_cannot_read_it(create):
    pattern = Pattern(create(), MIB)
    pattern.write(range(256))
    box = pattern.box
    failing = ("-P", f"/proc/{vmm_pid(box.name)}/pagemap", "-e", "inject=pread64:error=EIO")
    supervisor = show(box.name, "MainPID")
    with spawned("strace", "-f", "-o", "/dev/null", *failing, "-p", supervisor) as strace:
        read_until(strace.stderr, b"attached\n")
        whole = box.snapshot()
        strace.terminate()
        strace.wait(TIMEOUT)
    why = "because sbx cannot tell which pages have changed"
    await_event(box.name, "warning", f"MESSAGE=The VMM saves all of the guest's memory, {why}.")
    assert vmm_saved_memory(box) and not (stored(whole) / "memory.changes").exists()
    assert pattern.wrong_pages() == clone_of(pattern, whole).wrong_pages() == []


@pytest.mark.parametrize("damage", ["missing", "cut short"])
def test_a_guest_never_runs_on_its_base_alone(create, damage):
    snapshot = create().snapshot()
    changes = stored(snapshot) / "memory.changes"
    if damage == "missing":
        changes.unlink()
    else:
        os.truncate(changes, changes.stat().st_size - PAGE)
    answer = sbxctl_json("run", "--from", snapshot, "--", "echo", "ran")
    assert (answer["status"], answer["rc"], answer["stdout"]) == ("failed", 125, ""), answer


def test_the_supervisor_can_only_read_its_vmms_memory(box):
    check_memory_is_only_read(box)


@pytest.mark.slow
@pytest.mark.vmm
@pytest.mark.parametrize("start", [(), ("--cold",)], ids=["template", "cold"])
def test_random_writes_survive_every_kind_of_save(create, start):
    """The layer grows by each generation's writes, until it is merged and starts again."""
    chance = random.Random(17)
    pattern = Pattern(create(*start), 48 * MIB)
    pages = len(pattern.versions)
    bases = set()
    for generation in range(12 if VMM == "qemu" else 6):
        first = chance.randrange(pages // 2)
        pattern.write(range(first, min(first + 4000, pages), chance.choice([1, 1, 2, 5])))
        first = chance.randrange(pages - 500)
        pattern.write(range(first, first + 500, chance.choice([1, 3])), zeroes=True)
        parent = pattern.box
        if generation % 3 == 0:
            pattern = pattern.in_clone(parent.fork()[0])
            output("sbxctl", "stop", parent.name)
        elif generation % 3 == 1:
            output("sbxctl", "pause", parent.name)
            output("sbxctl", "resume", parent.name)
        else:
            snapshot = parent.snapshot()
            pattern.in_clone(parent).write(range(0, pages, 50))
            output("sbxctl", "rollback", parent.name, snapshot)
            remove(snapshot)
        assert pattern.wrong_pages() == [], generation
        assert not vmm_saved_memory(parent)
        bases.add(Path(f"/var/lib/sbx/jails/{pattern.box.name}.job/memory").stat().st_ino)
    assert len(bases) > 1
