"""Builds an image once. Each SDK then sends the same context, which needs no builder."""

import pytest
import sbx

pytestmark = pytest.mark.image("builder")


@pytest.fixture(scope="module")
def built(new_key, tmp_path_factory):
    context = tmp_path_factory.mktemp("context")
    (context / "Dockerfile").write_text("FROM scratch\nCOPY data /data\n")
    (context / "data").write_text("text")
    key = new_key("--build")
    with sbx.Client(api_key=key) as client:
        client.build_image("app:v1", context)
        yield {"SBX_API_KEY": key, "CONTEXT": str(context)}
        client.delete_image("app:v1")


def test_images(play, built):
    play("images", **built)
