"""Requests over kept-alive connections, with retries."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from typing import Any

import httpx

from .. import _protocol as protocol
from .._errors import ApiError, TooLargeError, TransportError
from .._protocol import Endpoint, Query, Retries
from .runtime import sleep

LONGEST_REPLY_BYTES = 128 << 20
PAGE_SIZE = 100


class AsyncConnection:
    def __init__(self, endpoint: Endpoint, timeout: float, retries: int, max_bytes: int) -> None:
        self.endpoint = endpoint
        self.timeout = timeout
        self.max_retries = retries
        self.max_bytes = max_bytes
        # A stream holds a connection, so with a limit on them a cancel could wait for its stream.
        limits = httpx.Limits(
            max_connections=None,
            max_keepalive_connections=16,
            keepalive_expiry=protocol.KEEP_ALIVE_SECONDS,
        )
        # The bare transport has no proxy, redirects or cookies, so none can leak the key.
        self._transport = httpx.AsyncHTTPTransport(
            verify=endpoint.tls, uds=endpoint.socket, limits=limits
        )

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def attempt(self, request: httpx.Request) -> AsyncGenerator[bytes, None]:
        """Sends a request once, and yields the body of a successful reply."""
        try:
            with_reply = aclosing(await self._transport.handle_async_request(request))
            async with with_reply as response:
                if not response.is_success:
                    body = await _join(response.aiter_bytes(), LONGEST_REPLY_BYTES)
                    raise protocol.refusal(response, body)
                async for data in response.aiter_bytes():
                    yield data
        except (httpx.RequestError, OSError) as error:
            raise self.endpoint.failure(error) from error

    async def _send(self, request: httpx.Request, limit: int, retries: Retries) -> bytes:
        while True:
            try:
                async with aclosing(self.attempt(request)) as body:
                    return await _join(body, limit)
            except (ApiError, TransportError) as error:
                await sleep(retries.delay_after(error))

    async def answer(self, request: httpx.Request, retries: Retries | None = None) -> Any:
        retries = retries or Retries(self.max_retries)
        return protocol.decode(await self._send(request, LONGEST_REPLY_BYTES, retries))

    async def call(self, method: str, path: str, query: Query | None = None) -> Any:
        return await self.answer(self.endpoint.request(method, path, query, self.timeout))

    async def post(self, path: str, members: Mapping[str, object], creates: bool = False) -> Any:
        body = protocol.encode(members)
        return await self.answer(
            self.endpoint.request("POST", path, None, self.timeout, body, protocol.JSON, creates)
        )

    async def upload(self, method: str, path: str, query: Query, body: bytes, kind: str) -> Any:
        request = self.endpoint.request(method, path, query, self.timeout, body, kind)
        return await self.answer(request)

    async def download(self, path: str, query: Query | None = None) -> bytes:
        request = self.endpoint.request("GET", path, query, self.timeout)
        return await self._send(request, self.max_bytes, Retries(self.max_retries))

    async def delete(self, path: str) -> None:
        retries = Retries(self.max_retries)
        try:
            await self.answer(self.endpoint.request("DELETE", path, None, self.timeout), retries)
        except ApiError as error:
            # An earlier attempt, whose reply was lost, has already removed it.
            if error.http_status != 404 or retries.count == 0:
                raise

    async def items(self, path: str, query: Query | None = None) -> AsyncIterator[Any]:
        position = {**(query or {}), "limit": PAGE_SIZE}
        while True:
            page = await self.call("GET", path, position)
            for item in page["data"]:
                yield item
            if not (page["has_more"] and page["data"]):
                return
            position["starting_after"] = page["data"][-1]["id"]


async def _join(pieces: AsyncIterator[bytes], limit: int) -> bytes:
    whole = bytearray()
    async for piece in pieces:
        whole += piece
        if len(whole) > limit:
            raise TooLargeError(f"the answer has more than {limit} bytes")
    return bytes(whole)
