"""Deny lists, and changes to a running sandbox's network, with real packets."""

import json
import re
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest
from caller import Api, ended
from guest import exchange, reachable, request, resolve
from host import (
    Box,
    await_event,
    cgroup,
    ending,
    events,
    output,
    process_status,
    read_until,
    run,
    sbxctl_json,
    show,
    spawned,
    unit,
)
from world import DOCUMENTATION, ECHO, GREETER, LAN, OTHER, SHARED, inside

pytestmark = pytest.mark.usefixtures("world")


def update(box, *options, **more):
    return sbxctl_json("update", *options, box.name, **{"user": box.user} | more)


def updated(box, *options):
    answer = update(box, *options)
    assert answer["rc"] == 0, answer
    return answer


def in_namespace(box, *command):
    return output("nsenter", "--net", "--target", show(box.name, "MainPID"), *command)


def servers_connections():
    """Returns the local end of each connection that the internet's servers have open."""
    listing = output(*inside("wan", "ss", "-Htn", "state", "established"))
    ends = (line.split()[2] for line in listing.splitlines())
    return sorted(end.replace("[::ffff:", "").replace("]", "") for end in ends)


def bytes_received_by(address):
    listing = output(*inside("wan", "ss", "-Htni", "state", "established", "src", address))
    return sum(map(int, re.findall(r"bytes_received:(\d+)", listing)))


class Peer:
    """A connection that a guest keeps open to an echo server."""

    def __init__(self, process):
        self.process = process

    def send(self, text):
        self.process.stdin.write(f"{text}\n".encode())

    def echoes(self):
        """The guest prints the word twice: once it is sent, and when it comes back."""
        self.send("ping")
        return all(read_until(self.process.stdout, b"ping\n") for _ in range(2))

    def was_reset(self):
        """The guest sends nothing, so only a reset from outside ends its read."""
        return read_until(self.process.stdout, b"Connection reset by peer")


@contextmanager
def connected(box, address, port=ECHO, protocol="tcp"):
    send = 'while read -r line; do echo "$line" >&3; echo "sent $line"; done'
    script = f"exec 3<>/dev/{protocol}/{address}/{port}; cat <&3 2>&1 & {send}"
    with spawned(*box.command(script, "--timeout", "1h")) as process:
        peer = Peer(process)
        assert peer.echoes()
        yield peer


@pytest.mark.quick
@pytest.mark.smoke
@pytest.mark.vmm
def test_what_is_taken_away_ends_at_once_and_the_rest_goes_on(world, create):
    kept = f"{DOCUMENTATION} deep.wild.test:{ECHO}"
    # A fraction of a CPU gives the unit cgroups below its own, beside which the reload must run.
    box = create("--vcpus", "0.9", "--allow", f"{kept} {OTHER} good.test:{GREETER}")
    with (
        connected(box, OTHER) as routed,
        connected(box, OTHER, protocol="udp") as datagrams,
        connected(box, "good.test", GREETER) as relayed,
        connected(box, DOCUMENTATION) as kept_routed,
        connected(box, "deep.wild.test") as kept_relayed,
    ):
        assert len(servers_connections()) == 4
        assert updated(box, "--allow", kept)["traffic"]["allow"] == kept
        world.forget()
        assert routed.was_reset() and relayed.was_reset()
        assert servers_connections() == [f"{DOCUMENTATION}:{ECHO}", f"{SHARED}:{ECHO}"]
        datagrams.send("late")
        # The filter's refusal is what ends the guest's read.
        read_until(datagrams.process.stdout, b"No route to host")
        assert kept_routed.echoes() and kept_relayed.echoes()
        assert resolve(box, "good.test", "deep.wild.test") == ["", SHARED]
        assert reachable(box, OTHER, (SHARED, GREETER)) == []
        assert world.seen() == [] and "good.test" not in world.queries()

        assert updated(box, "--network", "none")["network"] == "listed"
        assert kept_routed.was_reset() and kept_relayed.was_reset()
        assert servers_connections() == []

    assert updated(box, "--network", "public")["network"] == "public"
    assert reachable(box, OTHER, LAN) == [OTHER]
    records = events(box.name, "updated")
    assert [(each["SBX_NETWORK"], each.get("SBX_ALLOW")) for each in records] == [
        ("listed", kept),
        ("listed", None),
        ("public", None),
    ]


