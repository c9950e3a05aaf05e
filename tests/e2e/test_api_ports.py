"""Ports through the API: the WebSocket, and a key's right to publish."""

import struct
from contextlib import contextmanager

import pytest
from caller import Api, UnixConnection
from host import Box, output, read_until, sbxctl_json
from ports import PORT, ask, free_port, read_to_end, start_server

# The example of RFC 6455, section 1.3.
KEY, ACCEPT = "dGhlIHNhbXBsZSBub25jZQ==", b"s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
UPGRADE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": KEY,
}
MORE, TEXT, BINARY, LAST, CLOSE, PING, PONG = 0x02, 0x81, 0x82, 0x80, 0x88, 0x89, 0x8A


def frame(kind, payload=b""):
    return bytes([kind, 0x80 | len(payload)]) + b"\1" * 4 + bytes(byte ^ 1 for byte in payload)


def closing_with(code):
    return struct.pack("!BBH", CLOSE, 2, code)


@contextmanager
def websocket(box):
    headers = UPGRADE | {"Host": "localhost", "Authorization": f"Bearer {box.api.key['secret']}"}
    lines = [f"GET {box.path}/ports/{PORT}/stream HTTP/1.1", *map(": ".join, headers.items()), ""]
    connection = UnixConnection()
    connection.connect()
    with connection.sock as link:
        link.sendall("".join(f"{line}\r\n" for line in lines).encode())
        head = read_until(link, b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 101 ") and ACCEPT in head
        yield link


def test_a_key_reaches_its_ports_and_publishes_within_its_right():
    port = free_port()
    order = {"publish": [f"{port}:{PORT}"], "memory_mib": 128}
    assert Api.with_key().refusal("POST", "/v1/sandboxes", order) == (403, "not_allowed")
    assert sbxctl_json("key", "create", "--max-publish", "9-8")["reason"] == "bad_request"
    api = Api.with_key("--max-publish", f"{port},80")
    # The first is beyond the key's right, and the second beyond the host's MaxPublish=.
    for beyond in (f"0.0.0.0:{port}:80", "80:80"):
        refused = api.send("POST", "/v1/sandboxes", {"publish": [beyond]})
        assert (refused.refusal, refused.json["error"]["param"]) == (
            (403, "not_allowed"),
            "publish",
        )

    box = api.sandbox(**order)
    assert [each["host_port"] for each in box.described["publish"]] == [port]
    assert api.refusal("POST", "/v1/sandboxes", order) == (409, "port_in_use")
    stream = f"{box.path}/ports/{PORT}/stream"
    assert api.refusal("GET", stream) == (400, "bad_request")
    assert api.refusal("GET", stream, headers=UPGRADE) == (409, "port_closed")
    start_server(Box(box.name))
    assert ask(port, "address") == "127.0.0.1"

    with websocket(box) as link:
        link.sendall(
            frame(MORE, b"cou") + frame(PING, b"?") + frame(LAST, b"nt\nabc") + frame(BINARY)
        )
        answer = bytes([PONG, 1, *b"?", BINARY, 1, *b"3", BINARY, 0]) + closing_with(1000)
        assert read_to_end(link) == answer
    for breach in (frame(TEXT, b"echo\n"), bytes([BINARY, 0]), frame(LAST, b"x")):
        with websocket(box) as link:
            link.sendall(breach)
            assert read_to_end(link) == closing_with(1002)

    with websocket(box) as link:
        output("sbxctl", "key", "revoke", api.key["id"])
        assert read_to_end(link).endswith(closing_with(1008))


@pytest.mark.slow
def test_a_silent_connection_gets_heartbeats_and_ends_with_its_key():
    box = Api.with_key().sandbox()
    start_server(Box(box.name))
    with websocket(box) as link:
        assert link.recv(2) == bytes([PONG, 0])
        output("sbxctl", "key", "revoke", box.api.key["id"])
        assert read_to_end(link).endswith(closing_with(1008))
