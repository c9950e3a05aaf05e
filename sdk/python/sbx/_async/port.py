"""Connections to the ports of a sandbox, through the API."""

import socket
from contextlib import suppress
from typing import Self

from .. import _protocol as protocol
from .. import _websocket as websocket
from .._errors import ApiError, SbxError, TransportError
from .connection import AsyncConnection
from .runtime import Lock, alongside, sleep
from .socket_runtime import BLOCK, AsyncListener, AsyncSocket

LONGEST_REFUSAL_BYTES = 64 << 10


class AsyncPortConnection:
    """A TCP connection to a port in a sandbox. It may be read and written at the same time."""

    def __init__(self, link: AsyncSocket, reader: websocket.Reader) -> None:
        self._link, self._reader = link, reader
        self._writing = Lock()
        self._read_ended = self._write_ended = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def read(self, limit: int = BLOCK) -> bytes:
        """Returns up to `limit` bytes, or b"" at the end. A reset raises TransportError."""
        if limit < 1:
            raise ValueError("limit must be at least 1")
        while not self._read_ended:
            data = self._reader.data(limit)
            if data is not None:
                self._read_ended = not data
                return data
            try:
                arrived = await self._link.receive()
            except OSError as error:
                raise websocket.reset() from error
            if not arrived:
                raise websocket.reset()
            self._reader.buffer += arrived
        return b""

    async def _send(self, payload: bytes) -> None:
        try:
            await self._link.send(websocket.frame(websocket.BINARY, payload))
        except OSError as error:
            raise websocket.reset() from error

    async def write(self, data: str | bytes) -> None:
        """Sends all of the data. It waits while the server in the sandbox does not read."""
        data = protocol.bytes_of(data)
        async with self._writing:
            if self._write_ended:
                raise ValueError("close_write() has been called")
            for start in range(0, len(data), websocket.LONGEST_PAYLOAD):
                await self._send(data[start : start + websocket.LONGEST_PAYLOAD])

    async def close_write(self) -> None:
        """Ends the direction to the sandbox. The other one stays open."""
        async with self._writing:
            if not self._write_ended:
                self._write_ended = True
                await self._send(b"")

    async def aclose(self) -> None:
        self._link.close(websocket.frame(websocket.CLOSE, websocket.CLOSE_NORMAL))

    def reset(self) -> None:
        """Closes the connection so that the server in the sandbox sees a reset."""
        self._link.reset()


async def _shake_hands(link: AsyncSocket, request: bytes, timeout: float) -> websocket.Reader:
    reader = websocket.Reader()

    async def receive_more() -> None:
        arrived = await link.receive(timeout)
        if not arrived:
            raise ConnectionResetError("the connection was closed")
        reader.buffer += arrived

    await link.send(request)
    while (response := reader.head()) is None:
        await receive_more()
    if response.status_code == 101:
        return reader
    length = response.headers.get("Content-Length", "")
    while length.isdecimal() and len(reader.buffer) < min(int(length), LONGEST_REFUSAL_BYTES):
        await receive_more()
    raise protocol.refusal(response, bytes(reader.buffer))


async def _attempt(connection: AsyncConnection, path: str) -> AsyncPortConnection:
    endpoint = connection.endpoint
    request = endpoint.request("GET", path, None, connection.timeout)
    is_tls = request.url.scheme == "https"
    try:
        port = request.url.port or (443 if is_tls else 80)
        link = await AsyncSocket.open(endpoint, request.url.host, port, is_tls)
        try:
            reader = await _shake_hands(link, websocket.handshake(request), connection.timeout)
        except BaseException:
            link.reset()
            raise
    except OSError as error:
        raise endpoint.failure(error) from error
    return AsyncPortConnection(link, reader)


def stream_path(sandbox_path: str, port: int) -> str:
    if not 1 <= port <= 65535:
        raise ValueError("a port is a number from 1 to 65535")
    return f"{sandbox_path}/ports/{port:d}/stream"


async def open_port(connection: AsyncConnection, path: str) -> AsyncPortConnection:
    retries = protocol.Retries(connection.max_retries)
    while True:
        try:
            return await _attempt(connection, path)
        except (ApiError, TransportError) as error:
            await sleep(retries.delay_after(error))


class AsyncForward:
    """A local port that leads into a sandbox, until its `with` block ends.

    A connection that cannot be made is reset, and `last_error` says why.
    """

    def __init__(self, connection: AsyncConnection, path: str, host: str, port: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
        self.host: str = listener.getsockname()[0]
        self.port: int = listener.getsockname()[1]
        self.last_error: SbxError | None = None
        self._connection, self._path = connection, path
        self._listener = AsyncListener(listener, self._serve)
        self._open: set[AsyncSocket | AsyncPortConnection] = set()
        self._is_closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Stops listening, and resets the connections that are open."""
        self._is_closed = True
        for each in self._open.copy():
            each.reset()
        await self._listener.aclose()

    async def _serve(self, local: AsyncSocket) -> None:
        ends: list[AsyncSocket | AsyncPortConnection] = [local]
        try:
            remote = await self._connect()
            ends.append(remote)
            self._open.update(ends)
            if not self._is_closed:
                await _relay(local, remote)
                local.close()
                await remote.aclose()
                self._open.difference_update(ends)
                ends.clear()
        except (SbxError, OSError):
            pass
        finally:
            self._open.difference_update(ends)
            for each in ends:
                each.reset()

    async def _connect(self) -> AsyncPortConnection:
        try:
            return await open_port(self._connection, self._path)
        except SbxError as error:
            self.last_error = error
            raise


async def _relay(local: AsyncSocket, remote: AsyncPortConnection) -> None:
    async def upload() -> None:
        try:
            # If the sandbox takes no more, its reply may still be there to read.
            with suppress(TransportError):
                while data := await local.receive():
                    await remote.write(data)
                await remote.close_write()
        except OSError:
            remote.reset()
            raise

    async with alongside(upload):
        while data := await remote.read():
            await local.send(data)
        local.send_end()


async def open_forward(
    connection: AsyncConnection, path: str, host: str, port: int
) -> AsyncForward:
    forward = AsyncForward(connection, path, host, port)
    await forward._listener.start()
    return forward
