"""Owns the sandboxes of one run of Inspect: it starts them, keeps them alive and removes them."""

import asyncio
import logging
import os
import re
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

import anyio

from .. import ApiError, AsyncClient, AsyncSandbox, Client, SbxError
from ..types import SandboxOptions

RUN_LABEL = "inspect.run"
LONGEST_LABEL = 500
# A sandbox lives only this long unless it is renewed, so a killed Inspect leaves none running.
LEASE_SECONDS = 300.0
RENEWAL_SECONDS = 30.0
RENEWAL_TIMEOUT_SECONDS = 30
# How long the sandboxes stay after a run with --no-sandbox-cleanup.
KEPT_SECONDS = 3600
LONGEST_WAIT_SECONDS = 24 * 3600
POLL_SECONDS = 3
# Commands and reads have limits of their own, which Inspect may raise.
LARGEST_REPLY_BYTES = 1 << 40

logger = logging.getLogger("sbx.inspect")
T = TypeVar("T")


def is_full(error: ApiError) -> bool:
    """Whether a start may succeed later. Other quotas are not freed by the end of a sandbox."""
    if error.code == "quota":
        return re.search(r"limit of \d+ sandboxes", error.message) is not None
    return error.retryable


class Leases:
    """Renews the sandboxes from a thread, because a solver may block the event loop."""

    def __init__(self) -> None:
        self.ids: set[str] = set()
        self._closed = threading.Event()
        threading.Thread(target=self._renew, name="sbx-leases", daemon=True).start()

    def _renew(self) -> None:
        with Client(timeout_seconds=RENEWAL_TIMEOUT_SECONDS, max_retries=2) as client:
            while not self._closed.wait(RENEWAL_SECONDS):
                for id in self.ids.copy():
                    # A sandbox that has ended says so itself, at its next command.
                    with suppress(SbxError):
                        client.get_sandbox(id).extend(LEASE_SECONDS)

    def close(self) -> None:
        self._closed.set()


class Run:
    def __init__(self) -> None:
        self.id = f"run_{os.urandom(8).hex()}"
        self.client = AsyncClient(max_retries=16, max_bytes=LARGEST_REPLY_BYTES)
        # A start cannot be interrupted, so it must not spend long on retries.
        self._starter = AsyncClient(max_retries=1)
        self._leases = Leases()
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()
        self._has_access = False
        self._may_own_something = False
        self._warned: set[str] = set()

    async def check_access(self) -> None:
        """Reports a wrong address or key at once. Later requests are retried for a minute."""
        if not self._has_access:
            await anext(self._starter.list_snapshots(), None)
            self._has_access = True

    def warn_once(self, text: str, detail: str = "") -> None:
        if text not in self._warned:
            self._warned.add(text)
            logger.warning("sbx: %s", f"{text} {detail}".strip())

    def labels(self, more: Mapping[str, object]) -> dict[str, str]:
        labels = {RUN_LABEL: self.id}
        for key, value in more.items():
            labels[key] = "".join(filter(str.isprintable, str(value)))[:LONGEST_LABEL]
        return labels

    async def start(self, options: SandboxOptions, labels: Mapping[str, object]) -> AsyncSandbox:
        """Starts a sandbox. While the host is full, only the longest waiter asks for room."""
        request: SandboxOptions = {
            **options,
            "metadata": self.labels(labels),
            "ttl_seconds": LEASE_SECONDS,
            # A model may think for long. Each renewal also counts as activity.
            "idle_seconds": KEPT_SECONDS,
            "on_ttl": "stop",
            "on_idle": "stop",
        }

        async def attempt() -> AsyncSandbox:
            # If the request were cut off, its sandbox could appear after the clean-up.
            with anyio.CancelScope(shield=True):
                made = await self._starter.create_sandbox(**request)
                box = await self.client.get_sandbox(made.id)
                self._leases.ids.add(box.id)
            return box

        await anyio.lowlevel.checkpoint()
        self._may_own_something = True
        if not self._queue.locked():
            try:
                return await attempt()
            except ApiError as error:
                if not is_full(error):
                    raise
        async with self._queue:
            return await self.wait_for_room(attempt)

    async def wait_for_room(self, attempt: Callable[[], Awaitable[T]]) -> T:
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while True:
            freed = self._freed
            try:
                return await attempt()
            except ApiError as error:
                if not is_full(error) or time.monotonic() > deadline:
                    raise
                self.warn_once("waiting for room to start a sandbox:", error.message)
            with anyio.move_on_after(POLL_SECONDS):
                await freed.wait()
            await anyio.lowlevel.checkpoint()

    async def stop(self, box: AsyncSandbox) -> None:
        """A failure costs no sample its result, since the sandbox then ends with its lease."""
        self._leases.ids.discard(box.id)
        with anyio.CancelScope(shield=True):
            try:
                await box.stop()
            except SbxError as error:
                logger.warning("sbx: could not stop %s: %s", box.id, error)
        self._freed.set()
        self._freed = asyncio.Event()

    async def close(self, *, keep_sandboxes: bool) -> None:
        self._leases.close()
        with anyio.CancelScope(shield=True):
            async with self.client, self._starter:
                if not self._may_own_something:
                    return
                if keep_sandboxes:
                    await self._keep_sandboxes()
                else:
                    await stop_sandboxes(self.client, self.id)
                await delete_snapshots(self.client, self.id)

    async def _keep_sandboxes(self) -> None:
        for box in await _find_sandboxes(self.client, self.id):
            with suppress(ApiError):
                await box.extend(KEPT_SECONDS)
            minutes = box.info.get("ttl_left_seconds", 0) / 60
            sample = box.info["metadata"].get("inspect.sample")
            print(f"Kept {box.id}, of sample {sample}, for {minutes:.0f} minutes.")
        print(f"To remove them now: inspect sandbox cleanup sbx {self.id}")


def _belongs(own_id: str, labels: Mapping[str, str], wanted: str | None) -> bool:
    return RUN_LABEL in labels and wanted in (None, own_id, labels[RUN_LABEL])


async def _find_sandboxes(client: AsyncClient, id: str | None) -> list[AsyncSandbox]:
    listed = client.list_sandboxes()
    return [box async for box in listed if _belongs(box.id, box.info["metadata"], id)]


async def stop_sandboxes(client: AsyncClient, id: str | None) -> list[str]:
    """Stops the sandbox or the run with this id, or with None all that Inspect has started."""
    boxes = await _find_sandboxes(client, id)
    for box in boxes:
        await box.stop()
    return [box.id for box in boxes]


async def delete_snapshots(client: AsyncClient, id: str | None) -> list[str]:
    listed = client.list_snapshots()
    ids = [each["id"] async for each in listed if _belongs(each["id"], each["metadata"], id)]
    for each in ids:
        await delete_snapshot(client, each)
    return ids


async def delete_snapshot(client: AsyncClient, id: str) -> None:
    try:
        await client.delete_snapshot(id)
    except ApiError as error:
        if error.code != "no_snapshot":
            raise
