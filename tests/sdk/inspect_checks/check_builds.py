"""Builds the context that the test has prepared, whose folder `root` has a shell."""

import os
from pathlib import Path

import pytest
import sbx
from inspect_ai._util.error import PrerequisiteError
from lifecycle import anyio_backend, compose, sample, shell, task  # noqa: F401
from sbx.inspect import SbxSandboxEnvironment

CONTEXT = Path(os.environ["CONTEXT"])
DOCKERFILE = """
FROM scratch
COPY root /
ARG WORD=plain
ENV WORD=$WORD
USER 7
WORKDIR /app
ENTRYPOINT ["/bin/sh", "-c", "echo $0 $* >started"]
CMD ["own", "command"]
"""
REPORT = "until [ -s started ]; do :; done; echo $WORD $PWD; cat started"


def own_images():
    with sbx.Client() as client:
        return [image["id"] for image in client.list_images() if image.get("own")]


async def report_of(config):
    async with task(config), sample(config) as box:
        return (await shell(box, REPORT, timeout=240)).splitlines()


async def test_a_dockerfile():
    (CONTEXT / "Dockerfile").write_text(DOCKERFILE)
    assert await report_of(str(CONTEXT / "Dockerfile")) == ["plain /app", "tail -f /dev/null"]
    assert len(own_images()) == 1
    await SbxSandboxEnvironment.cli_cleanup(None)
    assert own_images() == []


async def test_a_compose_file_that_builds(tmp_path):
    (CONTEXT / "Dockerfile").write_text(DOCKERFILE + "WORKDIR /workspace/new\n")
    config = compose(tmp_path, f"build: {{context: {CONTEXT}, args: [WORD=given]}}")
    assert await report_of(config) == ["given /workspace/new", "own command"]
    first = own_images()
    assert await report_of(config) == ["given /workspace/new", "own command"]
    assert own_images() == first
    await SbxSandboxEnvironment.cli_cleanup(None)


@pytest.mark.parametrize("source", ["image: registry.test/app:1", f"build: {CONTEXT}"])
async def test_build_allow_is_asked_for_in_place_of_the_internet(tmp_path, source):
    (CONTEXT / "Dockerfile").write_text(DOCKERFILE)
    with pytest.raises(PrerequisiteError, match=r"may not reach .*registry\.test"):
        await report_of(compose(tmp_path, f"{source}\nx-sbx: {{build_allow: [registry.test]}}"))


async def test_an_image_that_cannot_be_pulled():
    with pytest.raises(PrerequisiteError, match=r"(?s)could not be pulled.*had no network"):
        await report_of("registry.test/app:1")
