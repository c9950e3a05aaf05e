"""A volume whose journal has failed keeps what was synced, and is not reported as flushed."""

import pytest
from host import output, sbxctl, sbxctl_json

# With a read-only volume too, these sandboxes share the template of test_volumes.py.
BOTH = ("--volume", "data:/data:ro", "--volume", "work:/work")
# ext4 gives its journal up as it does when the host's disk is full, so the removal never reaches
# the disk. The guest's kernel counts the file's blocks as free all the same.
REMOVE_AND_FAIL = "rm /work/synced && echo test >/sys/fs/ext4/vde/trigger_fs_error"
# On a very slow host, the removal may have been committed before the failure.
COUNT_LOST_BYTES = "if test -e /work/synced; then tr -d 'y\\n' </work/synced; fi | wc -c"


@pytest.fixture
def box(create):
    """A sandbox that has synced a large file to its volume."""
    output("sbxctl", "volume", "create", "--size", "16M", "data")
    output("sbxctl", "volume", "create", "--size", "64M", "work")
    box = create(*BOTH)
    box.output("yes | head -c 12M >/work/synced; sync")
    return box


def test_a_removal_that_never_reached_the_disk_gives_no_blocks_back(box):
    assert box.exec(REMOVE_AND_FAIL, "--user=root")["rc"] == 0
    assert "Read-only file system" in box.exec("touch /work/later")["stderr"]

    # A save begins with a pass over the disks, and the end has one too. Whether the save then fails
    # depends on the kernel.
    sbxctl("snapshot", "create", box.name)
    stopped = sbxctl_json("stop", box.name)
    lost_bytes = int(output("sbxctl", "run", *BOTH, "--", "sh", "-c", COUNT_LOST_BYTES))
    assert (lost_bytes, stopped["volumes_flushed"]) == (0, False)
