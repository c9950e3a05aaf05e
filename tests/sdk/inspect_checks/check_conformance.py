"""Inspect's own checks of a provider, with none left out."""

import os

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from lifecycle import anyio_backend, sample, task  # noqa: F401

# The checks give some commands 10 seconds, in case they hang. On an emulated CPU of a busy machine,
# adduser can need more than that. The checks of timeouts use other values, which stay as they are.
GUARD_SECONDS = 10
EMULATED_GUARD_SECONDS = 240


def lengthen_guards(environment):
    execute = environment.exec

    async def patiently(*arguments, timeout=None, **options):
        timeout = EMULATED_GUARD_SECONDS if timeout == GUARD_SECONDS else timeout
        return await execute(*arguments, timeout=timeout, **options)

    environment.exec = patiently


@pytest.fixture(scope="module")
async def sandbox_env():
    # Three of the checks run adduser, which this image has.
    async with task("dev"), sample("dev") as environment:
        if os.environ.get("SBX_LAB_EMULATED") == "yes":
            lengthen_guards(environment)
        yield environment
