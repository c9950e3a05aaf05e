"""The lanes of tests/run: which tests run where, and the command that runs them.

Every command leaves a JUnit report in the folder that it is given.
"""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import needs, releases
from .architecture import ARM64, NATIVE, Architecture
from .base import CHECKOUT
from .releases import Release
from .scratch import Command

REPORT = "report.xml"
COLLECTED = "collected.txt"
# The lane that runs pytest's arguments when the command line names no lane.
MAIN = "container-bookworm-qemu"


def _pytest(tests: str, markers: str, arguments: Sequence[str]) -> list[str]:
    """Returns Python's arguments. A path or a -m among `arguments` replaces the lane's own."""
    words = ["-B", "-m", "pytest", "-p", "no:cacheprovider", "-ra", "-m", markers, *arguments]
    if any(argument.startswith("tests/") for argument in arguments):
        return words
    return [*words, tests]


@dataclass(frozen=True)
class UnitLane:
    """Runs meson's tests in a root file system, and boots nothing."""

    name: str
    suite: str
    variant: str
    user: str = "root"
    options: tuple[str, ...] = ()  # More options for tools/build.

    def command(self, folder: Path, _: Sequence[str]) -> Command:
        build = ("--suite", self.suite, "--variant", self.variant, "--share", folder)
        script = ("tools/labkit/scripts/unit-tests", REPORT, self.user)
        return [CHECKOUT / "tools/build", *build, *self.options, *script]


@dataclass(frozen=True)
class MachineLane:
    """Runs pytest on the machine, for tests that start labs themselves."""

    name: str
    markers: str = ""

    def command(self, folder: Path, arguments: Sequence[str]) -> Command:
        # A file that the user names runs even if it is slow.
        named = any(argument.startswith("tests/") for argument in arguments)
        pytest = _pytest(f"tests/{self.name}", "" if named else self.markers, arguments)
        return [sys.executable, *pytest, f"--junitxml={folder / REPORT}"]


@dataclass(frozen=True)
class LabLane:
    """Runs pytest inside one lab."""

    name: str
    tests: str
    markers: str = ""
    options: tuple[str, ...] = ()  # More options for tools/lab.
    vmm: str = "qemu"
    release: Release | None = None
    architecture: Architecture = NATIVE

    def command(self, folder: Path, arguments: Sequence[str]) -> Command:
        pytest = shlex.join(_pytest(self.tests, self.markers, arguments))
        options = ["--vmm", self.vmm, "--arch", self.architecture.name, *self.options]
        if self.release:
            options += ["--release", self.release.version]
        return _in_lab(folder, f"python3 {pytest} --junitxml=/share/{REPORT}", options)

    def collect_command(self, folder: Path, arguments: Sequence[str]) -> Command:
        """Lists the lane's tests in COLLECTED, and what they ask for, in a plain lab."""
        pytest = shlex.join(_pytest(self.tests, self.markers, arguments))
        listing = "-p tools.labkit.needs --collect-only --verbosity=-1"
        options = [option for option in self.options if option == "--sdk-tools"]
        return _in_lab(folder, f"python3 {pytest} {listing} >/share/{COLLECTED}", options)

    def may_have_needs(self, arguments: Sequence[str]) -> bool:
        """Searches the tests' files for the markers, which is much faster than collecting them."""
        named = [word.partition("::")[0] for word in arguments if word.startswith("tests/")]
        paths = [CHECKOUT / name for name in named or [self.tests]]
        files = (file for path in paths for file in (path, *path.rglob("*.py")))
        texts = (file.read_text() for file in files if file.is_file())
        return any(f"mark.{marker}(" in text for text in texts for marker in needs.MARKERS)

    def with_options(self, options: Sequence[str]) -> "LabLane":
        return replace(self, options=(*self.options, *options))


Lane = UnitLane | MachineLane | LabLane


def _in_lab(folder: Path, script: str, options: Sequence[str]) -> Command:
    (folder / "script").write_text(script)
    return [CHECKOUT / "tools/lab", *options, "--share", folder, folder / "script"]


