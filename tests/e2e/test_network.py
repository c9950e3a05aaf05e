"""What a guest with a network reaches, with real packets. Root in the guest sends them."""

import ipaddress
import json
import re
from pathlib import Path

import pytest
from guest import exchange, reachable, request, resolve
from host import (
    Box,
    cgroup,
    ending,
    events,
    finish,
    output,
    process_status,
    run,
    sbxctl,
    sbxctl_json,
    show,
    vmm_pid,
)
from package_servers import publish_wheel
from sleepers import DROWSY, await_sleep
from world import (
    CLOSED,
    DOCUMENTATION,
    ECHO,
    GREETER,
    HOST_PRIVATE,
    HOST_PUBLIC,
    IPV6,
    LAN,
    OTHER,
    SHARED,
    answers,
    ip,
)

pytestmark = pytest.mark.usefixtures("world")


@pytest.fixture(scope="module")
def public(defaults, world):
    yield Box(output("sbxctl", "create", "--network", "public", "shared-network").strip())
    output("sbxctl", "stop", "shared-network")


def address_of(box):
    return box.status()["traffic"]["address"]


def in_namespace(box, *command):
    return run("nsenter", "--net", "--target", show(box.name, "MainPID"), *command)


@pytest.mark.quick
@pytest.mark.smoke
@pytest.mark.vmm
def test_public_reaches_the_internet_and_nothing_near(world, public):
    gateway = str(ipaddress.ip_address(address_of(public)) - 1)
    near = (*CLOSED, HOST_PUBLIC, HOST_PRIVATE)
    assert all(map(answers, near))
    world.forget()
    assert reachable(public, *near, gateway, (gateway, 53), ("192.0.0.53", 3128), IPV6) == []
    assert world.seen() == []

    assert resolve(public, "good.test", "inside.test", "host.test", "nowhere.test") == [
        SHARED,
        "",
        "",
        "",
    ]
    assert exchange(public, "good.test", 80, request("good.test")).endswith("hello\n")
    assert reachable(public, DOCUMENTATION, "203.0.113.2") == [DOCUMENTATION, "203.0.113.2"]
    assert {seen["peer"] for seen in world.seen() if "peer" in seen} == {HOST_PUBLIC}


def test_datagrams_are_filtered_too(world, public):
    def echo(address):
        return public.exec(
            f"exec 3<>/dev/udp/{address}/{ECHO}; echo ping >&3; head -c 5 <&3", "--user", "root"
        )

    world.forget()
    assert [echo(address)["stdout"] for address in (LAN, HOST_PUBLIC, OTHER)] == ["", "", "ping\n"]
    assert world.seen() == [{"peer": HOST_PUBLIC, "datagram": "ping\n"}]


def test_the_real_metadata_address_is_in_the_sets(public):
    def holds(address):
        lookup = ("nft", "get", "element", "inet", "sbx", "private", f"{{ {address} }}")
        return in_namespace(public, *lookup).returncode == 0, run(*lookup).returncode == 0

    assert holds("169.254.169.254") == (True, True)
    assert holds(OTHER) == (False, False)


def test_an_address_that_the_host_gets_later_is_closed_too(world, public):
    ip("address add 192.0.2.99/32 dev wan")
    assert answers("192.0.2.99")
    world.forget()
    assert reachable(public, "192.0.2.99") == []
    assert world.seen() == []
    ip("address del 192.0.2.99/32 dev wan")


def test_nothing_connects_in(public, create):
    server = create("--network", "public")
    address = address_of(server)
    assert address in server.output("ip -o address show eth0")
    assert ipaddress.ip_address(address_of(public)) not in ipaddress.ip_network(
        f"{address}/30", False
    )
    listen = f"$s = IO::Socket::INET->new(LocalPort => {ECHO}, Listen => 9); fork or sleep"
    server.output(f"perl -MIO::Socket::INET -e '{listen}'")
    assert reachable(server, address) == [address]
    assert reachable(public, address) == []
    # The packets are dropped silently. A connection that got through would be in the queue below.
    assert not answers(address, timeout=2)
    assert not answers(address, namespace="lan")
    waiting = server.output(f"ss -Hlnt sport = {ECHO}").split()[1]
    assert waiting == "1"


