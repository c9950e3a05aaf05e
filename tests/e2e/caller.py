"""A client of the API that uses plain HTTP and no SDK, and helpers for the task store."""

import http.client
import io
import json
import socket
import tarfile
from base64 import b64decode
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import urlencode

from host import TIMEOUT, as_user, output, run, sbxctl_json
from sources import Reply, psql

STATE = Path("/var/lib/sbx/api")
STORE_PASSWORD = "store/pass word"
RETRYABLE = {
    *("not_ready", "in_progress", "name_in_use", "rate_limited", "no_resources", "capacity"),
    *("busy", "store_unavailable", "unresponsive", "no_broker", "unhealthy"),
}


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path="/run/sbx/api.sock"):
        super().__init__("localhost", timeout=TIMEOUT)
        self.path = path

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(TIMEOUT)
        self.sock.connect(self.path)


class Api:
    def __init__(self, key=None, connect=UnixConnection):
        self.key = key or {}
        self.connect = connect

    @classmethod
    def with_key(cls, *options):
        key = sbxctl_json("key", "create", *options)
        assert key["rc"] == 0, key
        return cls(key)

    def begin(self, method, route, body=None, headers=None, once=None, **query):
        """Sends a request, and returns its connection."""
        sent = {"Authorization": f"Bearer {self.key['secret']}"} if self.key else {}
        sent |= {"Idempotency-Key": once} if once else {}
        connection = self.connect()
        data = json.dumps(body) if isinstance(body, dict | list) else body
        target = route + f"?{urlencode(query)}" * bool(query)
        with suppress(BrokenPipeError):
            connection.request(method, target, data, sent | (headers or {}))
        return connection

    def send(self, *request, **options):
        with closing(self.begin(*request, **options)) as connection:
            reply = connection.getresponse()
            answer = Reply(reply.status, reply.headers, reply.read())
        # Every refusal that any test meets must tell a client the truth about a retry.
        if answer.status >= 400 and answer.headers["Content-Type"] == "application/json":
            error = answer.json["error"]
            should_retry = error["code"] in RETRYABLE
            assert error["retryable"] == ("Retry-After" in answer.headers) == should_retry, error
        return answer

    def __call__(self, *request, **options):
        reply = self.send(*request, **options)
        assert reply.status < 300, reply.body
        return reply.json if reply.headers["Content-Type"] == "application/json" else reply.body

    def refusal(self, *request, **options):
        return self.send(*request, **options).refusal

    def sandbox(self, **order):
        return Sandbox(self, self("POST", "/v1/sandboxes", order))

    def submit(self, script, **order):
        return self("POST", "/v1/tasks", {"command": ["bash", "-c", script]} | order)["id"]

    def wait(self, task):
        finished = self("GET", f"/v1/tasks/{task}", wait_seconds=TIMEOUT - 10)
        assert finished["state"] == "finished", finished
        return finished


class Sandbox:
    def __init__(self, api, described):
        self.api, self.described = api, described
        self.id, self.name = described["id"], described["name"]
        self.path = f"/v1/sandboxes/{self.id}"

    def start(self, script, **order):
        """Starts a bash script, and returns the path of its execution."""
        order |= {"command": ["bash", "-c", script]}
        return f"{self.path}/executions/" + self.api("POST", f"{self.path}/executions", order)["id"]

    def wait(self, execution):
        return self.api("GET", execution, wait_seconds=TIMEOUT - 10)

    def output(self, script, **order):
        done = self.wait(self.start(script, **order))
        assert done["outcome"]["exit_code"] == 0, done
        return done["output"]["stdout"]

    def events(self, execution, **options):
        with closing(self.api.begin("GET", f"{execution}/stream", **options)) as connection:
            reply = connection.getresponse()
            assert reply.status == 200, reply.read()
            for line in reply:
                if line.startswith(b"id: "):
                    event_id = line[4:].strip().decode()
                elif line.startswith(b"data: ") and line.endswith(b"\n"):
                    event = json.loads(line[6:])
                    yield event | {"id": event_id, "data": b64decode(event.get("data_base64", ""))}


def joined(events, stream="stdout"):
    return b"".join(event["data"] for event in events if event["type"] == stream)


def ended(thing):
    return tuple(thing["outcome"][key] for key in ("status", "reason", "exit_code"))


def make_tar(*entries, mode="w"):
    """Each entry is a name and its bytes, or a name, a type and a link's target."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as tar:
        for name, content, *target in entries:
            info = tarfile.TarInfo(name)
            if target:
                info.type, info.linkname = content, target[0]
            info.size = 0 if target else len(content)
            tar.addfile(info, None if target else io.BytesIO(content))
    return data.getvalue()


def read_tar(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return {
            member.name: tar.extractfile(member).read() if member.isfile() else member.linkname
            for member in tar
        }


def kill_api():
    run("systemctl", "kill", "--signal=KILL", "sbx-api.service", check=True)
    run("systemctl", "restart", "sbx-api.service", check=True)


@contextmanager
def api_stopped():
    sockets = ("sbx-api.socket", "sbx-api-local.socket")
    output("systemctl", "stop", *sockets, "sbx-api.service")
    try:
        yield
    finally:
        output("systemctl", "start", *sockets)


@contextmanager
def worker_drained():
    """Tasks stay queued meanwhile."""
    output("sbxctl", "worker", "drain")
    try:
        yield
    finally:
        output("sbxctl", "worker", "resume")


def restart_services():
    run("systemctl", "restart", "sbx-api.service", "sbx-worker.service", check=True)


@contextmanager
def postgresql_store():
    """Points the host's task store at a new PostgreSQL database."""
    setting = Path("/etc/sbx/sbx.conf.d/40-store.conf")
    password = Path("/etc/credstore/sbx.tasks.password")
    output("systemctl", "start", "postgresql")
    psql(
        "DROP DATABASE IF EXISTS tasks WITH (FORCE); DROP ROLE IF EXISTS tasks;"
        f"CREATE ROLE tasks LOGIN PASSWORD '{STORE_PASSWORD}'; CREATE DATABASE tasks OWNER tasks;",
        "postgres",
    )
    password.parent.mkdir(mode=0o700, exist_ok=True)
    password.write_text(f"\ufeff{STORE_PASSWORD}\r\n")
    setting.write_text("[Host]\nTaskStore=postgresql://tasks@127.0.0.1/tasks\n")
    try:
        restart_services()
        yield
    finally:
        setting.unlink()
        password.unlink()
        restart_services()


@contextmanager
def empty_store(name):
    """Gives the host an empty task store, and stops the worker so that tasks stay queued."""
    with postgresql_store() if name == "PostgreSQL" else nullcontext():
        output("systemctl", "stop", "sbx-worker.socket", "sbx-worker.service")
        for path in STATE.glob("tasks.db*"):
            path.unlink()
        try:
            yield
        finally:
            for path in STATE.glob("tasks.db*"):
                path.unlink()
            output("systemctl", "start", "sbx-worker.socket")


def bench_claims(*arguments):
    """Returns the command line of tests/bench/claims.c, which makes a worker's queries."""
    program = "/usr/local/lib/sbx-lab/bench-claims"
    return as_user("sbx-api", ["env", f"PGPASSWORD={STORE_PASSWORD}", program, *arguments])
