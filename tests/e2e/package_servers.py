"""Puts one small package for pip, and one for apt, on the internet of world.py."""

import email.utils
import hashlib
import os
import zipfile

from host import ARCHITECTURE, output

SUITE = os.environ.get("SBX_LAB_SUITE")
CONTROL = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: greets\n"


def publish_wheel(world):
    """Serves the package greeting where pip expects PyPI."""
    folder = world.www / "simple/greeting"
    folder.mkdir(parents=True, exist_ok=True)
    name = "greeting-1.0-py3-none-any.whl"
    (folder / "index.html").write_text(
        f'<a href="https://files.pythonhosted.org/{name}">{name}</a>'
    )
    with zipfile.ZipFile(world.www / name, "w") as wheel:
        wheel.writestr("greeting.py", "print('installed')")
        wheel.writestr(
            "greeting-1.0.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        )
        wheel.writestr(
            "greeting-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        wheel.writestr("greeting-1.0.dist-info/RECORD", "")


def _listing(name, content):
    return f"{hashlib.sha256(content).hexdigest()} {len(content)} {name}"


def publish_debian_package(world, folder):
    """Serves an unsigned archive with one package where an image expects Debian's."""
    (folder / "DEBIAN").mkdir()
    (folder / "DEBIAN/control").write_text(CONTROL)
    (folder / "usr/bin").mkdir(parents=True)
    (folder / "usr/bin/greeter").write_text("#!/bin/sh\necho greetings\n")
    (folder / "usr/bin/greeter").chmod(0o755)
    package = world.www / "debian/greeter.deb"
    package.parent.mkdir()
    output("dpkg-deb", "--build", folder, package)
    digest, size, name = _listing(package.name, package.read_bytes()).split()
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
            f"SHA256:\n {_listing(index, packages.encode())}\n"
        )
