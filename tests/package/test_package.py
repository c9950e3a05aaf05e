"""Installs, upgrades and removes the package on a new host. Each test needs the one before it."""

import os
import re
import shutil
from pathlib import Path

import pytest
import world
from guest import reachable
from host import Box, await_event, job_uids, output, run, sbxctl_json, show
from reader import CHECKOUT, Reader, section, steps_of
from sources import Caller, with_sqlite

if "SBX_LAB_HOST" not in os.environ:
    pytest.exit("These tests change the host that they run on. Use tests/run.", 2)

CONFIGURATION = Path("/etc/sbx/sbx.conf")
LAB_SETTINGS = Path("/etc/sbx/sbx.conf.d/lab.conf")
README = CHECKOUT / "README.md"
TEAM_GUIDE = CHECKOUT / "docs/guides/team-host.md"
# These checks of doctor's depend on the machine that runs the lab.
WHAT_A_LAB_MAY_LACK = {"kvm", "cgroups", "limits"}
BASE = ("--image", "base", "--cold", "--ttl", "1h", "--idle", "1h")


@pytest.fixture(scope="module", autouse=True)
def away_from_the_checkout():
    os.chdir("/")
    with world.built():
        yield


@pytest.fixture(scope="module")
def package():
    (path,) = Path("/package").glob("*.deb")
    return path


@pytest.fixture(scope="module")
def reader():
    """A user who is in no group, and works in a checkout whose parent folder gets the packages."""
    with Reader(groups=()) as user:
        user.run("mkdir sbx; cd sbx")
        yield user


def install_as_the_readme_says(reader, package, step):
    """The lab has no network, so it has built the package and the image before it booted."""
    (printed,) = reader.follow(
        [step],
        instead={
            "sudo apt update && sudo apt build-dep .": ":",
            "dpkg-buildpackage --no-sign --build=binary": f"cp {package} ..",
            "sudo sbxctl image build python": "sudo sbxctl image list | grep -w python",
            # The test looks at which checks have failed.
            "sudo sbxctl doctor": "sudo sbxctl doctor || [ $? = 1 ]",
        },
    )
    return printed


def test_the_readme_leads_from_the_package_to_a_first_job(reader, package):
    assert not shutil.which("sbxctl")
    LAB_SETTINGS.parent.mkdir()
    LAB_SETTINGS.write_text(CONFIGURATION.read_text() + "BootTimeout=4min\nAgentTimeout=4min\n")
    CONFIGURATION.unlink()
    installation, first_job = steps_of(section(README.read_text(), "## Install it"))

    printed = install_as_the_readme_says(reader, package, installation)
    assert re.search(r"(?m)^ok +boot ", printed), printed
    assert set(re.findall(r"(?m)^failed +(\S+)", printed)) <= WHAT_A_LAB_MAY_LACK, printed
    assert "log in again" in reader.run(first_job.commands, fails=True)

    reader.log_in_again()
    assert reader.follow([first_job]) == ["42\n"]
    assert "Sandbox" in output("journalctl", "-x", "SBX_EVENT=started")
    # From here on, the package's own file is one that the admin has edited.
    LAB_SETTINGS.replace(CONFIGURATION)
    LAB_SETTINGS.parent.rmdir()


def test_the_package_has_the_guides(package):
    """The lab's dpkg unpacks no documentation, so this looks into the package."""
    listing = output("dpkg-deb", "--contents", package)
    packed = set(re.findall(r"/usr/share/doc/sbx/guides/(\S+\.md)", listing))
    assert packed == {path.name for path in CHECKOUT.glob("docs/guides/*")} != set()


def test_every_program_and_unit_has_a_page_and_is_hardened(package):
    files = [Path(line) for line in output("dpkg", "--listfiles", "sbx").splitlines()]
    pages = {path.name.removesuffix(".gz")[:-2] for path in files if "man" in path.parts}
    programs = [
        path for path in files if re.search("/(bin|libexec/sbx|system-generators)/sbx", str(path))
    ]
    units = {path.name for path in files if path.parent.name == "system" and not path.is_dir()}
    assert len(programs) > 10 and len(units) > 8
    assert ({path.name for path in programs} | units) - pages == set()
    for program in programs:
        facts = output("readelf", "--wide", "--dynamic", "--program-headers", "--dyn-syms", program)
        assert all(
            word in facts for word in ("GNU_RELRO", "BIND_NOW", "PIE", "__stack_chk_fail")
        ), program
        assert not re.search("RUNPATH|RPATH|GNU_STACK.*RWE", facts), program


def test_an_upgrade_leaves_jobs_running_and_reachable(reader, package, tmp_path):
    output("dpkg-deb", "--raw-extract", package, tmp_path / "next")
    control = tmp_path / "next/DEBIAN/control"
    control.write_text(re.sub("(?m)^Version: .*", r"\g<0>+1", control.read_text()))
    (reader.home / package.name).unlink()
    output("dpkg-deb", "-Znone", "--build", tmp_path / "next", reader.home)
    edited = CONFIGURATION.read_text()

    with with_sqlite():
        box = Box(
            output(
                "sbxctl", "create", *BASE, "--network", "public", "--grant", "file", "held"
            ).strip()
        )
        caller, supervisor = Caller(box), show(box.name, "MainPID")
        box.output("mkfifo go")
        waiting = box.detach("cat go")
        held = ("--image", "base", "--timeout", "1h", "bash", "-c", "mkfifo go; cat go")
        task = output("sbxctl", "task", "submit", *held).strip()
        await_event(f"{task}.1", "execution_started")
        reader.run("cd ~/sbx")
        reader.follow(steps_of(section(TEAM_GUIDE.read_text(), "## Upgrade sbx")))
        Box(f"{task}.1").exec("until [ -p go ]; do :; done; echo too >go")
        assert output("sbxctl", "task", "wait", task) == "too\n"
        assert Path(f"/proc/{supervisor}/exe").readlink().name.endswith("(deleted)")
        box.output("echo on >go")
        assert sbxctl_json("attach", box.name, waiting)["stdout"] == "on\n"
        assert caller.query("file", "SELECT 1").rows == [[1]]
    assert reachable(box, world.OTHER, world.LAN) == [world.OTHER]
    assert CONFIGURATION.read_text() == edited


def test_removing_stops_the_jobs_and_leaves_no_rule_or_link():
    assert "sbxvm" in str(world.sbx_traces())
    output("dpkg", "--remove", "sbx")
    assert job_uids() == set()
    assert "sbx" not in str(world.sbx_traces())
    assert output("systemctl", "list-units", "--all", "--no-legend", "sbx*", "microvm*") == ""
    assert run("pgrep", "^sbx").returncode == 1
    assert CONFIGURATION.exists() and Path("/var/lib/sbx/images/base").exists()


def test_purging_removes_the_state():
    output("dpkg", "--purge", "sbx")
    assert not Path("/etc/sbx").exists()
    # The folders that remain are the lab's mount points.
    assert output("find", "/var/lib/sbx").split() == ["/var/lib/sbx", "/var/lib/sbx/images"]
