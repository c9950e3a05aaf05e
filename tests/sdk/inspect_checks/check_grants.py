"""Runs with a key that may grant the sources `file` and `ledger`."""

import pytest
from inspect_ai.util import SandboxTimeoutError
from lifecycle import anyio_backend, compose, sample, task  # noqa: F401

SERVICE = """
image: base
mem_limit: 128m
x-sbx: {grants: [file], timeout: 30s}
"""
DESCRIBE_SOURCE = r"""
exec 3<>/dev/tcp/proxy.internal/80
printf 'GET /sources/%s HTTP/1.0\r\nHost: proxy.internal\r\n' "$0" >&3
printf 'Authorization: Bearer %s\r\n\r\n' "$JOB_TOKEN" >&3
cat <&3
"""


async def test_a_sample_keeps_the_grants_and_the_timeout_of_its_file(tmp_path):
    config = compose(tmp_path, SERVICE)
    async with task(config), sample(config) as box:
        for source, expected in [("file", '"items"'), ("ledger", '"not_granted"')]:
            result = await box.exec(["bash", "-c", DESCRIBE_SOURCE, source], timeout=240)
            assert expected in result.stdout
        with pytest.raises(SandboxTimeoutError, match="30s"):
            await box.exec(["sleep", "9999"])
