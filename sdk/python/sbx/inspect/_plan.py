"""What a task asks of its sandboxes, whichever kind of configuration it came from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..types import SandboxOptions


class SetupError(Exception):
    """The configuration cannot be honoured, or its set-up failed. The text is for the user."""


@dataclass(kw_only=True)
class Build:
    context: Path
    dockerfile: Path | str
    """A file, or else the text itself."""
    args: dict[str, str] = field(default_factory=dict)
    target: str | None = None
    no_cache: bool = False


@dataclass(kw_only=True)
class HealthCheck:
    command: list[str]
    timeout_seconds: float
    retries: int
    patience_seconds: float
    """How long the check may go on failing."""


@dataclass(kw_only=True)
class Plan:
    service: str = "default"
    image: str | None = None
    """With neither this nor a build, the host's default image is used."""
    may_pull: bool = True
    architecture: str | None = None
    """What the host must be: amd64 or arm64. With None, either will do."""
    build: Build | None = None
    build_allow: list[str] | None = None
    """What a build or a pull may reach. With None that is the internet, if the key may reach it."""
    network: Literal["none", "public", "public_if_allowed", "listed"] = "none"
    options: SandboxOptions = field(default_factory=SandboxOptions)
    group: str | None = None
    working_dir: str | None = None
    folders: list[str] = field(default_factory=list)
    copies: list[tuple[Path, str]] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    """Lines for /etc/hosts."""
    setup: list[str] = field(default_factory=list)
    entrypoint: list[str] | None = field(default_factory=list)
    command: list[str] | None = field(default_factory=list)
    """For this and the entrypoint, None means the image's own."""
    health_check: HealthCheck | None = None
    warnings: list[str] = field(default_factory=list)
