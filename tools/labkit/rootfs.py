"""Debian root file systems, and commands that run in them without booting them."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from . import apt, cache
from .architecture import NATIVE, Architecture
from .base import CHECKOUT, KIT, PACKAGES, packages
from .scratch import Command, Scratch

ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
}
# With these files and variables, a download uses the same servers and proxies as on the machine.
NETWORK_FILES = (
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/etc/pip.conf",
)
NETWORK_VARIABLES = (
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "pip_index_url",
    "npm_config_registry",
)


@dataclass(frozen=True)
class Root:
    suite: str
    layers: tuple[Path, ...]  # Cache entries, topmost first.
    architecture: Architecture = NATIVE

    @property
    def name(self) -> str:
        """Names the root in messages, and in the kinds of cache entries."""
        return _name(self.suite, self.architecture)

    @property
    def key(self) -> str:
        return self.layers[0].name

    def command(
        self,
        scratch: Scratch,
        command: Command,
        folders: Mapping[str, Path],
        *,
        online: bool = False,
        changes: Path | None = None,
    ) -> Command:
        """Wraps a command to run in this root. Only writes to `folders` and `changes` last."""
        merged = scratch.overlay(self.layers, changes or scratch.folder("changes"))
        wrapper: list[str | Path] = ["bwrap", "--die-with-parent", "--unshare-pid", "--clearenv"]
        wrapper += ["--dev-bind", merged, "/", "--dev", "/dev", "--proc", "/proc"]
        wrapper += ["--ro-bind", "/sys", "/sys", "--ro-bind", CHECKOUT, "/src", "--chdir", "/src"]
        for target, folder in folders.items():
            wrapper += ["--dev-bind", folder, target]
        for name, value in ENVIRONMENT.items():
            wrapper += ["--setenv", name, value]
        if self.architecture.is_foreign:
            wrapper += ["--setenv", "SBX_LAB_USER_EMULATION", "yes"]
        wrapper += _network_options() if online else ["--unshare-net"]
        return _able_to_run(self.architecture, [*wrapper, *command])


def _name(suite: str, architecture: Architecture) -> str:
    return f"{suite}-{architecture.name}" if architecture.is_foreign else suite


def _able_to_run(architecture: Architecture, command: Command) -> Command:
    if not architecture.is_foreign:
        return command
    return [sys.executable, "-I", KIT / "foreign.py", architecture.cpu, *command]


def _network_options() -> list[str]:
    options = []
    for path in NETWORK_FILES:
        options += ["--ro-bind-try", path, path]
    for name, value in os.environ.items():
        if name.lower() in NETWORK_VARIABLES:
            options += ["--setenv", name, value]
    return options


def suite_root(scratch: Scratch, suite: str, architecture: Architecture = NATIVE) -> Root:
    """Returns the root that both hosts boot, in which the checkout and the images are built."""
    name = _name(suite, architecture)
    wanted = [*packages("build", "runtime", "image", "lab"), architecture.qemu_package]
    recipe = [
        "--mode=root",
        "--variant=apt",
        "--include=" + ",".join(sorted(wanted)),
        "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/doc/*",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
    ]
    if architecture.is_foreign:
        # mmdebstrap's check would look for an entry in the machine's own binfmt_misc.
        recipe += [f"--architectures={architecture.name}", "--skip=check/qemu"]

    def make(folder: Path) -> None:
        # mmdebstrap mounts /dev and /proc in its target. They must be gone before that is removed.
        command: list[str | Path] = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]
        command += ["env", "LC_ALL=C.UTF-8", "mmdebstrap", "--verbose", *recipe]
        command += [f"--aptopt={option}" for option in apt.options()]
        command += [suite, folder, *apt.sources(scratch, suite)]
        scratch.step(
            f"making a Debian {name} root file system (once; a few minutes)",
            _able_to_run(architecture, command),
        )

    key = cache.key_of([*recipe, *apt.configured_sources()])
    return Root(suite, (cache.obtain(scratch, f"root-{name}", key, make),), architecture)


def _with_layer(
    scratch: Scratch, root: Root, kind: str, script: Path, arguments: list[str], *inputs: Path
) -> Root:
    """Adds a cached layer with whatever the script installs."""

    def make(folder: Path) -> None:
        command: Command = [script.relative_to(CHECKOUT), *arguments]
        scratch.step(
            f"installing the tools for {kind} (once)",
            root.command(scratch, command, {}, online=True, changes=folder),
        )

    key = cache.key_of([root.key, script, *inputs, *arguments])
    layer = cache.obtain(scratch, f"{kind}-{root.name}", key, make)
    return replace(root, layers=(layer, *root.layers))


def _with_more(scratch: Scratch, root: Root, kind: str, script: str, *inputs: Path) -> Root:
    """Adds the packages that tools/packages/KIND lists."""
    return _with_layer(scratch, root, kind, KIT / "scripts" / script, packages(kind), *inputs)


def compiler_root(scratch: Scratch, suite: str, architecture: Architecture) -> Root:
    """Returns a root whose compiler runs on the machine, and compiles for that architecture."""
    root = suite_root(scratch, suite)
    if not architecture.is_foreign:
        return root
    script = KIT / "scripts/install-cross-compiler"
    arguments = [architecture.name, *packages("build")]
    return _with_layer(
        scratch, replace(root, architecture=architecture), "cross", script, arguments
    )


def with_linters(scratch: Scratch, root: Root) -> Root:
    return _with_more(scratch, root, "lint", "install-linters", PACKAGES / "lint-pypi")


def with_sdk_tools(scratch: Scratch, root: Root) -> Root:
    lists = (PACKAGES / name for name in ("lint-pypi", "sdk-npm", "sdk-pypi"))
    return _with_more(scratch, root, "sdk", "install-sdk-tools", *lists)


def with_fuzzer(scratch: Scratch, root: Root) -> Root:
    return _with_more(scratch, root, "fuzz", "install-packages")


def with_packaging(scratch: Scratch, root: Root) -> Root:
    return _with_more(scratch, root, "packaging", "install-packages")
