"""Runs a command, and words its ending as Inspect expects."""

import errno
from contextlib import aclosing, suppress
from typing import Unpack

import anyio
from inspect_ai.util import (
    ExecResult,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)

from .. import ApiError, AsyncExecution, AsyncSandbox, Result, SbxError
from .._async.runtime import alongside
from .._async.sandbox import feed_input
from .._result import Tail, make_result
from ..types import ExecutionOptions

CANCEL_SECONDS = 30
# These codes are a shell's, and sbxctl has them too.
NOT_STARTED = 126
EXIT_CODES = {"not_found": 127, "aborted": 130, "out_of_memory": 137}


async def run_command(
    box: AsyncSandbox,
    command: list[str],
    limit: int,
    data: str | bytes | None = None,
    **options: Unpack[ExecutionOptions],
) -> Result:
    """Like AsyncSandbox.run(), but keeps only the last `limit` bytes of each stream.

    Inspect cancels with anyio, which would also interrupt the request that ends the command."""
    options["lossless"] = True
    options["stdin"] = bool(data)
    await anyio.lowlevel.checkpoint()
    try:
        with anyio.CancelScope(shield=True):
            execution = await box.start(command, **options)
        try:
            if not data:
                return await _collect(execution, limit)
            async with alongside(lambda: feed_input(execution, data)):
                return await _collect(execution, limit)
        except BaseException:
            with anyio.move_on_after(CANCEL_SECONDS, shield=True), suppress(SbxError):
                await execution.cancel()
            raise
    except ApiError as error:
        if error.outcome:
            return make_result(error.outcome)
        raise


async def _collect(execution: AsyncExecution, limit: int) -> Result:
    tails = {"stdout": Tail(limit), "stderr": Tail(limit)}
    async with aclosing(execution.stream()) as chunks:
        async for chunk in chunks:
            tails[chunk.stream].add(chunk)
    stdout, stderr = (_from_whole_character(tail) for tail in tails.values())
    return make_result(execution.info["outcome"], stdout, stderr)


def _from_whole_character(tail: Tail) -> bytes:
    """Half a character would grow when it is replaced, and so pass the limit."""
    data = bytes(tail.data)
    return data[:3].lstrip(bytes(range(0x80, 0xC0))) + data[3:] if tail.truncated else data


def exec_result(result: Result, program: str) -> ExecResult[str]:
    """Raises the error that Inspect has for the ending, if it has one."""
    message = result.message or result.status
    if result.exit_code is not None:
        return ExecResult(result.exit_code == 0, result.exit_code, result.stdout, result.stderr)
    if result.status == "timed_out":
        output = result.stdout + result.stderr
        raise SandboxTimeoutError(message, output or None, reason="command")
    if result.status == "vanished" or result.reason in ("no_resources", "no_broker"):
        raise SandboxUnavailableError(message)
    if result.reason == "not_executable":
        raise PermissionError(errno.EACCES, "Permission denied", program)
    if result.reason == "unknown_user":
        raise SandboxUserUnsupportedError(message)
    code = EXIT_CODES.get(result.reason or result.status, NOT_STARTED)
    return ExecResult(False, code, result.stdout, f"{result.stderr}{message}\n")


def refused_exec_result(error: ApiError) -> ExecResult[str]:
    """A model may write a command that is too long. That must not end its sample."""
    if error.param == "user" or error.code == "unknown_user":
        raise SandboxUserUnsupportedError(error.message) from error
    if error.code in ("bad_request", "too_large"):
        return ExecResult(False, NOT_STARTED, "", f"{error.message}\n")
    if error.code in ("no_resources", "no_sandbox"):
        raise SandboxUnavailableError(error.message) from error
    raise error
