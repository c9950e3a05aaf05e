"""One command in a sandbox."""

import math
import time
from base64 import b64decode
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal

from .. import _protocol as protocol
from .._errors import ApiError, TransportError
from .._result import Chunk, Result, Tail, make_result
from .._text import LineReader, Text, TextReader
from ..types import ExecutionInfo, InputState, StreamEvent
from .connection import AsyncConnection
from .runtime import Lock, sleep

INPUT_PIECE_BYTES = 1 << 20
# A stream that lasted this long counts as working, even if the command wrote nothing.
STEADY_SECONDS = 10
LONGEST_WAIT_SECONDS = 300


class AsyncExecution:
    """A command, a call to a shell or an eval. It runs whether or not its output is read."""

    def __init__(self, connection: AsyncConnection, info: ExecutionInfo) -> None:
        self.id = info["id"]
        self.info = info
        self._connection = connection
        sandbox = protocol.path_of("/v1/sandboxes", info["sandbox"])
        self._path = protocol.path_of(f"{sandbox}/executions", self.id)
        self._writing = Lock()
        # What a wait had read when it timed out. The host may no longer have that output.
        self._read_so_far: dict[str, Tail] = {}

    def __repr__(self) -> str:
        return f"<AsyncExecution {self.id} of {self.info['sandbox']}>"

    @property
    def pid(self) -> int | None:
        """In the guest. It is None if the program never started."""
        return self.info.get("pid")

    async def refresh(self) -> ExecutionInfo:
        info: ExecutionInfo = await self._connection.call("GET", self._path)
        self.info = info
        return info

    async def stream(
        self, *, stdout_offset: int = 0, stderr_offset: int = 0, timeout_seconds: float = math.inf
    ) -> AsyncGenerator[Chunk, None]:
        """Yields the output, and reconnects if need be. Afterwards, `info` has the outcome.

        A timeout raises TimeoutError, and the execution goes on."""
        offsets = {"stdout_offset": stdout_offset or None, "stderr_offset": stderr_offset or None}
        async with aclosing(self._follow(dict(offsets), timeout_seconds)) as events:
            async for event in events:
                if isinstance(event, Chunk):
                    yield event

    async def stream_outputs(
        self, *, offset: int = 0, timeout_seconds: float = math.inf
    ) -> AsyncGenerator[dict[str, Any], None]:
        """Like stream, but yields an eval's outputs as they are made, after skipping `offset`."""
        async with aclosing(self._follow({"outputs_offset": offset}, timeout_seconds)) as events:
            async for event in events:
                if not isinstance(event, Chunk):
                    yield event["output"]

    async def _follow(
        self, query: dict[str, str | float | None], timeout_seconds: float
    ) -> AsyncGenerator[Chunk | StreamEvent, None]:
        deadline = time.monotonic() + timeout_seconds
        retries = protocol.Retries(self._connection.max_retries)
        ended = False
        while not ended:
            if deadline < math.inf:
                left = max(deadline - time.monotonic(), 0)
                query["wait_seconds"] = f"{min(left + 0.001, LONGEST_WAIT_SECONDS):.3f}"
            request = self._connection.endpoint.request(
                "GET", f"{self._path}/stream", query, protocol.STREAM_SILENCE_SECONDS
            )
            parser, begun = protocol.EventParser(), time.monotonic()
            try:
                # The reply is read to its very end, so that its connection can be used again.
                async with aclosing(self._connection.attempt(request)) as body:
                    async for piece in body:
                        if time.monotonic() - begun > STEADY_SECONDS:
                            retries.count = 0
                        for event in parser.feed(piece):
                            kind = event["type"]
                            if kind == "end":
                                self.info, ended = event["execution"], True
                            elif kind in ("stdout", "stderr"):
                                data = b64decode(event.get("data_base64", ""))
                                query[f"{kind}_offset"] = event["offset"] + len(data)
                                retries.count = 0
                                yield Chunk(kind, data, event["offset"], event.get("dropped", 0))
                            elif kind == "output":
                                query["outputs_offset"] = event["offset"] + 1
                                retries.count = 0
                                yield event
                if not ended and time.monotonic() >= deadline:
                    raise TimeoutError(f"{self.id} is still running")
                if not ended:
                    raise TransportError("the stream stopped before the execution's end")
            except (ApiError, TransportError) as error:
                if not ended:
                    await sleep(retries.delay_after(error))

    def stream_text(self) -> AsyncGenerator[Text, None]:
        """Like stream, but yields text, and never half of a character."""
        return self._read(TextReader)

    def stream_lines(self) -> AsyncGenerator[Text, None]:
        """Like stream, but yields each line without its end."""
        return self._read(LineReader)

    async def _read(self, kind: type[TextReader]) -> AsyncGenerator[Text, None]:
        readers = {"stdout": kind("stdout"), "stderr": kind("stderr")}
        async with aclosing(self.stream()) as chunks:
            async for chunk in chunks:
                for text in readers[chunk.stream].feed(chunk):
                    yield text
        for reader in readers.values():
            for text in reader.finish():
                yield text

    async def wait(self, *, timeout_seconds: float = math.inf) -> Result:
        """Waits until the execution ends, and returns the output that was kept.

        A timeout raises TimeoutError. The execution goes on, and can be waited for again."""
        earlier, self._read_so_far = self._read_so_far, {}
        stdout = earlier.get("stdout") or Tail(self._connection.max_bytes)
        stderr = earlier.get("stderr") or Tail(self._connection.max_bytes)
        stream = self.stream(
            stdout_offset=stdout.end, stderr_offset=stderr.end, timeout_seconds=timeout_seconds
        )
        try:
            async with aclosing(stream) as chunks:
                async for chunk in chunks:
                    (stdout if chunk.stream == "stdout" else stderr).add(chunk)
            outcome = self.info["outcome"]
        except TimeoutError:
            self._read_so_far = {"stdout": stdout, "stderr": stderr}
            raise
        except ApiError as error:
            if not error.outcome:
                raise
            outcome = error.outcome
        truncated = stdout.truncated or stderr.truncated
        return make_result(
            outcome, bytes(stdout.data), bytes(stderr.data), truncated, execution=self.info
        )

    async def write_stdin(self, data: str | bytes, *, close: bool = False) -> InputState:
        """Appends input, and blocks until the command takes it. Only one client may write."""
        whole = protocol.bytes_of(data)
        async with self._writing:
            # Each piece carries its offset, so that a retry cannot write it twice.
            state = await self._write(b"", None, False)
            start, sent = state["received"], 0
            while state["open"]:
                piece = whole[sent : sent + INPUT_PIECE_BYTES]
                is_last = sent + len(piece) == len(whole)
                state = await self._write(piece, start + sent, close and is_last)
                sent += len(piece)
                if is_last:
                    break
            return state

    async def _write(self, piece: bytes, offset: int | None, close: bool) -> InputState:
        query = {"offset": offset, "close": "true" if close else None}
        state: InputState = await self._connection.upload(
            "POST", f"{self._path}/stdin", query, piece, protocol.BYTES
        )
        return state

    async def close_stdin(self) -> InputState:
        return await self.write_stdin(b"", close=True)

    async def resize(self, rows: int, columns: int) -> None:
        await self._connection.post(f"{self._path}/resize", {"rows": rows, "columns": columns})

    async def kill(
        self, signal: str | int = "TERM", *, whom: Literal["all", "main"] = "all"
    ) -> None:
        """Sends a signal to each of its processes or to the first, and does not wait."""
        members = {"signal": signal if isinstance(signal, str) else f"{signal:d}", "whom": whom}
        self.info = await self._connection.post(f"{self._path}/signal", members, creates=True)

    async def cancel(self) -> None:
        """Kills the execution and every process that it started, unless it has ended."""
        self.info = await self._connection.call("POST", f"{self._path}/cancel")
