"""Preview URLs: what they carry, whom they admit, and what a guest's server cannot do."""

import json
import os
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from caller import Api, Sandbox
from host import (
    SHARED,
    TIMEOUT,
    Box,
    journal,
    journal_from_here,
    main_pid,
    output,
    read_until,
    run,
    sbxctl_json,
    seccomp_filters,
    spawned,
)
from sleepers import await_sleep
from visitor import (
    PORT,
    START_SERVER,
    TOKEN_HEADER,
    UPGRADE,
    Visitor,
    listener,
    raw,
    read_to_end,
    with_tls,
)

ADMITTED = (200, None)
UNAUTHORIZED = (401, "unauthorized")
CLOSE = {"Connection": "close"}
FRAME = b"\x81\x82maskhi"


@pytest.fixture(scope="module", autouse=True)
def previews_on(defaults):
    with listener():
        yield


@pytest.fixture(scope="module")
def site(previews_on):
    """A sandbox of the API, with no network, that runs tests/hostile/web_server.py."""
    box = Api.with_key("--tenant", "web", "--public-ports").sandbox(image="python")
    SHARED.append(box.name)
    box.output(START_SERVER)
    yield box
    SHARED.remove(box.name)
    box.api("DELETE", box.path)


def preview(box, port=3000, api=None, **order):
    return Visitor((api or box.api)("POST", f"{box.path}/previews", {"port": port} | order))


@pytest.fixture
def visitor(site):
    return preview(site)


@pytest.mark.quick
@pytest.mark.smoke
def test_a_link_leads_to_the_port_with_no_dns(site, visitor, tmp_path):
    label = site.id.removeprefix("sb_")
    assert visitor.preview["origin"] == f"http://3000-{label}.localhost:{PORT}"
    curl = ["curl", "-sSL", "--noproxy", "*", "-c", tmp_path / "jar", "-w", "\n%{url_effective}"]
    page = output(*curl, visitor.preview["url"])
    assert "<title>version" in page and page.endswith(f"\n{visitor.preview['origin']}/")

    link = visitor.but(token=None)(f"/a?b=1&sbx_token={visitor.token}")
    assert (link.status, link.headers["Location"]) == (303, f"http://{visitor.host}/a?b=1")
    assert "HttpOnly" in link.headers["Set-Cookie"] and "Domain" not in link.headers["Set-Cookie"]

    closed = preview(site, 3999)()
    assert (closed.status, closed.headers["Sbx-Preview-Error"]) == (502, "port_closed")
    assert b"Nothing listens on this port" in closed.body


def test_bodies_events_and_websockets_stream(visitor):
    data = os.urandom(3 << 20)
    assert visitor(method="PUT", body=data).body.endswith(data)
    assert visitor(method="PATCH", body=iter([b"in ", b"chunks"])).body.endswith(b"in chunks")
    assert visitor("/zeroes?mib=4").body == bytes(4 << 20)
    assert int(visitor("/", method="HEAD").headers["Content-Length"]) > 0

    chunked = {"Transfer-Encoding": "chunked", "Expect": "100-continue"}
    with visitor.sending(visitor.head("/duplex", chunked, "POST")) as duplex:
        read_until(duplex, b"100 Continue\r\n\r\n")
        for word in (b"one", b"two"):
            duplex.sendall(b"3\r\n%s\r\n" % word)
            read_until(duplex, word)
    with visitor.sending(visitor.head("/events")) as events:
        read_until(events, b"data: event")
        visitor("/change")
        read_until(events, b"data: event")
    with visitor.sending(visitor.head("/mirror", UPGRADE)) as websocket:
        assert read_until(websocket, b"\r\n\r\n").startswith(b"HTTP/1.1 101")
        websocket.sendall(FRAME)
        read_until(websocket, FRAME)

    # A server may refuse a body that it has not read.
    refusal = raw(b"HTTP/1.1 413 Large\r\nContent-Length: 2\r\n\r\nno", then="read")
    with visitor.sending(visitor.head(refusal, {"Content-Length": 1 << 30}, "POST")) as early:
        assert read_until(early, b"\r\n\r\nno").startswith(b"HTTP/1.1 413")


