"""A bash in a sandbox that keeps its state from one call to the next."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self, Unpack

from .. import types
from .._errors import ApiError
from .._result import Result
from .execution import AsyncExecution

if TYPE_CHECKING:
    from .sandbox import AsyncSandbox


class AsyncShell:
    """A kept shell. It starts at its first call, and is closed when its `with` block ends."""

    def __init__(self, sandbox: "AsyncSandbox", name: str, user: str | None) -> None:
        if not re.fullmatch("[A-Za-z0-9_.-]{1,64}", name) or name in (".", ".."):
            raise ValueError("a shell's name has 1 to 64 letters, digits, '_', '.' or '-'")
        self.name = name
        self._sandbox = sandbox
        self._defaults = {} if user is None else {"user": user}

    def __repr__(self) -> str:
        return f"<AsyncShell {self.name} of {self._sandbox.id}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.close()
        except ApiError as error:
            # The results of the calls have said what became of the sandbox.
            if not error.outcome:
                raise

    def _members(self, text: str, options: Mapping[str, object]) -> dict[str, object]:
        return {**self._defaults, **options, "text": text}

    async def run(self, text: str, **options: Unpack[types.ShellRunOptions]) -> Result:
        """Runs the text to its end, after any earlier call. See the result's `state_lost`."""
        stdin = options.pop("input", None)
        members = self._members(text, options) | {"stdin": bool(stdin)}
        return await self._sandbox._complete(f"shells/{self.name}/calls", members, stdin)

    async def start(self, text: str, **options: Unpack[types.ShellCallOptions]) -> AsyncExecution:
        """Waits for any earlier call to end, but not for this one."""
        return await self._sandbox._start(f"shells/{self.name}/calls", self._members(text, options))

    async def close(self) -> None:
        """Kills the shell and its background jobs. A later call starts a new one."""
        await self._sandbox._connection.delete(f"{self._sandbox._path}/shells/{self.name}")
