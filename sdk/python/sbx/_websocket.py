"""The WebSocket that carries a port's bytes. Nothing here does I/O."""

import os
from base64 import b64encode

import httpx

from ._errors import TransportError

BINARY, CLOSE = 2, 8
CLOSE_NORMAL = (1000).to_bytes(2)
LONGEST_PAYLOAD = 0xFFFF
LONGEST_HEAD = 64 << 10


def handshake(request: httpx.Request) -> bytes:
    lines = [b"GET %s HTTP/1.1" % request.url.raw_path]
    lines += [b"%s: %s" % header for header in request.headers.raw]
    lines += [b"Upgrade: websocket", b"Connection: Upgrade", b"Sec-WebSocket-Version: 13"]
    lines += [b"Sec-WebSocket-Key: " + b64encode(os.urandom(16)), b"", b""]
    return b"\r\n".join(lines)


def frame(opcode: int, payload: bytes = b"") -> bytes:
    size, mask = len(payload), os.urandom(4)
    length = bytes([0x80 | size]) if size < 126 else b"\xfe" + size.to_bytes(2)
    masks = (mask * (size // 4 + 1))[:size]
    masked = int.from_bytes(payload, "little") ^ int.from_bytes(masks, "little")
    return bytes([0x80 | opcode]) + length + mask + masked.to_bytes(size, "little")


def reset() -> TransportError:
    return TransportError("the connection to the port was reset", retryable=False)


class Reader:
    """Parses what the API sends: the head of a reply, and then frames."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self._left = 0

    def _take(self, count: int) -> bytes:
        taken = bytes(self.buffer[:count])
        del self.buffer[:count]
        return taken

    def head(self) -> httpx.Response | None:
        """Returns None while more must arrive."""
        end = self.buffer.find(b"\r\n\r\n", 0, LONGEST_HEAD)
        if end < 0 and len(self.buffer) < LONGEST_HEAD:
            return None
        first, *lines = self._take(end + 4).strip().split(b"\r\n")
        status = first.partition(b" ")[2][:3]
        if end < 0 or not status.isdigit():
            raise TransportError("the answer is not the API's: it is not HTTP", False)
        pairs = (line.partition(b":") for line in lines)
        return httpx.Response(
            int(status), headers=[(name, text.strip()) for name, _, text in pairs]
        )

    def data(self, limit: int) -> bytes | None:
        """Returns the next bytes, b"" for the end of the stream, or None while more must arrive."""
        while not self._left:
            if len(self.buffer) < 2:
                return None
            first, size = self.buffer[:2]
            start = {126: 4, 127: 10}.get(size, 2)
            is_control = first & 8
            if len(self.buffer) < start + (size if is_control else 0):
                return None
            # The API closes in order only after it has sent the end of the stream.
            if first & 15 == CLOSE:
                raise reset()
            header = self._take(start + (size if is_control else 0))
            if not is_control:
                self._left = int.from_bytes(header[2:]) if start > 2 else size
            if first == 0x80 | BINARY and not self._left:
                return b""
        data = self._take(min(self._left, limit))
        self._left -= len(data)
        return data or None
