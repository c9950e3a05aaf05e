"""Takes a context's calls from the agent, and answers them. agent/interpreter.c is the other side.

A call is a packet with five descriptors: the source code, standard output, standard error, the
report, and a file of fields that describes the call. The answer is one byte, the exit code.
"""

import os
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass

import sbx_environment
import sbx_report

AGENT_FD = 3
CALL_DESCRIPTORS = 5

Fields = dict[str, list[str]]


@dataclass
class Call:
    source: bytes
    fields: Fields
    report: sbx_report.Report


# It carries out a call, and returns the exit code.
Handler = Callable[[Call], int]


def _read_fields(descriptor: int) -> Fields:
    """Reads NUL-terminated KEY=VALUE fields. A key may repeat."""
    content = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
    fields: Fields = {}
    for field in content.split(b"\0")[:-1]:
        key, _, value = os.fsdecode(field).partition("=")
        fields.setdefault(key, []).append(value)
    return fields


class Server:
    def __init__(self, of_template: dict[str, str]) -> None:
        """`of_template` is for sbx_environment.Environment."""
        self.agent = socket.socket(fileno=AGENT_FD)
        self.agent.set_inheritable(False)
        self._environment = sbx_environment.Environment(of_template)
        self._is_interruptible = False
        signal.signal(signal.SIGINT, self._on_interrupt)

    def _on_interrupt(self, *_: object) -> None:
        # An interrupt that comes between calls must not end the process.
        if self._is_interruptible:
            raise KeyboardInterrupt

    def _run(self, handler: Handler, source_fd: int, call: Call) -> int:
        fields = call.fields
        try:
            self._environment.begin_call(fields.get("env", ()), fields.get("call_env", ()))
            try:
                self._is_interruptible = True
                with open(source_fd, "rb", closefd=False) as file:
                    call.source = file.read()
                if "folder" in fields:
                    os.chdir(fields["folder"][0])
                return handler(call)
            finally:
                self._is_interruptible = False
        except BaseException as error:
            # sys.exit() ends the call, and not the process.
            if isinstance(error, SystemExit) and isinstance(error.code, (int, type(None))):
                return (error.code or 0) & 0xFF
            call.report.traceback = sbx_report.describe_error(error)
            return 1

    def _answer(self, handler: Handler, descriptors: list[int], fields: Fields) -> int:
        source_fd, stdout_fd, stderr_fd, report_fd, _ = descriptors
        report = sbx_report.Report(report_fd, stdout_fd, stderr_fd)
        os.dup2(stdout_fd, 1)
        os.dup2(stderr_fd, 2)

        own_pid = os.getpid()
        status = self._run(handler, source_fd, Call(b"", fields, report))
        sbx_report.flush_standard_streams()
        if os.getpid() != own_pid:
            os._exit(status)  # The code forked, and this is its child.
        report.finish()

        # Let go of the call's pipes. Descriptor 0 is /dev/null.
        os.dup2(0, 1)
        os.dup2(0, 2)
        return status

    def serve(self, handler: Handler, prepare: Callable[[Fields], None] | None = None) -> None:
        """Returns when the agent hangs up. `prepare` begins each call, and is not interrupted."""
        while True:
            _, descriptors, _, _ = socket.recv_fds(self.agent, 1, CALL_DESCRIPTORS)
            if not descriptors:
                return
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            fields = _read_fields(descriptors[-1])
            if prepare:
                prepare(fields)
            status = self._answer(handler, descriptors, fields)
            for descriptor in descriptors:
                os.close(descriptor)
            self.agent.send(bytes([status]))


def serve(handler: Handler) -> None:
    """The main loop of a runner that was started with the sandbox's user and variables."""
    Server({}).serve(handler)
