"""With reflinks, the host writes a guest's new files out before a save needs that."""

import pytest
from host import HAS_REFLINKS, main_pid, read_until, spawned, unit

pytestmark = pytest.mark.disks


@pytest.mark.skipif(not HAS_REFLINKS, reason="only a reflink has to wait for the host's disk")
def test_new_files_are_written_out_with_no_save_and_reach_a_clone(create):
    box = create()
    supervisor = main_pid(unit(box.name))
    with spawned("strace", "-f", "-e", "trace=sync_file_range", "-p", supervisor) as strace:
        read_until(strace.stderr, b"attached")
        checksum = box.output("yes | head -c 40M >file; sync; md5sum <file")
        read_until(strace.stderr, b"SYNC_FILE_RANGE_WRITE")
    (clone,) = box.fork()
    assert clone.output("dd if=file iflag=direct bs=1M | md5sum") == checksum
