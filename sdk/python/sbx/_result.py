"""How a program ended, and what it wrote."""

from base64 import b64decode
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from ._errors import SbxError
from .types import ExecutionInfo, Outcome, Status, TaskInfo, Traceback

NOT_AT_FAULT = "the program is not at fault"


@dataclass(frozen=True)
class Chunk:
    """A piece of output. `dropped` bytes before it were no longer kept."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    offset: int
    dropped: int


@dataclass(frozen=True, kw_only=True)
class Result:
    """The ending of a command, an eval or a task. sbx(7) has the statuses and their reasons.

    Output and values may hold a secret, so they are left out of the repr.
    """

    status: Status
    reason: str | None
    message: str | None
    exit_code: int | None
    signal: int | None
    stdout_bytes: bytes = field(default=b"", repr=False)
    stderr_bytes: bytes = field(default=b"", repr=False)
    truncated: bool = False
    """Whether the start of a stream is missing."""
    hint: str | None = None
    # The figures differ from run to run, so == leaves them out.
    duration_seconds: float | None = field(default=None, compare=False)
    """A task's includes the start of its sandbox."""
    cpu_seconds: float | None = field(default=None, compare=False)
    memory_peak_bytes: int | None = field(default=None, compare=False)
    state_lost: bool = False
    """For a call to a shell: whether its folder, variables and functions were lost."""
    value: str | None = field(default=None, repr=False)
    """The repr() of an eval's last expression. Only an eval has the fields from here on."""
    traceback: Traceback | None = field(default=None, repr=False)
    figures: tuple[bytes, ...] = field(default=(), repr=False)
    """As PNG."""
    variables_kept: bool = False
    outputs: tuple[dict[str, Any], ...] = field(default=(), repr=False)
    """What the code displayed, in order, each from MIME type to content. See sbx.eval(7)."""
    main_output: int | None = None
    """The index of the last expression's output."""
    execution_count: int | None = None

    @property
    def stdout(self) -> str:
        """Bytes that are not UTF-8 are replaced by U+FFFD."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    def check(self) -> Self:
        """Returns this if the program exited, with whatever code. Raises an OutcomeError if not."""
        if self.status != "exited":
            raise _ERRORS.get(self.status, OutcomeError)(self)
        return self

    def check_success(self) -> Self:
        """Like check, and also raises an ExitCodeError unless the exit code is 0."""
        if self.check().exit_code != 0:
            raise ExitCodeError(self)
        return self


class OutcomeError(SbxError):
    """The program did not end as the check asked. An unknown status has no subclass."""

    _summary = "the program did not exit"

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        ending = ", ".join(filter(None, [self.result.status, self.result.reason]))
        return ": ".join(filter(None, [f"{self._summary} ({ending})", self.result.message]))


class ExitCodeError(OutcomeError):
    _summary = "the program did not succeed"


class TimedOutError(OutcomeError):
    _summary = "the program ran past its timeout"


class OutOfMemoryError(OutcomeError):
    _summary = "the program ran out of memory"


class FailedError(OutcomeError):
    _summary = "the program never started"


class AbortedError(OutcomeError):
    _summary = f"the run was cancelled; {NOT_AT_FAULT}"


class VanishedError(OutcomeError):
    _summary = f"the sandbox was taken away; {NOT_AT_FAULT}"


_ERRORS: dict[str, type[OutcomeError]] = {
    "timed_out": TimedOutError,
    "out_of_memory": OutOfMemoryError,
    "failed": FailedError,
    "aborted": AbortedError,
    "vanished": VanishedError,
}


def make_result(
    outcome: Outcome,
    stdout: bytes = b"",
    stderr: bytes = b"",
    truncated: bool = False,
    *,
    hint: str | None = None,
    execution: ExecutionInfo | None = None,
) -> Result:
    report = execution.get("eval") if execution else None
    figures = (figure["png_base64"] for figure in (report["figures"] if report else ()))
    return Result(
        status=outcome["status"],
        reason=outcome["reason"],
        message=outcome["message"],
        exit_code=outcome["exit_code"],
        signal=outcome["signal"],
        stdout_bytes=stdout,
        stderr_bytes=stderr,
        truncated=truncated,
        hint=execution.get("hint") if execution else hint,
        duration_seconds=execution.get("duration_seconds") if execution else None,
        cpu_seconds=execution.get("cpu_seconds") if execution else None,
        memory_peak_bytes=execution.get("memory_peak_bytes") if execution else None,
        state_lost=execution.get("state_lost", False) if execution else False,
        value=report["value"] if report else None,
        traceback=report.get("traceback") if report else None,
        figures=tuple(b64decode(figure) for figure in figures if figure),
        variables_kept=report["variables_kept"] if report else False,
        outputs=tuple(report.get("outputs", ())) if report else (),
        main_output=report.get("main_output") if report else None,
        execution_count=report.get("execution_count") if report else None,
    )


def task_result(task: TaskInfo) -> Result:
    result = _ending_of_task(task)
    if "started" not in task or "finished" not in task:
        return result
    return replace(result, duration_seconds=task["finished"] - task["started"])


def _ending_of_task(task: TaskInfo) -> Result:
    output = task.get("output")
    if not output:
        return make_result(task["outcome"], hint=task.get("hint"))
    stdout = b64decode(output.get("stdout_base64", "")) or output["stdout"].encode()
    stderr = b64decode(output.get("stderr_base64", "")) or output["stderr"].encode()
    return make_result(task["outcome"], stdout, stderr, output["truncated"], hint=task.get("hint"))


class Tail:
    """The last `limit` bytes of a stream. The guest decides how much it writes."""

    def __init__(self, limit: int) -> None:
        self.data = bytearray()
        self.truncated = False
        self.end = 0
        self._limit = limit

    def add(self, chunk: Chunk) -> None:
        if chunk.dropped:
            self.data.clear()
        self.data += chunk.data
        self.end = chunk.offset + len(chunk.data)
        self.truncated |= chunk.dropped > 0 or len(self.data) > self._limit
        del self.data[: -self._limit]
