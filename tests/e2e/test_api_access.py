"""Keys, their rights, the API's limits, and the ways to reach it."""

import http.client
import re
import ssl
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import pytest
import world as worlds
from caller import STATE, Api, UnixConnection, restart_services
from host import MIB, TIMEOUT, await_record, main_pid, output, process_status, sbxctl, sbxctl_json
from sources import let_grant, with_sqlite

PORT = 8477


def test_a_key_is_stored_hashed_and_can_be_revoked(users):
    api = Api.with_key("agent")
    assert api("GET", "/v1/sandboxes")["data"] == []
    stored = b"".join(path.read_bytes() for path in STATE.iterdir() if path.is_file())
    assert api.key["id"].encode() in stored
    assert api.key["secret"].encode() not in stored
    assert re.search(rf"{api.key['id']} +agent .* active", output("sbxctl", "key", "list"))
    for wrong in (Api(), Api({"secret": api.key["secret"][:-1]}), Api({"secret": api.key["id"]})):
        assert wrong.refusal("GET", "/v1/sandboxes") == (401, "unauthorized")
        assert wrong.refusal("GET", "/v1/tasks") == (401, "unauthorized")
    assert api.refusal("GET", "/v1/keys") == (403, "not_allowed")
    assert sbxctl_json("key", "create", user="alice")["reason"] == "not_allowed"

    with closing(api.begin("GET", "/v1/images")) as kept:
        assert kept.getresponse().read()
        output("sbxctl", "key", "revoke", api.key["id"])
        kept.request("GET", "/v1/images", headers={"Authorization": f"Bearer {api.key['secret']}"})
        assert kept.getresponse().status == 401
    mistaken = sbxctl("key", "revoke", api.key["secret"])
    assert mistaken.returncode == 125 and api.key["secret"] not in mistaken.stderr


def test_a_key_sees_only_its_own():
    owner, other = Api.with_key("--tenant", "team"), Api.with_key()
    box = owner.sandbox()
    execution = box.start("sleep 999", stdin=True)
    snapshot = owner("POST", "/v1/snapshots", {"sandbox": box.id})["id"]
    task = owner.submit("true", image="absent")
    ids = {
        "sandbox": box.id,
        "shell": "main",
        "context": "default",
        "execution": "exe_1",
        "snapshot": snapshot,
        "task": task,
    }
    ids |= {"watcher": "wat_0", "port": 80}
    bodies = {
        "extendSandbox": {"ttl_seconds": 1},
        "updateSandbox": {"ttl_seconds": 1},
        "rollbackSandbox": {"snapshot": snapshot},
        "createExecution": {"command": ["true"]},
        "createPreview": {"port": 80},
        "createEval": {"code": "1"},
        "createShellCall": {"text": "true"},
        "signalExecution": {"signal": "KILL"},
        "writeFiles": {"files": [{"path": "x", "content_base64": ""}]},
        "moveFile": {"path": "x", "to": "y"},
        "editFile": {"path": "x", "old_text": "a", "new_text": "b"},
        **{
            name: {"path": "x"}
            for name in ("makeDir", "removeFile", "searchFiles", "createWatcher")
        },
        "resizeExecution": {"rows": 1, "columns": 1},
    }
    tried = 0
    for path, item in other("GET", "/v1/openapi.json")["paths"].items():
        kind = re.match(r"/v1/\w+/\{(sandbox|snapshot|task)\}", path)
        query = {"path": "x"} if re.search("/files(/stat|/list)?$|sandbox}/archive", path) else {}
        for method in set(item) - {"parameters"} if kind else ():
            body = bodies.get(item[method]["operationId"])
            refusal = other.refusal(method.upper(), path.format(**ids), body, **query)
            assert refusal == (404, f"no_{kind[1]}"), (method, path)
            tried += 1
    assert tried > 20
    assert other.refusal("POST", "/v1/snapshots", {"sandbox": box.id}) == (404, "no_sandbox")
    assert other.refusal("POST", "/v1/sandboxes", {"snapshot": snapshot}) == (404, "no_snapshot")
    same_tenant = Api.with_key("--tenant", "team")
    for kind in ("sandboxes", "snapshots", "tasks"):
        assert other("GET", f"/v1/{kind}")["data"] == []
        assert len(same_tenant("GET", f"/v1/{kind}")["data"]) == 1
    assert same_tenant("GET", execution)["outcome"]["status"] == "running"


