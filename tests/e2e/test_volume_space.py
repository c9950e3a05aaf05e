"""Files that are deleted in a writable volume give their blocks back to the host."""

import os
import signal
import time

import pytest
from host import MIB, SNAPSHOTS, TIMEOUT, await_end, disk_use, output, sbxctl_json, vmm_pid

DISK = SNAPSHOTS / "0/work.volume/closed/disk.img"
# With a read-only volume too, these sandboxes share the template of test_volumes.py.
BOTH = ("--volume", "data:/data:ro", "--volume", "work:/work")
# It puts a file to delete between the two halves of a file to keep.
WRITE = """
    head -c 64k /dev/urandom >>/work/kept; sync
    head -c 12M /dev/zero >/work/doomed; sync
    head -c 64k /dev/urandom >>/work/kept; sync
    md5sum </work/kept
"""
CHECKSUM = "dd if=/work/kept iflag=direct bs=1M status=none | md5sum"


@pytest.fixture
def empty_size():
    """Makes the volumes, and returns what work takes on the host with no large file."""
    output("sbxctl", "volume", "create", "--size", "16M", "data")
    output("sbxctl", "volume", "create", "--size", "64M", "work")
    return disk_use(DISK) + 2 * MIB


@pytest.mark.smoke
def test_deleted_files_leave_a_volume_before_a_save_and_at_the_end(empty_size, create):
    box = create(*BOTH)
    box.output(WRITE)
    assert disk_use(DISK) > empty_size + 8 * MIB
    box.output("rm /work/doomed")
    copy = SNAPSHOTS / f"0/{box.snapshot()}.snapshot/volume1"
    assert max(disk_use(DISK), disk_use(copy)) < empty_size
    output("e2fsck", "-fn", copy)

    checksum = box.output(WRITE)
    assert disk_use(DISK) > empty_size + 8 * MIB
    box.output("rm /work/doomed")
    assert sbxctl_json("stop", box.name)["volumes_flushed"] is True
    assert disk_use(DISK) < empty_size
    output("e2fsck", "-fn", DISK)
    kept = output("debugfs", "-R", "cat /kept", DISK, input=b"")
    assert output("md5sum", input=kept).decode() == checksum


@pytest.mark.slow
def test_what_a_running_sandbox_gave_back_loses_nothing_when_it_is_killed(empty_size, create):
    box = create(*BOTH)
    checksum = box.output(WRITE)
    assert disk_use(DISK) > empty_size + 8 * MIB
    box.output("rm /work/doomed")
    # Nothing announces the end of a pass.
    deadline = time.monotonic() + TIMEOUT
    while disk_use(DISK) > empty_size:
        assert time.monotonic() < deadline
        time.sleep(0.2)

    os.kill(vmm_pid(box.name), signal.SIGKILL)
    assert await_end(box.name)["volumes_flushed"] is False
    assert output("sbxctl", "run", *BOTH, "--", "sh", "-c", CHECKSUM) == checksum
    output("e2fsck", "-fn", DISK)
