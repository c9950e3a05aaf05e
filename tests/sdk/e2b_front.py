"""Drives sbx-e2b: over plain HTTP for the protocol's details, and through E2B's own SDKs."""

import http.client
import json
import os
import textwrap
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from host import TIMEOUT, output, run

HOST, PORT = "127.0.0.1", 8478
URL = f"http://{HOST}:{PORT}"
CLIENTS = Path("/opt/clients")


def request(method, path, body=None, headers=None):
    """Sends one request. The reply has status, headers and data, and json if that is its type."""
    headers = dict(headers or {})
    if isinstance(body, dict | list):
        body = json.dumps(body)
        headers.setdefault("Content-Type", "application/json")
    connection = http.client.HTTPConnection(HOST, PORT, timeout=TIMEOUT)
    try:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        data = reply.read()
    finally:
        connection.close()
    is_json = reply.headers.get("Content-Type") == "application/json"
    parsed = json.loads(data) if is_json else None
    return SimpleNamespace(status=reply.status, headers=reply.headers, data=data, json=parsed)


def routing(sandbox, port=49983):
    """The headers with which an SDK addresses a sandbox, which is the reply to its create."""
    return {
        "E2b-Sandbox-Id": sandbox["sandboxID"],
        "E2b-Sandbox-Port": str(port),
        "X-Access-Token": sandbox["envdAccessToken"],
    }


class Account:
    """One key of the front. The options are those of `sbxctl key create`."""

    def __init__(self, *options):
        created = json.loads(output("sbxctl", "key", "create", "--e2b", "--json", *options))
        self.key, self.key_id = created["secret"], created["id"]
        self.environment = {"E2B_API_URL": URL, "E2B_SANDBOX_URL": URL, "E2B_API_KEY": self.key}

    def call(self, method, path, body=None, headers=None):
        return request(method, path, body, {"X-API-Key": self.key, **(headers or {})})

    def expect(self, status, method, path, body=None, headers=None):
        reply = self.call(method, path, body, headers)
        assert reply.status == status, reply.data
        return reply.json

    def create(self, template="base", **members):
        body = {"templateID": template, "timeout": 3600, **members}
        return self.expect(201, "POST", "/v2/sandboxes", body)

    @contextmanager
    def sandbox(self, template="base", **members):
        created = self.create(template, **members)
        try:
            yield created
        finally:
            self.call("DELETE", f"/sandboxes/{created['sandboxID']}")

    def _succeed(self, command, code, variables, **options):
        environment = os.environ | self.environment | variables
        done = run(*command, input=textwrap.dedent(code), env=environment, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, code, client="e2b", **variables):
        """Runs a program with one of the Python clients, and returns what it has printed."""
        return self._succeed([CLIENTS / client / "bin/python", "-"], code, variables)

    def node(self, code, client="e2b-js", **variables):
        """The same for a module of JavaScript."""
        command = [CLIENTS / "node/bin/node", "--input-type=module"]
        return self._succeed(command, code, variables, cwd=CLIENTS / client)

    def close(self):
        """Removes all that the key has made, and revokes it."""
        for snapshot in self.call("GET", "/snapshots").json or []:
            if isinstance(snapshot, dict):
                self.call("DELETE", f"/templates/{snapshot['snapshotID']}")
        output("sbxctl", "key", "revoke", "--stop", self.key_id)
