"""The image `dev`: its tools, its sudo, and an apt that reaches Debian's archive under --allow."""

import email.utils
import hashlib
import os

import pytest
from host import ARCHITECTURE, output

pytestmark = pytest.mark.image("dev")

SUITE = os.environ.get("SBX_LAB_SUITE")
CONTROL = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: greets\n"
PROJECT = r"""
    set -e
    git init -q
    printf '#include <stdio.h>\nint main(void) { puts("{\\"answer\\": 41}"); }\n' >answer.c
    git add answer.c && git commit -qm first
    sed -i s/41/42/ answer.c && git diff >fix && git checkout -q answer.c && patch -sp1 <fix
    make -s answer && ./answer | jq .answer
    zip -q source.zip answer.c && unzip -p source.zip | rg --count puts
    echo 'def test_sum(): assert 1 + 1 == 2' >test_sum.py && pytest -q >&2
    node --print '6 * 7' && npm config get prefix
    git status --short --untracked-files=no
"""


def listing(name, content):
    return f"{hashlib.sha256(content).hexdigest()} {len(content)} {name}"


@pytest.fixture
def archive(world, folder):
    """Serves an unsigned archive with one package where an image expects Debian's."""
    (folder / "DEBIAN").mkdir()
    (folder / "DEBIAN/control").write_text(CONTROL)
    (folder / "usr/bin").mkdir(parents=True)
    (folder / "usr/bin/greeter").write_text("#!/bin/sh\necho greetings\n")
    (folder / "usr/bin/greeter").chmod(0o755)
    package = world.www / "debian/greeter.deb"
    package.parent.mkdir()
    output("dpkg-deb", "--build", folder, package)
    digest, size, name = listing(package.name, package.read_bytes()).split()
    entry = f"{CONTROL}Filename: {name}\nSize: {size}\nSHA256: {digest}\n"

    for root, suite, packages in (
        ("debian", SUITE, entry),
        ("debian", f"{SUITE}-updates", ""),
        ("debian-security", f"{SUITE}-security", ""),
    ):
        index = f"main/binary-{ARCHITECTURE}/Packages"
        dist = world.www / root / "dists" / suite
        (dist / index).parent.mkdir(parents=True)
        (dist / index).write_text(packages)
        (dist / "Release").write_text(
            f"Codename: {suite}\nDate: {email.utils.formatdate(0, usegmt=True)}\n"
            f"Architectures: {ARCHITECTURE}\nComponents: main\n"
            f"SHA256:\n {listing(index, packages.encode())}\n"
        )


def test_a_project_is_patched_compiled_and_tested(create):
    box = create("--cold", "--image", "dev")
    assert box.output(PROJECT).splitlines() == ["42", "1", "42", "/home/user/.local", " M answer.c"]
    assert box.output("date +%z", "--env", "TZ=Asia/Tokyo") == "+0900\n"


def test_the_user_installs_a_package_with_sudo_and_apt(create, world, archive):
    box = create("--cold", "--image", "dev", "--allow", "@debian", "--env", "KEPT=yes")
    as_root = "id -u; sudo sh -c 'id -u; echo $HOME $KEPT' 2>&1"
    assert box.output(as_root).splitlines() == ["1000", "0", "/root yes"]

    # The image trusts only Debian's keys, with which the lab cannot sign.
    assert "is not signed" in box.output("! sudo apt-get update 2>&1")
    install = """
        sudo apt-get update --allow-insecure-repositories >&2 &&
        sudo apt-get install --yes --allow-unauthenticated greeter >&2 && greeter
    """
    assert box.output(install) == "greetings\n"
    assert {seen["host"] for seen in world.seen() if "host" in seen} == {"deb.debian.org"}
    # Nothing is left of the sources and options that the image was built with.
    assert box.output("cd /etc/apt; ls sources.list* | grep -v :; ! grep -ril proxy .") == (
        "debian.sources\n"
    )
