"""Members of the pool that wait for queued tasks, under the names of their attempts."""

import fcntl
from pathlib import Path

import pools
import pytest
from caller import STATE, Api, ended, restart_services, worker_drained
from host import (
    TIMEOUT,
    await_event,
    events,
    journal,
    leftovers,
    output,
    sbxctl_json,
    show,
    spawned,
)
from test_tasks import HELD, release, running

SETTINGS = Path("/etc/sbx/sbx.conf.d/30-pool.conf")
RUNS = Path("/var/lib/sbx/runs")


@pytest.fixture
def api():
    """One task runs at a time, and no member ends during a test on a slow machine."""
    SETTINGS.write_text("[Host]\nPool=auto\nPoolIdle=1h\nPoolMaxMemory=4G\nTaskSlots=1\n")
    # The worker runs only on a host that has had a task.
    sbxctl_json("task", "list")
    restart_services()
    api = Api.with_key()
    yield api
    tasks = [task["id"] for task in sbxctl_json("task", "list") if task["state"] != "finished"]
    # The newest go first, so that none takes the place of the one that runs.
    for task in tasks:
        output("sbxctl", "task", "cancel", task)
    for task in tasks:
        sbxctl_json("task", "wait", task)
    output("systemctl", "stop", "sbx@task_*")
    SETTINGS.unlink()
    restart_services()


def sql(text):
    return output("sqlite3", "-cmd", ".timeout 60000", STATE / "tasks.db", text, user="sbx-api")


def backlog(api, count, **order):
    with worker_drained():
        return [api.submit(HELD, **order) for _ in range(count)]


def await_member(task):
    """Returns the invocation of the member that waits for the task's first attempt."""
    pools.wait_until(lambda: f"{task}.1" in pools.ready())
    return show(f"{task}.1", "InvocationID")


def await_no_trace(task, invocation):
    pools.wait_until(lambda: not leftovers(f"{task}.1"))
    assert f"{task}.1" not in pools.ready() and not (RUNS / invocation).exists()
    assert sbxctl_json("status", f"{task}.1")["reason"] == "no_sandbox"


def a_start_waits_for_a_name():
    inode = Path("/run/sbx/requests/pool.lock").stat().st_ino
    locks = Path("/proc/locks").read_text().splitlines()
    return any("-> OFDLCK" in lock and f":{inode} " in lock for lock in locks)


def test_a_queued_task_gets_a_member_whose_unit_has_the_attempts_name(api, users):
    first, second, third = backlog(api, 3, max_attempts=1)
    job, unit = f"{second}.1", f"sbx@{second}.1.service"
    box = running(first)
    member = await_member(second)

    # Nothing takes the member for an attempt that has begun, not even a new worker.
    output("systemctl", "restart", "sbx-worker.service")
    waiting = api("GET", f"/v1/tasks/{second}")
    assert (waiting["state"], waiting["attempts"]) == ("queued", 0)
    assert job not in {row["name"] for row in sbxctl_json("list")}
    assert sbxctl_json("status", job)["reason"] == "no_sandbox"
    assert sbxctl_json("create", f"{second}.2", user="bob")["reason"] == "name_in_use"

    release(box)
    box = running(second)
    assert box.status()["invocation"] == member
    assert box.output("hostname") == job.replace("_", "-").replace(".", "-") + "\n"
    assert "active (running)" in output("systemctl", "status", unit)
    commands = journal("-u", unit, "SBX_EVENT=execution_started")
    assert {record["SBX_JOB"] for record in commands} == {job}

    unused = await_member(third)
    output("sbxctl", "task", "cancel", third)
    await_no_trace(third, unused)

    output("systemctl", "stop", unit)
    assert ended(api.wait(second))[:2] == ("vanished", "stopped")


@pytest.mark.slow
def test_an_attempt_waits_for_its_member_and_replaces_one_that_does_not_fit(
    api, drop_in, configure, folder
):
    with (folder / "gate").open("w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        with worker_drained():
            first, second, third = (api.submit(HELD) for _ in range(3))
            drop_in(
                f"sbx@{second}.1.service",
                f"[Service]\nExecStartPre=\nExecStartPre=flock -s {folder}/gate true\n"
                "ExecStartPre=/usr/libexec/sbx/sbx-disk prepare %i\n",
            )
        pools.wait_until(lambda: show(f"{second}.1", "SubState") == "start-pre")
        member = show(f"{second}.1", "InvocationID")
        release(running(first))
        pools.wait_until(a_start_waits_for_a_name)
    box = running(second)
    assert box.status()["invocation"] == member

    outdated = await_member(third)
    configure("[Sandbox]\nEnvironment=LATER=yes\n")
    release(box)
    box = running(third)
    assert box.output("printenv LATER") == "yes\n"
    assert not (RUNS / outdated).exists()
    release(box)
    assert [api.wait(task)["attempts"] for task in (second, third)] == [1, 1]


@pytest.mark.slow
def test_a_drained_worker_keeps_no_member(api):
    first, second = backlog(api, 2)
    member = await_member(second)
    box = running(first)
    try:
        with spawned("sbxctl", "worker", "drain") as drain:
            await_no_trace(second, member)
            release(box)
            assert drain.wait(TIMEOUT) == 0
    finally:
        output("sbxctl", "worker", "resume")
    release(running(second))
    assert api.wait(second)["attempts"] == 1


@pytest.mark.slow
def test_no_member_waits_for_a_task_that_another_host_has_or_may_take(api):
    first, second, third, fourth = backlog(api, 4)
    member = await_member(second)
    box = running(first)
    far = 1 << 60
    sql(
        "INSERT INTO sbx_workers (id, host, offer, seen, due) "
        f"SELECT 'wrk_other', 'other', offer, seen, {far} FROM sbx_workers "
        "ORDER BY seen DESC LIMIT 1;"
        "UPDATE sbx_tasks SET state = 'running', attempt = 1, attempts = 1, worker = 'wrk_other', "
        f"host = 'other', started = created, lease = {far} WHERE id = '{second}'"
    )
    try:
        release(box)
        await_no_trace(second, member)
        running(third)
        assert pools.settled() == set()
        assert events(f"{fourth}.1", "started") == []
    finally:
        sql(
            "DELETE FROM sbx_workers WHERE id = 'wrk_other';"
            f"UPDATE sbx_tasks SET state = 'queued' WHERE id = '{second}'"
        )


@pytest.mark.slow
def test_rollouts_from_a_snapshot_get_members(api):
    parent = api.sandbox()
    parent.output("echo prepared >file")
    snapshot = api("POST", "/v1/snapshots", {"sandbox": parent.id})["id"]
    api("DELETE", parent.path)

    first, second = backlog(api, 2, snapshot=snapshot)
    member = await_member(second)
    release(running(first))
    box = running(second)
    assert (box.status()["invocation"], box.output("cat file")) == (member, "prepared\n")
    release(box)
    await_event(box.name, "released")
    api("DELETE", f"/v1/snapshots/{snapshot}")
