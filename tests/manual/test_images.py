"""The pages on building and importing images."""

import pytest
from building import make_tiny_root
from host import output, run
from package_servers import publish_debian_package
from stand_ins import build_context, docker_hub


def test_image_verbs(open_page, reader, give, put, folder, new_images):
    page = open_page("sbx-image.8")
    give({"linux-image-6.12.1.deb": ""})
    root = make_tiny_root(folder / "root")
    output("tar", "-czf", reader.home / "rootfs.tar.gz", "-C", root, ".")
    with docker_hub(put, folder) as saved:
        page.run("/etc/os-release", "ID=stand-in")
        page.run("--base python", root=True)
        page.run("docker save", instead={"docker save app": saved}, root=True)
    assert all((new_images / name).exists() for name in ("app", "service"))

    # The build takes these sources, and then finds that the lab has no such mirror.
    page.install("deb https://", "/etc/sbx/apt/sources.list")
    assert "mirror.example.org" in run("sbxctl", "image", "build", "--base", "base", "new").stderr


@pytest.mark.image("dev")
def test_recipe(open_page, put, new_images, world, folder):
    page = open_page("sbx.recipe.5")
    page.install("python3-scipy", "/etc/sbx/recipes/science.conf")
    page.build_up_to_the_download("sbxctl image build science")

    put("/etc/sbx/recipes/app/main.py", "")
    put("/etc/sbx/recipes/site settings.ini", "")
    page.install("Copy=app", "/etc/sbx/recipes/copies.conf", {"Copy=app": "[Image]\nCopy=app"})
    page.build_up_to_the_download("sbxctl image build copies")

    publish_debian_package(world, folder)
    # The lab cannot sign its archive with Debian's keys.
    unsigned = "apt-get -o Acquire::AllowInsecureRepositories=1 -o APT::Get::AllowUnauthenticated=1"
    page.run("cmake", "Setting up greeter", {"apt-get": unsigned, "cmake": "greeter"})


@pytest.mark.image("builder")
def test_build_and_image(open_page, reader, give, world):
    build, image = open_page("sbx.build.7"), open_page("sbx.image.5")
    programs = {"make": "echo made $1", "pytest": "echo tested", "npm": "cat /root/.npmrc"}
    build_context(reader.home, **programs)
    build.run("make test", "made test")
    image.run("image tag", "tested")
    image.run("manifest.json", "root.erofs.*crc32c")

    dockerfile = (reader.home / "Dockerfile").read_text() + build.take("RUN --mount")
    give({"Dockerfile": dockerfile, ".npmrc": "the-token\n"})
    build.run("--secret id=npmrc", "the-token")
