"""A microVM that stays up for several commands that share state."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from typing import Self, Unpack

from .. import _protocol as protocol
from .. import types
from .._errors import ApiError, SbxError, TransportError
from .._result import Result, make_result
from .connection import AsyncConnection
from .execution import AsyncExecution
from .files import AsyncFiles
from .port import AsyncForward, AsyncPortConnection, open_forward, open_port, stream_path
from .runtime import alongside
from .shell import AsyncShell


class AsyncSandbox(AsyncFiles):
    """A sandbox, which stops when its `with` block ends. `info` is its last reported state."""

    def __init__(self, connection: AsyncConnection, info: types.SandboxInfo) -> None:
        self.id = info["id"]
        self.info = info
        self._connection = connection
        self._path = protocol.path_of("/v1/sandboxes", self.id)

    def __repr__(self) -> str:
        return f"<AsyncSandbox {self.id}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def refresh(self) -> types.SandboxInfo:
        info: types.SandboxInfo = await self._connection.call("GET", self._path)
        self.info = info
        return info

    async def usage(self) -> types.Usage:
        """What it uses now and has used in all. This is not activity, and does not wake it."""
        usage: types.Usage = await self._connection.call("GET", f"{self._path}/usage")
        return usage

    async def stop(self) -> None:
        self.info = await self._connection.call("DELETE", self._path)

    async def extend(self, ttl_seconds: float) -> None:
        """Makes the sandbox live for at least this long from now."""
        members = {"ttl_seconds": ttl_seconds}
        self.info = await self._connection.post(f"{self._path}/extend", members)

    async def update(self, **options: Unpack[types.UpdateOptions]) -> None:
        """Changes the limits, the metadata or the network. What is left out stays as it is."""
        self.info = await self._connection.post(f"{self._path}/update", options)

    async def pause(self, **options: Unpack[types.PauseOptions]) -> None:
        self.info = await self._connection.post(f"{self._path}/pause", options)

    async def resume(self) -> None:
        self.info = await self._connection.call("POST", f"{self._path}/resume")

    async def rollback(self, snapshot: str) -> None:
        """Goes back to the snapshot with this id. A rollback that fails loses nothing."""
        path = f"{self._path}/rollback"
        self.info = await self._connection.post(path, {"snapshot": snapshot}, creates=True)

    async def fork(self, **options: Unpack[types.ForkOptions]) -> list["AsyncSandbox"]:
        """Clones the sandbox. If one clone fails, none is kept. The caller must stop each."""
        clones = await self._connection.post(f"{self._path}/fork", options, creates=True)
        return [AsyncSandbox(self._connection, info) for info in clones["data"]]

    async def connect(self, port: int) -> AsyncPortConnection:
        """Connects to a port on the guest's loopback. If nothing listens, that is port_closed."""
        return await open_port(self._connection, stream_path(self._path, port))

    async def forward(
        self, port: int, local_port: int = 0, host: str = "127.0.0.1"
    ) -> AsyncForward:
        """Leads a local port, by default any free one, to a port in the guest."""
        return await open_forward(self._connection, stream_path(self._path, port), host, local_port)

    async def preview(self, port: int, **options: Unpack[types.PreviewOptions]) -> types.Preview:
        """Gives a port a URL. Unless it is public, the URL has a token that is shown only now."""
        members = {**options, "port": port}
        made: types.Preview = await self._connection.post(f"{self._path}/previews", members)
        return made

    async def list_previews(self) -> AsyncIterator[types.Preview]:
        async for preview in self._connection.items(f"{self._path}/previews"):
            yield preview

    async def delete_preview(self, id: str) -> None:
        """Withdraws a token, or makes a public port private again."""
        await self._connection.delete(protocol.path_of("/v1/previews", id))

    async def snapshot(self, **options: Unpack[types.SnapshotOptions]) -> types.Snapshot:
        members = {**options, "sandbox": self.id}
        made: types.Snapshot = await self._connection.post("/v1/snapshots", members, creates=True)
        return made

    async def run(self, command: Sequence[str], **options: Unpack[types.RunOptions]) -> Result:
        """Runs a program, with no shell, to its end. If this is interrupted, it is cancelled."""
        stdin = options.pop("input", None)
        members = {**options, "command": protocol.words_of(command), "stdin": bool(stdin)}
        return await self._complete("executions", members, stdin)

    async def eval(self, code: str, **options: Unpack[types.EvalOptions]) -> Result:
        """Like run, for code that runs as a notebook's cell. Its context keeps its variables."""
        return await self._complete("evals", {**options, "code": code}, None)

    async def start(
        self, command: Sequence[str], **options: Unpack[types.ExecutionOptions]
    ) -> AsyncExecution:
        return await self._start("executions", {**options, "command": protocol.words_of(command)})

    async def start_eval(self, code: str, **options: Unpack[types.EvalOptions]) -> AsyncExecution:
        return await self._start("evals", {**options, "code": code})

    async def list_contexts(self) -> AsyncIterator[types.ContextInfo]:
        async for info in self._connection.items(f"{self._path}/contexts"):
            yield info

    async def restart_context(self, name: str = "default") -> types.ContextInfo:
        """Drops a context's variables, and kills what it has started."""
        path = protocol.path_of(f"{self._path}/contexts", name)
        info: types.ContextInfo = await self._connection.call("POST", f"{path}/restart")
        return info

    async def remove_context(self, name: str) -> None:
        """Removes a context, if it exists, and kills what it has started."""
        await self._connection.delete(protocol.path_of(f"{self._path}/contexts", name))

    def shell(self, name: str = "default", *, user: str | None = None) -> AsyncShell:
        """Names a bash that keeps its folder, variables and functions. It makes no request."""
        return AsyncShell(self, name, user)

    async def list_shells(self) -> AsyncIterator[types.ShellInfo]:
        async for info in self._connection.items(f"{self._path}/shells"):
            yield info

    async def _start(self, collection: str, members: Mapping[str, object]) -> AsyncExecution:
        info = await self._connection.post(f"{self._path}/{collection}", members, creates=True)
        return AsyncExecution(self._connection, info)

    async def _complete(
        self, collection: str, members: Mapping[str, object], stdin: str | bytes | None
    ) -> Result:
        try:
            execution = await self._start(collection, {**members, "lossless": True})
        except ApiError as error:
            # Give the same result whether the sandbox ended just before the start or just after.
            if error.outcome:
                return make_result(error.outcome)
            raise
        try:
            return await (_converse(execution, stdin) if stdin else execution.wait())
        except TransportError:
            raise  # A cancel would not get through either.
        except BaseException:
            with suppress(SbxError):
                await execution.cancel()
            raise

    async def get_execution(self, id: str) -> AsyncExecution:
        path = protocol.path_of(f"{self._path}/executions", id)
        return AsyncExecution(self._connection, await self._connection.call("GET", path))

    async def list_executions(self) -> AsyncIterator[AsyncExecution]:
        async for info in self._connection.items(f"{self._path}/executions"):
            yield AsyncExecution(self._connection, info)


async def _converse(execution: AsyncExecution, stdin: str | bytes) -> Result:
    """Writes and reads concurrently, because a command may block until its output is read."""
    async with alongside(lambda: feed_input(execution, stdin)):
        return await execution.wait()


async def feed_input(execution: AsyncExecution, stdin: str | bytes) -> None:
    """Writes all of a command's input, and closes it."""
    try:
        await execution.write_stdin(stdin, close=True)
    except SbxError as error:
        if isinstance(error, ApiError) and error.outcome:
            return  # The result will say what became of the sandbox.
        # The command would wait for the rest until its timeout.
        with suppress(SbxError):
            await execution.cancel()
        raise