def test_a_denial_wins_for_ranges_and_names(world, create):
    box = create("--network", "public", "--deny", f"{OTHER} {DOCUMENTATION}:{GREETER}")
    targets = (OTHER, DOCUMENTATION, (DOCUMENTATION, GREETER), SHARED)
    assert reachable(box, *targets) == [DOCUMENTATION, SHARED]
    assert resolve(box, "other.test", "evil.test") == ["", SHARED]
    assert exchange(box, SHARED, 80, request("evil.test")).endswith("hello\n")

    # A denied name shares its address with an allowed one, and the guest knows that address.
    with connected(box, SHARED) as unchecked:
        updated(box, "--deny", "evil.test *.wild.test:80")
        assert unchecked.was_reset()
    world.forget()
    assert resolve(box, "evil.test", "good.test", "deep.wild.test") == ["", SHARED, SHARED]
    assert exchange(box, SHARED, 80, request("evil.test")) == ""
    assert exchange(box, SHARED, 80, request("deep.wild.test")) == ""
    assert reachable(box, DOCUMENTATION) == []
    assert world.seen() == [] and "evil.test" not in world.queries()
    assert exchange(box, SHARED, 80, request("good.test")).endswith("hello\n")
    assert exchange(box, "other.test", 80, request("other.test")).endswith("hello\n")
    refused = {each["destination"]: each["reason"] for each in box.status()["traffic"]["refused"]}
    for destination in (f"{OTHER}:{ECHO}", "other.test", "evil.test", "evil.test:80"):
        assert refused[destination] == "denied"

    updated(box, "--deny", "@none")
    assert reachable(box, *targets) == list(targets)


def test_nothing_that_is_saved_later_gets_back_what_was_taken_away(create):
    box = create("--network", "public")
    earlier = box.snapshot()
    updated(box, "--allow", f"{OTHER} {SHARED}", "--deny", SHARED)
    [fork] = box.fork()
    clone = create("--from", box.snapshot(), "--network", "public", "--deny", OTHER)
    output("sbxctl", "pause", box.name)
    assert ending(update(box, "--network", "none"))[1] == "paused"
    output("sbxctl", "resume", box.name)
    targets = (OTHER, SHARED, DOCUMENTATION)
    assert reachable(box, *targets) == reachable(fork, *targets) == [OTHER]
    assert reachable(clone, *targets) == [DOCUMENTATION]
    output("sbxctl", "rollback", box.name, earlier)
    assert reachable(box, *targets) == [OTHER]


def test_a_snapshot_with_a_deny_list_has_a_format_that_the_first_release_refuses(create, folder):
    # A restored guest is saved as changes, and that format is refused with or without a list.
    box = create("--cold", "--network", "public", "--memory", "128M", "--disk", "16M")

    def formats():
        """Returns the format of a new snapshot's record, and that of its export."""
        snapshot, file = box.snapshot(), folder / "export"
        file.unlink(missing_ok=True)
        output("sbxctl", "snapshot", "export", "--key-file", folder / "key", snapshot, file)
        (row,) = (row for row in sbxctl_json("snapshot", "list") if row["name"] == snapshot)
        return row["format"], *struct.unpack_from("<I", file.read_bytes(), 8)

    assert formats() == (1, 1)
    updated(box, "--deny", SHARED)
    assert formats() == (2, 2)


def test_an_update_stays_within_the_owners_rights(users, configure, create):
    box = create("--allow", OTHER, "--label", "a=1", user="alice")
    configure(f"[Host]\nMaxAllow={OTHER} {SHARED}\n")
    for user in ("alice", None):
        for wanted in (("--network", "public"), ("--allow", LAN), ("--allow", DOCUMENTATION)):
            assert update(box, *wanted, "--label", "a=2", user=user)["reason"] == "not_allowed"
    assert update(box, "--allow", SHARED, user="bob")["reason"] == "no_sandbox"
    change = {"version": 1, "request": "network", "settings": {"Allow": SHARED}}
    run_id = {"name": box.name, "invocation": box.status()["invocation"]}
    assert ask_launcher("bob", change | run_id)["error"]["reason"] == "no_sandbox"
    more = {"settings": {"NetworkBandwidth": "1G"}}
    assert ask_launcher("alice", change | run_id | more)["error"]["reason"] == "bad_request"
    assert reachable(box, OTHER, SHARED, LAN, DOCUMENTATION) == [OTHER]
    assert box.status()["labels"] == {"a": "1"}
    assert "error" not in ask_launcher("alice", change | run_id)
    assert reachable(box, OTHER, SHARED) == [SHARED]

    # Taking away needs no right, and giving back does.
    configure("[Host]\nMaxAllow=@pypi\n")
    updated(box, "--deny", SHARED)
    assert update(box, "--deny", "@none")["reason"] == "not_allowed"
    broken = configure("[Host]\nMaxAllow=http://\n")
    updated(box, "--network", "none")
    broken.unlink()


def ask_launcher(user, message):
    program = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
        "s.connect('/run/sbx/launch.sock'); s.send(sys.argv[1].encode());"
        "print(s.recv(65536).decode())"
    )
    return json.loads(output("python3", "-c", program, json.dumps(message), user=user))


def test_a_sandbox_with_no_device_gains_none(box):
    for wanted in (("--network", "public"), ("--allow", OTHER)):
        answer = update(box, *wanted)
        assert answer["reason"] == "bad_request" and "no network device" in answer["message"]
    assert updated(box, "--network", "none")["network"] == "none"
    output("systemctl", "reload", unit(box.name))
    assert box.output("ls /sys/class/net") == "lo\n"