def test_no_source_is_forged(world, public, create):
    box = create("--network", "public")
    own, forged = address_of(box), (address_of(public), "203.0.113.77")
    script = "".join(f"ip address add {each}/32 dev eth0;" for each in forged)
    for source in (*forged, own):
        script += f"ip route replace {OTHER} dev eth0 src {source};"
        script += f"exec 3<>/dev/udp/{OTHER}/{ECHO}; echo {source} >&3;"
    world.forget()
    box.output(script + "head -c 1 <&3", "--user", "root")
    assert world.seen() == [{"peer": HOST_PUBLIC, "datagram": f"{own}\n"}]
    refused = box.status()["traffic"]["refused"]
    assert refused == [{"destination": f"{OTHER}:{ECHO}", "reason": "forged", "count": 2}]


def test_ipv6_stays_closed_when_the_guest_turns_it_on(world, create):
    box = create("--network", "public")
    assert answers(IPV6)
    world.forget()
    sent = box.status()["traffic"]["sent_bytes"]
    box.output(
        "set -e; sysctl -w net.ipv6.conf.eth0.disable_ipv6=0;"
        "ip address add 2001:db8::77/64 dev eth0 nodad;"
        f"if timeout 1 bash -c ': <>/dev/tcp/{IPV6}/{ECHO}'; then exit 1; fi",
        *("--user", "root"),
    )
    assert box.status()["traffic"]["sent_bytes"] > sent
    assert world.seen() == []


@pytest.mark.quick
@pytest.mark.smoke
@pytest.mark.vmm
def test_a_list_lets_no_other_name_resolve_or_pass(world, public, create):
    box = create("--allow", "good.test,*.wild.test", "--allow", "inside.test host.test")
    assert resolve(public, "evil.test") == [SHARED]
    world.forget()
    assert reachable(box, (SHARED, 80), (OTHER, 80), ("203.0.113.2", 53)) == []
    names = (
        "good.test",
        "deep.wild.test",
        "wild.test",
        "evil.test",
        "secret.good.test",
        "inside.test",
        "host.test",
    )
    assert resolve(box, *names) == [SHARED, SHARED, "", "", "", "", ""]
    assert "good.test" in world.queries()
    assert not any(word in world.queries() for word in ("evil", "secret", "lan.test"))
    assert exchange(box, SHARED, 80, request("evil.test")) == ""
    assert world.seen() == []
    assert exchange(box, "good.test", 80, request("good.test")).endswith("hello\n")


def test_every_request_of_a_connection_is_checked(world, create):
    box = create("--allow", "good.test", "--allow", "other.test")
    first = request("good.test", last=False)
    assert resolve(box, "good.test", "other.test") == [SHARED, OTHER]
    assert exchange(box, SHARED, 8080, first + request("GOOD.test.:8080")).count("hello\n") == 2

    smuggled = request("evil.test")
    world.forget()
    for data in (
        first + smuggled,
        "\r\n" + smuggled,
        request("good.test", "http://evil.test/hello"),
        request("good.test\r\nHost: evil.test"),
        request(SHARED),
        request("other.test"),
        "GET /hello\r\n\r\n",
        "SSH-2.0-client\r\n",
        f"POST / HTTP/1.1\r\nHost: good.test\r\nContent-Length: {len(smuggled)}\r\n\r\n{smuggled}",
    ):
        exchange(box, SHARED, 80, data)
    assert {(seen["host"], seen["path"][0]) for seen in world.seen() if "host" in seen} == {
        ("good.test", "/")
    }

    # The control: with the address itself allowed, the server does take that body for a request.
    exchange(create("--allow", SHARED), SHARED, 80, data)
    assert {"host": "evil.test", "path": "/hello"} in world.seen()


def test_ports_ranges_and_other_protocols(world, create):
    box = create("--allow", f"good.test:{ECHO}-{GREETER} other.test:8080 192.0.2.0/24:{GREETER}")
    targets = [
        (DOCUMENTATION, GREETER),
        ("other.test", 8080),
        (DOCUMENTATION, ECHO),
        ("good.test", 80),
    ]
    assert reachable(box, *targets) == targets[:2]
    assert box.output(f"exec 3<>/dev/tcp/good.test/{GREETER}; head -1 <&3") == "hello\n"
    assert box.output(f"exec 3<>/dev/tcp/good.test/{ECHO}; echo hi >&3; head -1 <&3") == "hi\n"
    assert exchange(box, "other.test", 8080, request("other.test")).endswith("hello\n")
    world.forget()
    assert exchange(box, "other.test", 8080, request("evil.test")) == ""
    assert exchange(box, "good.test", 8080, request("good.test")) == ""
    assert [seen for seen in world.seen() if "host" in seen] == []