def test_a_key_has_ceilings():
    limits = {"memory": "200M", "vcpus": "1", "disk": "1G", "timeout": "1min", "ttl": "1h"}
    limits |= {"sandboxes": "1", "snapshots": "0", "tasks": "0"}
    api = Api.with_key(*(f"--max-{name}={value}" for name, value in limits.items()))
    for order in (
        {"memory_mib": 201},
        {"vcpus": 1.5},
        {"disk_mib": 1025},
        {"timeout_seconds": 61},
        {"ttl_seconds": 3601},
    ):
        refused = api.send("POST", "/v1/sandboxes", order)
        assert refused.refusal == (403, "over_limit") and refused.json["error"]["param"] in order
    box = api.sandbox()
    assert box.described["memory_mib"] == 200 and box.described["ttl_left_seconds"] <= 3600
    late = {"command": ["true"], "timeout_seconds": 61}
    assert api.refusal("POST", f"{box.path}/executions", late) == (403, "over_limit")
    assert api.refusal("POST", f"{box.path}/extend", {"ttl_seconds": 3600}) == (403, "over_limit")
    assert api.refusal("POST", "/v1/tasks", late) == (403, "over_limit")
    for path, order in (
        ("/v1/sandboxes", {}),
        (f"{box.path}/fork", {}),
        ("/v1/snapshots", {"sandbox": box.id}),
        ("/v1/tasks", {"command": ["true"]}),
    ):
        assert api.refusal("POST", path, order) == (429, "quota"), path
    # A sandbox that was stopped without the API must not count against the quota.
    output("sbxctl", "stop", box.name)
    assert api.sandbox().described["state"] == "running"


def test_a_key_has_only_the_networks_and_grants_that_it_was_given(world, configure):
    configure("[Sandbox]\nNetwork=public\n")
    plain, trusted = Api.with_key(), Api.with_key("--allow", worlds.OTHER, "--grant", "file")
    for api, order in (
        (plain, {"network": "public"}),
        (plain, {"allow": [worlds.OTHER]}),
        (plain, {"grants": ["file"]}),
        (trusted, {"network": "public"}),
        (trusted, {"allow": [worlds.OTHER, "@pypi"]}),
        (trusted, {"allow": [worlds.LAN]}),
        (trusted, {"grants": ["file", "shop"]}),
    ):
        assert api.refusal("POST", "/v1/sandboxes", order) == (403, "not_allowed"), order
        assert api.refusal("POST", "/v1/tasks", order | {"command": ["true"]})[0] == 403, order
    probe = (
        f"(: <>/dev/tcp/{worlds.OTHER}/7000) 2>/dev/null && echo open; echo ${{JOB_TOKEN:+token}}"
    )
    assert plain.sandbox().output(probe).split() == []

    # The host allows this private address, but a key's @public does not cover it.
    configure(f"[Host]\nMaxAllow=@public {worlds.LAN}\n")
    lan = {"allow": [worlds.LAN]}
    assert Api.with_key("--allow", "@public").refusal("POST", "/v1/sandboxes", lan)[0] == 403
    assert Api.with_key("--allow", worlds.LAN).sandbox(**lan).described["network"] == "listed"

    with with_sqlite():
        order = {"allow": [f"{worlds.OTHER}:7000"], "grants": ["file"]}
        let_grant("file", "@sbx")
        assert trusted.refusal("POST", "/v1/sandboxes", order) == (403, "not_allowed")
        let_grant("file", "sbx-api")
        assert trusted.sandbox(**order).output(probe).split() == ["open", "token"]


