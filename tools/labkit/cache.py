"""The lab's cache. Each entry is a folder CACHE/KIND/KEY, made once for each set of inputs.

An entry is made in the run's own folder and then renamed, so no lab sees a partial one. A lab
that uses an entry holds a shared lock on it, which keeps it from being pruned.
"""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from . import locks
from .base import CACHE, CHECKOUT, LabError, say
from .scratch import Scratch

# With two entries kept, a second checkout or another branch does not evict the first one's.
KEPT_PER_KIND = 2
# A build is small, and each work tree has its own.
KEPT_BUILDS = 16
# The VM host has a disk for each combination of images.
KEPT_STATE_DISKS = 6


def key_of(inputs: Iterable[str | Path]) -> str:
    """Hashes the inputs. For a path, that means its name within the checkout and its contents."""
    parts = [
        (str(item.relative_to(CHECKOUT)), item.read_bytes()) if isinstance(item, Path) else item
        for item in inputs
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _hold(scratch: Scratch, entry: Path) -> bool:
    held = scratch.cleanup.enter_context(locks.attempt(entry, fcntl.LOCK_SH))
    if held:
        os.utime(entry)
    return held


def _by_last_use(kind: str) -> list[Path]:
    return sorted((CACHE / kind).glob("*"), key=os.path.getmtime, reverse=True)


def _prune(scratch: Scratch, kind: str) -> None:
    family = kind.partition("-")[0]
    kept = {"build": KEPT_BUILDS, "state": KEPT_STATE_DISKS}.get(family, KEPT_PER_KIND)
    for entry in _by_last_use(kind)[kept:]:
        with locks.attempt(entry, fcntl.LOCK_EX) as unused:
            if unused:
                entry.rename(scratch.folder("pruned"))


def latest(scratch: Scratch, kind: str, prefix: str) -> Path | None:
    """Returns the entry that was made or used last, of those whose key starts with `prefix`."""
    entries = (entry for entry in _by_last_use(kind) if entry.name.startswith(prefix))
    return next((entry for entry in entries if _hold(scratch, entry)), None)


def copy_once(scratch: Scratch, disk: Path, folder: Path) -> Path:
    """Returns the folder's own copy of a cached disk, and makes that if it is missing."""
    kept = folder / disk.name
    if not kept.exists():
        draft = kept.with_suffix(".draft")
        scratch.step(f"copying a disk to {folder}", ["cp", "--sparse=always", disk, draft])
        draft.rename(kept)
    return kept


def obtain(scratch: Scratch, kind: str, key: str, make: Callable[[Path], None]) -> Path:
    """Returns the entry, locked until the run ends. If it is missing, `make` fills an empty one."""
    entry = CACHE / kind / key
    if _hold(scratch, entry):
        return entry
    entry.parent.mkdir(exist_ok=True)
    with locks.attempt(entry.parent, fcntl.LOCK_EX) as free:
        if not free:
            say(f"waiting for another lab to make {kind}")
    with locks.exclusive(entry.parent, f"another lab to make {kind}"):
        if not entry.exists():
            draft = scratch.folder(kind)
            make(draft)
            draft.rename(entry)
        if not _hold(scratch, entry):
            raise LabError(f"{entry} vanished from the cache")
        _prune(scratch, kind)
    return entry
