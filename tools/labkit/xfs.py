"""The disk of --fs xfs: an XFS file system with reflinks, which holds the host's state folder."""

from pathlib import Path

from . import cache
from .base import KIT
from .rootfs import Root
from .scratch import Command, Scratch

NAME = "state.xfs"
SIZE = "32G"
# The VM host's initramfs can mount only ext4, so this puts the third disk in that one's place.
VM_MOUNT_UNIT = """[Unit]
Description=The lab's state folder on XFS
DefaultDependencies=no
Before=local-fs.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=umount /var/lib/sbx
ExecStart=mount -t xfs /dev/vdc /var/lib/sbx
"""


def with_mount(disk: Path, folder: Path) -> Command:
    """Returns the words that run a command with the disk mounted on the folder.

    The mount is in a namespace of the command's own. So the kernel undoes it, and frees the loop
    device, when the command's last process ends, even if the lab was killed.
    """
    return ["unshare", "--mount", KIT / "scripts/with-xfs", disk, folder]


def state_disk(scratch: Scratch, root: Root, images: Path) -> Path:
    """Returns a disk in the cache that has the images. A lab must write only to a copy of it."""

    def make(folder: Path) -> None:
        scratch.step("making a disk", ["truncate", "--size", SIZE, folder / NAME])
        # The root's mkfs.xfs turns on only what the kernel of the same Debian release can mount.
        mkfs = ["mkfs.xfs", "-q", "-m", "reflink=1", f"/out/{NAME}"]
        scratch.step("making an XFS file system", root.command(scratch, mkfs, {"/out": folder}))
        top = scratch.folder("xfs")
        copy: Command = ["cp", "--archive", images / "images", top]
        scratch.step("putting the images on XFS", [*with_mount(folder / NAME, top), *copy])

    key = cache.key_of([images.name, SIZE])
    return cache.obtain(scratch, f"state-xfs-{root.suite}", key, make) / NAME
