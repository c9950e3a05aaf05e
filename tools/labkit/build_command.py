"""tools/build: builds the checkout in a root file system and runs a command there."""

import argparse
from pathlib import Path

from . import architecture, build, clients, rootfs
from .base import STEP_SECONDS, SUITES, LabError, run_main
from .scratch import ends_within, new_scratch


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/build",
        description="Build this checkout in a Debian root file system, and run COMMAND there.",
    )
    parser.add_argument("--suite", choices=SUITES, default=SUITES[0])
    architecture.add_option(parser)
    parser.add_argument("--variant", choices=build.VARIANTS, default="plain")
    parser.add_argument("--linters", action="store_true", help="add the linters to the root")
    parser.add_argument("--sdk-tools", action="store_true", help="add the SDKs' tools to the root")
    clients.add_option(parser)
    parser.add_argument("--share", type=Path, metavar="DIR", help="show DIR, writable, at /share")
    parser.add_argument("command", nargs="*", metavar="COMMAND", help="runs in /src; see /build")
    return parser.parse_args()


def main() -> int:
    arguments = _parse_arguments()
    with new_scratch() as scratch:
        root = rootfs.compiler_root(scratch, arguments.suite, arguments.arch)
        command_root = rootfs.with_linters(scratch, root) if arguments.linters else root
        if arguments.sdk_tools or arguments.client:
            command_root = rootfs.with_sdk_tools(scratch, command_root)
            command_root = clients.add(scratch, command_root, arguments.client)
        # The command gets a copy of the build, so that no lab has to wait for it to end.
        copy = scratch.folder("build")
        with build.built(scratch, root, arguments.variant, scratch.folder("install")) as folder:
            if not arguments.command:
                return 0
            scratch.step("copying the build", ["cp", "--archive", "-T", folder, copy])
        folders = {"/build": copy} | ({"/share": arguments.share} if arguments.share else {})
        command = command_root.command(scratch, arguments.command, folders)
        process = scratch.spawn(command, log=None)
        if not ends_within(process, STEP_SECONDS):
            raise LabError(f"{arguments.command[0]} took more than {STEP_SECONDS} s")
        return process.wait()


if __name__ == "__main__":
    run_main(main)