def test_a_token_opens_one_port_and_a_stranger_learns_nothing(site, visitor):
    assert visitor.outcome() == ADMITTED
    absent = f"3000-{'0' * 24}.localhost"
    strangers = [
        visitor.but(token=None),
        visitor.but(token=visitor.token[:-1] + "_"),
        visitor.but(token=site.api.key["secret"]),
        visitor.but(host=visitor.host.replace("3000-", "3001-")),
        visitor.but(host=absent),
        visitor.but(host=absent, token=None),
    ]
    replies = [read_all(each, each.head("/stranger", CLOSE)) for each in strangers]
    assert len(set(replies)) == 1 and replies[0].startswith(b"HTTP/1.1 401")
    assert b"/stranger" not in visitor("/seen").body
    assert visitor.but(host="localhost").outcome() == (404, "no_route")
    assert visitor.but(host="localhost").outcome("/v1/health") == (404, "no_route")

    other = Api.with_key()
    assert other.refusal("DELETE", f"/v1/previews/{visitor.preview['id']}") == (404, "no_preview")
    assert other.refusal("POST", "/v1/previews", {"port": 3000}) == (403, "not_allowed")
    listed = site.api("GET", f"{site.path}/previews", limit=1)["data"]
    assert listed[0]["id"] == visitor.preview["id"] and visitor.token not in json.dumps(listed)
    stored = b"".join(path.read_bytes() for path in Path("/var/lib/sbx/api").glob("api.db*"))
    assert visitor.preview["id"].encode() in stored and visitor.token.encode() not in stored


def read_all(visitor, data):
    with visitor.sending(data) as connection:
        return read_to_end(connection)[0]


