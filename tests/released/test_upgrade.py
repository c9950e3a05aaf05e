"""Sandboxes that were running during the upgrade keep their supervisors, and serve new clients."""

import time
from pathlib import Path

import pytest
import world
from guest import exchange, reachable, request
from host import Box, leftovers, main_pid, output, run, sbxctl_json, show


def runs_a_replaced_program(pid):
    return Path(f"/proc/{pid}/exe").readlink().name.endswith(" (deleted)")


@pytest.mark.first
def test_the_released_launcher_starts_a_new_sandbox():
    assert runs_a_replaced_program(main_pid("sbx-launch.service"))
    assert output("sbxctl", "run", "--", "echo", "started") == "started\n"


@pytest.mark.first
def test_the_released_launcher_stores_a_save_by_a_new_supervisor():
    box = Box(output("sbxctl", "create", "--memory", "128M", "--disk", "16M").strip())
    box.output("echo kept >/dev/shm/file")
    output("sbxctl", "pause", box.name)
    assert runs_a_replaced_program(main_pid("sbx-launch.service"))
    output("sbxctl", "resume", box.name)
    assert box.output("cat /dev/shm/file") == "kept\n"
    output("sbxctl", "stop", box.name)


@pytest.mark.first
def test_the_released_launcher_does_not_take_anothers_snapshot_for_roots(old_saves):
    assert runs_a_replaced_program(main_pid("sbx-launch.service"))
    refused = run("sbxctl", "snapshot", "remove", "nobody/snapshot")
    assert refused.returncode == 125 and "before the upgrade" in refused.stderr
    assert "snapshot " in output("sbxctl", "snapshot", "list")


@pytest.mark.vmm
def test_an_old_supervisor_serves_the_new_sbxctl(old_supervisor, tmp_path):
    box = old_supervisor.box
    assert show(box.name, "MainPID") == old_supervisor.pid
    assert runs_a_replaced_program(old_supervisor.pid)
    assert box.status()["state"] == "running"
    output("sbxctl", "extend", box.name, "1h")

    box.output("echo after >go; rm go")
    attached = output("sbxctl", "attach", box.name, old_supervisor.command)
    assert attached == "before\nafter\nprocess\n"
    assert box.output("cat", input="input") == "input"
    assert sbxctl_json("cancel", box.name, box.detach("sleep 1d"))["status"] == "aborted"

    (tmp_path / "in").write_text("copied")
    output("sbxctl", "cp", tmp_path / "in", f"{box.name}:copy")
    output("sbxctl", "cp", f"{box.name}:copy", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "copied"

    output("sbxctl", "stop", box.name)
    assert leftovers(box.name) == []


def test_the_new_programs_finish_and_read_a_save_by_an_old_supervisor(old_held):
    box = old_held
    box.output("printf kept >file")
    (clone,) = box.fork()
    output("sbxctl", "pause", box.name)
    output("sbxctl", "resume", box.name)
    for each in (clone, box):
        assert each.output("cat file") == "kept"
        output("sbxctl", "stop", each.name)
        assert leftovers(each.name) == []


def test_an_old_supervisor_serves_the_new_api(old_api_snapshot):
    sandbox = old_api_snapshot.sandbox
    assert sandbox.api("GET", sandbox.path)["state"] == "running"
    assert sandbox.output("echo served") == "served\n"
    assert sandbox.api.refusal("POST", f"{sandbox.path}/update", {"metadata": {}})[1] == "old_agent"
    found = sandbox.api("GET", "/v1/sandboxes", metadata='{"from": "the release"}')["data"]
    assert [each["id"] for each in found] == [sandbox.id]
    [fork] = sandbox.api("POST", f"{sandbox.path}/fork", {"metadata": {"is": "new"}})["data"]
    labels = sbxctl_json("status", fork["name"])["labels"]
    assert labels == fork["metadata"] == {"from": "the release", "is": "new"}
    sandbox.api("DELETE", f"/v1/sandboxes/{fork['id']}")


def assert_only_the_internet_is_open(box):
    assert reachable(box, world.OTHER, world.LAN, world.HOST_PUBLIC) == [world.OTHER]


def test_networks_go_on_beside_new_ones_and_are_removed(old_networks):
    """The network service that runs is the release's, and the new sbx-net talks to it."""
    public, listed = old_networks.public, old_networks.listed
    assert_only_the_internet_is_open(public)
    assert exchange(listed, "good.test", 80, request("good.test")).endswith("hello\n")
    assert reachable(listed, world.OTHER) == []
    assert sbxctl_json("update", "--network", "none", public.name)["reason"] == "old_agent"

    new = Box(output("sbxctl", "create", "--network", "public").strip())
    for box in (new, public):
        assert_only_the_internet_is_open(box)

    # The new network service takes over sandboxes that the release's had set up.
    routes = output("ip", "route").count("sbxvm")
    assert routes >= 3
    output("systemctl", "restart", "sbx-net.service")
    deadline = time.monotonic() + 300
    while output("ip", "route").count("sbxvm") < routes:
        assert time.monotonic() < deadline
    for box in (new, public):
        assert_only_the_internet_is_open(box)

    for box in (new, public, listed):
        output("sbxctl", "stop", box.name)
        assert leftovers(box.name) == []
    assert world.sbx_traces() == old_networks.traces_before


def test_a_grant_goes_on_and_outlasts_a_restart_of_the_broker(old_grant):
    query = ("file", "SELECT name FROM items WHERE id = 1")
    assert old_grant.query(*query).rows == [["nut"]]
    output("systemctl", "restart", "sbx-broker.service")
    assert old_grant.query(*query).rows == [["nut"]]
    assert old_grant.query("ledger", "SELECT 1").status == 403
    output("sbxctl", "stop", old_grant.box.name)
