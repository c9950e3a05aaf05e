"""Tells the kinds of configuration apart, and turns each into a plan."""

from collections.abc import Mapping
from pathlib import Path

from inspect_ai.util import ComposeConfig, SandboxEnvironmentConfigType, is_dockerfile

from . import _compose_file
from ._compose import check_structure, plan_of_compose
from ._plan import Build, Plan, SetupError

CONFIG_FILES = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
    "Dockerfile",
]
METADATA_PREFIX = "SAMPLE_METADATA_"
# Inspect's Docker provider gives this to a Dockerfile's ENTRYPOINT, in place of its CMD.
IDLE_COMMAND = ["tail", "-f", "/dev/null"]


def plan_of_task(config: SandboxEnvironmentConfigType | None) -> Plan | None:
    """Gives None if the plan depends on each sample's metadata."""
    source = _locate(config)
    if isinstance(source, Path) and _is_compose(source):
        document = _compose_file.load(source)
        if _compose_file.mentions(document, METADATA_PREFIX):
            check_structure(document)
            return None
    return plan_of_sample(config, {})


def plan_of_sample(
    config: SandboxEnvironmentConfigType | None, metadata: Mapping[str, object]
) -> Plan:
    source = _locate(config)
    if isinstance(source, ComposeConfig):
        dumped = source.model_dump(by_alias=True, exclude_none=True)
        return plan_of_compose(_compose_file.with_text_values(dumped), Path.cwd(), {})
    if not isinstance(source, Path):
        return Plan(image=source)
    if _is_compose(source):
        variables = {
            METADATA_PREFIX + key.replace(" ", "_").upper(): str(value)
            for key, value in metadata.items()
        }
        return plan_of_compose(_compose_file.load(source), source.parent, variables)
    build = Build(context=source.parent, dockerfile=source)
    return Plan(build=build, entrypoint=None, command=IDLE_COMMAND)


def _is_compose(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _locate(config: SandboxEnvironmentConfigType | None) -> ComposeConfig | Path | str | None:
    """Gives a Path for a file, and a str for the name of an image."""
    if config is None or isinstance(config, ComposeConfig):
        return config
    if not isinstance(config, str):
        raise SetupError(
            f"a {type(config).__name__} is not an image's name, a Dockerfile or a compose file"
        )
    path = Path(config).absolute()
    if _is_compose(path) or is_dockerfile(config) or path.name == "Containerfile":
        if not path.is_file():
            raise SetupError("there is no such file")
        return path
    if path.is_dir():
        for name in CONFIG_FILES:
            if (path / name).is_file():
                return path / name
        # Inspect turns an image's name into a path if the task has a folder of that name.
        return path.name
    if path.is_file():
        raise SetupError("a compose file's name ends in .yaml, and a Dockerfile's has 'Dockerfile'")
    return config