def _end_to_end(host: str, suite: str, vmm: str, markers: str) -> LabLane:
    options = ("--host", host, "--suite", suite)
    return LabLane(f"{host}-{suite}-{vmm}", "tests/e2e", markers, options, vmm)


def _on_xfs(host: str, vmm: str, markers: str) -> LabLane:
    lane = _end_to_end(host, "bookworm", vmm, markers)
    return replace(lane, name=f"{lane.name}-xfs").with_options(("--fs", "xfs"))


def _on_arm64(vmm: str, markers: str) -> LabLane:
    lane = _end_to_end("vm", "bookworm", vmm, f"arm64 or ({markers})")
    return replace(lane, name=f"{lane.name}-arm64", architecture=ARM64)


def _released(vmm: str, markers: str) -> list[LabLane]:
    """Returns one lane for each release."""
    options = ("--host", "vm") if vmm == "firecracker" else ("--sdk-tools",)
    return [
        LabLane(f"released-{each.version}-{vmm}", "tests/released", markers, options, vmm, each)
        for each in releases.every()
    ]


def _package(suite: str) -> LabLane:
    return LabLane(f"package-{suite}", "tests/package", options=("--package", "--suite", suite))


def _recipes(suite: str) -> LabLane:
    return LabLane(f"recipes-{suite}", "tests/recipes", options=("--suite", suite))


PROMISES = LabLane("promises", "tests/promises", options=("--sdk-tools",))
SDK = LabLane("sdk", "tests/sdk", options=("--sdk-tools",))
UNIT_BOOKWORM = UnitLane("unit-bookworm", "bookworm", "plain")
UNIT = (
    UnitLane("unit-sanitize", "bookworm", "sanitize"),
    # A package is built without root, and its build runs these tests.
    UnitLane("unit-trixie", "trixie", "plain", user="nobody"),
    UnitLane("unit-arm64", "bookworm", "plain", options=("--arch", "arm64")),
    UNIT_BOOKWORM,
)

# Lanes start in the order of these tables. The longest come first, so that both cores stay busy
# until the end.
QUICK: tuple[Lane, ...] = (
    _end_to_end("container", "bookworm", "qemu", "quick and not vm_host and not slow"),
    UNIT_BOOKWORM,
    PROMISES,
)
DEFAULT: tuple[Lane, ...] = (
    _end_to_end("container", "bookworm", "qemu", "not vm_host and not slow"),
    _end_to_end("vm", "bookworm", "firecracker", "(vmm or vm_host) and not slow"),
    *_released("firecracker", "vmm and not slow"),
    _end_to_end("container", "trixie", "qemu", "smoke and not vm_host and not slow"),
    *_released("qemu", "not slow"),
    replace(SDK, markers="not slow"),
    MachineLane("lab", "not slow"),
    _on_xfs("container", "qemu", "disks and not vm_host and not slow"),
    *UNIT,
    PROMISES,
)
FULL: tuple[Lane, ...] = (
    _end_to_end("container", "bookworm", "qemu", "not vm_host"),
    _end_to_end("vm", "bookworm", "firecracker", ""),
    _end_to_end("vm", "bookworm", "qemu", ""),
    _end_to_end("vm", "trixie", "firecracker", ""),
    _end_to_end("container", "trixie", "qemu", "not vm_host"),
    _recipes("bookworm"),
    _recipes("trixie"),
    MachineLane("fleet"),
    MachineLane("lab"),
    _on_xfs("vm", "firecracker", "disks"),
    _on_xfs("container", "qemu", "disks and not vm_host"),
    _on_arm64("qemu", "smoke and not slow"),
    _on_arm64("firecracker", "smoke and vmm and not slow"),
    *_released("firecracker", "not sdk_tools"),
    *_released("qemu", ""),
    LabLane("manual", "tests/manual", options=("--sdk-tools",)),
    SDK,
    _package("bookworm"),
    _package("trixie"),
    *UNIT,
    PROMISES,
)
# When Firecracker is missing, this lane runs the tests that need a whole kernel.
STAND_IN = _end_to_end("vm", "bookworm", "qemu", "vm_host and not slow")
