"""A sandbox's methods for files."""

import os
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import aclosing
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Unpack

from .. import _local as local
from .. import _paths as paths
from .. import _protocol as protocol
from .. import types
from .._errors import ApiError, TransportError
from .connection import AsyncConnection
from .runtime import sleep
from .watcher import AsyncWatcher

# These keep a request of write_files within the API's limits.
BATCH_BYTES = 2 << 20
BATCH_FILES = 1000


class _LocalError(Exception):
    """Carries a local OSError past the code that would take it for the connection's."""


def _octal(mode: int | None) -> str | None:
    return None if mode is None else f"{mode:03o}"


def _batches(files: Mapping[str, str | bytes]) -> Iterable[dict[str, bytes]]:
    batch: dict[str, bytes] = {}
    total = 0
    for path, data in files.items():
        content = protocol.bytes_of(data)
        size = len(content) + len(path)
        if batch and (total + size > BATCH_BYTES or len(batch) == BATCH_FILES):
            yield batch
            batch, total = {}, 0
        batch[path] = content
        total += size
    if batch:
        yield batch


async def _body_of(pieces: Iterable[bytes]) -> AsyncIterator[bytes]:
    try:
        for piece in pieces:
            yield piece
    except OSError as error:
        raise _LocalError(error) from None


class AsyncFiles:
    """A relative path starts at /workspace. `user` is the guest's user whose rights apply."""

    _connection: AsyncConnection
    _path: str

    async def _change(self, operation: str, members: Mapping[str, object]) -> Any:
        return await self._connection.post(f"{self._path}/{operation}", members, creates=True)

    async def stat(self, path: str, *, user: str | None = None) -> types.FileEntry:
        """Describes a file or a folder. For a symbolic link, it describes the link."""
        query = paths.named(path, user=user)
        found = await self._connection.call("GET", f"{self._path}/files/stat", query)
        entry: types.FileEntry = paths.restore(found)
        return entry

    async def list_files(
        self, path: str = ".", *, depth: int = 1, user: str | None = None
    ) -> AsyncIterator[types.FileEntry]:
        """Yields a folder's entries by name, each folder followed by its own up to `depth`."""
        query = paths.named(path, depth=depth, user=user)
        while True:
            page = await self._connection.call("GET", f"{self._path}/files/list", query)
            for entry in page["data"]:
                yield paths.restore(entry)
            if not page["has_more"]:
                return
            query["cursor"] = page["cursor"]

    async def make_dir(self, path: str, **options: Unpack[types.MakeDirOptions]) -> types.FileEntry:
        """Makes a folder and those above it."""
        made = await self._change("files/mkdir", paths.named(path, **options))
        entry: types.FileEntry = paths.restore(made)
        return entry

    async def move(
        self, path: str, to: str, **options: Unpack[types.MoveOptions]
    ) -> types.FileEntry:
        """Gives a file or a folder the path `to`, and makes the folders above that."""
        (source, target), encoding = paths.to_wire(path, to)
        members = {**options, "path": source, "to": target, "encoding": encoding}
        entry: types.FileEntry = paths.restore(await self._change("files/move", members))
        return entry

    async def remove(self, path: str, **options: Unpack[types.RemoveOptions]) -> bool:
        """Returns False if there was nothing to remove, which needs `missing_ok`."""
        report = await self._change("files/remove", paths.named(path, **options))
        return bool(report["removed"])

    async def search(
        self, path: str = ".", **options: Unpack[types.SearchOptions]
    ) -> types.SearchResult:
        """Finds names by `glob`, lines by `pattern`, or both. See `complete` in the result."""
        request = self._connection.endpoint.request(
            "POST",
            f"{self._path}/files/search",
            None,
            self._connection.timeout + options.get("timeout_seconds", 0),
            protocol.encode(paths.named(path, **options)),
            protocol.JSON,
        )
        result: types.SearchResult = await self._connection.answer(request)
        result["matches"] = [paths.restore(match) for match in result["matches"]]
        return result

    async def edit(
        self, path: str, old_text: str, new_text: str, **options: Unpack[types.EditOptions]
    ) -> int:
        """Replaces a text that the file has exactly once, or with `all` each. Gives the count."""
        members = paths.named(path, old_text=old_text, new_text=new_text, **options)
        return int((await self._change("files/edit", members))["replaced"])

    async def watch(self, path: str = ".", **options: Unpack[types.WatchOptions]) -> AsyncWatcher:
        """Starts to collect the changes in a folder. None after this call is missed."""
        made = await self._change("watchers", paths.named(path, **options))
        return self.get_watcher(made["id"])

    def get_watcher(self, id: str) -> AsyncWatcher:
        """Goes on with a watcher. The events that were read last may come once more."""
        return AsyncWatcher(self._connection, self._path, id)

    async def read_file(
        self,
        path: str,
        *,
        offset: int | None = None,
        length: int | None = None,
        user: str | None = None,
    ) -> bytes:
        """A negative offset counts back from the file's end."""
        query = paths.named(path, offset=offset, length=length, user=user)
        return await self._connection.download(f"{self._path}/files", query)

    async def write_file(
        self,
        path: str,
        data: str | bytes,
        *,
        mode: int | None = None,
        user: str | None = None,
        owner: str | None = None,
    ) -> types.FileReport:
        """Makes the folders above it too. With user="root", `owner` says who gets the file.

        Without `mode`, a file that exists keeps its mode, and a new one gets 0o644."""
        query = paths.named(path, user=user, owner=owner, mode=_octal(mode))
        report: types.FileReport = await self._connection.upload(
            "PUT", f"{self._path}/files", query, protocol.bytes_of(data), protocol.BYTES
        )
        return report

    async def write_files(
        self,
        files: Mapping[str, str | bytes],
        *,
        mode: int | None = None,
        attributes: Mapping[str, str] | None = None,
        user: str | None = None,
        owner: str | None = None,
    ) -> list[types.FileEntry]:
        """Writes each path as write_file does, with one request for about 2M of them.

        A failure leaves the files before it written."""
        shared = {"mode": mode, "attributes": attributes}
        shared = {name: value for name, value in shared.items() if value is not None}
        entries = []
        for batch in _batches(files):
            path, content = next(iter(batch.items()))
            if len(content) > BATCH_BYTES and not attributes:
                await self.write_file(path, content, mode=mode, user=user, owner=owner)
                entries.append(await self.stat(path, user=user))
                continue
            names, encoding = paths.to_wire(*batch)
            listed = [
                {**shared, "path": name, "content_base64": content}
                for name, content in zip(names, batch.values(), strict=True)
            ]
            members = {"files": listed, "encoding": encoding, "user": user, "owner": owner}
            written = await self._connection.post(f"{self._path}/files/write", members)
            entries += map(paths.restore, written["data"])
        return entries

    async def read_archive(self, path: str, *, user: str | None = None) -> bytes:
        """A folder's contents as a tar. The guest chose its names: unpack it with care."""
        query = paths.named(path, user=user)
        return await self._connection.download(f"{self._path}/archive", query)

    async def write_archive(
        self, path: str, tar: bytes, *, user: str | None = None
    ) -> types.FileReport:
        """Unpacks a tar, plain or gzipped, into a folder."""
        report: types.FileReport = await self._connection.upload(
            "PUT", f"{self._path}/archive", paths.named(path, user=user), tar, protocol.TAR
        )
        return report

    async def upload(
        self,
        source: str | os.PathLike[str],
        path: str,
        *,
        exclude: Collection[str] = (),
        user: str | None = None,
    ) -> types.FileReport:
        """Streams a local file to `path`, or a local folder's contents into the folder `path`.

        `exclude` has names to leave out at any depth, such as ".git"."""
        top = Path(source)
        if top.is_dir():
            names = [exclude] if isinstance(exclude, str) else exclude
            query = paths.named(path, user=user)
            return await self._put("archive", query, protocol.TAR, lambda: local.pack(top, names))
        query = paths.named(path, user=user, mode=_octal(top.stat().st_mode & 0o777))
        return await self._put("files", query, protocol.BYTES, lambda: local.read_file(top))

    async def _put(
        self, route: str, query: protocol.Query, kind: str, read: Callable[[], Iterable[bytes]]
    ) -> types.FileReport:
        connection = self._connection
        retries = protocol.Retries(connection.max_retries)
        while True:
            request = connection.endpoint.request(
                "PUT", f"{self._path}/{route}", query, connection.timeout, _body_of(read()), kind
            )
            try:
                report: types.FileReport = await connection.answer(request, protocol.Retries(0))
            except _LocalError as error:
                raise error.args[0] from None
            except (ApiError, TransportError) as error:
                await sleep(retries.delay_after(error))
            else:
                return report

    async def download(
        self, path: str, target: str | os.PathLike[str], *, user: str | None = None
    ) -> None:
        """Streams a file to the local path `target`, or a folder's contents into that folder.

        No file is left half written, and no link that leads outside the folder is made."""
        entry = await self.stat(path, user=user)
        query = paths.named(path, user=user)
        if entry.get("target_type", entry["type"]) == "directory":
            with TemporaryFile() as archive:
                await self._get("archive", query, archive)
                archive.seek(0)
                local.unpack(archive, Path(target))
            return
        mode = entry["mode"] if entry["type"] == "file" else 0o644
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        with local.new_file(Path(target), mode, entry["modified"]) as file:
            await self._get("files", query, file)

    async def _get(self, route: str, query: protocol.Query, file: IO[bytes]) -> None:
        connection = self._connection
        retries = protocol.Retries(connection.max_retries)
        address = f"{self._path}/{route}"
        request = connection.endpoint.request("GET", address, query, connection.timeout)
        while True:
            try:
                async with aclosing(connection.attempt(request)) as body:
                    async for piece in body:
                        file.write(piece)
                return
            except (ApiError, TransportError) as error:
                await sleep(retries.delay_after(error))
                file.seek(0)
                file.truncate()
