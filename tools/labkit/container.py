"""The container host: systemd-nspawn on an overlay of the cached root."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from . import cache, cgroup, network, relay, xfs
from .agent import CONTAINER_SOCKET
from .base import CHECKOUT, KIT
from .plan import Plan
from .rootfs import Root
from .scratch import Command, Scratch


def _bind(option: str, source: Path, target: str) -> str:
    escaped = str(source).replace("\\", "\\\\").replace(":", "\\:")
    return f"{option}={escaped}:{target}"


def _kept(disk: Path, name: str) -> Path:
    (disk / name).mkdir(exist_ok=True)
    return disk / name


def _kept_overlay(scratch: Scratch, layers: Sequence[Path], disk: Path, name: str) -> Path:
    # A volatile overlay marks its work folder as unsynced, and the kernel will not reuse it.
    shutil.rmtree(disk / f"{name}-work", ignore_errors=True)
    return scratch.overlay(layers, _kept(disk, name), _kept(disk, f"{name}-work"))


def prepare(scratch: Scratch, plan: Plan, root: Root, layer: Path, images: Path) -> Command:
    disk = plan.state / plan.state_name if plan.state else scratch.folder("disk")
    state = _kept(disk, "state")
    binds = [_bind("--bind", state, "/var/lib/sbx")]
    mount: Command = []
    if plan.fs == "xfs":
        own_disk = cache.copy_once(scratch, xfs.state_disk(scratch, root, images), disk)
        mount = xfs.with_mount(own_disk, state)
    else:
        own_images = _kept_overlay(scratch, [images / "images"], disk, "images")
        binds.append(_bind("--bind", own_images, "/var/lib/sbx/images"))
    merged = _kept_overlay(scratch, [layer, *root.layers], disk, "root")
    return [
        *(plan.member.inside() if plan.member else []),
        *mount,
        *("unshare", "--mount", KIT / "scripts/nspawn", cgroup.hierarchy()),
        "--boot",
        f"--directory={merged}",
        f"--machine={plan.member.hostname if plan.member else 'lab'}",
        "--register=no",
        "--keep-unit",
        "--settings=no",
        "--console=read-only",
        "--link-journal=no",
        "--resolv-conf=off",
        "--timezone=off",
        f"--network-bridge={network.BRIDGE}" if plan.member else "--private-network",
        "--capability=all",
        "--drop-capability=CAP_SYS_MODULE,CAP_SYS_TIME",
        _bind("--bind-ro", CHECKOUT, "/src"),
        *binds,
        _bind("--bind", relay.socket_path(scratch), CONTAINER_SOCKET),
        *([_bind("--bind", plan.share, "/share")] if plan.share else []),
    ]
