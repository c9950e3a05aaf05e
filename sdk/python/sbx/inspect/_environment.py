"""The class that Inspect calls."""

import asyncio
import posixpath
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, overload

from inspect_ai._util.error import PrerequisiteError
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    sandboxenv,
)

from .. import ApiError, AsyncClient, AsyncSandbox, SbxError, TransportError
from ..types import ExecutionOptions
from ._commands import exec_result, refused_exec_result, run_command
from ._config import CONFIG_FILES, plan_of_sample, plan_of_task
from ._files import file_errors
from ._images import delete_images
from ._plan import SetupError
from ._run import Run, delete_snapshots, stop_sandboxes
from ._snapshots import Snapshots

POLLING_SECONDS = 0.25


class _Shared:
    """What the tasks of a run share. An event loop has one run at a time."""

    def __init__(self) -> None:
        try:
            self.run = Run()
        except ValueError as error:
            raise SetupError(str(error)) from None
        self.snapshots = Snapshots(self.run)
        self.tasks = 0


_shared_by_loop: dict[asyncio.AbstractEventLoop, _Shared] = {}


def _shared() -> _Shared:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        raise SetupError("the provider needs asyncio, so unset INSPECT_ASYNC_BACKEND") from None
    if loop not in _shared_by_loop:
        _shared_by_loop[loop] = _Shared()
    return _shared_by_loop[loop]


async def _release(*, keep_sandboxes: bool) -> None:
    """Ends the run with its last task."""
    loop = asyncio.get_running_loop()
    if shared := _shared_by_loop.get(loop):
        shared.tasks -= 1
        if shared.tasks <= 0:
            del _shared_by_loop[loop]
            await shared.run.close(keep_sandboxes=keep_sandboxes)


@contextmanager
def _explained(config: SandboxEnvironmentConfigType | None) -> Iterator[None]:
    """Names the configuration that failed, and says what to do about a missing key or API."""
    try:
        yield
    except (SetupError, SbxError, OSError) as error:
        text = f"sbx: {config}: {error}" if isinstance(config, str) else f"sbx: {error}"
        if isinstance(error, ApiError) and error.code == "unauthorized":
            text += "\nMake a key with: export SBX_API_KEY=$(sudo sbxctl key create)"
        if isinstance(error, TransportError):
            text += "\nThe local socket is for the group sbx. SBX_API_URL names another host."
        raise PrerequisiteError(text, markup=False) from None


def _refuse_null_bytes(*texts: str) -> None:
    """Inspect knows this text from Python's own functions, and then tells the model."""
    if any("\0" in text for text in texts):
        raise ValueError("embedded null byte")


@sandboxenv(name="sbx")
class SbxSandboxEnvironment(SandboxEnvironment):
    """One sample's microVM. `sandbox` gives the rest of the SDK, such as ports and forks."""

    def __init__(self, sandbox: AsyncSandbox, working_dir: str) -> None:
        super().__init__()
        self.sandbox = sandbox
        self._working_dir = working_dir

    @classmethod
    def config_files(cls) -> list[str]:
        return list(CONFIG_FILES)

    def default_polling_interval(self) -> float:
        return POLLING_SECONDS

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        with _explained(config):
            plan = plan_of_task(config)
            shared = _shared()
            shared.tasks += 1
            try:
                await shared.run.check_access()
                if plan:
                    await shared.snapshots.prepare(plan)
            except BaseException:
                # Inspect calls no task_cleanup for a task_init that failed.
                with suppress(SbxError):
                    await _release(keep_sandboxes=False)
                raise

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        labels = {"inspect.task": task_name, "inspect.sample": metadata.get("__sample_id__", "")}
        with _explained(config):
            plan = plan_of_sample(config, metadata)
            box, working_dir = await _shared().snapshots.start(plan, labels)
        return {plan.service: cls(box, working_dir)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        # Even an interrupted sample's sandbox goes at once, because others may wait for its room.
        for environment in environments.values():
            await _shared().run.stop(environment.as_type(cls).sandbox)

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        await _release(keep_sandboxes=not cleanup)

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        with _explained(None):
            async with AsyncClient() as client:
                removed = await stop_sandboxes(client, id)
                removed += await delete_snapshots(client, id)
                if id is None:
                    removed += await delete_images(client)
            if id is not None and not removed:
                raise SetupError(f"Inspect has left no sandbox or run with the id {id}")
        for each in removed:
            print(f"Removed {each}.")

    def _resolve(self, path: str) -> str:
        _refuse_null_bytes(path)
        return posixpath.join(self._working_dir, path)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """Never repeats a command that timed out, and takes none of Inspect's local processes."""
        _refuse_null_bytes(*cmd, *(env or {}).values())
        options: ExecutionOptions = {"cwd": self._resolve(cwd) if cwd else self._working_dir}
        if env:
            options["env"] = env
        if user:
            options["user"] = user
        if timeout:
            options["timeout_seconds"] = timeout
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        try:
            result = await run_command(self.sandbox, cmd, limit, input, **options)
        except ApiError as error:
            return refused_exec_result(error)
        return exec_result(result, cmd[0])

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        path = self._resolve(file)
        async with file_errors(self.sandbox, path, file, user):
            await self.sandbox.write_file(path, contents, user=user)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        path = self._resolve(file)
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        async with file_errors(self.sandbox, path, file, user):
            data = await self.sandbox.read_file(path, length=limit + 1, user=user)
        if len(data) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        """Gives a command for the sandbox's host. Only root there can enter a key's sandbox."""
        try:
            state = (await self.sandbox.refresh())["state"]
        except SbxError as error:
            raise ConnectionError(str(error)) from error
        if state != "running":
            raise ConnectionError(f"the sandbox {self.sandbox.id} is {state}")
        words = ["sudo", "sbxctl", "exec", "--tty", "--cwd", self._working_dir]
        words += ["--user", user] if user else []
        words += [self.sandbox.id, "--", "bash", "-l"]
        return SandboxConnection(type="sbx", command=shlex.join(words))
