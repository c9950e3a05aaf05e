"""Pool=auto: members for whatever is started repeatedly. test_templates.py has Pool=N."""

import json
import os
from pathlib import Path

import pools
import pytest
import test_own_images
from caller import Api
from host import (
    SNAPSHOTS,
    Box,
    await_event,
    ending,
    events,
    journal,
    leftovers,
    output,
    run,
    sbxctl_json,
    show,
)
from mcp_client import Stdio, text_of
from sleepers import await_sleep, pauses_held
from sources import Caller, let_grant, with_sqlite
from world import ECHO, OTHER

parts, store = test_own_images.parts, test_own_images.store

SETTINGS = Path("/etc/sbx/sbx.conf.d/30-pool.conf")
# Root takes this loop out of the workload's cgroup, so that it is not frozen while its guest waits.
NEVER_FROZEN = f"""
echo $$ >/sys/fs/cgroup/cgroup.procs; touch /tmp/escaped
while sleep 0.1; do
    echo $(</proc/sys/kernel/hostname) >/dev/udp/{OTHER}/{ECHO}
    printf 'GET /sources HTTP/1.1\r\nHost: x\r\n\r\n' >/dev/tcp/proxy.internal/80
done
"""
REQUESTS_FOR_EACH_USER = 256
# Each reply is followed by the end of the connection.
ASK_UNTIL_REFUSED = """
import itertools, socket
for answered in itertools.count():
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as launcher:
        launcher.connect("/run/sbx/launch.sock")
        try:
            launcher.send(b'{"version": 1, "request": "trim_pool"}')
            if b"capacity" in launcher.recv(65536):
                break
        except (BrokenPipeError, ConnectionResetError):
            break
        assert launcher.recv(1) == b""
print(answered)
"""


@pytest.fixture(autouse=True)
def pool():
    """No member ends during a test on a slow machine, and there is only one at a time."""
    SETTINGS.write_text("[Host]\nPool=auto\nPoolIdle=1h\nPoolMaxMembers=1\nPoolMaxMemory=4G\n")
    yield
    SETTINGS.unlink()


def ran(*options, user=None):
    """Runs a command, and returns the name of its sandbox."""
    answer = sbxctl_json("run", *options, "true", user=user)
    assert answer["rc"] == 0, answer
    return answer["name"]


def member_for(*options, user=None):
    ran(*options, user=user)
    ran(*options, user=user)
    (member,) = pools.settled()
    return member


def is_gone(member):
    pools.settled()
    return leftovers(member) == [] and member not in pools.ready()


@pytest.mark.quick
@pytest.mark.vmm
@pytest.mark.arm64
def test_a_repeated_start_gets_a_member_that_is_used_once(create, users):
    ran(user="alice")
    assert pools.settled() == set()
    ran(user="alice")
    (member,) = pools.settled()

    for user in ("alice", None):
        assert member not in {row["name"] for row in sbxctl_json("list", user=user)}
    assert sbxctl_json("status", member, user="alice")["reason"] == "no_sandbox"
    assert sbxctl_json("exec", member, "true", user="alice")["reason"] == "no_sandbox"

    box = create("--env", "MINE=yes", user="alice")
    assert box.name == member
    assert box.output("echo $MINE $(hostname)") == f"yes {member}\n"
    assert box.status()["owner"] == int(output("id", "-u", "alice"))
    (successor,) = pools.settled()
    assert successor != member


def test_a_member_serves_only_its_owner_and_shape_under_the_same_settings(users, configure, name):
    member = member_for(user="alice")
    assert ran(user="bob") != member
    assert ran("--name", name, user="alice") == name
    assert ran("--vcpus", "0.5", user="alice") != member
    assert pools.settled() == {member}

    configure("[Sandbox]\nEnvironment=LATER=yes\n")
    answer = sbxctl_json("run", "printenv", "LATER", user="alice")
    assert (answer["stdout"], answer["name"] == member) == ("yes\n", False)
    assert is_gone(member)


def test_an_idle_pool_drains_by_itself_and_leaves_no_record(configure):
    # On a slow machine, the second start may come too late to count as repeated.
    for seconds in (2, 6, 18, 54):
        configure(f"[Host]\nPoolIdle={seconds}s\n")
        ran()
        ran()
        if pools.settled():
            break
    (member,) = pools.ready()
    invocation = show(member, "InvocationID")
    output("systemctl", "stop", "sbx-launch.service", "sbx-launch-config.service")

    assert "nobody needed it" in await_event(member, "ended")["MESSAGE"]
    pools.wait_until(lambda: not leftovers(member))
    assert os.listdir(pools.LINKS) == []
    assert not Path("/var/lib/sbx/runs", invocation).exists()


