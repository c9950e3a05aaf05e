"""A web server for the tests of previews. It runs in a guest, and misbehaves on command.

It listens on each port that is an argument, and remembers every byte that it is sent.
"""

import hashlib
import socket
import socketserver
import struct
import sys
import threading
from base64 import b64encode
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

WEBSOCKET_SALT = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
PAGE = """<!doctype html><title>version %d</title><script>
const socket = new WebSocket(location.origin.replace("http", "ws") + "/reloads");
socket.onopen = () => document.title += ", live";
socket.onmessage = () => location.reload();
</script>"""

seen = bytearray()
changed = threading.Condition()
version = 1


def await_change(known):
    with changed:
        changed.wait_for(lambda: version != known)


class Handler(socketserver.StreamRequestHandler):
    def remember(self, data):
        seen.extend(data[:4096])
        return data

    def handle(self):
        self.head = b""
        while line := self.remember(self.rfile.readline()):
            self.head += line
            if line == b"\r\n":
                break
        lines = self.head.decode().split("\r\n")
        self.headers = dict(line.lower().split(": ", 1) for line in lines[1:] if ": " in line)
        url = urlsplit(lines[0].split()[1])
        self.query = {name: values[0] for name, values in parse_qs(url.query).items()}
        with suppress(OSError):
            getattr(self, "on_" + url.path[1:].replace("-", "_"), self.on_page)()

    def reply(self, body, kind="text/plain"):
        head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n"
        self.wfile.write(head.encode() + b"Cache-Control: no-store\r\n\r\n" + body)

    def pieces(self):
        if "transfer-encoding" in self.headers:
            while size := int(self.remember(self.rfile.readline()), 16):
                yield self.remember(self.rfile.read(size))
                self.rfile.readline()
            self.remember(self.rfile.readline())
        left = int(self.headers.get("content-length", 0))
        while left and (piece := self.rfile.read1(min(left, 1 << 16))):
            left -= len(piece)
            yield self.remember(piece)

    def on_page(self):
        self.reply((PAGE % version).encode(), "text/html")

    def on_worker(self):
        self.reply(b"", "text/javascript")

    def on_change(self):
        global version
        with changed:
            version += 1
            changed.notify_all()
        self.reply(b"")

    def on_echo(self):
        self.reply(self.head + b"".join(self.pieces()))

    def on_seen(self):
        self.reply(bytes(seen))

    def on_duplex(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for piece in self.pieces():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def on_zeroes(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        for _ in range(int(self.query["mib"])):
            self.wfile.write(bytes(1 << 20))

    def on_events(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        while True:
            known = version
            self.wfile.write(b"data: event\n\n")
            await_change(known)

    def upgrade(self):
        key = self.head.split(b"Sec-WebSocket-Key: ")[1].split()[0]
        proof = b64encode(hashlib.sha1(key + WEBSOCKET_SALT).digest())
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %s\r\n\r\n" % proof
        )

    def on_reloads(self):
        known = version
        self.upgrade()
        await_change(known)
        self.wfile.write(b"\x81\x06reload")

    def on_mirror(self):
        """Grants the upgrade, and sends back whatever follows it."""
        self.upgrade()
        while data := self.remember(self.rfile.read1()):
            self.wfile.write(data)

    def on_raw(self):
        """Sends the bytes of `hex`, `times` times. It then closes, resets or keeps reading."""
        self.wfile.write(bytes.fromhex(self.query.get("first", "")))
        self.wfile.write(bytes.fromhex(self.query.get("hex", "")) * int(self.query.get("times", 1)))
        if self.query.get("then") == "read":
            while self.remember(self.rfile.read1()):
                pass
        if self.query.get("then") == "reset":
            self.rfile.read(1)
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.request.close()


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 256


for server in [Server(("127.0.0.1", int(port)), Handler) for port in sys.argv[1:]]:
    threading.Thread(target=server.serve_forever).start()
print("listening", flush=True)
