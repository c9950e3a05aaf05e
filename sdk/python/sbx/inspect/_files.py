"""Turns the API's refusal of a read or a write into the error that Python's open() would raise."""

import errno
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from inspect_ai.util import SandboxUnavailableError, SandboxUserUnsupportedError

from .. import ApiError, AsyncSandbox

# Inspect's machine may number its errors differently from the guest, so they go by name.
ERRNO_BY_NAME = {name: number for number, name in errno.errorcode.items()}


@asynccontextmanager
async def file_errors(
    box: AsyncSandbox, path: str, shown: str, user: str | None
) -> AsyncIterator[None]:
    """`shown` is the path as the caller wrote it."""
    try:
        yield
    except ApiError as error:
        raise await _translate(error, box, path, shown, user) from None


def _os_error(number: int, shown: str) -> OSError:
    return OSError(number, os.strerror(number), shown)


async def _translate(
    error: ApiError, box: AsyncSandbox, path: str, shown: str, user: str | None
) -> Exception:
    if error.outcome or error.code == "no_sandbox":
        return SandboxUnavailableError(error.message)
    if error.param == "user" or error.code == "unknown_user":
        return SandboxUserUnsupportedError(error.message)
    if error.errno in ERRNO_BY_NAME:
        return _os_error(ERRNO_BY_NAME[error.errno], shown)
    if error.code not in ("bad_request", "copy_failed"):
        return error

    # These two codes have several causes, which stat tells apart.
    try:
        entry = await box.stat(path, user=user)
    except ApiError as cause:
        if cause.code == "unknown_user":
            return SandboxUserUnsupportedError(cause.message)
    else:
        if entry.get("target_type", entry["type"]) == "directory":
            return _os_error(errno.EISDIR, shown)
    return OSError(errno.EINVAL if error.code == "bad_request" else errno.EIO, error.message, shown)