@pytest.mark.parametrize(
    "limit", ["MaxSandboxes", pytest.param("UIDRange", marks=pytest.mark.slow)]
)
def test_a_member_gives_way_and_never_causes_a_refusal(limit, configure, create, users, name):
    room = len(sbxctl_json("list")) + 2
    value = {"MaxSandboxes": room, "UIDRange": "1900060000-1900060003"}[limit]
    configure(f"[Host]\n{limit}={value}\nMaxSandboxesPerUser=1\n")
    member = member_for(user="alice")

    create(name, user="alice")
    refusal = sbxctl_json("run", "true", user="alice")
    assert refusal["reason"] == "capacity" and "MaxSandboxesPerUser" in refusal["message"]
    assert pools.settled() == {member}

    create(user="bob")
    assert is_gone(member)
    assert sbxctl_json("run", "true")["reason"] == "capacity"


@pytest.mark.slow
def test_a_member_gives_way_for_memory(drop_in, create, name):
    member = member_for()
    slots = Path("/run/sbx/jobs").glob("*.job/slot.json")
    memory = {slot.parent.stem: json.loads(slot.read_text())["memory"] for slot in slots}
    room = sum(memory.values()) + memory[member] // 2
    drop_in("microvm.slice", f"[Slice]\nMemoryMax={room}\n")
    assert pools.ready() == {member}

    create(name)
    assert is_gone(member)
    assert sbxctl_json("run", "true")["reason"] == "capacity"


@pytest.mark.slow
@pytest.mark.parametrize("save", ["snapshot", "sleep"])
def test_a_member_gives_way_to_a_save_on_a_full_disk(save, configure, small_disk, create, request):
    jails = "/var/lib/sbx/jails"
    small_disk(SNAPSHOTS, "2G")
    (SNAPSHOTS / ".jails").mkdir(mode=0o700)
    output("mount", "--bind", SNAPSHOTS / ".jails", jails)
    request.addfinalizer(lambda: output("umount", "--lazy", jails))
    configure("[Host]\nKeepFree=0\nDiskOvercommit=10\n")
    box = create("--disk", "128M", "--on-idle", "pause-disks")
    large = create("--disk", "128M", "--cold")
    large.output("yes | head -c 64M >file")
    member = member_for("--from", large.snapshot())
    run("cp", "/dev/zero", SNAPSHOTS / "filler")
    os.truncate(SNAPSHOTS / "filler", (SNAPSHOTS / "filler").stat().st_size - (64 << 10))

    if save == "snapshot":
        box.snapshot("--disks-only")
    else:
        output("sbxctl", "update", "--idle", "1s", box.name)
        await_sleep(box.name)
    assert is_gone(member)
    output("sbxctl", "stop", box.name, large.name)


@pytest.mark.slow
def test_requests_that_only_look_after_the_pool_hold_up_no_caller(users):
    ran()
    pools.settled()
    # The lock that holds pauses also keeps every request's process from getting on with the pool.
    with pauses_held():
        answered = int(output("python3", "-c", ASK_UNTIL_REFUSED, user="alice"))
    pools.settled()
    assert answered == 2 * REQUESTS_FOR_EACH_USER


@pytest.mark.slow
def test_replacing_an_image_stops_its_members(store):
    store("alice", "app", environment=["MARK=first"])
    member = member_for("--image", "app", user="alice")
    store("alice", "app", environment=["MARK=second"])
    assert is_gone(member)
    answer = sbxctl_json("run", "--image", "app", "printenv", "MARK", user="alice")
    assert answer["stdout"] == "second\n"


@pytest.mark.slow
def test_a_snapshot_for_one_use_gets_no_member(create):
    snapshot = create().snapshot("--once")
    pools.drain()
    before = journal("SBX_EVENT=released")
    create("--from", snapshot)
    assert sbxctl_json("run", "--from", snapshot, "true")["reason"] == "spent"
    assert pools.settled() == set()
    # The refused start is the only unit that has ended.
    assert len(journal("SBX_EVENT=released")) <= len(before) + 1


def test_a_snapshots_members_count_as_uses_only_when_handed_out(create, users, name):
    parent = create(user="alice")
    parent.output("echo saved >file")
    snapshot = parent.snapshot()
    member = member_for("--from", snapshot, user="alice")

    def uses():
        (row,) = sbxctl_json("snapshot", "list", user="alice")
        return row["uses"]

    assert uses() == 2
    assert sbxctl_json("run", "--from", snapshot, "true", user="bob")["reason"] == "no_snapshot"
    clone = create("--from", snapshot, user="alice")
    assert (clone.name, clone.status()["ordinal"], uses()) == (member, 3, 3)
    assert clone.output("cat file; hostname") == f"saved\n{member}\n"

    (member,) = pools.settled()
    output("sbxctl", "snapshot", "remove", snapshot, user="alice")
    assert is_gone(member) and pools.ready() == set()


