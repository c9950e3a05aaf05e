"""Other projects' clients, which the tests run against sbx's fronts.

Each list in tools/packages/clients becomes the folder /opt/clients/NAME. Every client has a cached
layer of its own, because their pins conflict and because few tests need the large ones.
"""

import argparse
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from . import cache
from .base import CHECKOUT, KIT, PACKAGES, LabError, listed, say
from .rootfs import Root
from .scratch import Command, Scratch

LISTS = PACKAGES / "clients"
INSTALLER = KIT / "scripts/install-client"
HOME = Path("/opt/clients")


def named(name: str) -> Path:
    """Returns the client's list of packages. Its suffix says which registry they come from."""
    for path in sorted(LISTS.iterdir()):
        if path.stem == name:
            return path
    raise LabError(f"--client: {LISTS} has no list named {name}")


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--client",
        type=named,
        action="append",
        default=[],
        metavar="NAME",
        help="as --sdk-tools, and add that client from tools/packages/clients",
    )


def _conda_command(scratch: Scratch, packages: Path, layer: Path) -> Command:
    prefix = HOME / packages.stem
    return [
        *("micromamba", "create", "--yes", "--root-prefix", scratch.folder("conda")),
        *("--prefix", layer / prefix.relative_to("/"), "--relocate-prefix", prefix),
        *("--override-channels", "--channel", "conda-forge", *listed(packages)),
    ]


def _layer(scratch: Scratch, root: Root, packages: Path) -> Path:
    def make(layer: Path) -> None:
        # A folder that is made through the overlay would hide the other layers' clients.
        (layer / HOME.relative_to("/")).mkdir(parents=True)
        if packages.suffix == ".conda":
            command = _conda_command(scratch, packages, layer)
        else:
            script = [INSTALLER.relative_to(CHECKOUT), packages.relative_to(CHECKOUT)]
            command = root.command(scratch, script, {}, online=True, changes=layer)
        scratch.step(f"installing the client {packages.stem} (once)", command)

    key = cache.key_of([root.key, INSTALLER, packages.name, *listed(packages)])
    return cache.obtain(scratch, f"client-{packages.stem}-{root.suite}", key, make)


def add(scratch: Scratch, root: Root, lists: Iterable[Path]) -> Root:
    """Puts the clients on top of a root that has the SDKs' tools. One from npm brings Node."""
    wanted = set(lists)
    if any(packages.suffix == ".npm" for packages in wanted):
        wanted.add(named("node"))
    if not shutil.which("micromamba") and (
        left_out := {packages for packages in wanted if packages.suffix != ".pypi"}
    ):
        say("micromamba is not on PATH, so the lab has no current Node and no JavaScript clients")
        wanted -= left_out
    layers = [_layer(scratch, root, packages) for packages in sorted(wanted)]
    # The root's own top layer stays on top, because other cache entries are keyed by it.
    return replace(root, layers=(root.layers[0], *layers, *root.layers[1:]))