def proxy_pid(box):
    pids = [
        pid for each in cgroup(box.name).rglob("cgroup.procs") for pid in each.read_text().split()
    ]
    supervisor = show(box.name, "MainPID")
    statuses = {pid: process_status(pid) for pid in pids}
    [pid] = [p for p, s in statuses.items() if (s["Name"], s["PPid"]) == ("sbx-proxy", supervisor)]
    return int(pid)


def test_an_update_fails_closed_and_does_not_rely_on_the_job(world, create):
    box = create("--allow", f"{OTHER} good.test:{ECHO}")
    # Only the admin's job may reach a private range, and the host's own table must follow that.
    assert reachable(box, LAN) == []
    updated(box, "--allow", f"{OTHER} {LAN} good.test:{ECHO}")
    assert reachable(box, LAN) == [LAN]

    uid = process_status(proxy_pid(box))["Uid"].split()[0]
    as_job = ("setpriv", "--reuid", uid, "--regid", uid, "--clear-groups")
    folder = Path(f"/run/sbx/jobs/{box.name}.job")
    for path in (folder, folder / "machine.json", folder / "network.json", "/run/sbx/launch.sock"):
        assert run("test", "-w", path).returncode == 0
        assert run(*as_job, "test", "-w", path).returncode == 1

    # This proxy never hears of the update, so it goes on with the old list.
    deaf = "table inet deaf { chain out { type filter hook output priority -10; %s; }; }"
    with connected(box, OTHER) as routed, connected(box, "good.test") as relayed:
        received = bytes_received_by(SHARED)
        assert received > 0
        in_namespace(box, "nft", deaf % "tcp dport 3129 reject with tcp reset")
        answer = update(box, "--allow", OTHER, "--label", "a=1")
        assert answer["reason"] == "no_network" and "reaches nothing" in answer["message"]
        world.forget()
        assert routed.was_reset()
        relayed.send("late")
        read_until(relayed.process.stdout, b"sent late\n")
        assert resolve(box, "good.test") == [""]
        assert reachable(box, OTHER, LAN, SHARED) == []
        assert world.seen() == [] and world.queries() == ""
        assert bytes_received_by(SHARED) == received
    status = box.status()
    assert (status["traffic"]["allow"], status["labels"]) == (None, {})
    in_namespace(box, "nft", "delete table inet deaf")
    updated(box, "--allow", OTHER)
    assert reachable(box, OTHER) == [OTHER]

    # Without its table, not even an empty list can be put in force.
    in_namespace(box, "nft", "delete table inet sbx")
    assert "was stopped" in update(box, "--network", "none")["message"]
    assert box.status()["state"] == "ended"


def test_the_api_updates_within_a_keys_rights(world):
    wide = Api.with_key("--tenant", "updaters", "--allow", f"{OTHER} {SHARED}")
    narrow = Api.with_key("--tenant", "updaters")
    assert narrow.refusal("POST", "/v1/sandboxes", {"allow": ["@none"]}) == (403, "not_allowed")
    sandbox = wide.sandbox(allow=["@none"], deny=[SHARED])
    box, route = Box(sandbox.name), f"{sandbox.path}/update"
    assert reachable(box, OTHER, SHARED) == []

    assert wide.refusal("POST", route, {"network": "public"}) == (403, "not_allowed")
    assert wide.send("POST", route, {"deny": ["a..b"]}).json["error"]["param"] == "deny"
    described = wide("POST", route, {"allow": [OTHER, SHARED]})
    assert (described["allow"], described["deny"]) == ([OTHER, SHARED], [SHARED])
    assert narrow.refusal("POST", route, {"deny": []}) == (403, "not_allowed")
    assert reachable(box, OTHER, SHARED) == [OTHER]
    assert "deny" not in wide("POST", route, {"deny": []})
    assert reachable(box, OTHER, SHARED) == [OTHER, SHARED]
    assert "allow" not in narrow("POST", route, {"allow": []})
    assert reachable(box, OTHER, SHARED) == []

    script = f": <>/dev/tcp/{OTHER}/{ECHO} && ! : <>/dev/tcp/{SHARED}/{ECHO}"
    task = wide.wait(wide.submit(script, allow=[OTHER, SHARED], deny=[SHARED]))
    assert ended(task) == ("exited", None, 0)


def test_a_sleeper_is_woken_for_an_update_and_keeps_it_over_later_sleep(create):
    box = create("--network", "public", "--on-ttl", "pause", "--label", "a=1")

    def put_to_sleep():
        invocation = box.status()["invocation"]
        updated(box, "--ttl", "0")
        await_event(box.name, "released", f"SBX_INVOCATION={invocation}")
        assert box.status()["state"] == "paused"

    put_to_sleep()
    assert updated(box, "--allow", OTHER, "--label", "b=2")["state"] == "running"
    put_to_sleep()
    assert reachable(box, OTHER, SHARED) == [OTHER]
    assert box.status()["labels"] == {"a": "1", "b": "2"}
