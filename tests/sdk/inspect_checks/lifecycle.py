"""Calls the provider in the order in which Inspect does."""

from contextlib import asynccontextmanager

import pytest
import sbx
from sbx.inspect import SbxSandboxEnvironment as Provider


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def task(config):
    await Provider.task_init("startup", config)
    try:
        yield
    finally:
        await Provider.task_cleanup("shutdown", config, True)


@asynccontextmanager
async def sample(config, **metadata):
    environments = await Provider.sample_init("check", config, metadata)
    try:
        yield next(iter(environments.values()))
    finally:
        await Provider.sample_cleanup("check", config, environments, False)


def compose(folder, text):
    """Writes a compose file whose one service has these lines."""
    lines = "".join(f"    {line}\n" for line in text.strip("\n").splitlines())
    (folder / "compose.yaml").write_text(f"services:\n  default:\n{lines}")
    return str(folder / "compose.yaml")


async def shell(environment, script, **options):
    result = await environment.exec(["/bin/sh", "-c", script], **options)
    assert result.success, result
    return result.stdout.strip()


def leftovers():
    with sbx.Client() as client:
        return [*client.list_sandboxes(), *client.list_snapshots()]
