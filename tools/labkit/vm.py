"""The VM host: QEMU, with Debian's own kernel, on throwaway snapshots of two cached disks."""

from pathlib import Path

from . import cache, network, relay, xfs
from .base import CHECKOUT, KIT
from .plan import Plan
from .rootfs import Root
from .scratch import Command, Scratch

MEMORY = "4G"
STATE_DISK_SIZE = "32G"
KERNEL_ARGUMENTS = "quiet panic=-1 no_timer_check mitigations=off"
# The emulated host has one CPU. Its kernel patches its own code when a VM starts or ends, with the
# help of a breakpoint. With two CPUs, QEMU 7.2 can keep a stale translation of that breakpoint, and
# both CPUs then trap on it for ever.
EMULATED_CPU = ("-accel", "tcg", "-smp", "1")
REAL_CPU = ("-accel", "kvm", "-cpu", "host", "-smp", "2")


def _boot_files(scratch: Scratch, root: Root) -> Path:
    """Returns a cache entry with vmlinuz, initrd and root.ext4."""

    def make(folder: Path) -> None:
        command = ["tools/labkit/scripts/make-vm"]
        folders = {"/out": folder, "/tree": scratch.overlay(root.layers, scratch.folder("tree"))}
        scratch.step(
            f"making the {root.name} VM's kernel and disk (once)",
            root.command(scratch, command, folders, online=True),
        )

    key = cache.key_of([root.key, KIT / "scripts/make-vm", KIT / "scripts/vm-init"])
    return cache.obtain(scratch, f"vm-{root.name}", key, make)


def _state_disk(scratch: Scratch, root: Root, images: Path) -> Path:
    def make(folder: Path) -> None:
        # A sparse file reads as zeroes already, so nothing needs to write them, now or after boot.
        command: Command = [
            *("mkfs.ext4", "-q", "-m", "0", "-E", "assume_storage_prezeroed=1"),
            *("-d", images, folder / "state.ext4", STATE_DISK_SIZE),
        ]
        scratch.step("putting the images on a disk", command)

    key = cache.key_of([images.name, STATE_DISK_SIZE])
    return cache.obtain(scratch, f"state-{root.name}", key, make) / "state.ext4"


def _quote(path: Path) -> str:
    return str(path).replace(",", ",,")


def _disk(scratch: Scratch, plan: Plan, image: Path) -> list[str]:
    if plan.state:
        image = cache.copy_once(scratch, image, plan.state / plan.state_name)
    options = f"format=raw,if=virtio,snapshot={'off' if plan.state else 'on'},discard=unmap"
    return ["-drive", f"file={_quote(image)},{options}"]


def _folder(tag: str, path: Path, *, writable: bool = False) -> list[str]:
    options = f"security_model=none,multidevs=remap,readonly={'off' if writable else 'on'}"
    return ["-virtfs", f"local,mount_tag={tag},path={_quote(path)},{options}"]


def _nic(member: network.Member | None) -> str:
    if not member:
        return "none"
    tap = f"tap,ifname={network.add_tap(member)},script=no,downscript=no"
    return f"{tap},model=virtio-net-pci,mac=52:54:00:00:00:{member.number:02x}"


def _cpu(plan: Plan) -> tuple[str, ...]:
    if not plan.emulated:
        return REAL_CPU
    more = plan.architecture.emulated_for_firecracker if plan.vmm == "firecracker" else ()
    return (*EMULATED_CPU, *plan.architecture.emulated_cpu, *more)


def prepare(scratch: Scratch, plan: Plan, root: Root, layer: Path, images: Path) -> Command:
    architecture = plan.architecture
    boot = _boot_files(scratch, root)
    # One archive crosses 9p much faster than its files would.
    parcel = scratch.folder("parcel")
    scratch.step("packing the build", ["tar", "-cf", parcel / "layer.tar", "-C", layer, "."])
    return [
        *(plan.member.inside() if plan.member else []),
        *("env", f"TMPDIR={scratch.path}"),  # QEMU keeps the writes to its disks there.
        *(f"qemu-system-{architecture.cpu}", "-M", architecture.board, "-m", MEMORY),
        *_cpu(plan),
        *(
            "-nodefaults",
            "-nic",
            _nic(plan.member),
            "-display",
            "none",
            "-serial",
            "stdio",
            "-no-reboot",
        ),
        *("-kernel", boot / "vmlinuz", "-initrd", boot / "initrd"),
        *("-append", f"console={architecture.console} {KERNEL_ARGUMENTS}"),
        *_disk(scratch, plan, boot / "root.ext4"),
        *_disk(scratch, plan, _state_disk(scratch, root, images)),
        *(_disk(scratch, plan, xfs.state_disk(scratch, root, images)) if plan.fs == "xfs" else []),
        *_folder("parcel", parcel),
        *_folder("src", CHECKOUT),
        *(_folder("share", plan.share, writable=True) if plan.share else []),
        *("-chardev", f"socket,id=link,path={_quote(relay.socket_path(scratch))}"),
        *("-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=link"),
        *("-device", "virtio-rng-pci"),
    ]
