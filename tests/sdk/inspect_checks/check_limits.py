"""Runs on a host that allows one sandbox, and two uses of a snapshot."""

import logging

import anyio
import pytest
import sbx
from inspect_ai._util.error import PrerequisiteError
from lifecycle import anyio_backend, compose, leftovers, sample, shell, task  # noqa: F401
from sbx.inspect import _snapshots

SERVICE = """
image: base
mem_limit: 128m
network_mode: none
environment: {KIND: "${SAMPLE_METADATA_KIND}"}
x-sbx: {setup: "cat /proc/sys/kernel/random/uuid >set-up"}
"""


async def set_up_of(config, kind):
    async with sample(config, kind=kind) as box:
        assert await shell(box, "echo $KIND") == kind
        return await box.read_file("set-up")


async def test_a_wrong_key_or_address_is_explained(tmp_path, monkeypatch):
    for name, value, advice in [
        ("SBX_API_KEY", "wrong", "sbxctl key create"),
        ("SBX_API_URL", f"unix:{tmp_path}/none.sock", "SBX_API_URL names another host"),
    ]:
        monkeypatch.setenv(name, value)
        with pytest.raises(PrerequisiteError, match=advice):
            async with task(None):
                pass


async def test_a_start_waits_until_another_user_of_the_host_leaves(tmp_path):
    config = compose(tmp_path, SERVICE)
    waiting = anyio.Event()
    logging.getLogger("sbx.inspect").addFilter(lambda _: waiting.set() or True)
    async with sbx.AsyncClient() as client, task(config), anyio.create_task_group() as group:
        other = await client.create_sandbox(memory_mib=128)
        group.start_soon(set_up_of, config, "a")
        await waiting.wait()
        await other.stop()
    assert leftovers() == []


async def test_a_snapshot_that_is_spent_or_displaced_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(_snapshots, "MOST_SNAPSHOTS", 1)
    config = compose(tmp_path, SERVICE)
    async with task(config):
        first, second, third = [await set_up_of(config, "a") for _ in range(3)]
        assert first == second != third
        await set_up_of(config, "b")
        assert len(leftovers()) == 1
    assert leftovers() == []
