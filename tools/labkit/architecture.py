"""The CPU architectures that a lab can have."""

import argparse
import platform
from dataclasses import dataclass

from .base import LabError


@dataclass(frozen=True)
class Architecture:
    name: str  # As Debian calls it.
    cpu: str  # As the kernel and QEMU call it.
    qemu_package: str
    # The rest describes the VM host.
    board: str
    console: str
    emulated_cpu: tuple[str, ...]
    emulated_for_firecracker: tuple[str, ...] = ()  # These options override those above.

    @property
    def is_foreign(self) -> bool:
        return self.cpu != platform.machine()


AMD64 = Architecture(
    name="amd64",
    cpu="x86_64",
    qemu_package="qemu-system-x86",
    board="q35",
    console="ttyS0",
    # QEMU emulates AMD's virtualization extensions, so KVM works inside even if it fails outside.
    emulated_cpu=("-cpu", "EPYC,+svm,+npt"),
)
ARM64 = Architecture(
    name="arm64",
    cpu="aarch64",
    qemu_package="qemu-system-arm",
    board="virt",
    console="ttyAMA0",
    # This is the CPU and the interrupt controller of a Raspberry Pi 5.
    emulated_cpu=("-cpu", "cortex-a76", "-machine", "virtualization=on,gic-version=2"),
    # sbx refuses Firecracker on a GICv2. Servers have this interrupt controller.
    emulated_for_firecracker=("-machine", "gic-version=3"),
)
EVERY = (AMD64, ARM64)
NATIVE = AMD64 if ARM64.is_foreign else ARM64


def named(name: str) -> Architecture:
    for architecture in EVERY:
        if architecture.name == name:
            return architecture
    raise LabError(f"--arch: give {' or '.join(each.name for each in EVERY)}")


def add_option(parser: argparse.ArgumentParser) -> None:
    names = ",".join(each.name for each in EVERY)
    parser.add_argument(
        "--arch", type=named, default=NATIVE, metavar=f"{{{names}}}", help="default: the machine's"
    )
