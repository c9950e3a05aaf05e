"""Memory that a guest has freed goes back to the host, and stays out of its snapshots."""

import mmap
import time
from pathlib import Path

import pytest
from host import SNAPSHOTS, TIMEOUT, output, process_status, vmm_pid

MIB = 1 << 20
SIZE = 32 * MIB
LINE_SIZE = 1024


def fill(path, word, size):
    """A script that writes `size` bytes, in lines that start with `word`."""
    return f"yes {word.ljust(LINE_SIZE - 1, '.')} | head -c {size} >{path}"


def saved_bytes(snapshot, word):
    """How much of what fill() wrote with `word` is in the snapshot, apart from its disks."""
    (folder,) = SNAPSHOTS.glob(f"*/{snapshot}.snapshot")
    lines = 0
    for path in folder.iterdir():
        if path.suffix == ".img" or not path.is_file() or path.stat().st_size == 0:
            continue
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            at = -1
            while (at := content.find(word.encode(), at + 1)) >= 0:
                lines += 1
    return lines * LINE_SIZE


def private_memory(box):
    return int(process_status(vmm_pid(box.name))["RssAnon"].split()[0]) * 1024


def await_private_memory_below(box, limit):
    """No event tells the host that the guest has reported its free memory."""
    deadline = time.monotonic() + TIMEOUT
    while private_memory(box) >= limit:
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.smoke
@pytest.mark.vmm
@pytest.mark.parametrize(
    "options",
    [pytest.param((), marks=pytest.mark.arm64), pytest.param(("--cold",), marks=pytest.mark.slow)],
)
def test_freed_memory_goes_back_to_the_host_and_can_be_used_again(create, options):
    box = create(*options)
    shared = Path(f"/var/lib/sbx/jails/{box.name}.job/memory")
    before = None if options else output("cksum", shared)
    box.output(f"{fill('/dev/shm/kept', 'kept', MIB)}; fallocate -l 60M /dev/shm/freed")
    box.output("dd if=/dev/zero of=cached bs=1M count=40")
    checksum = box.output("md5sum </dev/shm/kept")
    filled = private_memory(box)

    box.output("rm cached /dev/shm/freed")
    # Some of the 100M lie between pages that are in use, and the guest reports only whole blocks.
    await_private_memory_below(box, filled - 50 * MIB)
    assert box.output(f"{fill('again', 'kept', 4 * MIB)}; head -c 1M again | md5sum") == checksum
    assert box.output("md5sum </dev/shm/kept") == checksum
    if before:
        assert output("cksum", shared) == before


@pytest.mark.quick
def test_what_was_freed_just_before_a_snapshot_is_not_in_it(create):
    box = create()
    box.output(fill("/dev/shm/kept", "still-in-use", MIB))
    box.output(fill("cached", "no-longer-needed", SIZE))
    box.output(fill("/dev/shm/freed", "no-longer-needed", SIZE))
    checksum = box.output("md5sum </dev/shm/kept; rm cached /dev/shm/freed")
    snapshot = box.snapshot()

    assert saved_bytes(snapshot, "still-in-use") >= MIB
    assert saved_bytes(snapshot, "no-longer-needed") < SIZE // 4
    assert create("--from", snapshot).output("md5sum </dev/shm/kept") == checksum


@pytest.mark.slow
def test_wiped_memory_does_not_make_a_save_copy_its_base(create):
    box = create("--memory", "512M")
    box.output(f"{fill('cached', 'no-longer-needed', 200 * MIB)}; rm cached")
    saved = SNAPSHOTS / f"0/{box.snapshot()}.snapshot"
    assert (saved / "memory").samefile(f"/var/lib/sbx/jails/{box.name}.job/memory")
