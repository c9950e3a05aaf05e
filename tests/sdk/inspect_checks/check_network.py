"""Runs with a key that may reach the internet. Nothing here sends a packet."""

import pytest
from lifecycle import anyio_backend, compose, sample, shell, task  # noqa: F401


@pytest.mark.parametrize(
    ("line", "expected", "devices"),
    [
        ("network_mode: none", {"network": "none"}, ["lo"]),
        (
            "x-sbx: {deny: [192.0.2.0/24]}",
            {"network": "public", "deny": ["192.0.2.0/24"]},
            ["eth0", "lo"],
        ),
        ("x-sbx: {allow: [a.test]}", {"network": "listed", "allow": ["a.test"]}, ["eth0", "lo"]),
    ],
)
async def test_a_sample_has_the_network_of_its_file(tmp_path, line, expected, devices):
    config = compose(tmp_path, f"image: base\nmem_limit: 128m\n{line}")
    async with task(config), sample(config) as box:
        assert expected.items() <= box.sandbox.info.items()
        assert (await shell(box, "ls /sys/class/net")).split() == devices