@pytest.mark.parametrize(
    ("body", "refusal", "said"),
    [
        (b"{", (400, "bad_request"), "ends early"),
        (b"[]", (400, "bad_request"), "must be an object"),
        ({"memory": 256}, (400, "bad_request"), "did you mean memory_mib?"),
        ({"memory_mib": "256"}, (400, "bad_request"), "memory_mib: must be an integer"),
        ({"allow": ["a", "b c"]}, (400, "bad_request"), "allow[1]: must match"),
        ({"allow": ["@nope"]}, (400, "bad_request"), "allow: "),
        ({"image": "../x"}, (400, "bad_request"), "image: must match"),
        ({"image": "absent"}, (400, "bad_image"), "absent"),
        (b"[" * 100000, (400, "bad_request"), "limit of 16"),
        (b"[" + b"0," * 200000, (413, "too_large"), "100000 values"),
        (bytes(5 * MIB), (413, "too_large"), "4M"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_why(body, refusal, said):
    reply = Api.with_key("--allow", "@public").send("POST", "/v1/sandboxes", body)
    assert reply.refusal == refusal and said in reply.json["error"]["message"]


def test_routes_and_parameters_are_checked():
    api = Api.with_key()
    assert api.refusal("GET", "/v2") == (404, "no_route")
    wrong = api.send("PUT", "/v1/sandboxes")
    assert wrong.refusal == (405, "bad_method") and wrong.headers["Allow"] == "POST, GET"
    for target in ("?limit=0", "?limit=x", "?limit=1&limit=1", "?lmit=1", "/shared", "/sb_%ff"):
        assert api.refusal("GET", f"/v1/sandboxes{target}") == (400, "bad_request"), target


def test_a_key_has_a_rate_and_a_count_of_connections():
    slow, other = Api.with_key("--max-rate", "1"), Api.with_key("--max-rate", "10000")
    replies = (slow.send("GET", "/v1/images") for _ in range(200))
    refused = next(reply for reply in replies if reply.status != 200)
    assert refused.refusal == (429, "rate_limited") and refused.headers["Retry-After"]
    with ExitStack() as held:
        for _ in range(256):
            reply = held.enter_context(closing(other.begin("GET", "/v1/images"))).getresponse()
            assert reply.status == 200 and reply.read()
        assert other.refusal("GET", "/v1/images") == (429, "rate_limited")
        assert Api.with_key()("GET", "/v1/images")["data"]


def test_a_connection_that_gets_no_process_is_told_why():
    assert Api()("GET", "/v1/health")["status"] == "ok"
    listener = main_pid("sbx-api")
    # prlimit runs as the API's user. Root would need CAP_SYS_RESOURCE, which a container may lack.
    limit = partial(output, "prlimit", "--pid", listener, user="sbx-api")
    usual = limit("--nproc", "--noheadings", "--output=SOFT").strip()
    limit("--nproc=1:")
    try:
        reply = Api().send("GET", "/v1/health")
    finally:
        limit(f"--nproc={usual}:")
    error = reply.json["error"]
    assert reply.refusal == (503, "busy") and error["retryable"]
    assert "cannot start a process" in error["message"]
    assert reply.headers["Request-Id"] == error["request_id"]
    record = await_record(f"SBX_REQUEST={error['request_id']}")
    assert (record["SBX_ERROR"], record["SBX_PEER"]) == ("busy", "uid 0")
    assert Api()("GET", "/v1/health")["status"] == "ok"


@pytest.mark.slow
def test_a_stranger_cannot_hold_a_connection():
    with closing(UnixConnection()) as silent:
        silent.connect()
        silent.sock.sendall(b"GET /v1/health HTTP/1.1\r\n")
        assert silent.sock.recv(1) == b""


def test_health_and_metrics():
    assert Api()("GET", "/v1/health")["status"] == "ok"
    assert Api.with_key().refusal("GET", "/metrics") == (403, "not_allowed")
    text = Api.with_key("--metrics")("GET", "/metrics").decode()
    figures = dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    assert float(figures['sbx_api_requests_total{operation="getMetrics",status="403"}']) >= 1
    assert figures['sbx_sandboxes{state="running"}'] == str(len(sbxctl_json("list")))
    assert figures["sbx_task_store_up"] == "1"

    launcher = Path("/run/sbx/launch.sock")
    launcher.chmod(0o600)
    try:
        assert Api().refusal("GET", "/v1/health") == (503, "unhealthy")
    finally:
        launcher.chmod(0o660)


def test_the_api_and_the_worker_are_unprivileged():
    api = Api.with_key()
    api.wait(api.submit("true", image="absent"))
    for service in ("sbx-api", "sbx-worker"):
        status = process_status(main_pid(service))
        assert status["Uid"].split() == 4 * [output("id", "-u", "sbx-api").strip()]
        assert (int(status["CapBnd"], 16), status["NoNewPrivs"]) == (0, "1")
        # In a container every process has the filters of its PID 1.
        assert int(status["Seccomp_filters"]) > int(process_status(1)["Seccomp_filters"])


@contextmanager
def listening():
    drop_in = Path("/etc/systemd/system/sbx-api.socket.d/tcp.conf")
    drop_in.parent.mkdir(exist_ok=True)
    drop_in.write_text(f"[Socket]\nListenStream={PORT}\n")
    output("ip", "address", "add", "192.0.2.77/32", "dev", "lo")
    try:
        output("sh", "-c", "systemctl daemon-reload && systemctl restart sbx-api.socket")
        yield "192.0.2.77"
    finally:
        drop_in.unlink()
        output("ip", "address", "delete", "192.0.2.77/32", "dev", "lo")
        output("sh", "-c", "systemctl daemon-reload && systemctl restart sbx-api.socket")


@pytest.mark.smoke
def test_tcp_is_one_drop_in_and_needs_tls_beyond_the_loopback(put, configure, tmp_path):
    key = Api.with_key().key

    def over(kind, address, **options):
        return Api(key, lambda: kind(address, PORT, timeout=TIMEOUT, **options))

    with listening() as address:
        assert over(http.client.HTTPConnection, "127.0.0.1")("GET", "/v1/images")["data"]
        exposed = over(http.client.HTTPConnection, address)
        assert exposed.refusal("GET", "/v1/images") == (403, "needs_tls")
        allowed = configure("[Host]\nAPIPlaintext=yes\n")
        assert exposed("GET", "/v1/images")["data"]
        allowed.unlink()

        output(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-nodes", "-subj", "/CN=sbx", "-addext", f"subjectAltName=IP:{address}"),
            *("-keyout", tmp_path / "key", "-out", tmp_path / "certificate"),
        )
        files = [
            put(
                f"/etc/credstore/sbx.api.{part}",
                (tmp_path / part).read_text().replace("\n", "\r\n"),
            )
            for part in ("key", "certificate")
        ]
        try:
            restart_services()
            context = ssl.create_default_context(cafile=tmp_path / "certificate")
            secure = over(http.client.HTTPSConnection, address, context=context)
            assert secure("GET", "/v1/images")["data"]
            box = secure.sandbox()
            assert (
                len(b"".join(e["data"] for e in box.events(box.start("head -c 999999 /dev/zero"))))
                == 999999
            )
            with pytest.raises((http.client.HTTPException, ConnectionError)):
                exposed("GET", "/v1/images")
        finally:
            for file in files:
                file.unlink()
