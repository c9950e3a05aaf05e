"""The local side of upload and download: packing a folder, and unpacking what a guest has sent."""

import os
import shutil
import stat
import tarfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ._errors import TransportError

BLOCK_BYTES = 256 << 10
LATEST_SECONDS = 1 << 33


def read_file(path: Path, size: int | None = None) -> Iterator[bytes]:
    """Yields the file's content. If `size` is given, the file must still have that much."""
    with path.open("rb") as file:
        while size != 0:
            block = file.read(min(BLOCK_BYTES, size or BLOCK_BYTES))
            if not block and size:
                raise OSError(f"{path} shrank while it was read")
            if not block:
                return
            size = size and size - len(block)
            yield block


def _pack_entries(folder: Path, prefix: str, exclude: Collection[str]) -> Iterator[bytes]:
    for path in sorted(folder.iterdir()):
        if path.name in exclude:
            continue
        status = path.lstat()
        entry = tarfile.TarInfo(prefix + path.name)
        entry.mode, entry.mtime = status.st_mode & 0o777, int(status.st_mtime)
        if stat.S_ISDIR(status.st_mode):
            entry.type = tarfile.DIRTYPE
        elif stat.S_ISLNK(status.st_mode):
            entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            entry.size = status.st_size
        else:
            continue

        yield entry.tobuf(tarfile.GNU_FORMAT, "utf-8")
        if entry.isdir():
            yield from _pack_entries(path, f"{entry.name}/", exclude)
        elif entry.isfile():
            yield from read_file(path, entry.size)
            yield bytes(-entry.size % tarfile.BLOCKSIZE)


def pack(folder: Path, exclude: Collection[str]) -> Iterator[bytes]:
    """Yields a tar of the folder's contents. Links are not followed, and devices are left out."""
    pending = bytearray()
    for piece in _pack_entries(folder, "", exclude):
        pending += piece
        if len(pending) >= BLOCK_BYTES:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """Gives a new name, which replaces `path` unless the block raises. No link is followed."""
    draft = path.with_name(f".sbx-{os.urandom(8).hex()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_file(path: Path, mode: int, modified: float) -> Iterator[IO[bytes]]:
    """The file gets its name only once it is complete."""

    def create(name: str, flags: int) -> int:
        return os.open(name, flags, mode & 0o777)

    with _draft_of(path) as draft:
        with open(draft, "xb", opener=create) as file:
            yield file
        seconds = min(max(modified, 0), LATEST_SECONDS)
        os.utime(draft, (seconds, seconds))


def _is_plain_name(name: str) -> bool:
    """Windows has more separators than the guest has."""
    return name not in ("", ".", "..") and Path(name).name == name


def _stays_inside(target: str, depth: int) -> bool:
    """After a name, which may be a link itself, ".." could lead anywhere."""
    steps = [step for step in target.split("/") if step not in ("", ".")]
    climbs = next((i for i, step in enumerate(steps) if step != ".."), len(steps))
    is_plain = all(map(_is_plain_name, steps[climbs:]))
    return is_plain and climbs <= depth and not target.startswith("/")


def unpack(archive: IO[bytes], folder: Path) -> None:
    """The guest chose the names, so nothing is written through a link, or outside the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    real_folders = {folder}
    with tarfile.open(fileobj=archive, mode="r:", encoding="utf-8") as entries:
        for entry in entries:
            names = entry.name.split("/")
            path = folder.joinpath(*names)
            if not all(map(_is_plain_name, names)) or path.parent not in real_folders:
                raise TransportError(f"the archive has an unsafe name: {entry.name!r}", False)

            if entry.isdir():
                if path.is_symlink() or not path.is_dir():
                    path.mkdir(entry.mode & 0o777 | 0o700)
                real_folders.add(path)
            elif entry.issym() and _stays_inside(entry.linkname, len(names) - 1):
                with _draft_of(path) as draft:
                    draft.symlink_to(entry.linkname)
            elif entry.isfile() and (content := entries.extractfile(entry)):
                with new_file(path, entry.mode, entry.mtime) as file:
                    shutil.copyfileobj(content, file, BLOCK_BYTES)
