"""A disk that outlives sandboxes, and that they mount."""

import os
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from pathlib import Path

from .. import _local as local
from .. import _protocol as protocol
from .. import types
from .._errors import SbxError
from .connection import AsyncConnection
from .files import AsyncFiles


class _VolumeFiles(AsyncFiles):
    def __init__(self, connection: AsyncConnection, path: str) -> None:
        self._connection = connection
        self._path = path

    async def fill(self, source: Path | bytes, exclude: Collection[str]) -> None:
        if isinstance(source, bytes):
            await self.write_archive("/", source)
        elif source.is_dir():
            await self.upload(source, "/", exclude=exclude)
        else:
            await self._put("archive", {"path": "/"}, protocol.TAR, lambda: local.read_file(source))


class AsyncVolume:
    """`info` is the state that the API last reported.

    A path starts at the volume's top. Each call on files starts a sandbox for a moment, so copy a
    folder in one call. It is refused as volume_in_use while another sandbox's use is in its way."""

    def __init__(self, connection: AsyncConnection, info: types.VolumeInfo) -> None:
        self.id = info["id"]
        self.name = info["name"]
        self.info = info
        self._connection = connection
        self._path = protocol.path_of("/v1/volumes", self.id)
        self._files = _VolumeFiles(connection, self._path)

    def __repr__(self) -> str:
        return f"<AsyncVolume {self.name}>"

    def at(self, path: str, *, read_only: bool = False) -> types.VolumeMount:
        """An item for `volumes` of a sandbox or a task, which mounts this volume at `path`."""
        return {"volume": self.id, "path": path, "read_only": read_only}

    async def refresh(self) -> types.VolumeInfo:
        info: types.VolumeInfo = await self._connection.call("GET", self._path)
        self.info = info
        return info

    async def delete(self) -> None:
        """Removes the volume with its files, unless it is in use."""
        await self._connection.delete(self._path)

    async def stat(self, path: str) -> types.FileEntry:
        return await self._files.stat(path)

    def list_files(self, path: str = "/", *, depth: int = 1) -> AsyncIterator[types.FileEntry]:
        return self._files.list_files(path, depth=depth)

    async def remove(self, path: str, *, recursive: bool = False, missing_ok: bool = False) -> bool:
        """Returns False if there was nothing to remove, which needs `missing_ok`."""
        return await self._files.remove(path, recursive=recursive, missing_ok=missing_ok)

    async def read_file(
        self, path: str, *, offset: int | None = None, length: int | None = None
    ) -> bytes:
        return await self._files.read_file(path, offset=offset, length=length)

    async def write_file(
        self, path: str, data: str | bytes, *, mode: int | None = None
    ) -> types.FileReport:
        return await self._files.write_file(path, data, mode=mode)

    async def read_archive(self, path: str = "/") -> bytes:
        """A folder's contents as a tar. A guest may have chosen its names: unpack it with care."""
        return await self._files.read_archive(path)

    async def write_archive(self, path: str, tar: bytes) -> types.FileReport:
        return await self._files.write_archive(path, tar)

    async def upload(
        self, source: str | os.PathLike[str], path: str, *, exclude: Collection[str] = ()
    ) -> types.FileReport:
        """Streams a local file to `path`, or a local folder's contents into the folder `path`."""
        return await self._files.upload(source, path, exclude=exclude)

    async def download(self, path: str, target: str | os.PathLike[str]) -> None:
        """Streams a file to the local path `target`, or a folder's contents into that folder."""
        await self._files.download(path, target)


async def create_volume(
    connection: AsyncConnection,
    members: dict[str, object],
    source: Path | bytes | None,
    exclude: Collection[str],
) -> AsyncVolume:
    volume = AsyncVolume(connection, await connection.post("/v1/volumes", members, creates=True))
    if source is None:
        return volume
    try:
        await volume._files.fill(source, exclude)
    except BaseException:
        with suppress(SbxError):
            await volume.delete()
        raise
    return volume
