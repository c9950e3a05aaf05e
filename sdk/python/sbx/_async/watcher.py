"""The changes in a folder of a sandbox."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Self

from .. import _paths as paths
from .. import _protocol as protocol
from .. import types
from .._errors import ApiError
from .connection import AsyncConnection

LONGEST_WAIT_SECONDS = 30


class AsyncWatcher:
    """Iterate over it to get each event as it happens. It stops when its `with` block ends.

    It lives in the guest, so no event is lost to a broken connection or a restart of the API."""

    def __init__(self, connection: AsyncConnection, sandbox_path: str, id: str) -> None:
        self.id = id
        self._connection = connection
        self._path = protocol.path_of(f"{sandbox_path}/watchers", id)
        self._last = 0
        self._unread: list[types.FileEvent] = []
        self._stopped = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        # A watcher in a sandbox that has ended or is paused needs no stopping.
        with suppress(ApiError):
            await self.stop()

    async def stop(self) -> None:
        """This also ends an iteration that is waiting."""
        self._stopped = True
        await self._connection.delete(self._path)

    async def poll(self, wait_seconds: float = 0) -> list[types.FileEvent]:
        """Gives the next events, and waits for at most this long if there are none yet."""
        if self._unread:
            events, self._unread = self._unread, []
            return events
        request = self._connection.endpoint.request(
            "GET",
            f"{self._path}/events",
            {"after": self._last, "wait_seconds": wait_seconds},
            self._connection.timeout + wait_seconds,
        )
        batch: types.FileEventList = await self._connection.answer(request)
        self._last = batch["last"]
        return [paths.restore(event) for event in batch["data"]]

    async def __aiter__(self) -> AsyncIterator[types.FileEvent]:
        # Only a poll with no wait wakes a sandbox, which may have fallen asleep with events unread.
        wait_seconds = 0
        while not self._stopped:
            try:
                self._unread = await self.poll(wait_seconds)
            except ApiError:
                if self._stopped:
                    return
                raise
            wait_seconds = 0 if self._unread else LONGEST_WAIT_SECONDS
            while self._unread:
                yield self._unread.pop(0)
