"""A sandbox from the pool takes another path to its owner, and must have the same guards."""

import os

import pools
import pytest
import test_pool
from host import output, run, sbxctl_json, show, vmm_pid
from test_access import CONNECT
from test_executions import places_that_hold
from test_jail import jail_checks
from test_pool import member_for, ran

pool = test_pool.pool
SMALL = ("--disk", "16M")


@pytest.fixture
def volume(name):
    output("sbxctl", "volume", "create", "--size", "16M", name)
    return f"--volume={name}:/data"


def test_a_member_is_jailed_private_and_keeps_its_secrets(create, users, unit_filters):
    value = f"value-{os.urandom(8).hex()}"
    member = member_for(*SMALL, user="alice")
    box = create(*SMALL, "--secret", f"HUSH={value}", "--env", f"PLAIN={value}", user="alice")
    assert box.name == member

    checks = jail_checks(vmm_pid(member), member, [1, show(member, "MainPID")], unit_filters)
    assert checks == dict.fromkeys(checks, True)

    connect = ("python3", "-c", CONNECT, f"/run/sbx/jobs/{member}.job/control")
    assert [run(*connect, user=user).returncode for user in ("alice", "bob")] == [0, 1]
    assert sbxctl_json("status", member, user="bob")["reason"] == "no_sandbox"

    assert sbxctl_json("fork", member, user="alice")["reason"] == "has_secrets"
    # The search must not meet the files of a successor that is still starting.
    pools.drain()
    box.output('test -n "$HUSH" && test "$HUSH" = "$PLAIN" && sync')
    assert places_that_hold(value, member) == []
    box.output("echo $HUSH >leak; sync")
    assert places_that_hold(value, member) == [f"/var/lib/sbx/jails/{member}.job/workspace.img"]


def test_a_member_is_no_second_writer_of_a_volume(create, volume, name):
    """test_pool.py has the control: without the first writer, such a member is handed out."""
    member = member_for(volume)
    create(volume, name)
    assert pools.settled() == {member}
    assert sbxctl_json("run", volume, "true")["reason"] == "volume_in_use"


@pytest.mark.slow
def test_no_program_of_a_users_waits_with_a_writable_volume(create, volume):
    """A member has the volume's drive while it waits, although another sandbox may be using it."""
    saved = ("--from", create(*SMALL).snapshot("--disks-only"))
    for _ in range(2):
        ran(*saved, volume)
    assert pools.settled() == set()
    # The control: these disks do get a member if the volume is read-only.
    member_for(*saved, f"{volume}:ro")
