"""Building an image: sending the order and the context, and following the log."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import cast

from .. import _local as local
from .. import _protocol as protocol
from .. import types
from .._errors import ApiError, TransportError
from .connection import AsyncConnection
from .files import _body_of, _LocalError
from .runtime import sleep


def _pieces(
    order: bytes, context: Path | bytes | None, exclude: Collection[str]
) -> Iterator[bytes]:
    yield order + b"\n"
    if isinstance(context, bytes):
        yield context
    elif context and context.is_dir():
        yield from local.pack(context, exclude)
    elif context:
        yield from local.read_file(context)


async def build_image(
    connection: AsyncConnection,
    members: Mapping[str, object],
    context: Path | bytes | None,
    exclude: Collection[str],
    on_log: Callable[[str], object] | None,
) -> types.Image:
    order = protocol.encode(members)
    retries = protocol.Retries(connection.max_retries)
    while True:
        body = _body_of(_pieces(order, context, exclude))
        request = connection.endpoint.request(
            "POST", "/v1/builds", None, connection.timeout, body, protocol.BYTES
        )
        parser, has_begun = protocol.EventParser(), False
        try:
            async with aclosing(connection.attempt(request)) as reply:
                async for piece in reply:
                    for event in cast(Iterator[types.BuildEvent], parser.feed(piece)):
                        if event["type"] == "end":
                            return event["image"]
                        if event["type"] == "error":
                            raise ApiError(event["http_status"], event["error"])
                        has_begun = True
                        if event["type"] == "log" and on_log:
                            on_log(event["text"])
            raise TransportError("the build's log was cut short")
        except _LocalError as error:
            raise error.args[0] from None
        except (ApiError, TransportError) as error:
            # A step may have had effects elsewhere, so only the caller may run it again.
            if has_begun:
                raise
            await sleep(retries.delay_after(error))
