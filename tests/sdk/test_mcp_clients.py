"""The official clients of the Model Context Protocol, new and old, on both transports."""

import json

import pytest
import sbx
from host import await_end, journal, journal_from_here, sbxctl_json
from installs import CHECKOUT, succeed

SCRIPTS = CHECKOUT / "tests/sdk/mcp-clients"
STATELESS = "2026-07-28"


def client(name, installed, version, *marks, **options):
    command = (
        ["/opt/clients/node/bin/node", SCRIPTS / "play.mjs"]
        if installed == "mcp-typescript"
        else [f"/opt/clients/{installed}/bin/python", "-B", SCRIPTS / "play.py"]
    )
    marks = [pytest.mark.client(installed), *marks]
    return pytest.param(command, options, version, id=name, marks=marks)


every_client = pytest.mark.parametrize(
    ("command", "options", "version"),
    [
        client("python", "mcp-python", STATELESS),
        client("python-handshake", "mcp-python", "2025-11-25", pytest.mark.slow, mode="legacy"),
        client("python-old", "mcp-python-old", "2025-03-26"),
        client("typescript", "mcp-typescript", STATELESS, mode="auto"),
        client("typescript-handshake", "mcp-typescript", "2025-11-25", pytest.mark.slow),
        client("typescript-old", "mcp-typescript", "2025-06-18", old=True),
    ],
)


@every_client
def test_a_client_works_over_stdio_and_its_sandbox_ends_with_it(command, options, version):
    since = journal_from_here()
    target = {"command": ["sbxctl", "mcp", "--image", "base", "--memory", "128M"]}
    assert succeed(*command, json.dumps(target | options)) == f"{version}\n"

    (name,) = {record["SBX_JOB"] for record in journal(since, "SBX_EVENT=execution_started")}
    await_end(name)
    assert name not in {box["name"] for box in sbxctl_json("list")}


@every_client
def test_a_client_works_over_http(command, options, version, api, new_key):
    key = new_key()
    target = {"url": f"{api.tcp}/mcp?image=base&memory_mib=128", "key": key}
    assert succeed(*command, json.dumps(target | options)) == f"{version}\n"

    with sbx.Client(api_key=key) as tenant:
        left = list(tenant.list_sandboxes())
        for box in left:
            box.stop()
    # Only a client that has a session tells the server that it is going.
    assert len(left) == (1 if version == STATELESS else 0)