def test_a_guest_with_secrets_gets_no_member(create):
    snapshot = create("--secret", "KEY=hidden").snapshot("--copy-secrets")
    pools.drain()
    before = journal("SBX_EVENT=released")
    # These stay, as a sandbox does that a caller goes on using.
    clones = {create("--from", snapshot).name for _ in range(2)}
    assert pools.settled() == set()
    assert journal("SBX_EVENT=released") == before
    assert all(Box(clone).status()["has_secrets"] for clone in clones)


@pytest.mark.slow
def test_the_last_use_of_a_snapshot_is_not_exceeded(create, configure):
    configure("[Host]\nMaxForks=3\n")
    snapshot = create().snapshot()
    member = member_for("--from", snapshot)
    output("sbxctl", "create", "--from", snapshot, "third")
    assert sbxctl_json("run", "--from", snapshot, "true")["reason"] == "spent"
    output("sbxctl", "snapshot", "remove", snapshot)
    assert is_gone(member)


def test_a_grant_is_checked_at_the_hand_out_and_audited_for_the_owner(create, users):
    with with_sqlite():
        member = member_for("--grant", "file", user="alice")
        caller = Caller(create("--grant", "file", user="alice"))
        assert caller.box.name == member
        assert caller.query("file", "SELECT 1").rows == [[1]]
        assert await_event(member, "call")["SBX_OWNER"] == output("id", "-u", "alice").strip()

        assert pools.settled()
        let_grant("file", "bob")
        answer = sbxctl_json("run", "--grant", "file", "true", user="alice")
        assert ending(answer) == ("failed", "not_allowed", 125)


def test_a_waiting_guest_reaches_neither_its_network_nor_the_broker(world, create):
    def packets_sent(name):
        devices = Path(f"/proc/{show(name, 'MainPID')}/net/dev").read_text()
        return int(devices.split("tap0:")[1].split()[1])

    def arrived(name):
        return name in str(world.seen())

    with with_sqlite():
        parent = create("--network", "public", "--grant", "file")
        parent.detach(NEVER_FROZEN, "--user", "root")
        parent.output("until test -e /tmp/escaped; do sleep 0.1; done")
        snapshot = parent.snapshot()
        output("sbxctl", "stop", parent.name)
        member = member_for("--from", snapshot)

        enough = packets_sent(member) + 3
        pools.wait_until(lambda: packets_sent(member) >= enough)
        assert not arrived(member)
        assert events(member, "call") == []

        assert create("--from", snapshot).name == member
        pools.wait_until(lambda: arrived(member))
        await_event(member, "call")


def test_an_mcp_server_is_served_and_still_removes_its_sandbox():
    def hostname():
        with Stdio() as client:
            return text_of(client.call("shell", command="hostname"))

    hostname()
    hostname()
    (member,) = pools.settled()
    assert member.startswith("mcp-tmp-") and member in hostname()
    assert is_gone(member)


def test_the_api_is_served_and_its_tenants_stay_apart():
    api, stranger = Api.with_key("--tenant", "one"), Api.with_key("--tenant", "two")
    snapshot = api("POST", "/v1/snapshots", {"sandbox": api.sandbox().id})["id"]
    for _ in range(2):
        api("DELETE", api.sandbox(snapshot=snapshot).path)
    (member,) = pools.settled()

    assert stranger.refusal("POST", "/v1/sandboxes", {"snapshot": snapshot})[0] == 404
    assert api.sandbox(snapshot=snapshot).name == member
    api("DELETE", f"/v1/snapshots/{snapshot}")
    assert pools.settled() == set()


@pytest.mark.slow
def test_a_member_has_its_volume_only_once_it_is_handed_out(create, name):
    output("sbxctl", "volume", "create", "--size", "16M", name)
    try:
        option = f"--volume={name}:/data"
        member = member_for(option)
        output(
            "sbxctl", "run", "--name", name, option, "--", "bash", "-c", "echo later >/data/file"
        )
        answer = sbxctl_json("run", option, "cat", "/data/file")
        assert (answer["name"], answer["stdout"]) == (member, "later\n")
        (successor,) = pools.settled()
    finally:
        output("sbxctl", "volume", "remove", name)
    assert is_gone(successor)
