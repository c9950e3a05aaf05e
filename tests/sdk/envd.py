"""Speaks envd's protocol to one sandbox, for what E2B's SDKs cannot send or do not show."""

import base64
import hashlib
import http.client
import json
import struct
from urllib.parse import urlencode

from e2b_front import HOST, PORT, request, routing
from host import TIMEOUT

STREAM_TYPE = {"Content-Type": "application/connect+json"}
OCTETS = {"Content-Type": "application/octet-stream"}


def encoded(data):
    return base64.b64encode(data).decode()


def frame(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def as_user(name):
    return {"Authorization": "Basic " + encoded(f"{name}:".encode())}


class Stream:
    """The reply to a streaming call. Iterating gives its messages, and then sets `error`."""

    def __init__(self, path, body, headers):
        self.connection = http.client.HTTPConnection(HOST, PORT, timeout=TIMEOUT)
        self.connection.request("POST", path, body, headers)
        self.reply = self.connection.getresponse()
        assert self.reply.status == 200, self.reply.read()

    def __iter__(self):
        return self

    def __next__(self):
        flags, size = struct.unpack(">BI", self.reply.read(5))
        message = json.loads(self.reply.read(size))
        if flags == 0:
            return message
        assert (flags, self.reply.read()) == (2, b"")
        self.error = message.get("error")
        self.close()
        raise StopIteration

    def close(self):
        self.connection.close()

    def started(self):
        """Reads a process's first event, and gives the selector for that process."""
        return {"process": {"pid": next(self)["event"]["start"]["pid"]}}

    def finish(self):
        """Reads the rest of a process's events into stdout, stderr, pty and end."""
        output = {"stdout": bytearray(), "stderr": bytearray(), "pty": bytearray()}
        self.end = None
        for message in self:
            for name, data in message["event"].get("data", {}).items():
                output[name] += base64.b64decode(data)
            self.end = message["event"].get("end")
        self.stdout, self.stderr, self.pty = output.values()
        return self


class Envd:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.headers = routing(sandbox)

    def call(self, method, message, headers=None):
        return request("POST", self._path(method), message, self.headers | (headers or {}))

    def expect(self, method, message, headers=None):
        reply = self.call(method, message, headers)
        assert reply.status == 200, reply.data
        return reply.json

    def failure(self, method, message, headers=None):
        reply = self.call(method, message, headers)
        return reply.status, reply.json.get("code")

    def stream(self, method, *messages, headers=None):
        body = b"".join(each if isinstance(each, bytes) else frame(each) for each in messages)
        return Stream(self._path(method), body, self.headers | STREAM_TYPE | (headers or {}))

    def start(self, script, headers=None, **members):
        process = {"cmd": "sh", "args": ["-c", script]}
        return self.stream(
            "Start", {"process": process, "stdin": False, **members}, headers=headers
        )

    def output(self, script, headers=None):
        done = self.start(script, headers).finish()
        assert done.end and done.end["exitCode"] == 0, (done.end, done.error, done.stderr)
        return done.stdout.decode()

    def read(self, path, headers=None, **query):
        target = "/files?" + urlencode({"path": path, **query})
        return request("GET", target, None, self.headers | (headers or {}))

    def write(self, body, headers=OCTETS, **query):
        return request("POST", "/files?" + urlencode(query), body, self.headers | headers)

    def signed(self, path, operation, user="", expiration=None):
        """The query of a signed URL."""
        pieces = [path, operation, user, self.sandbox["envdAccessToken"]]
        query = {"path": path, "username": user}
        if expiration is not None:
            pieces.append(str(expiration))
            query["signature_expiration"] = expiration
        digest = hashlib.sha256(":".join(pieces).encode()).digest()
        return query | {"signature": "v1_" + encoded(digest).rstrip("=")}

    @staticmethod
    def _path(method):
        of_files = method in ("Stat", "Move", "Remove") or "Dir" in method or "Watcher" in method
        return f"/{'filesystem.Filesystem' if of_files else 'process.Process'}/{method}"
