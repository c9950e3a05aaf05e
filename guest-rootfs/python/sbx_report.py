"""Writes the report on a call: a line for each output as it is made, and a summary at the end.

The host drops a line that breaks one of its limits (lib/wire/report.h). So this module keeps within
them, and says on standard error what it has left out.
"""

import base64
import contextlib
import fcntl
import json
import math
import os
import re
import sys
import termios
import threading
import time
import traceback
from collections.abc import Mapping
from typing import Any

TEXT_MAX = 1 << 20
FRAMES_MAX = 200
FIGURES_MAX = 32
OUTPUTS_MAX = 1000
TYPES_MAX = 32
# This holds 32M of images in base64.
OUTPUT_BYTES_MAX = 43 << 20
OUTPUT_VALUES_MAX = 90_000
REPORT_VALUES_MAX = 200_000
DEPTH_MAX = 48
INTEGER_MAX = (1 << 63) - 1
MIME_TYPE = re.compile(r"[A-Za-z0-9][\w.+-]{0,59}/[A-Za-z0-9][\w.+-]{0,59}", re.ASCII)
BASE64_TYPES = ("image/png", "image/jpeg", "application/pdf")
# A slow reader delays the code by this much for each output, and may then see another order.
DRAIN_SECONDS = 0.25
DRAIN_POLL_SECONDS = 0.0005

# An object from MIME type to content.
Bundle = Mapping[str, Any]


class TooLargeError(Exception):
    pass


def _escape(text: str) -> str:
    """Escapes lone surrogates, which the host's JSON parser refuses."""
    return text.encode(errors="backslashreplace").decode()


def cut(text: str, limit: int = TEXT_MAX) -> str:
    if len(text) > limit:
        text = f"{text[:limit]}... ({len(text)} characters)"
    return _escape(text)


def _is_own_file(path: str) -> bool:
    return os.path.dirname(path) == os.path.dirname(__file__)


def describe_error(error: BaseException) -> dict[str, Any]:
    """Describes an exception, and leaves out the stack frames of the interpreter and of IPython."""
    summary = traceback.TracebackException.from_exception(error, limit=-FRAMES_MAX)
    summary.stack[:] = [
        frame
        for frame in summary.stack
        if not _is_own_file(frame.filename) and "/IPython/core/" not in frame.filename
    ]
    places = [(frame.filename, frame.lineno, frame.name, frame.line) for frame in summary.stack]
    if isinstance(error, SyntaxError):
        # The code never ran, so no frame points at the faulty line.
        places.append((str(error.filename), error.lineno, "<module>", (error.text or "").strip()))
    return {
        "type": type(error).__name__,
        "message": cut(str(summary)),
        "frames": [
            {"file": cut(file), "line": line, "function": function, "code": cut(code or "")}
            for file, line, function, code in places
        ],
        "text": cut("".join(summary.format())),
    }


def _plain_scalar(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return value if abs(value) <= INTEGER_MAX else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if hasattr(value, "isoformat"):
        return _escape(value.isoformat())
    return _escape(str(value))


class JsonCopier:
    """Copies data into what JSON can hold, and counts its values as the host does."""

    def __init__(self, values_max: int) -> None:
        self.values = 0
        self.values_max = values_max

    def copy(self, value: Any, depth: int = 0) -> Any:
        if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
            value = value.tolist()
        is_container = isinstance(value, (dict, list, tuple))
        self.values += 2 if is_container and not value else 1
        if self.values > self.values_max or depth > DEPTH_MAX:
            raise TooLargeError
        if isinstance(value, dict):
            return {
                _escape(str(key)).replace("\0", "\\x00"): self.copy(member, depth + 1)
                for key, member in value.items()
            }
        if is_container:
            return [self.copy(item, depth + 1) for item in value]
        return _plain_scalar(value)


def _text_content(mime_type: str, content: Any) -> str:
    if isinstance(content, bytes):
        is_text = mime_type.startswith("text/") or mime_type.endswith("+xml")
        return content.decode(errors="replace") if is_text else base64.b64encode(content).decode()
    if mime_type == "text/plain":
        return cut(str(content))
    if mime_type in BASE64_TYPES:
        return _escape(str(content).replace("\n", ""))
    return _escape(str(content))


def _encode(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def flush_standard_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _await_drained(*pipes: int) -> None:
    """Waits until the agent has read the pipes. That keeps the order between separate streams."""
    deadline = time.monotonic() + DRAIN_SECONDS
    for pipe in pipes:
        with contextlib.suppress(OSError):
            while any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))):
                if time.monotonic() > deadline:
                    return
                time.sleep(DRAIN_POLL_SECONDS)


