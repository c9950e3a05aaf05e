"""Sockets for ports, with asyncio."""

import asyncio
import socket
import struct
from collections.abc import Callable, Coroutine
from contextlib import suppress

from .._protocol import Endpoint

BLOCK = 256 << 10


class AsyncSocket:
    """A connection on which one task may send while another receives."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def open(cls, endpoint: Endpoint, host: str, port: int, is_tls: bool) -> "AsyncSocket":
        if endpoint.socket:
            return cls(*await asyncio.open_unix_connection(endpoint.socket, limit=BLOCK))
        tls = endpoint.tls if is_tls else None
        return cls(*await asyncio.open_connection(host, port, ssl=tls, limit=BLOCK))

    async def receive(self, timeout: float | None = None) -> bytes:
        async with asyncio.timeout(timeout):
            return await self._reader.read(BLOCK)

    async def send(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    def send_end(self) -> None:
        self._writer.write_eof()

    def close(self, last: bytes = b"") -> None:
        """Sends `last`, if that needs no waiting, and closes the connection in order."""
        if last and not self._writer.is_closing():
            self._writer.write(last)
        self._writer.close()

    def reset(self) -> None:
        if raw := self._writer.get_extra_info("socket"):
            with suppress(OSError):
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._writer.transport.abort()


class AsyncListener:
    """Serves each connection in a task of its own."""

    def __init__(
        self, listener: socket.socket, serve: Callable[[AsyncSocket], Coroutine[None, None, None]]
    ) -> None:
        self._listener, self._serve = listener, serve
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        self._server = await asyncio.start_server(
            self._accept, sock=self._listener, limit=BLOCK, backlog=socket.SOMAXCONN
        )

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(AsyncSocket(reader, writer)))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def aclose(self) -> None:
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
