"""Sockets for ports, with threads."""

import selectors
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress
from threading import Lock, Thread
from time import monotonic
from typing import TypeVar

from .._protocol import Endpoint

BLOCK = 256 << 10
CONNECT_SECONDS = 60
# Closing a socket does not wake a thread that waits for it, so that looks again this often.
RECHECK_SECONDS = 0.2

T = TypeVar("T")
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Socket:
    """A connection on which one thread may send while another receives.

    OpenSSL forbids two calls at once on one connection. So no call blocks, and each holds a lock.
    """

    def __init__(self, raw: socket.socket) -> None:
        raw.setblocking(False)
        with suppress(OSError):
            raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._raw, self._lock = raw, Lock()
        self._is_sending = False

    @classmethod
    def open(cls, endpoint: Endpoint, host: str, port: int, is_tls: bool) -> "Socket":
        if endpoint.socket:
            with socket.socket(socket.AF_UNIX) as local:
                local.connect(endpoint.socket)
                return cls(local.dup())
        raw = socket.create_connection((host, port), CONNECT_SECONDS)
        return cls(endpoint.tls.wrap_socket(raw, server_hostname=host) if is_tls else raw)

    def _when_ready(self, call: Callable[[], T], event: int, timeout: float | None = None) -> T:
        began = monotonic()
        while True:
            try:
                with self._lock:
                    return call()
            except BlockingIOError:
                wanted = event
            except ssl.SSLWantReadError:
                wanted = selectors.EVENT_READ
            except ssl.SSLWantWriteError:
                wanted = selectors.EVENT_WRITE
            if timeout is not None and monotonic() - began > timeout:
                raise TimeoutError("timed out")
            # If another thread has closed the socket, the next call says so.
            with _Selector() as selector, suppress(ValueError, OSError):
                selector.register(self._raw, wanted)
                selector.select(RECHECK_SECONDS)

    def accept(self) -> "Socket":
        return Socket(self._when_ready(self._raw.accept, selectors.EVENT_READ)[0])

    def receive(self, timeout: float | None = None) -> bytes:
        return self._when_ready(lambda: self._raw.recv(BLOCK), selectors.EVENT_READ, timeout)

    def send(self, data: bytes) -> None:
        rest = memoryview(data)

        def send_some() -> int:
            return self._raw.send(rest)

        self._is_sending = True
        while rest:
            rest = rest[self._when_ready(send_some, selectors.EVENT_WRITE) :]
        self._is_sending = False

    def send_end(self) -> None:
        self._raw.shutdown(socket.SHUT_WR)

    def close(self, last: bytes = b"") -> None:
        """Sends `last`, unless another send was cut short, and closes the connection in order."""
        if last and not self._is_sending:
            with suppress(OSError):
                self.send(last)
        with self._lock:
            self._raw.close()

    def reset(self) -> None:
        with suppress(OSError):
            self._raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class Listener:
    """Serves each connection in a thread of its own."""

    def __init__(self, listener: socket.socket, serve: Callable[[Socket], None]) -> None:
        self._raw, self._listener, self._serve = listener, Socket(listener), serve
        self._thread = Thread(target=self._accept_all, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def _accept_all(self) -> None:
        while self._raw.fileno() >= 0:
            with suppress(OSError):
                Thread(target=self._serve, args=[self._listener.accept()], daemon=True).start()

    def close(self) -> None:
        # On Linux, this wakes the thread at once.
        with suppress(OSError):
            self._raw.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._thread.join()
