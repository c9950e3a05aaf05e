"""The control plane of sbx-e2b, its tokens, and the ports that it opens on the preview listener."""

import json
import os
import signal
import socket
import struct
from contextlib import contextmanager
from datetime import datetime, timedelta
from http.client import IncompleteRead
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
import sbx
import visitor
import world
from e2b_front import HOST, PORT, request, routing
from envd import Envd
from host import TIMEOUT, await_end, await_event, main_pid, output, sbxctl_json, unit

SMALL = "small"
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
STAT = ("POST", "/filesystem.Filesystem/Stat", {"path": "/etc"})


def path_of(sandbox, action=""):
    return f"/sandboxes/{sandbox['sandboxID']}{action}"


def job_of(account, sandbox):
    """Asks sbx's own API, which knows the same key and the same sandbox."""
    with sbx.Client(api_key=account.key) as client:
        return client.get_sandbox("sb_" + sandbox["sandboxID"][1:]).info["name"]


def shell(job, script):
    return output("sbxctl", "exec", job, "--", "bash", "-c", script).strip()


def health(sandbox):
    return request("GET", "/health", headers=routing(sandbox))


def visit(sandbox, port, headers=None, target="/echo", **options):
    preview = {"origin": f"http://{port}-{sandbox['sandboxID']}.{sandbox['domain']}"}
    return visitor.Visitor(preview)(target, headers, **options)


def listed(account, **query):
    reply = account.call("GET", f"/v2/sandboxes?{urlencode(query)}")
    assert reply.status == 200, reply.data
    return [each["sandboxID"] for each in reply.json], reply.headers["X-Next-Token"]


@pytest.fixture(scope="module", autouse=True)
def small_template():
    """sbx's own base image starts much faster than the one that stands for E2B's."""
    settings = Path("/etc/sbx/sbx.conf.d/40-small-template.conf")
    settings.write_text(f"[Host]\nE2BTemplates={SMALL}=base\n")
    yield
    settings.unlink()


@pytest.fixture(scope="module")
def owner(new_e2b_account):
    return new_e2b_account("--tenant", "e2b-control")


@pytest.fixture(scope="module")
def box(owner):
    with owner.sandbox("python", metadata={"a b&c": "d=%é"}, envVars={"GIVEN": "a\nb"}) as sandbox:
        shell(job_of(owner, sandbox), visitor.START_SERVER)
        yield sandbox


PYTHON_PROGRAM = """
    from e2b import Sandbox, SandboxQuery

    metadata = {"client": "a b/é"}
    box = Sandbox.create(metadata=metadata, envs={"GIVEN": "1"}, timeout=3600, request_timeout=300)
    script = "echo $USER $PWD $GIVEN $E2B_SANDBOX $E2B_SANDBOX_ID; sudo id -u"
    said = box.commands.run(script, timeout=0)
    assert said.stdout.split() == ["user", "/home/user", "1", "true", box.sandbox_id, "0"], said
    [found] = Sandbox.list(SandboxQuery(metadata=metadata)).next_items()
    assert (found.sandbox_id, found.state) == (box.sandbox_id, "running")
    # A request takes no sample if the sandbox is slow to answer it.
    samples = next(filter(None, (box.get_metrics() for _ in range(100))))
    assert samples[0].mem_total > 0
    assert box.is_running() and Sandbox.connect(box.sandbox_id).kill()
    assert not box.is_running() and not box.kill()
"""


@pytest.mark.image("dev")
@pytest.mark.parametrize(
    "client",
    [
        pytest.param("e2b", marks=pytest.mark.client("e2b")),
        pytest.param("e2b-old", marks=pytest.mark.client("e2b-old")),
    ],
)
def test_the_python_sdks_run_a_sandbox_with_e2bs_habits(e2b, client):
    e2b.python(PYTHON_PROGRAM, client)


@pytest.mark.client("e2b-js")
def test_the_javascript_sdk_pauses_and_resumes(e2b):
    e2b.node(f"""
        import assert from 'node:assert'
        import {{ Sandbox }} from 'e2b'

        const metadata = {{ client: 'a b/é' }}
        const patient = {{ timeoutMs: 3600_000, requestTimeoutMs: 300_000 }}
        const box = await Sandbox.create('{SMALL}', {{ metadata, ...patient }})
        await box.files.write('kept', 'text')
        assert(await box.pause())
        assert(!(await box.isRunning()))
        const query = {{ metadata, state: ['running', 'paused'] }}
        const [found] = await Sandbox.list({{ query }}).nextItems()
        assert.deepEqual([found.sandboxId, found.state], [box.sandboxId, 'paused'])
        await Sandbox.connect(box.sandboxId, patient)
        assert.equal(await box.files.read('/home/user/kept'), 'text')
        await box.kill()
    """)