def test_the_guest_sees_no_credential_in_any_request(site, visitor):
    token = visitor.token
    everywhere = {
        "Cookie": f"own=1; sbx-preview={token}; __Host-sbx-preview={token}",
        "Referer": visitor.preview["url"],
        "Authorization": f"Bearer {site.api.key['secret']}",
    }
    plain = visitor.head("/echo", everywhere)
    chunks = f"1;a={token}\r\nx\r\n0\r\n{TOKEN_HEADER}: {token}\r\n\r\n".encode()
    chunked = visitor.head("/echo", {"Transfer-Encoding": "chunked"}, "POST") + chunks
    stranger = visitor.but(token=None).head("/echo", CLOSE)
    replies = read_all(visitor, plain + chunked + plain + stranger)
    assert replies.count(b"HTTP/1.1 200") == 3 and replies.count(b"Cookie: own=1\r\n") == 2
    assert b"HTTP/1.1 401" in replies

    # Each of these would hide the request that follows it from a careless proxy.
    both = {"Content-Length": len(plain) + 5, "Transfer-Encoding": "chunked"}
    smuggled = visitor.head("/echo", both, "POST") + b"0\r\n\r\n" + plain
    assert read_all(visitor, smuggled).startswith(b"HTTP/1.1 400")
    read_all(visitor, visitor.head(f"/mirror?sbx_token={token}", UPGRADE) + plain)
    switch = raw(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n", then="read")
    for upgrade in ({}, {"Connection": "Upgrade", "Upgrade": "h2c"}):
        assert b"bad_reply" in read_all(visitor, visitor.head(switch, upgrade) + stranger)

    seen = visitor("/seen").body
    assert b"GET /mirror HTTP" in seen and b"h2c" not in seen
    assert token.encode() not in seen and site.api.key["secret"].encode() not in seen
    # The control: a token in a place that is not the listener's does arrive.
    visitor(headers={"X-Own": token})
    assert token.encode() in visitor("/seen").body


def test_a_cookie_counts_only_for_the_previews_own_pages(visitor):
    browser = visitor.but(token=None)
    cookie = {"Cookie": f"sbx-preview=sbxp_planted; sbx-preview={visitor.token}"}
    sibling = visitor.preview["origin"].replace("3000-", "3001-")
    for own in ({}, {"Sec-Fetch-Site": "same-origin"}, {"Origin": visitor.preview["origin"]}):
        assert browser.outcome(headers=cookie | own) == ADMITTED
    for foreign in ({"Sec-Fetch-Site": "same-site"}, {"Origin": sibling} | UPGRADE):
        assert browser.outcome(headers=cookie | foreign) == (403, "cross_origin")
    assert browser.outcome(headers=cookie | {"Service-Worker": "script"}) == (403, "service_worker")
    # A token for another preview leaves the address bar too, and does not replace the cookie.
    wrong = browser("/?sbx_token=sbxp_other", cookie)
    assert wrong.status == 303 and "Set-Cookie" not in wrong.headers
    assert browser.outcome(f"/?sbx_token={visitor.token}", method="POST") == (400, "token_in_url")


def test_a_hostile_server_harms_only_its_own_reply(visitor):
    ok = b"HTTP/1.1 200 OK\r\n"
    for target, reason in (
        (raw(b""), "no_reply"),
        (raw(ok), "no_reply"),
        (raw(b"SSH-2.0-hello\r\n", then="read"), "bad_reply"),
        (raw(ok + b"A: b\rSet-Cookie: c=d; Domain=localhost\r\n\r\n"), "bad_reply"),
        (raw(ok + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"), "bad_reply"),
        (raw(b"a", first=ok.hex(), times=100000, then="read"), "bad_reply"),
        (raw(b"HTTP/1.1 103 Hint\r\n\r\n", times=1000, then="read"), "bad_reply"),
    ):
        assert visitor.outcome(target) == (502, reason), target

    reaching = (
        b"Set-Cookie: a=b; Domain=localhost; Path=/\r\nSet-Cookie: sbx-preview=x\r\n"
        b'Clear-Site-Data: "cookies"\r\nX-Accel-Redirect: /secret\r\nX-Own: kept\r\n\r\n'
    )
    headers = visitor(raw(ok + reaching)).headers
    assert headers.get_all("Set-Cookie") == ["a=b; Path=/"] and headers["X-Own"] == "kept"
    assert "Clear-Site-Data" not in headers and "X-Accel-Redirect" not in headers

    # A second reply is not taken for the answer to the next request.
    twice = raw(ok + b"Content-Length: 5\r\n\r\nfirst" + ok + b"Content-Length: 6\r\n\r\nforged")
    replies = read_all(visitor, visitor.head(twice) + visitor.head("/echo", CLOSE))
    assert b"first" in replies and b"GET /echo" in replies and b"forged" not in replies

    # A reply that is cut short never looks complete.
    with visitor.sending(visitor.head(raw(ok + b"Content-Length: 9\r\n\r\npart"))) as short:
        assert not read_to_end(short)[1]
    reset = visitor.head(raw(ok + b"\r\npart", then="reset"), {"Content-Length": 1}, "POST")
    with visitor.sending(reset) as short:
        read_until(short, b"part\r\n")
        short.sendall(b"x")
        assert read_to_end(short) == (b"", False)


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if line.split()[1].startswith("rw"):
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                memory.seek(start)
                yield memory.read(end - start)


def test_tls_and_a_parser_that_holds_no_credential(site):
    with with_tls("preview.test") as certificate:
        visitor = preview(site).but(context=ssl.create_default_context(cafile=certificate))
        assert visitor.preview["url"].startswith("https://3000-")
        assert b"X-Forwarded-Proto: https" in visitor().body
        data = os.urandom(1 << 20)
        assert visitor(method="PUT", body=data).body.endswith(data)
        cookie = visitor(f"/?sbx_token={visitor.token}").headers["Set-Cookie"]
        assert cookie.startswith("__Host-sbx-preview=") and "Secure" in cookie
        assert not read_all(visitor.but(context=None), visitor.head("/")).startswith(b"HTTP")

        with visitor.sending(visitor.head("/events")) as events:
            assert events.recv(1)
            pids = Path("/sys/fs/cgroup/system.slice/sbx-preview.service/cgroup.procs").read_text()
            (parser,) = (p for p in pids.split() if "reply" in os.readlink(f"/proc/{p}/exe"))
            connection = output("ps", "-o", "ppid=", parser).strip()
            key = Path("/etc/credstore/sbx.preview.key").read_text().splitlines()[1]
            for secret in (key.encode(), visitor.token.encode()):
                assert not any(secret in part for part in memory_of(parser))
                assert any(secret in part for part in memory_of(connection))
            assert sorted(os.listdir(f"/proc/{parser}/fd")) == ["0", "1"]
            assert seccomp_filters(parser) == seccomp_filters(connection) + 1


def test_plain_text_is_refused_beyond_the_loopback(visitor, drop_in, configure):
    # The address is the lab's own, on its loopback device.
    address = "192.0.2.78"
    drop_in("sbx-preview.socket", f"[Socket]\nListenStream={address}:{PORT}\n")
    output("ip", "address", "add", f"{address}/32", "dev", "lo")
    try:
        output("systemctl", "restart", "sbx-preview.socket")
        assert visitor.but(address=address).outcome() == (403, "needs_tls")
        configure("[Host]\nPreviewPlaintext=yes\n")
        assert visitor.but(address=address).outcome() == ADMITTED
    finally:
        output("ip", "address", "delete", f"{address}/32", "dev", "lo")


def test_previews_are_off_until_the_admin_turns_them_on(site, visitor):
    assert run("systemctl", "is-enabled", "sbx-preview.socket").stdout == "disabled\n"
    output("systemctl", "stop", "sbx-preview.socket")
    try:
        assert site.api.refusal("POST", f"{site.path}/previews", {"port": 1}) == (
            409,
            "previews_off",
        )
        assert main_pid("sbx-preview.service") == "0"
    finally:
        output("systemctl", "start", "sbx-preview.socket")
    assert visitor.outcome() == ADMITTED


def test_a_public_port_is_a_right_of_the_key(site):
    order = {"port": 3001, "public": True}
    plain_key = Api.with_key("--tenant", "web")
    assert plain_key.refusal("POST", f"{site.path}/previews", order) == (403, "not_allowed")

    anybody = preview(site, **order)
    assert anybody.token is None and "expires" not in anybody.preview
    assert anybody.outcome() == ADMITTED
    assert anybody.but(host=anybody.host.replace("3001-", "3000-")).outcome() == UNAUTHORIZED
    assert preview(site, **order).preview["id"] == anybody.preview["id"]
    site.api("DELETE", f"/v1/previews/{anybody.preview['id']}")
    assert anybody.outcome() == UNAUTHORIZED


def test_a_token_and_its_streams_end_with_it(site, visitor):
    since = journal_from_here()
    key = Api.with_key("--tenant", "web")
    revoked, deleted = preview(site, api=key), preview(site)
    with ExitStack() as stack:
        streams = []
        for each in (revoked, deleted, visitor):
            streams.append(stack.enter_context(each.sending(each.head("/events"))))
            read_until(streams[-1], b"data: event\n\n\r\n")
        # On a slow host this token has expired before its request, which ends the wait too.
        expiring = preview(site, lifetime_seconds=1)
        output("sbxctl", "key", "revoke", key.key["id"])
        site.api("DELETE", f"/v1/previews/{deleted.preview['id']}")

        read_all(expiring, expiring.head("/events", CLOSE))
        assert [read_to_end(stream) for stream in streams[:2]] == 2 * [(b"", False)]
        visitor("/change")
        read_until(streams[2], b"data: event")
    assert [each.outcome() for each in (revoked, deleted, expiring)] == 3 * [UNAUTHORIZED]

    records = journal(since, "SBX_OPERATION=visitPreview")
    assert visitor.preview["id"] in [record.get("SBX_PREVIEW") for record in records]
    assert "sbxp_" not in json.dumps(records) and "/events" not in json.dumps(records)


@pytest.mark.slow
def test_limits(site, visitor):
    assert visitor.outcome(headers={"A": "a" * 70000}) == (431, "too_large")
    with ExitStack() as stack:
        silent = stack.enter_context(visitor.sending(b"GET / HTTP/1.1\r\n"))
        for _ in range(128):
            stream = stack.enter_context(visitor.sending(visitor.head("/events")))
            assert read_until(stream, b"\r\n").startswith(b"HTTP/1.1 200")
        assert visitor.outcome() == (429, "rate_limited")
        assert read_to_end(silent)[0] == b""


@pytest.mark.vmm
def test_a_token_outlives_a_pause_and_ends_with_its_sandbox():
    box = Api.with_key().sandbox(image="python")
    box.output(START_SERVER)
    visitor = preview(box)
    box.api("POST", f"{box.path}/pause")
    assert visitor.outcome() == preview(box).outcome() == (502, "sandbox_paused")
    box.api("POST", f"{box.path}/resume")
    assert visitor.outcome() == ADMITTED
    box.api("DELETE", box.path)
    assert visitor.outcome() == (502, "sandbox_ended")
    assert box.api.refusal("POST", f"{box.path}/previews", {"port": 1}) == (409, "sandbox_ended")


@pytest.mark.slow
def test_a_token_outlives_a_rollback_and_does_not_open_a_fork():
    """The server outlives its command, and must run on after each reseed of its process."""
    box = Api.with_key().sandbox(image="python")
    box.output(START_SERVER)
    visitor = preview(box)
    snapshot = box.api("POST", "/v1/snapshots", {"sandbox": box.id})["id"]
    assert visitor.outcome("/echo?later") == ADMITTED
    box.api("POST", f"{box.path}/rollback", {"snapshot": snapshot})
    seen = visitor("/seen")
    assert seen.status == 200 and b"?later" not in seen.body

    (clone,) = box.api("POST", f"{box.path}/fork")["data"]
    of_clone = preview(Sandbox(box.api, clone))
    assert of_clone.outcome() == ADMITTED
    assert of_clone.but(token=visitor.token).outcome() == UNAUTHORIZED


def test_only_an_admitted_request_wakes_a_sleeper():
    box = Api.with_key().sandbox(image="python", idle_seconds=2, on_idle="pause")
    box.output(START_SERVER)
    asleep = await_sleep(box.name)
    visitor = preview(box)
    assert visitor.but(token=None).outcome() == UNAUTHORIZED
    assert visitor.but(host=visitor.host.replace("3000-", "3001-")).outcome() == UNAUTHORIZED
    assert sbxctl_json("status", box.name)["invocation"] == asleep["invocation"]

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(visitor.outcome, 10 * ["/echo?wake"])) == 10 * [ADMITTED]
    assert visitor("/seen").body.count(b"/echo?wake") == 10
    box.api("DELETE", box.path)


@contextmanager
def sbxctl_preview(box, port, *options):
    with spawned("sbxctl", "preview", "--json", *options, box.name, port, user=box.user) as process:
        yield process, Visitor(json.loads(read_until(process.stdout, b"\n")))


def test_sbxctl_serves_a_local_users_sandbox(users, create, name):
    box = create("--image", "python", name, user="alice")
    box.output(START_SERVER)
    assert sbxctl_json("preview", name, 3000, user="bob")["reason"] == "no_sandbox"
    assert sbxctl_json("preview", "--public", name, 3000, user="alice")["reason"] == "not_allowed"
    assert sbxctl_json("preview", name, "http", user="alice")["reason"] == "bad_request"

    with sbxctl_preview(box, 3999, "--lifetime", "1h") as (process, closed):
        assert closed.preview["expires"] - closed.preview["created"] == pytest.approx(3600, abs=1)
        assert closed.outcome() == (502, "port_closed")
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT) == 0 and closed.outcome() == UNAUTHORIZED

    brief = run("sbxctl", "preview", "--lifetime", "1s", name, 3000, check=True)
    assert brief.stdout.startswith("http://3000-u") and "has expired" in brief.stderr

    with sbxctl_preview(Box(name), 3000, "--public") as (process, orphan):
        assert orphan.outcome() == ADMITTED
        process.kill()
        process.wait()
        # Another user who takes the dead relay's address is not believed.
        squat = (
            "import socket, sys; s = socket.socket(socket.AF_UNIX); s.bind(chr(0) + sys.argv[1]); "
            "s.listen(); print(flush=True); c = s.accept()[0]; "
            "c.send(bytes(32) + b'HTTP/1.0 200 OK\\n\\n')"
        )
        address = f"sbx/preview/{orphan.preview['id']}"
        with spawned("python3", "-c", squat, address, user="bob") as squatter:
            read_until(squatter.stdout, b"\n")
            assert orphan.outcome() == (502, "preview_ended")

    with sbxctl_preview(box, 3000) as (process, visitor):
        assert visitor("/zeroes?mib=2").body == bytes(2 << 20)
        assert visitor.but(token=None).outcome() == UNAUTHORIZED
        # The relay serves only the listener's uid, and not even root's.
        with socket.socket(socket.AF_UNIX) as direct:
            direct.connect(f"\0sbx/preview/{visitor.preview['id']}")
            assert direct.recv(1) == b""

        output("sbxctl", "pause", name, user="alice")
        assert visitor.outcome() == (502, "sandbox_paused")
        output("sbxctl", "resume", name, user="alice")
        output("systemctl", "restart", "sbx-preview.service", "sbx-api.service")
        assert visitor.outcome() == ADMITTED

        # The relay is stopped meanwhile, so it cannot see that the name was ever free.
        process.send_signal(signal.SIGSTOP)
        output("sbxctl", "stop", name, user="alice")
        create(name, user="alice")
        process.send_signal(signal.SIGCONT)
        assert process.wait(TIMEOUT) != 0 and visitor.outcome() == UNAUTHORIZED
