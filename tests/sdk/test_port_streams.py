"""Connections to a sandbox's ports through each SDK."""

import pytest
import sbx
from ports import PORT, SERVER


@pytest.fixture(scope="module")
def server(shared):
    with sbx.Client(api_key=shared["SBX_API_KEY"]) as client:
        box = client.get_sandbox(shared["SANDBOX"])
        box.run(["perl", "-", f"127.0.0.1/{PORT}"], input=SERVER).check()
    yield shared
    with sbx.Client(api_key=shared["SBX_API_KEY"]) as client:
        client.get_sandbox(shared["SANDBOX"]).run(["pkill", "-x", "perl"]).check()


def test_connect_and_forward(play, server):
    play("ports", **server)


def test_a_connection_passes_a_reverse_proxy(installed, server):
    installed.player("go")("ports_behind_proxy", **server)


def test_connect_and_forward_over_tls(play, server, api, certificate):
    play("ports", **server, SBX_API_URL=api.tls, SBX_API_CA_FILE=certificate)