def test_a_sandbox_is_an_ordinary_one_with_e2bs_limits(owner, box):
    job = job_of(owner, box)
    status = sbxctl_json("status", job)
    assert status["labels"] == {"a b&c": "d=%é"}
    assert status["idle_usec"] > 365 * 86400 * 10**6
    assert shell(job, 'echo "$GIVEN" $E2B_SANDBOX_ID; ls /sys/class/net').split() == [
        *("a", "b", box["sandboxID"], "lo")
    ]

    def end():
        return datetime.fromisoformat(owner.expect(200, "GET", path_of(box))["endAt"])

    first = end()
    again = owner.expect(200, "POST", path_of(box, "/connect"), {"timeout": 10})
    assert (again, end()) == (box, first)
    # A sandbox that does not answer in time has not reached its end.
    supervisor = int(main_pid(unit(job)))
    os.kill(supervisor, signal.SIGSTOP)
    try:
        assert end() == first
    finally:
        os.kill(supervisor, signal.SIGCONT)
    owner.expect(200, "POST", "/v2" + path_of(box, "/connect"), {"timeout": 3 * 3600})
    longer = end()
    owner.expect(204, "POST", path_of(box, "/timeout"), {"timeout": 2 * 3600})
    assert first < end() < longer
    refused = owner.expect(400, "POST", path_of(box, "/timeout"), {"timeout": 10**6})
    assert refused["message"].startswith("timeout: ") and "ceiling" in refused["message"]
    # The ceiling counts from the start, so the longest timeout is cut to fit.
    owner.expect(204, "POST", path_of(box, "/timeout"), {"timeout": 86400})
    owner.expect(200, "POST", path_of(box, "/connect"), {"timeout": 86400})
    started = datetime.fromisoformat(owner.expect(200, "GET", path_of(box))["startedAt"])
    assert timedelta(hours=23) < end() - started <= timedelta(hours=24)
    anonymous = {"E2b-Sandbox-Id": box["sandboxID"]}
    assert request("GET", "/health", headers=anonymous).status == 204
    assert request("GET", "/health", headers={"E2b-Sandbox-Id": "i0"}).status == 502

    # A request takes no sample if the sandbox is slow to answer it.
    series = (owner.expect(200, "GET", path_of(box, "/metrics")) for _ in range(100))
    assert len(next(filter(None, series))) == 1
    assert owner.expect(200, "GET", path_of(box, "/metrics?start=1&end=2")) == []


def test_a_token_opens_one_sandbox_until_its_key_is_revoked(new_e2b_account, owner, box):
    colleague, stranger = new_e2b_account("--tenant", "e2b-control"), new_e2b_account()
    theirs = colleague.expect(200, "POST", path_of(box, "/connect"))
    assert theirs["envdAccessToken"] != box["envdAccessToken"]
    for method, action in (("GET", ""), ("DELETE", ""), ("POST", "/connect"), ("POST", "/fork")):
        stranger.expect(404, method, path_of(box, action))
    assert listed(stranger) == ([], None)

    def opens(sandbox, **changes):
        """The statuses from envd, and from a port with the traffic token."""
        mixed = sandbox | changes
        traffic = {"E2B-Traffic-Access-Token": mixed["trafficAccessToken"]}
        return request(*STAT, routing(mixed)).status, visit(mixed, 3000, traffic).status

    with owner.sandbox(SMALL) as other:
        assert opens(other, sandboxID=box["sandboxID"]) == (401, 403)
    assert opens(box, sandboxID="i" + "0" * 24) == (401, 403)
    assert opens(box, envdAccessToken=box["trafficAccessToken"], trafficAccessToken="") == (
        401,
        403,
    )
    assert opens(box, envdAccessToken=owner.key, trafficAccessToken=owner.key) == (401, 403)
    assert (
        request("GET", "/v2/sandboxes", headers={"X-API-Key": box["envdAccessToken"]}).status == 401
    )

    output("systemctl", "restart", "sbx-e2b.service")
    assert opens(box) == opens(theirs) == (200, 200)
    ticking = Envd(theirs).start("while echo tick; do sleep 1; done")
    process = ticking.started()
    output("sbxctl", "key", "revoke", colleague.key_id)
    with pytest.raises((ConnectionError, IncompleteRead, struct.error)):
        for _ in range(TIMEOUT):
            next(ticking)
    ticking.close()
    Envd(box).expect("SendSignal", process | {"signal": "SIGNAL_SIGKILL"})
    assert (opens(box), opens(theirs)) == ((200, 200), (401, 403))


