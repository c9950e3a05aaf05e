"""Sets each plan up once, and starts its samples from a snapshot of the result."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import anyio

from .. import ApiError, AsyncSandbox
from ..types import Image
from ._images import provide_image
from ._plan import Plan
from ._run import Run, delete_snapshot
from ._setup import set_up

# A data set may have a plan for each sample, and a key may keep only 32 snapshots by default.
MOST_SNAPSHOTS = 16
REFUSALS_TO_SAVE = ("quota", "no_space", "has_secrets")


@dataclass
class _Prepared:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    snapshot: str | None = None
    folder: str = ""
    can_be_saved: bool = True
    starting: int = 0
    """How many samples are about to start from the snapshot."""


class Snapshots:
    def __init__(self, run: Run) -> None:
        self._run = run
        # By the plan's repr(), and in the order of their last use.
        self._prepared: dict[str, _Prepared] = {}
        self._images: dict[str, Image | None] = {}
        self._image_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def prepare(self, plan: Plan) -> None:
        """Finds the plan's faults before any sample runs."""
        await self._image(plan)
        prepared = self._use(plan)
        async with prepared.lock:
            if not prepared.snapshot and len(self._saved()) < MOST_SNAPSHOTS:
                await self._save(plan, prepared)

    async def start(self, plan: Plan, labels: Mapping[str, object]) -> tuple[AsyncSandbox, str]:
        """Gives a sample's sandbox, and the folder in which its commands start."""
        prepared = self._use(plan)
        prepared.starting += 1
        try:
            while snapshot := await self._snapshot(plan, prepared):
                try:
                    return await self._run.start({"snapshot": snapshot}, labels), prepared.folder
                except ApiError as error:
                    # Another sample has found the snapshot spent, and has removed it.
                    if prepared.snapshot != snapshot:
                        continue
                    # MaxForks= limits the uses of a snapshot, but always allows one.
                    if error.code != "spent":
                        raise
                    await self._discard(prepared)
        finally:
            prepared.starting -= 1
        return await set_up(self._run, plan, await self._image(plan), labels)

    def _use(self, plan: Plan) -> _Prepared:
        for warning in plan.warnings:
            self._run.warn_once(warning)
        key = repr(plan)
        self._prepared[key] = self._prepared.pop(key, _Prepared())
        return self._prepared[key]

    def _saved(self) -> list[_Prepared]:
        return [each for each in self._prepared.values() if each.snapshot]

    async def _image(self, plan: Plan) -> Image | None:
        key = repr((plan.image, plan.may_pull, plan.build, plan.build_allow))
        async with self._image_locks[key]:
            if key not in self._images:
                self._images[key] = await provide_image(self._run, plan)
        return self._images[key]

    async def _snapshot(self, plan: Plan, prepared: _Prepared) -> str | None:
        async with prepared.lock:
            if not prepared.snapshot and prepared.can_be_saved:
                await self._save(plan, prepared)
            return prepared.snapshot

    async def _save(self, plan: Plan, prepared: _Prepared) -> None:
        box, prepared.folder = await set_up(self._run, plan, await self._image(plan), {})
        try:
            saved = self._saved()
            unused = [each for each in saved if not each.starting]
            if len(saved) >= MOST_SNAPSHOTS and unused:
                await self._discard(unused[0])
            # If the request were cut off, its snapshot could appear after the clean-up.
            with anyio.CancelScope(shield=True):
                prepared.snapshot = (await box.snapshot(metadata=self._run.labels({})))["id"]
        except ApiError as error:
            if error.code not in REFUSALS_TO_SAVE:
                raise
            prepared.can_be_saved = False
            self._run.warn_once("each sample is set up anew, with no snapshot:", error.message)
        finally:
            await self._run.stop(box)

    async def _discard(self, prepared: _Prepared) -> None:
        snapshot, prepared.snapshot = prepared.snapshot, None
        if snapshot:
            await delete_snapshot(self._run.client, snapshot)
