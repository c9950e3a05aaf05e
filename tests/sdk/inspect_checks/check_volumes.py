"""A compose file's external volume is one of the key's tenant's."""

import pytest
import sbx
from inspect_ai._util.error import PrerequisiteError
from lifecycle import anyio_backend, sample, shell, task  # noqa: F401

COMPOSE = """
services:
  default: {image: base, network_mode: none, volumes: ["data:/data:ro"]}
volumes:
  data: {external: true, name: corpus}
"""


async def test_samples_share_a_read_only_volume(tmp_path):
    config = tmp_path / "compose.yaml"
    config.write_text(COMPOSE)
    with pytest.raises(PrerequisiteError, match="you have no volume corpus"):
        async with task(str(config)):
            pass

    with sbx.Client() as client:
        volume = client.create_volume("corpus", size_mib=16)
        volume.write_file("text", "shared")
        async with task(str(config)), sample(str(config)) as one, sample(str(config)) as two:
            for each in (one, two):
                assert await shell(each, "cat /data/text; ! touch /data/x") == "shared"
        volume.delete()