def test_a_port_sees_no_credential_and_is_public_only_by_right(new_e2b_account, owner, box):
    secrets = {
        "E2B-Traffic-Access-Token": box["trafficAccessToken"],
        "X-Access-Token": box["envdAccessToken"],
        "X-API-Key": owner.key,
        "Authorization": f"Bearer {owner.key}",
    }
    echoed = visit(box, 3001, secrets | {"X-Other": "passed on"}).body.decode()
    assert "passed on" in echoed
    assert not [secret for secret in secrets.values() if secret.split()[-1] in echoed]

    public = {"templateID": SMALL, "network": {"allowPublicTraffic": True}}
    assert "public_ports" in owner.expect(403, "POST", "/v2/sandboxes", public)["message"]
    publisher = new_e2b_account("--public-ports")
    # Nothing listens in these guests, so 502 means that the visitor was admitted.
    for network, status in (({}, 502), ({"allowPublicTraffic": False}, 403)):
        with publisher.sandbox(SMALL, network=network) as sandbox:
            assert visit(sandbox, 3000).status == status


def test_a_host_name_reaches_envd_on_either_listener(owner, box):
    host = f"49983-{box['sandboxID']}.sbx.test"
    token = {"X-Access-Token": box["envdAccessToken"]}
    assert request(*STAT, token | {"Host": host}).status == 200
    assert request(*STAT, token | {"Host": host.replace("49983", "3000")}).status == 404

    content = bytes(range(256)) * 4096
    upload = token | {"Content-Type": "application/octet-stream"}
    assert visit(box, 49983, upload, "/files?path=a", method="POST", body=content).status == 200
    assert visit(box, 49983, token, "/files?path=a").body == content
    assert visit(box, 49983, {}, "/health").status == 401
    assert visit(box, 49983, {"X-API-Key": owner.key}, "/v2/sandboxes").status == 404


def test_a_pause_keeps_the_tokens_and_maybe_the_memory(owner):
    with owner.sandbox(SMALL) as sandbox:
        job = job_of(owner, sandbox)
        boots = [shell(job, f"echo kept >~/file; {BOOT_ID}")]
        for memory, mode in ((True, "full"), (False, "filesystem")):
            owner.expect(204, "POST", path_of(sandbox, "/pause"), {"memory": memory})
            owner.expect(409, "POST", path_of(sandbox, "/pause"))
            info = owner.expect(200, "GET", path_of(sandbox))
            assert (info["state"], info["pauseMode"], info["expiresAt"]) == ("paused", mode, None)
            assert sandbox["sandboxID"] in listed(owner, state="paused")[0]
            assert (health(sandbox).status, request(*STAT, routing(sandbox)).status) == (502, 502)

            assert owner.expect(201, "POST", path_of(sandbox, "/connect")) == sandbox
            assert health(sandbox).status == 204
            boots.append(shell(job, f"grep -q kept ~/file && {BOOT_ID}"))
        assert boots[0] == boots[1] != boots[2]

        owner.expect(204, "POST", path_of(sandbox, "/timeout"), {"timeout": 0})
        await_end(job)
        assert "was not found" in health(sandbox).json["message"]
        assert "time to live" in owner.expect(404, "GET", path_of(sandbox))["message"]


def test_a_timeout_pauses_and_traffic_resumes(owner):
    with owner.sandbox(SMALL, autoPause=True, autoResume={"enabled": True}) as sandbox:
        job = job_of(owner, sandbox)
        owner.expect(204, "POST", path_of(sandbox, "/timeout"), {"timeout": 0})
        # It counts as paused at once, although storing it takes a while.
        assert owner.expect(200, "GET", path_of(sandbox))["state"] == "paused"
        assert health(sandbox).status == 502
        await_event(job, "released")
        info = owner.expect(200, "GET", path_of(sandbox))
        assert info["state"] == "paused" and info["expiresAt"]
        assert request(*STAT, routing(sandbox)).status == 200

        owner.expect(204, "POST", path_of(sandbox, "/pause"))
        assert request(*STAT, routing(sandbox)).status == 200


