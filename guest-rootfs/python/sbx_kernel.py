"""The runner of a context in a language that has a Jupyter kernel. Its argument is the language.

jupyter_client starts the kernel and talks to it. This file turns a call into a request, and the
kernel's messages into the call's streams and report.
"""

import contextlib
import json
import os
import queue
import re
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import sbx_calls
import sbx_report

START_TIMEOUT_SECONDS = 300
# A dead kernel and an interrupt are noticed this often.
CHECK_INTERVAL_SECONDS = 0.1
EXIT_NOT_FOUND = 127
LOG_TAIL_SIZE = 4096
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")

Message = dict[str, Any]


class Dialect(NamedTuple):
    """Jupyter's protocol cannot change a kernel's folder or variables, so that takes code."""

    enter_folder: str
    set_variable: str
    unset_variable: str


DIALECTS = {
    "python": Dialect(
        "__import__('os').chdir({})",
        "__import__('os').environ[{}] = {}",
        "__import__('os').environ.pop({}, None)",
    ),
    "r": Dialect(
        "setwd({})", "do.call(Sys.setenv, structure(list({1}), names = {0}))", "Sys.unsetenv({})"
    ),
}


class RefusalError(Exception):
    """The call cannot run. The context stays as it was."""

    def __init__(self, message: str, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


def quote(text: str) -> str:
    """A string of JSON means the same in each of the dialects."""
    return json.dumps(text, ensure_ascii=False)


def read_variables(call: sbx_calls.Call, *keys: str) -> dict[str, str]:
    assignments = [each.partition("=") for key in keys for each in call.fields.get(key, ())]
    return {name: value for name, _, value in assignments}


def find_kernel(language: str) -> str:
    """Returns the name of the kernel that has this name, or else of the first for this language."""
    try:
        from jupyter_client.kernelspec import KernelSpecManager  # type: ignore[import-not-found]
    except ImportError:
        reason = f"the language {language} needs a Jupyter kernel and Python's jupyter_client"
        raise RefusalError(f"{reason}; see sbx.language(7)", EXIT_NOT_FOUND) from None

    specs = KernelSpecManager().get_all_specs()
    languages = {str(name): str(specs[name]["spec"]["language"]) for name in sorted(specs)}
    if language.lower() in languages:
        return language.lower()
    for name, its_language in languages.items():
        if its_language.lower() == language.lower():
            return name
    known = ", ".join(f"{name} ({each})" for name, each in languages.items()) or "none"
    reason = f"the sandbox has no Jupyter kernel for {language}; its kernels are: {known}"
    raise RefusalError(reason, EXIT_NOT_FOUND)


def describe_error(content: Message) -> dict[str, Any]:
    name, message = str(content.get("ename", "Error")), str(content.get("evalue", ""))
    lines = [str(line).rstrip("\n") for line in content.get("traceback", ())]
    text = COLOUR_CODE.sub("", "\n".join(lines) or f"{name}: {message}")
    return {
        "type": sbx_report.cut(name),
        "message": sbx_report.cut(message.rstrip("\n")),
        "frames": [],
        "text": sbx_report.cut(text) + "\n",
    }


def pass_on(message: Message, report: sbx_report.Report) -> None:
    kind, content = message["msg_type"], message["content"]
    if kind == "stream":
        stream = sys.stderr if content["name"] == "stderr" else sys.stdout
        stream.buffer.write(content["text"].encode(errors="backslashreplace"))
        stream.flush()
    elif kind == "error":
        report.traceback = describe_error(content)
    elif kind == "execute_result":
        if "text/plain" in content["data"]:
            report.value = sbx_report.cut(str(content["data"]["text/plain"]))
        report.add_output(content["data"], main=True, figure=True)
    elif kind in ("display_data", "update_display_data"):
        report.add_output(content["data"], figure=True)


class Kernel:
    def __init__(self, name: str, variables: dict[str, str]) -> None:
        from jupyter_client.manager import KernelManager  # type: ignore[import-not-found]

        self.name = name
        self.folder = os.getcwd()
        self.variables = variables
        self.interrupt_is_due = False
        # As in Jupyter, what the kernel writes to its own descriptors is no part of a cell.
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.manager = KernelManager(kernel_name=name)
        self.dialect = DIALECTS.get(self.manager.kernel_spec.language.lower())
        try:
            self.manager.start_kernel(env=dict(variables), stdout=self.log, stderr=self.log)
            self.client = self.manager.client()
            self.client.start_channels(hb=False)
            self.client.wait_for_ready(timeout=START_TIMEOUT_SECONDS)
        except BaseException as error:
            with contextlib.suppress(Exception):
                self.manager.shutdown_kernel(now=True)
            reason = str(error) or "it was interrupted"
            raise RefusalError(
                f"{self.log_tail()}the kernel {name} did not start: {reason}"
            ) from None

    def log_tail(self) -> str:
        size = os.fstat(self.log.fileno()).st_size
        tail = os.pread(self.log.fileno(), LOG_TAIL_SIZE, max(size - LOG_TAIL_SIZE, 0))
        return tail.decode(errors="replace")

    def note_interrupt(self, *_: object) -> None:
        self.interrupt_is_due = True

    @contextlib.contextmanager
    def taking_interrupts(self) -> Iterator[None]:
        """KeyboardInterrupt could leave jupyter_client in the middle of a message."""
        self.interrupt_is_due = False
        earlier = signal.signal(signal.SIGINT, self.note_interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, earlier)

    def receive(self, get_message: Callable[..., Message], request_id: str) -> Message:
        """Returns the next message about the request. If the kernel dies, so does this process."""
        while True:
            if self.interrupt_is_due:
                self.interrupt_is_due = False
                self.manager.interrupt_kernel()
            try:
                message = get_message(timeout=CHECK_INTERVAL_SECONDS)
            except queue.Empty:
                if self.manager.is_alive():
                    continue
                print(
                    f"{self.log_tail()}the kernel {self.name} has ended",
                    file=sys.stderr,
                    flush=True,
                )
                os._exit(1)
            if message["parent_header"].get("msg_id") == request_id:
                return message

    def execute(self, code: str, report: sbx_report.Report | None) -> Message:
        """Returns the reply. Without a report, the code leaves no output and no history."""
        request_id = self.client.execute(
            code,
            silent=not report,
            store_history=bool(report),
            allow_stdin=False,
            stop_on_error=False,
        )
        while True:
            message = self.receive(self.client.get_iopub_msg, request_id)
            if message["msg_type"] == "status" and message["content"]["execution_state"] == "idle":
                break
            if report:
                pass_on(message, report)
        reply: Message = self.receive(self.client.get_shell_msg, request_id)["content"]
        return reply

    def adjust(self, folder: str | None, variables: dict[str, str]) -> None:
        """Gives the kernel the call's folder, and the variables that have changed."""
        changed = {
            key: value for key, value in variables.items() if self.variables.get(key) != value
        }
        removed = self.variables.keys() - variables.keys()
        if not self.dialect:
            if changed or removed or folder not in (None, self.folder):
                what = f"the folder or the variables of the kernel {self.name} once it runs"
                raise RefusalError(f"sbx cannot change {what}; use a new context")
            return

        lines = [self.dialect.enter_folder.format(quote(folder))] if folder else []
        lines += [self.dialect.unset_variable.format(quote(key)) for key in removed]
        lines += [self.dialect.set_variable.format(*map(quote, pair)) for pair in changed.items()]
        if lines and self.execute("\n".join(lines), None)["status"] != "ok":
            raise RefusalError(f"the kernel {self.name} did not take the folder and the variables")
        self.variables = variables


class Runner:
    """It starts the kernel in a call, so a kernel that is installed after a refusal is found."""

    def __init__(self, language: str) -> None:
        self.language = language
        self.kernel: Kernel | None = None

    def run(self, call: sbx_calls.Call) -> int:
        variables = read_variables(call, "env", "call_env")
        if not self.kernel:
            self.kernel = Kernel(find_kernel(self.language), variables)

        with self.kernel.taking_interrupts():
            self.kernel.adjust(os.getcwd() if "folder" in call.fields else None, variables)
            reply = self.kernel.execute(call.source.decode("utf-8-sig", "replace"), call.report)
        call.report.execution_count = reply.get("execution_count") or 0
        if reply["status"] == "ok":
            return 0
        if not call.report.traceback:
            aborted = {"ename": "Interrupted", "evalue": "the cell was interrupted"}
            call.report.traceback = describe_error(reply if "ename" in reply else aborted)
        return 1

    def answer(self, call: sbx_calls.Call) -> int:
        try:
            return self.run(call)
        except RefusalError as refusal:
            print(refusal, file=sys.stderr)
            return refusal.code


if __name__ == "__main__":
    sbx_calls.serve(Runner(sys.argv[1]).answer)
