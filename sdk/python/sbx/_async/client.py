"""The client, from which sandboxes and tasks are created."""

import json
import os
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Self, Unpack

from .. import types
from .._protocol import Endpoint, path_of, path_of_alias, path_of_image, path_of_volume, words_of
from .build import build_image
from .connection import AsyncConnection
from .sandbox import AsyncSandbox
from .task import AsyncTask
from .volume import AsyncVolume, create_volume


class AsyncClient:
    """A client of one sbx-api. Calls may overlap, and lists fetch their pages as needed.

    api_key: SBX_API_KEY by default.
    url: unix:/PATH, http://... or https://...; SBX_API_URL, or else unix:/run/sbx/api.sock.
    ca_file: the authorities to trust in place of the system's; SBX_API_CA_FILE by default.
    timeout_seconds: how long the API may be silent. A first sandbox can take minutes.
    max_retries: how often a request is sent again, if that may help.
    max_bytes: the largest file or archive that is read, and how much of a stream a result keeps.
    """

    def __init__(
        self,
        *,
        api_key: str | None = None,
        url: str | None = None,
        ca_file: str | None = None,
        timeout_seconds: float = 600,
        max_retries: int = 8,
        max_bytes: int = 256 << 20,
    ) -> None:
        if not (timeout_seconds > 0 and max_bytes > 0 and max_retries >= 0):
            raise ValueError("timeout_seconds and max_bytes start above 0, and max_retries at 0")
        endpoint = Endpoint(url, api_key, ca_file)
        self._connection = AsyncConnection(endpoint, timeout_seconds, max_retries, max_bytes)

    def __repr__(self) -> str:
        return f"<AsyncClient of {self._connection.endpoint.url}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Closes its connections. Sandboxes and tasks keep running."""
        await self._connection.aclose()

    async def create_sandbox(self, **options: Unpack[types.SandboxOptions]) -> AsyncSandbox:
        info = await self._connection.post("/v1/sandboxes", options, creates=True)
        return AsyncSandbox(self._connection, info)

    async def get_or_create_sandbox(
        self, alias: str, **options: Unpack[types.SandboxOptions]
    ) -> AsyncSandbox:
        """The running or paused sandbox with this alias, or else a new one with these options.

        Its info["existed"] is False for exactly one of the callers that race.
        """
        info = await self._connection.post(path_of_alias(alias), options, creates=True)
        return AsyncSandbox(self._connection, info)

    async def find_sandbox(self, alias: str) -> AsyncSandbox:
        """The running or paused sandbox with this alias."""
        info = await self._connection.call("GET", path_of_alias(alias))
        return AsyncSandbox(self._connection, info)

    async def get_sandbox(self, id: str) -> AsyncSandbox:
        info = await self._connection.call("GET", path_of("/v1/sandboxes", id))
        return AsyncSandbox(self._connection, info)

    async def list_sandboxes(
        self,
        *,
        metadata: Mapping[str, str] | None = None,
        state: str | None = None,
        image: str | None = None,
        created_after: float | None = None,
    ) -> AsyncIterator[AsyncSandbox]:
        """Those that have not ended and that match every filter, newest first."""
        query = {
            "metadata": json.dumps(dict(metadata), ensure_ascii=False) if metadata else None,
            "state": state,
            "image": image,
            "created_after": None if created_after is None else str(created_after),
        }
        async for info in self._connection.items("/v1/sandboxes", query):
            yield AsyncSandbox(self._connection, info)

    async def get_snapshot(self, id: str) -> types.Snapshot:
        found: types.Snapshot = await self._connection.call("GET", path_of("/v1/snapshots", id))
        return found

    def list_snapshots(self) -> AsyncIterator[types.Snapshot]:
        return self._connection.items("/v1/snapshots")

    async def delete_snapshot(self, id: str) -> None:
        await self._connection.delete(path_of("/v1/snapshots", id))

    async def create_volume(
        self,
        name: str,
        source: str | os.PathLike[str] | bytes | None = None,
        *,
        exclude: Collection[str] = (),
        **options: Unpack[types.VolumeOptions],
    ) -> AsyncVolume:
        """Makes a volume. If its source cannot be copied in, it is removed again.

        source: the path of a folder or of a tar, or a tar's bytes. A tar may be gzipped.
        exclude: names in a folder that are not sent, at any depth, such as ".git"."""
        content = source if source is None or isinstance(source, bytes) else Path(source)
        return await create_volume(self._connection, {**options, "name": name}, content, exclude)

    async def get_volume(self, volume: str) -> AsyncVolume:
        """One of your volumes, by its name or id."""
        info = await self._connection.call("GET", path_of_volume(volume))
        return AsyncVolume(self._connection, info)

    async def list_volumes(self) -> AsyncIterator[AsyncVolume]:
        async for info in self._connection.items("/v1/volumes"):
            yield AsyncVolume(self._connection, info)

    async def create_task(
        self, command: Sequence[str], **options: Unpack[types.TaskOptions]
    ) -> AsyncTask:
        """Queues a task. Bytes that are given for a member named *_base64 are encoded."""
        members = {**options, "command": words_of(command)}
        info = await self._connection.post("/v1/tasks", members, creates=True)
        return AsyncTask(self._connection, info)

    async def get_task(self, id: str) -> AsyncTask:
        info = await self._connection.call("GET", path_of("/v1/tasks", id))
        return AsyncTask(self._connection, info)

    async def list_tasks(self, *, state: types.TaskState | None = None) -> AsyncIterator[AsyncTask]:
        async for info in self._connection.items("/v1/tasks", {"state": state}):
            yield AsyncTask(self._connection, info)

    def list_images(self) -> AsyncIterator[types.Image]:
        return self._connection.items("/v1/images")

    async def build_image(
        self,
        name: str,
        context: str | os.PathLike[str] | bytes | None = None,
        *,
        exclude: Collection[str] = (),
        on_log: Callable[[str], object] | None = None,
        **options: Unpack[types.BuildOptions],
    ) -> types.Image:
        """Builds an image from a Dockerfile. The key needs the right `build`.

        context: the path of a folder or of a tar, or a tar's bytes. A tar may be gzipped.
        exclude: names that are not sent, at any depth, such as ".git".
        on_log: is given each line of the log as it is made.

        A failed step raises an ApiError with the code build_failed, its `line` and its `output`."""
        source = context if context is None or isinstance(context, bytes) else Path(context)
        names = [exclude] if isinstance(exclude, str) else exclude
        return await build_image(self._connection, {**options, "name": name}, source, names, on_log)

    async def get_image(self, image: str) -> types.Image:
        """One of your own images, by its name or id."""
        found: types.Image = await self._connection.call("GET", path_of_image(image))
        return found

    async def tag_image(self, image: str, name: str) -> types.Image:
        """Gives an image one more name, which any other image then loses."""
        path = f"{path_of_image(image)}/tag"
        tagged: types.Image = await self._connection.post(path, {"name": name})
        return tagged

    async def warm_image(self, image: str, **options: Unpack[types.WarmOptions]) -> types.Image:
        """Saves the image's started guest anew, as is needed after an upgrade of the host."""
        warmed: types.Image = await self._connection.post(f"{path_of_image(image)}/warm", options)
        return warmed

    async def delete_image(self, image: str) -> None:
        """Removes a name, or by its id an image. An image goes with its last name."""
        await self._connection.delete(path_of_image(image))

    async def storage(self) -> types.Storage:
        """How much the key's tenant keeps on the host, and its limit."""
        storage: types.Storage = await self._connection.call("GET", "/v1/storage")
        return storage

    async def health(self) -> types.Health:
        health: types.Health = await self._connection.call("GET", "/v1/health")
        return health
