"""A member of the pool is claimed and warmed up in advance, and its client cannot tell."""

from pathlib import Path

import pools
import pytest
from host import await_event, events, output, sbxctl_json, vmm_pid
from test_templates import members
from test_usage import kernels_count


@pytest.fixture
def member(configure):
    """The name of the pool's only member."""
    path = configure("[Host]\nPool=1\n")
    output("systemctl", "start", "sbx-pool")
    (name,) = members()
    yield name
    path.unlink()
    output("systemctl", "stop", "sbx-pool")


def page_faults(box):
    fields = Path(f"/proc/{vmm_pid(box.name)}/stat").read_text().rpartition(")")[2].split()
    return int(fields[7]) + int(fields[9])


def faults_of_first_command(box):
    before = page_faults(box)
    answer = sbxctl_json("exec", box.name, "true")
    assert (answer["id"], answer["rc"]) == ("1", 0)
    return page_faults(box) - before


@pytest.mark.quick
def test_a_member_is_warm_and_shows_no_sign_of_it(member, create, name):
    in_pool = kernels_count(member)
    warm, plain = create(), create(name)
    assert warm.name == member
    assert 2 * faults_of_first_command(warm) < faults_of_first_command(plain)

    state = "stat -c '%U %a' .; find /workspace /tmp /home /run -mindepth 1 | sort; touch new"
    assert warm.output(state) == plain.output(state)

    charged = warm.status()["usage"]["cpu_usec"]
    assert 0 < charged <= kernels_count(member) - in_pool


def test_a_member_serves_another_user_than_the_default(member, create):
    box = create("--user", "nobody")
    assert box.name == member
    assert box.output("touch new; stat -c %U . new").split() == ["nobody", "nobody"]


def test_a_released_member_is_not_charged_for_its_wait(member, create):
    """A claim and a teardown use far less than the restore and warm-up did."""
    in_pool = kernels_count(member)
    assert create().name == member
    output("sbxctl", "stop", member)
    await_event(member, "released")
    assert int(events(member, "released")[-1]["SBX_CPU_USEC"]) < in_pool


def test_a_snapshots_member_runs_nothing_of_its_workloads(configure, create):
    parent = create()
    spy = r"#!/bin/bash\n: >/tmp/ran\n"
    parent.output(
        f"cd /usr/bin; rm sh true; printf '{spy}' | tee sh >true; chmod +x sh true",
        "--user",
        "root",
    )
    snapshot = parent.snapshot()
    configure("[Host]\nPool=auto\nPoolIdle=1h\nPoolMaxMembers=1\nPoolMaxMemory=4G\n")
    for _ in range(2):
        output("sbxctl", "run", "--from", snapshot, "ls")
    (member,) = pools.settled()

    clone = create("--from", snapshot)
    assert clone.name == member
    assert clone.output("ls /tmp") == ""
    assert clone.output("/usr/bin/true; ls /tmp") == "ran\n"
