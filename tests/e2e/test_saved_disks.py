"""What the disks cost in a save and in a clone, and how deleted files leave the host."""

import time
from pathlib import Path

import pytest
from host import MIB, SNAPSHOTS, TIMEOUT, disk_use, output, process_status, sbxctl_json, vmm_pid

pytestmark = pytest.mark.disks

# These read from the disk, and not from the guest's memory.
CHECKSUMS = "for f in /workspace/kept /tmp/kept; do dd if=$f iflag=direct bs=1M | md5sum; done"


def disks_in(folder):
    return disk_use(folder / "scratch.img", folder / "workspace.img")


def live_disks(box):
    return disks_in(Path(f"/var/lib/sbx/jails/{box.name}.job"))


def saved_disks(snapshot):
    return disks_in(SNAPSHOTS / f"0/{snapshot}.snapshot")


def write_to_both_disks(box, megabytes):
    """Writes a file to delete between two halves of a file to keep, and returns the checksums."""
    script = f"""
        for folder in /workspace /tmp; do
            head -c 64k /dev/urandom >$folder/kept; sync
            head -c {megabytes}M /dev/zero >$folder/doomed; sync
            head -c 64k /dev/urandom >>$folder/kept; sync
        done
        {CHECKSUMS}
    """
    return box.output(script)


@pytest.mark.vmm
@pytest.mark.quick
def test_deleted_files_are_neither_saved_nor_cloned(create):
    box = create("--memory", "128M")
    fresh = live_disks(box)
    checksums = write_to_both_disks(box, 4)
    assert live_disks(box) > fresh + 8 * MIB

    box.output("rm /workspace/doomed /tmp/doomed")
    snapshot = box.snapshot()
    clone = create("--from", snapshot)
    assert max(saved_disks(snapshot), live_disks(clone), live_disks(box)) < fresh + MIB
    for each in (box, clone):
        assert each.output(f"touch /workspace/new /tmp/new && {CHECKSUMS}") == checksums


def test_a_sandbox_that_is_never_saved_gives_deleted_files_back(create, folder, tmp_path):
    """The inventory of the workspace is in no file, and must stay. So must what salvage needs."""
    (folder / "original").write_text("text")
    box = create("--workspace", folder)
    fresh = live_disks(box)
    checksums = write_to_both_disks(box, 10)
    assert live_disks(box) > fresh + 20 * MIB

    box.output("rm /workspace/doomed /tmp/doomed /workspace/original")
    # Nothing announces the end of a pass.
    deadline = time.monotonic() + TIMEOUT
    while live_disks(box) > fresh + MIB:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert box.output(CHECKSUMS) == checksums

    disk = Path(f"/var/lib/sbx/jails/{box.name}.job/workspace.img")
    assert b"original\0" in output("debugfs", "-R", "cat <5>", disk, input=b"")
    snapshot = box.snapshot()
    output("e2fsck", "-fn", SNAPSHOTS / f"0/{snapshot}.snapshot/workspace.img")
    output("sbxctl", "snapshot", "extract", snapshot, tmp_path / "out")
    assert (tmp_path / "out/kept").stat().st_size == 128 << 10


# It reuses the blocks that it has just freed, and checks each file on the disk a few turns later.
CHURN = """
    head -c 12M /dev/zero >large
    for ((n = 0; ; n++)); do
        yes $n | dd of=file-$n bs=1M count=2 iflag=fullblock oflag=direct status=none
        if ((n >= 2)); then
            old=$((n - 2))
            cmp <(dd if=file-$old bs=1M iflag=direct status=none) <(yes $old | head -c 2M) || exit
            rm file-$old
            [[ -e ready ]] || touch ready
        fi
        [[ -e stop ]] && ((++stopping > 3)) && exit 0
    done
"""


def test_a_guest_that_writes_and_deletes_during_its_saves_loses_nothing(create):
    """The disk is large enough to be copied ahead of the stop, and changes during that copy."""
    box = create()
    execution = box.detach(CHURN)
    box.output("until [[ -e ready ]]; do sleep 0.1; done")
    clones = [*box.fork(), *box.fork()]
    for each in (box, *clones):
        each.output("touch stop")
    for each in (box, *clones):
        answer = sbxctl_json("attach", each.name, execution)
        assert (answer["status"], answer["rc"]) == ("exited", 0), answer


@pytest.mark.slow
def test_more_gaps_than_one_answer_holds_are_all_given_back(configure, create):
    # Some hosts wait for their disk to discard each hole.
    configure("[Host]\nAgentTimeout=1h\n")
    box = create("--image", "python")
    fresh = live_disks(box)
    box.value("""
import ctypes, os
fd = os.open("/workspace/comb", os.O_RDWR | os.O_CREAT)
os.write(fd, b"x" * (80 << 20))
os.fsync(fd)
libc, size = ctypes.CDLL(None), ctypes.c_long
for offset in range(0, 80 << 20, 8192):
    assert libc.fallocate(fd, 3, size(offset), size(4096)) == 0
""")
    snapshot = box.snapshot()
    assert saved_disks(snapshot) < fresh + 43 * MIB
    count = "dd if=comb bs=1M iflag=direct status=none | tr -d '\\0' | wc -c"
    assert create("--from", snapshot).output(count) == f"{40 * MIB}\n"


@pytest.mark.slow
def test_a_file_system_that_is_mounted_over_the_workspace_is_not_taken_for_it(create):
    box = create("--image", "python")

    def call(function):
        code = f"import ctypes; assert ctypes.CDLL(None).{function} == 0"
        box.output(f"python3 -c '{code}'", "--user", "root", "--cwd", "/")

    checksums = write_to_both_disks(box, 4)
    call('mount(b"/dev/vdb", b"/workspace", b"ext4", 0, None)')
    box.snapshot()
    call('umount(b"/workspace")')
    assert box.output(CHECKSUMS) == checksums


def test_saves_share_one_root_file_system_wherever_the_image_is(create, users):
    """The container lab on ext4 has its images on a mount of their own."""
    box = create("--memory", "128M", user="alice")
    alice = SNAPSHOTS / output("id", "-u", "alice").strip()
    first, second = (alice / f"{box.snapshot()}.snapshot" for _ in range(2))
    assert (first / "base.erofs").samefile(second / "base.erofs")

    (account,) = sbxctl_json("storage", user="alice")
    with_root = disk_use(first, second)
    assert account["used_bytes"] <= with_root - disk_use(first / "base.erofs")


def test_a_forks_only_clone_has_disks_of_its_own(create):
    box = create("--memory", "128M")
    box.output("echo parent >note; sync")
    (clone,) = box.fork()
    disk = Path(f"/var/lib/sbx/jails/{clone.name}.job/workspace.img").stat()
    vmm_uid = int(process_status(vmm_pid(clone.name))["Uid"].split()[0])
    assert (disk.st_uid, disk.st_mode & 0o777, disk.st_nlink) == (vmm_uid, 0o600, 1)

    clone.output("echo clone >note; sync")
    read = "dd if=note iflag=direct status=none"
    assert (box.output(read), clone.output(read)) == ("parent\n", "clone\n")
