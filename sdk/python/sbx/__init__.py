"""A client for sbx, which runs untrusted code in jailed microVMs."""

from . import types
from ._async.client import AsyncClient
from ._async.execution import AsyncExecution
from ._async.port import AsyncForward, AsyncPortConnection
from ._async.sandbox import AsyncSandbox
from ._async.shell import AsyncShell
from ._async.task import AsyncTask
from ._async.volume import AsyncVolume
from ._async.watcher import AsyncWatcher
from ._errors import ApiError, SbxError, TooLargeError, TransportError
from ._result import (
    AbortedError,
    Chunk,
    ExitCodeError,
    FailedError,
    OutcomeError,
    OutOfMemoryError,
    Result,
    TimedOutError,
    VanishedError,
)
from ._sync.client import Client
from ._sync.execution import Execution
from ._sync.port import Forward, PortConnection
from ._sync.sandbox import Sandbox
from ._sync.shell import Shell
from ._sync.task import Task
from ._sync.volume import Volume
from ._sync.watcher import Watcher
from ._text import Text

__all__ = [
    "AbortedError",
    "ApiError",
    "AsyncClient",
    "AsyncExecution",
    "AsyncForward",
    "AsyncPortConnection",
    "AsyncSandbox",
    "AsyncShell",
    "AsyncTask",
    "AsyncVolume",
    "AsyncWatcher",
    "Chunk",
    "Client",
    "Execution",
    "ExitCodeError",
    "FailedError",
    "Forward",
    "OutOfMemoryError",
    "OutcomeError",
    "PortConnection",
    "Result",
    "Sandbox",
    "SbxError",
    "Shell",
    "Task",
    "Text",
    "TimedOutError",
    "TooLargeError",
    "TransportError",
    "VanishedError",
    "Volume",
    "Watcher",
    "types",
]