def test_pip_installs_and_tls_opens_no_other_site(world, create):
    publish_wheel(world)
    box = create("--cold", "--image=python", "--allow=@pypi", "--env=PIP_CERT=certificate.pem")
    output("sbxctl", "cp", world.certificate, f"{box.name}:")
    assert box.output("pip install -q greeting && python3 -m greeting") == "installed\n"

    def greeted(*names):
        script = f"""
import socket, ssl
for name in {names}:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        context.wrap_socket(socket.create_connection(('{SHARED}', 443)), server_hostname=name)
        print(name)
    except OSError:
        pass
"""
        return box.output("python3 -S", input=script).split()

    world.forget()
    assert greeted("evil.test", None, "pypi.org") == ["pypi.org"]
    assert world.seen() == [
        {"peer": HOST_PUBLIC, "address": SHARED, "port": 443},
        {"sni": "pypi.org"},
    ]


@pytest.mark.slow
@pytest.mark.image("clients")
def test_curl_git_and_npm_work_unmodified(world, create, folder):
    (folder / "package.json").write_text('{"name": "greeting", "version": "1.0.0"}')
    output(
        "tar",
        "-czf",
        world.www / "greeting.tgz",
        "--transform",
        "s,^,package/,",
        "package.json",
        cwd=folder,
    )
    release = {
        "name": "greeting",
        "version": "1.0.0",
        "dist": {"tarball": "https://registry.npmjs.org/greeting.tgz"},
    }
    (world.www / "greeting").write_text(
        json.dumps(
            {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
        )
    )
    script = (
        "git init -q . && git add . && git -c user.name=a -c user.email=a@test commit -qm first"
    )
    output(
        "sh",
        "-c",
        f"{script} && git update-server-info && cp -r .git {world.www}/repo.git",
        cwd=folder,
    )

    trust = [
        f"--env={key}=/workspace/certificate.pem"
        for key in ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
    ]
    box = create("--image", "clients", "--allow", "@npm good.test", *trust)
    output("sbxctl", "cp", world.certificate, f"{box.name}:")
    assert (
        box.output("curl -sS https://good.test/hello http://good.test/hello http://good.test/hello")
        == "hello\n" * 3
    )
    assert (
        box.output(
            "curl -sS --http2 -w '%{http_code}' -H 'Transfer-Encoding: chunked' -d x http://good.test/"
        )
        == "204"
    )
    for scheme in ("http", "https"):
        assert (
            box.output(f"git clone -q {scheme}://good.test/repo.git {scheme}; ls {scheme}")
            == "package.json\n"
        )
    assert box.output("npm install --silent --no-audit greeting; ls node_modules") == "greeting\n"
    assert (
        "--allow evil.test:443"
        in box.exec(f"curl --resolve evil.test:443:{SHARED} https://evil.test/")["hint"]
    )


def test_other_record_types_and_tcp_work_in_public_alone(create, public):
    query = b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x04good\x04test\0\0\x10\0\x01"

    def ask(box, protocol, data, read="dd bs=9999 count=1 status=none"):
        script = f"exec 3<>/dev/{protocol}/192.0.0.53/53; cat >&3; {read} <&3"
        return output(*box.command(script), input=data)

    truncated = ask(public, "udp", query)
    assert (truncated[:2], truncated[2] & 2) == (b"\x12\x34", 2)
    assert b"b" * 250 in ask(public, "tcp", bytes([0, len(query)]) + query, "head -c 750")
    assert ask(create("--allow", "good.test"), "udp", query)[6:8] == b"\0\0"


def test_only_the_admin_opens_a_private_range(world, users, create, configure, job, name):
    for allowed in (LAN, "10.0.0.0/8:7000", "169.254.77.7"):
        answer = sbxctl_json("run", "--allow", allowed, "true", user="alice")
        assert ending(answer) == ("failed", "not_allowed", 125)
        assert "only the admin" in answer["message"]
    assert reachable(create("--allow", "0.0.0.0/0", user="alice"), LAN, OTHER) == [OTHER]

    job(f"Allow=10.9.0.0/24:{ECHO} inside.test")
    output("systemctl", "start", f"sbx@{name}")
    assert reachable(Box(name), "inside.test", (LAN, 80), HOST_PRIVATE, CLOSED[1]) == [
        "inside.test"
    ]

    configure(f"[Host]\nUnblock={LAN}\nBlock={OTHER}/31\n")
    assert reachable(
        create("--network", "public", user="alice"), LAN, CLOSED[1], OTHER, SHARED
    ) == [LAN, SHARED]
    assert "nothing opens it" in sbxctl("run", "--allow", OTHER, "true").stderr

    configure("[Sandbox]\nNetwork=public\n[Host]\nMaxAllow=@public\n")
    assert "only the admin" in sbxctl("run", "--allow", LAN, "true", user="alice").stderr

    configure("[Host]\nMaxAllow=@pypi\n")
    for options in (("--network", "public"), ("--allow", "good.test")):
        assert "MaxAllow=@pypi" in sbxctl("run", *options, "true", user="alice").stderr


@pytest.mark.slow
def test_a_default_network_gives_way_to_what_a_job_says(configure, create):
    configure("[Sandbox]\nAllow=good.test\n[Host]\nPool=1\n")
    output("systemctl", "start", "sbx-pool")
    try:
        assert create("--network", "none").output("ls /sys/class/net") == "lo\n"
        assert resolve(create("--allow", "other.test"), "good.test", "other.test") == ["", OTHER]
        assert resolve(create(), "good.test", "other.test") == [SHARED, ""]
    finally:
        configure("")
        output("systemctl", "stop", "sbx-pool")


@pytest.mark.vmm
def test_clones_get_their_own_address_and_keep_the_list(world, create):
    def probe(box):
        assert address_of(box) in box.output("ip -o address show eth0")
        return reachable(box, ("good.test", 80), OTHER)

    parent = create("--allow", "good.test")
    (child,) = parent.fork()
    assert address_of(child) != address_of(parent)
    assert probe(child) == probe(parent) == [("good.test", 80)]
    assert child.output("cat /sys/class/net/eth0/address") != parent.output(
        "cat /sys/class/net/eth0/address"
    )


def test_cold_resumed_and_snapshot_starts_have_the_network(create):
    box = create("--cold", "--allow", SHARED)
    waiting = box.detach(f"exec 3<>/dev/tcp/{SHARED}/{ECHO}; touch ready; cat <&3")
    box.output("until test -e ready; do sleep 0.1; done")
    snapshot = box.snapshot()
    output("sbxctl", "pause", box.name)
    output("sbxctl", "resume", box.name)
    assert sbxctl_json("attach", box.name, waiting)["exit_code"] == 1
    assert reachable(box, SHARED, OTHER) == [SHARED]
    assert reachable(create("--from", snapshot), SHARED, OTHER) == [SHARED]
    assert reachable(create("--from", snapshot, "--allow", OTHER), SHARED, OTHER) == [OTHER]
    assert reachable(create("--from", snapshot, "--network", "none"), SHARED, OTHER) == []
    assert (
        "no network device"
        in sbxctl("create", "--from", create().snapshot(), "--network", "public").stderr
    )


@pytest.mark.slow
def test_a_sleeper_wakes_with_the_same_destinations(create):
    box = create(*DROWSY, "--allow", SHARED)
    await_sleep(box.name)
    assert reachable(box, SHARED, OTHER) == [SHARED]


def test_connections_are_capped(configure, create):
    configure("[Host]\nMaxConnections=8\n")
    script = "for i in {1..20}; do exec {fd}<>/dev/tcp/%s/7000 && echo; done"
    for allowed in (OTHER, "other.test"):
        answer = create("--allow", allowed).exec(script % allowed)
        assert answer["stdout"] == "\n" * 8
        assert "MaxConnections=8" in answer["hint"]


@pytest.mark.slow
def test_a_lost_fin_does_not_cut_the_other_direction_off(create):
    options = ("--allow", f"{OTHER} good.test:7002", "--network-bandwidth", "1M")
    box = create("--image", "python", *options)
    lossy = (
        "table inet lossy { chain arrive { type filter hook prerouting priority filter; "
        "iifname tap0 tcp flags & fin != 0 numgen inc mod 2 == 0 counter drop; }; }"
    )
    assert in_namespace(box, "nft", lossy).returncode == 0
    for host in (OTHER, "good.test"):
        code = (
            f"import socket; s = socket.create_connection(('{host}', 7002), 120); "
            f"s.send(b'{1 << 19}\\n'); s.shutdown(socket.SHUT_WR); "
            "print(len(s.makefile('rb').read()))"
        )
        assert box.output(f'python3 -c "{code}"') == f"{1 << 19}\n"
    assert re.search("packets [1-9]", in_namespace(box, "nft", "list table inet lossy").stdout)


def test_closed_connections_that_are_kept_alive_are_capped(create, folder):
    def closed():
        listing = in_namespace(box, "nft", "--json", "list set inet sbx closing").stdout
        return json.loads(listing)["nftables"][-1]["set"]

    box = create("--allow", OTHER)
    box.output(f"set -e; exec 3<>/dev/tcp/{OTHER}/7000; echo >&3; read <&3; sleep infinity &")
    assert "elem" not in closed()
    fetch = f"exec 3<>/dev/tcp/{OTHER}/7002; echo 0 >&3; cat <&3"
    assert box.exec(f"for i in 1 2 3; do ({fetch}) || exit; done")["exit_code"] == 0
    others = ", ".join(map(str, range(closed()["size"] - 10)))
    (folder / "fill").write_text(f"add element inet sbx closing {{ {others} }}\n")
    assert in_namespace(box, "nft", "--file", folder / "fill").returncode == 0
    answer = box.exec(f"for i in {{1..50}}; do ({fetch}) || exit; done")
    assert answer["exit_code"] == 1 and "MaxConnections=" in answer["hint"]


@pytest.mark.vmm
def test_a_transfer_cannot_beat_its_cap(create):
    """A slow machine cannot fail this. tests/bench measures how close a transfer is to the cap."""
    size, cap = 1 << 19, 250_000
    options = ("--allow", f"{OTHER} good.test:7002-7003", "--network-bandwidth", "2M")
    box = create("--cold", *options)
    for host in (OTHER, "good.test"):
        down = f"exec 3<>/dev/tcp/{host}/7002; echo {size} >&3; wc -c <&3"
        up = f"exec 3<>/dev/tcp/{host}/7003; (echo {size:015}; head -c {size} /dev/zero) >&3"
        up += "; cat <&3"
        for script, printed in ((down, f"{size}\n"), (up, "done\n")):
            answer = box.exec(script)
            assert answer["stdout"] == printed
            assert answer["duration_usec"] / 1e6 > (size - cap) / cap
    traffic = box.status()["traffic"]
    assert min(traffic["sent_bytes"], traffic["received_bytes"]) > 2 * size


def test_refusals_are_counted_logged_and_hinted(create):
    box = create("--allow", "good.test")
    failed = run(*box.command(f"getent hosts evil.test || : <>/dev/tcp/{OTHER}/80"))
    assert f"--allow {OTHER}:80" in failed.stderr and "--allow evil.test" in failed.stderr
    assert "hint" not in box.exec("false") and "hint" not in box.exec(
        "getent hosts evil.test; true"
    )
    logged = [
        (event["SBX_DESTINATION"], event["SBX_REFUSAL"])
        for event in events(box.name, "network_refused")
    ]
    assert logged[:2] == [("evil.test", "unlisted"), (f"{OTHER}:80", "unlisted")]
    assert "Refused: evil.test (unlisted" in output("sbxctl", "status", box.name)

    before = box.status()["traffic"]["refusals"]
    box.exec(f"for port in {{1..150}}; do : <>/dev/tcp/{LAN}/$port; done")
    assert box.status()["traffic"]["refusals"] == before + 150
    assert len(events(box.name, "network_refused")) < 100
    output("sbxctl", "stop", box.name)
    assert box.status()["traffic"]["refusals"] == before + 150


def test_a_command_with_no_network_is_told_so_only_if_it_tried_one(box):
    for script in ("getent hosts good.test", f": <>/dev/tcp/{OTHER}/80"):
        assert "--network public" in box.exec(script)["hint"]
        assert "hint" not in box.exec("false")


@pytest.mark.vmm
def test_what_reads_the_guests_bytes_has_no_privilege(public, unit_filters):
    pids = (cgroup(public.name) / "cgroup.procs").read_text().split()
    proxies = [pid for pid in pids if process_status(pid)["Name"] == "sbx-proxy"]
    for status in map(process_status, (*proxies, vmm_pid(public.name))):
        assert "0" not in status["Uid"].split()
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
        assert int(status["Seccomp_filters"]) > unit_filters
    host, ours, vmm = (
        Path(f"/proc/{pid}/ns/net").readlink()
        for pid in (1, min(proxies, key=int), vmm_pid(public.name))
    )
    assert len(proxies) == 2
    assert ours == vmm != host


def test_a_sandbox_whose_proxy_is_killed_says_so(create):
    box = create("--network", "public")
    with box.running("sleep infinity") as process:
        output("pkill", "-KILL", "--parent", show(box.name, "MainPID"), "sbx-proxy")
        answer = finish(process)
    assert ending(answer) == ("vanished", "vm_died", 125)
    assert "proxy" in answer["message"]
