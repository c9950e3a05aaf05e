"""Builds this checkout incrementally, in a Debian root file system and not on the machine."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import cache, locks
from .base import CHECKOUT
from .plan import AGENT_HOME
from .rootfs import Root, with_packaging
from .scratch import Scratch

VARIANTS = {
    "plain": [],
    "sanitize": ["-Db_sanitize=address,undefined"],
}


@contextmanager
def built(scratch: Scratch, root: Root, variant: str, destination: Path) -> Iterator[Path]:
    """Builds, installs in `destination`, and yields the build folder while holding its lock."""
    options = ["--prefix=/usr", "-Dwerror=true", *VARIANTS[variant]]
    if root.architecture.is_foreign:
        options += ["--cross-file=/etc/meson-cross.ini"]
    # Each checkout needs its own build folder, because ninja compares modification times.
    key = cache.key_of([root.key, str(CHECKOUT), *options])
    entry = cache.obtain(scratch, f"build-{root.name}-{variant}", key, _make_folder)
    folder = entry / "build"
    with locks.exclusive(folder, "another lab's build"):
        command = ["tools/labkit/scripts/build", *options]
        scratch.step(
            f"building sbx for {root.name}",
            root.command(scratch, command, {"/build": folder, "/install": destination}),
        )
        yield folder


def install(scratch: Scratch, root: Root, destination: Path) -> None:
    with built(scratch, root, "plain", destination) as folder:
        # The tests and the benchmark need these programs, which meson must never install.
        (destination / AGENT_HOME).mkdir(parents=True)
        for program in ("hostile/hostile-agent", "bench/bench-claims"):
            shutil.copy(folder / "tests" / program, destination / AGENT_HOME)


def package(scratch: Scratch, root: Root, destination: Path) -> None:
    command = with_packaging(scratch, root).command(
        scratch, ["tools/labkit/scripts/package"], {"/out": destination}
    )
    scratch.step(f"building the package for {root.name}", command)


def package_installed(scratch: Scratch, root: Root, installed: Path, destination: Path) -> None:
    """Packs what install() left in `installed`. Unlike package(), this compiles nothing."""
    folders = {"/install": installed, "/out": destination}
    command = with_packaging(scratch, root).command(
        scratch, ["tools/labkit/scripts/package-installed"], folders
    )
    scratch.step("packing the build as a Debian package", command)


def _make_folder(entry: Path) -> None:
    (entry / "build").mkdir()