class Report:
    """The report on one call. The code's threads may add outputs too."""

    def __init__(self, report_fd: int, stdout_fd: int, stderr_fd: int) -> None:
        self.execution_count = 0
        self.value: str | None = None
        self.traceback: dict[str, Any] | None = None

        self._report_fd = report_fd
        self._stdout_fd = stdout_fd
        self._stderr_fd = stderr_fd
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._is_open = True
        self._is_in_line = False
        self._outputs = 0
        self._figures = 0
        self._bytes_left = OUTPUT_BYTES_MAX
        self._values_left = REPORT_VALUES_MAX
        self._warnings: set[str] = set()

    def _warn(self, message: str) -> None:
        if message in self._warnings:
            return
        self._warnings.add(message)
        with contextlib.suppress(OSError):
            os.write(self._stderr_fd, f"{message}\n".encode())

    def _write(self, data: bytes) -> None:
        # An interrupt may have cut the last line short. The host skips that line if it ends here.
        rest = memoryview(b"\n" + data if self._is_in_line else data)
        self._is_in_line = True
        with contextlib.suppress(OSError):
            while rest:
                rest = rest[os.write(self._report_fd, rest) :]
        self._is_in_line = False

    def _encode_member(self, mime_type: str, content: Any, values_max: int) -> bytes:
        """Returns one member of a bundle as JSON, and counts it against the call's limits."""
        copier = JsonCopier(values_max)
        if mime_type != "application/json" and not mime_type.endswith("+json"):
            content = _text_content(mime_type, content)
        member = _encode(mime_type) + b":" + _encode(copier.copy(content))
        if len(member) > self._bytes_left:
            raise TooLargeError
        self._bytes_left -= len(member)
        self._values_left -= copier.values
        return member

    def _encode_members(self, bundle: Bundle) -> dict[str, bytes]:
        """Leaves out each type that does not fit, so that an output keeps at least its text."""
        members = {}
        kept_for_later = max(self._values_left - OUTPUT_VALUES_MAX, 0)
        for mime_type, content in list(bundle.items())[:TYPES_MAX]:
            if not isinstance(mime_type, str) or not MIME_TYPE.fullmatch(mime_type):
                self._warn("A part of an output was left out: its key is not a MIME type")
                continue
            try:
                # A text is a single value, and the host allows for one of each type.
                values_max = max(self._values_left - kept_for_later, 1)
                members[mime_type] = self._encode_member(mime_type, content, values_max)
            except TooLargeError:
                self._warn(
                    f"An output's {mime_type} was left out: it is too large; see sbx.eval(7)"
                )
        return members

    def _count_figure(self) -> bool:
        self._figures += 1
        if self._figures > FIGURES_MAX:
            self._warn(f"The figures after the first {FIGURES_MAX} are only among the outputs")
        return self._figures <= FIGURES_MAX

    def _write_output(self, bundle: Bundle, main: bool, figure: bool) -> None:
        # The last place is kept for the value of the last expression.
        if self._outputs >= (OUTPUTS_MAX if main else OUTPUTS_MAX - 1):
            self._warn(f"Some outputs were left out: a call has at most {OUTPUTS_MAX}")
            return
        members = self._encode_members(bundle)
        if not members:
            return
        self._outputs += 1
        line = b'{"output":{' + b",".join(members.values()) + b"}"
        if main:
            line += b',"main":true'
        if figure and "image/png" in members and self._count_figure():
            line += b',"figure":true'

        flush_standard_streams()
        _await_drained(self._stdout_fd, self._stderr_fd)
        self._write(line + b"}\n")
        if not main:
            _await_drained(self._report_fd)

    def add_output(self, bundle: Bundle, main: bool = False, figure: bool = False) -> None:
        """`main` marks the last expression's output, and `figure` one whose PNG is a figure."""
        # The lines of a forked process could land in the middle of this one's.
        if os.getpid() != self._pid:
            return
        with self._lock:
            if self._is_open:
                self._write_output(bundle, main, figure)

    def finish(self) -> None:
        summary = {
            "execution_count": self.execution_count,
            "value": self.value,
            "traceback": self.traceback,
        }
        with self._lock:
            self._is_open = False
            self._write(_encode(summary))
