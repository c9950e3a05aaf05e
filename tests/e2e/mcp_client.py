"""Bare clients of the Model Context Protocol, for tests that choose every byte that is sent."""

import itertools
import json
import subprocess
from contextlib import closing

VERSION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
ids = itertools.count(1)


def request(method, meta=META, **params):
    """With meta={}, this is a request of a client that has begun with initialize."""
    params |= {"_meta": meta} if meta else {}
    return {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}


def tool_call(tool, arguments, meta=META):
    return request("tools/call", meta, name=tool, arguments=arguments)


def initialize(version="2025-11-25"):
    client = {"name": "test", "version": "1"}
    return request("initialize", {}, protocolVersion=version, capabilities={}, clientInfo=client)


def cancellation(message):
    params = {"requestId": message["id"]}
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}


def text_of(result):
    return result["content"][0]["text"]


class Stdio:
    """Runs `sbxctl mcp`. Leaving the `with` block closes its input, and waits for it."""

    def __init__(self, *options, **popen):
        command = ["sbxctl", "mcp", *map(str, options)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, **popen)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.__exit__(*failure)

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()
        return message

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, message):
        """The next message must be the response."""
        self.send(message)
        response = self.receive()
        assert response["id"] == message["id"], response
        return response

    def call(self, tool, /, **arguments):
        return self.ask(tool_call(tool, arguments))["result"]


class Http:
    """Posts to /mcp through a caller.Api. `query` has the parameters of the URL."""

    def __init__(self, api, **query):
        self.api, self.query = api, query
        self.session = {}

    def headers(self, message):
        headers = {"Accept": "application/json, text/event-stream"} | self.session
        params = message.get("params", {}) if isinstance(message, dict) else {}
        if version := params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion"):
            headers |= {"MCP-Protocol-Version": version, "Mcp-Method": message["method"]}
            headers |= {"Mcp-Name": params["name"]} if "name" in params else {}
        return headers

    def begin(self, message, headers=None):
        """Returns the connection. A header that is None is left out."""
        chosen = self.headers(message) | (headers or {})
        sent = {name: value for name, value in chosen.items() if value is not None}
        return self.api.begin("POST", "/mcp", message, sent, **self.query)

    def post(self, message, headers=None):
        """Returns the HTTP response, and a list of the messages in it."""
        with closing(self.begin(message, headers)) as connection:
            reply = connection.getresponse()
            return reply, list(messages_in(reply))

    def initialize(self, version="2025-11-25"):
        reply, _ = self.post(initialize(version))
        self.session = {"Mcp-Session-Id": reply.headers["Mcp-Session-Id"]}
        self.session["MCP-Protocol-Version"] = version
        return self

    def call(self, tool, /, **arguments):
        reply, messages = self.post(tool_call(tool, arguments, {} if self.session else META))
        assert reply.status == 200, messages
        return messages[-1]["result"]

    def end(self):
        self.api("DELETE", "/mcp", None, self.session, **self.query)


def messages_in(reply):
    """Yields each message of an HTTP response as it arrives."""
    if reply.headers["Content-Type"] == "text/event-stream":
        yield from (json.loads(line[6:]) for line in reply if line.startswith(b"data: "))
    elif body := reply.read():
        yield json.loads(body)