def test_forks_and_snapshots_have_tokens_of_their_own_and_are_listed_in_pages(new_e2b_account):
    account = new_e2b_account()
    large = {f"key{number}": "x" * 600 for number in range(30)}
    body, retry = {"templateID": SMALL, "metadata": large}, {"Idempotency-Key": "once"}
    parent = account.expect(201, "POST", "/v2/sandboxes", body | {"timeout": 3600}, retry)
    assert account.expect(201, "POST", "/v2/sandboxes", body | {"timeout": 3600}, retry) == parent
    shell(job_of(account, parent), "echo saved >~/file")

    [result] = account.expect(201, "POST", path_of(parent, "/fork"), {"timeout": 3600})
    fork = result["sandbox"]
    assert account.expect(200, "GET", path_of(fork))["metadata"] == large
    assert health(parent | {"sandboxID": fork["sandboxID"]}).status == 401

    named = {"snapshotID": "ready:default", "names": ["ready:default"]}
    for _ in range(2):
        assert (
            account.expect(201, "POST", path_of(parent, "/snapshots"), {"name": "ready"}) == named
        )
    assert account.expect(200, "GET", f"/snapshots?sandboxID={parent['sandboxID']}") == [named]
    assert account.expect(200, "GET", "/snapshots?name=read") == []
    new_e2b_account().expect(404, "POST", "/v2/sandboxes", {"templateID": "ready"})
    clone = account.create("ready", metadata={"a b": "c&d"})
    assert shell(job_of(account, clone), "cat ~/file; echo $E2B_SANDBOX_ID").split() == [
        *("saved", clone["sandboxID"])
    ]
    account.expect(204, "DELETE", "/templates/ready:default")
    account.expect(404, "DELETE", "/templates/ready:default")

    ids = [each["sandboxID"] for each in (parent, fork, clone)]
    assert listed(account, metadata=urlencode({quote("a b"): quote("c&d")})) == (ids[2:], None)
    page, token = listed(account, order="asc", limit=2)
    assert page == ids[:2]
    # A token stays good when the sandbox that it names is gone.
    account.expect(204, "DELETE", path_of(fork))
    assert listed(account, order="asc", limit=2, nextToken=token) == (ids[2:], None)
    assert listed(account) == ([ids[2], ids[0]], None)
    for sandbox in (parent, clone):
        account.expect(204, "DELETE", path_of(sandbox))


def test_the_internet_is_what_the_key_allows(new_e2b_account, owner, box):
    def reached(job):
        tries = [
            f"timeout 60 bash -c ': </dev/tcp/{address}/{world.ECHO}' 2>/dev/null && echo {address}"
            for address in (world.SHARED, world.OTHER, world.DOCUMENTATION)
        ]
        return shell(job, "; ".join([*tries, "true"])).split()

    def update(status, **rules):
        return account.expect(status, "PUT", path_of(sandbox, "/network"), rules)

    nothing = ["0.0.0.0/0"]
    named = {"allowOut": [world.SHARED], "denyOut": nothing}
    owner.expect(403, "POST", "/v2/sandboxes", {"templateID": SMALL, "network": named})
    owner.expect(403, "PUT", path_of(box, "/network"), named)
    owner.expect(204, "PUT", path_of(box, "/network"), {})

    account = new_e2b_account("--allow", "198.51.100.0/24")
    with world.built(), account.sandbox(SMALL, allow_internet_access=False) as sandbox:
        job = job_of(account, sandbox)
        assert reached(job) == []
        update(204)
        assert reached(job) == [world.SHARED, world.OTHER]
        update(204, allowOut=[world.OTHER], denyOut=["198.51.100.0/24"])
        assert reached(job) == [world.OTHER]
        update(204, **named)
        assert (
            "may not reach"
            in update(403, allowOut=[world.DOCUMENTATION], denyOut=nothing)["message"]
        )
        update(400, rules={"good.test": [{"transform": {}}]})
        assert reached(job) == [world.SHARED]
        assert account.expect(200, "GET", path_of(sandbox))["network"].items() >= named.items()


