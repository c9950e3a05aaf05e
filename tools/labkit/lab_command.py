"""tools/lab: boots a throwaway host with this checkout installed, and runs a script in it."""

import argparse
import fcntl
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from . import (
    architecture,
    build,
    clients,
    container,
    images,
    locks,
    machine,
    network,
    relay,
    releases,
    rootfs,
    vm,
)
from .base import SUITES, LabError, run_main
from .plan import Plan, write_layer
from .releases import Release
from .rootfs import Root
from .scratch import Scratch, new_scratch

HOSTS = {"container": container.prepare, "vm": vm.prepare}


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/lab",
        description="Boot a throwaway host with this checkout installed, and run a script in it.",
    )
    parser.add_argument("--host", choices=HOSTS, help="default: container, if it can run the VMM")
    parser.add_argument("--suite", choices=SUITES, default=SUITES[0])
    architecture.add_option(parser)
    parser.add_argument("--vmm", choices=("qemu", "firecracker"), default="qemu")
    parser.add_argument(
        "--fs", choices=("ext4", "xfs"), default="ext4", help="the file system of /var/lib/sbx"
    )
    parser.add_argument("--share", type=Path, metavar="DIR", help="show DIR, writable, at /share")
    parser.add_argument("--state", type=Path, metavar="DIR", help="keep the host's disk in DIR")
    parser.add_argument("--link", metavar="NAME", help="share a network with the labs that name it")
    parser.add_argument(
        "--image",
        type=images.named,
        action="append",
        dest="recipe",
        metavar="NAME",
        help="have that image too, from guest-rootfs/recipes or tests/images",
    )
    parser.add_argument(
        "--recipe", type=Path, action="append", metavar="NAME.conf", help="have that image too"
    )
    parser.add_argument(
        "--package", action="store_true", help="install nothing; put the Debian package in /package"
    )
    parser.add_argument(
        "--release",
        metavar="VERSION",
        help="as --package, and put that release's package and source in /release",
    )
    parser.add_argument("--sdk-tools", action="store_true", help="add the SDKs' tools to the host")
    clients.add_option(parser)
    parser.add_argument(
        "script",
        nargs="?",
        metavar="SCRIPT",
        help="a bash script, or - to read it from standard input; default: a shell",
    )
    return parser.parse_args()


def _read_script(name: str | None) -> bytes | None:
    if name is None:
        return None
    return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()


def _check_foreign(arguments: argparse.Namespace) -> None:
    name = arguments.arch.name
    if arguments.host == "container":
        raise LabError(f"--arch {name} needs a kernel of its own: use --host vm")
    if arguments.release or arguments.package:
        raise LabError(f"--arch {name} has no package: give neither --package nor --release")


def _plan(arguments: argparse.Namespace) -> Plan:
    if arguments.share and not arguments.share.is_dir():
        raise LabError(f"--share: {arguments.share} is not a folder")
    for recipe in arguments.recipe or []:
        if not recipe.is_file():
            raise LabError(f"--recipe: {recipe} is not a file")
    if arguments.release and arguments.recipe:
        raise LabError("--release has only that release's images, so give no --image or --recipe")
    if arguments.arch.is_foreign:
        _check_foreign(arguments)
    lacks_kvm = arguments.vmm == "firecracker" and not machine.has_kvm()
    needs_vm = lacks_kvm or arguments.arch.is_foreign
    plan = Plan(
        host=arguments.host or ("vm" if needs_vm else "container"),
        suite=arguments.suite,
        architecture=arguments.arch,
        vmm=arguments.vmm,
        fs=arguments.fs,
        share=arguments.share.resolve() if arguments.share else None,
        state=arguments.state.resolve() if arguments.state else None,
        script=_read_script(arguments.script),
    )
    if arguments.client and plan.host == "vm":
        raise LabError("--client needs the container host")
    plan.vmm_programs()  # A missing Firecracker is reported here, before minutes of set-up.
    return plan


@contextmanager
def _locked_state(plan: Plan) -> Iterator[None]:
    if not plan.state:
        yield
        return
    if set(str(plan.state)) & set(",:\\"):
        raise LabError(
            "--state: an overlay cannot be kept at a path with a comma, colon or backslash"
        )
    plan.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locks.attempt(plan.state, fcntl.LOCK_EX) as free:
        if not free:
            raise LabError(f"--state: another lab is running on {plan.state}")
        (plan.state / plan.state_name).mkdir(mode=0o700, exist_ok=True)
        yield


def _software(
    scratch: Scratch, root: Root, arguments: argparse.Namespace, release: Release | None
) -> tuple[Path, Path]:
    """Returns the files that go on top of the root, and the folder with the guest images."""
    installed = scratch.folder("layer")
    build.install(scratch, rootfs.compiler_root(scratch, root.suite, root.architecture), installed)
    if release:
        guest_images = releases.guest_images(scratch, root, release)
    else:
        guest_images = images.obtain(scratch, root, installed, arguments.recipe or [])
    if not release and not arguments.package:
        return installed, guest_images

    layer = scratch.folder("bare-layer")
    (layer / "package").mkdir()
    if release:
        build.package_installed(scratch, root, installed, layer / "package")
        shutil.copytree(releases.package(scratch, root, release), layer / "release")
    else:
        build.package(scratch, root, layer / "package")
    return layer, guest_images


def main() -> int:
    arguments = _parse_arguments()
    plan = _plan(arguments)
    release = releases.find(arguments.release) if arguments.release else None
    with _locked_state(plan), new_scratch() as scratch:
        root = rootfs.suite_root(scratch, plan.suite, plan.architecture)
        layer, guest_images = _software(scratch, root, arguments, release)
        if arguments.link:
            plan = replace(plan, member=network.join(scratch, arguments.link))
        if arguments.sdk_tools or arguments.client:
            root = rootfs.with_sdk_tools(scratch, root)
            root = clients.add(scratch, root, arguments.client)
        write_layer(layer, plan)
        command = HOSTS[plan.host](scratch, plan, root, layer, guest_images)
        return relay.run(scratch, command, terminal=plan.terminal)


if __name__ == "__main__":
    run_main(main)