@pytest.mark.parametrize(
    "status, body, says",
    [
        (400, "{", "ends early"),
        (400, [], "object"),
        (400, {}, "templateID"),
        (404, {"templateID": "missing"}, "missing"),
        (400, {"templateID": SMALL, "timeout": -1}, "timeout"),
        (400, {"templateID": SMALL, "timeout": 10**6}, "ceiling"),
        (400, {"templateID": SMALL, "memoryMB": 8192}, "memoryMB"),
        (400, {"templateID": SMALL, "envVars": {"A": 1}}, "envVars"),
        (400, {"templateID": SMALL, "envVars": {"A=B": "1"}}, "envVars"),
        (400, {"templateID": SMALL, "volumeMounts": [{"name": "a"}]}, "volumeMounts"),
        (400, {"templateID": SMALL, "pausedRetentionSeconds": 3600}, "autoPause"),
        (413, {"templateID": SMALL, "metadata": {"a": "x" * 100_000}}, "64K"),
        pytest.param(413, " " * 5_000_000, "4M", id="large"),
    ],
)
def test_a_bad_create_is_refused_in_e2bs_form(e2b, status, body, says):
    reply = e2b.call("POST", "/v2/sandboxes", body)
    assert (reply.status, reply.json["code"]) == (status, status)
    assert says in reply.json["message"]
    assert reply.headers["Should-Retry"] == "false"


def test_a_connection_carries_chunks_and_skips_a_refused_body(e2b):
    head = f"Host: a\r\nX-API-Key: {e2b.key}\r\n"
    smuggled = "GET / HTTP/1.1\r\n\r\n"
    requests = [
        f"POST /v2/sandboxes HTTP/1.1\r\n{head}Transfer-Encoding: chunked\r\n\r\n",
        "1\r\n{\r\n1\r\n}\r\n0\r\n\r\n",
        f"DELETE /sandboxes/i0 HTTP/1.1\r\n{head}Content-Length: {len(smuggled)}\r\n\r\n{smuggled}",
        f"GET /snapshots HTTP/1.1\r\n{head}\r\n",
        f"GET /snapshots HTTP/1.1\r\n{head}Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
    ]
    with socket.create_connection((HOST, PORT), TIMEOUT) as connection:
        connection.sendall("".join(requests).encode())
        replies = connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [reply[:3] for reply in replies] == [b"400", b"404", b"200", b"400"]


@contextmanager
def listening_on(address):
    """Adds an address that is not the loopback's, on a device that leads nowhere."""
    drop_in = Path("/etc/systemd/system/sbx-e2b.socket.d/tests.conf")
    drop_in.parent.mkdir(exist_ok=True)
    drop_in.write_text(f"[Socket]\nListenStream={address}:{PORT}\n")
    world.ip(f"address add {address}/32 dev lo")
    try:
        restart_front()
        yield
    finally:
        drop_in.unlink()
        for credential in Path("/etc/credstore").glob("sbx.e2b.*"):
            credential.unlink()
        restart_front()
        world.ip(f"address del {address}/32 dev lo")


def restart_front():
    output("systemctl", "daemon-reload")
    output("systemctl", "stop", "sbx-e2b.socket")
    output("systemctl", "start", "sbx-e2b.socket")


def test_beyond_the_loopback_the_front_needs_tls(e2b):
    address, folder = "192.0.2.99", Path("/etc/credstore")
    certificate = folder / "sbx.e2b.certificate"

    def fetch(scheme, *options):
        url = f"{scheme}://{address}:{PORT}/snapshots"
        return output("curl", "-sS", "--noproxy", "*", "-H", f"X-API-Key: {e2b.key}", *options, url)

    with listening_on(address):
        assert json.loads(fetch("http"))["error_code"] == "needs_tls"
        folder.mkdir(exist_ok=True)
        output(
            *(
                "openssl",
                "req",
                "-x509",
                "-subj",
                "/CN=e2b",
                "-addext",
                f"subjectAltName=IP:{address}",
            ),
            *(
                "-newkey",
                "rsa:2048",
                "-nodes",
                "-keyout",
                folder / "sbx.e2b.key",
                "-out",
                certificate,
            ),
        )
        output("systemctl", "restart", "sbx-e2b.service")
        assert isinstance(json.loads(fetch("https", "--cacert", certificate)), list)
