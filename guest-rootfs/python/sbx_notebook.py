"""Runs cells on IPython, as a Jupyter kernel does, and sends what they display to the report.

It must work with every IPython from 8.5 on. A template holds this shell, so the shell keeps no
history database, and starts no thread and no event loop before a cell needs one.
"""

import asyncio
import builtins
import contextlib
import os
import subprocess
import sys
import types
import warnings
from collections.abc import Coroutine
from typing import Any

import sbx_cells
import sbx_chart
import sbx_figures
import sbx_options
import sbx_plotly
import sbx_report
import sbx_table
from IPython.core.async_helpers import get_asyncio_loop
from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from traitlets.config import Config

# Out[N] keeps a result alive. IPython's own limit of 1000 would fill a small guest.
RESULTS_KEPT = 20
# IPython's own limit on the items in the text of a list or a dict.
ITEMS_SHOWN = 1000


class Compiler(CachingCompiler):
    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return sbx_cells.cell_name(number)


class Formatter(DisplayFormatter):
    def format(self, obj: object, include: Any = None, exclude: Any = None) -> tuple[Any, Any]:
        bundle, metadata = super().format(obj, include=include, exclude=exclude)
        if bundle and not include and not exclude:
            sbx_cells.add_data(obj, bundle)
        return bundle, metadata


class Publisher(DisplayPublisher):
    """Takes what display() shows. An update to an earlier output is one more output."""

    def publish(self, data: sbx_report.Bundle, *_: object, **__: object) -> None:
        if sbx_plotly.MIME_TYPE in data:
            data = {"text/plain": "<plotly figure>", **data}
            # An unusual figure may defeat this. That must not fail the code.
            with contextlib.suppress(Exception):
                data[sbx_chart.MIME_TYPE] = sbx_plotly.describe(data[sbx_plotly.MIME_TYPE])
        self.shell.outputs.add(data)

    def clear_output(self, wait: bool = False) -> None:
        """What has been sent cannot be taken back."""


class ResultHook(DisplayHook):
    """Takes the value of a cell's last expression."""

    def __call__(self, result: object = None) -> None:
        super().__call__(result)
        # A semicolon hides the value from the outputs. The reply's own member still has it.
        if result is not None:
            self.fill_exec_result(result)

    def write_output_prompt(self) -> None:
        """A report has no prompt."""

    def write_format_data(self, format_dict: sbx_report.Bundle, md_dict: object = None) -> None:
        self.shell.result_text = format_dict.get("text/plain")
        self.shell.outputs.add(format_dict, main=True)

    def log_output(self, format_dict: object) -> None:
        """IPython would keep the text of every result."""

    def finish_displayhook(self) -> None:
        # IPython's own method prints a separator.
        self._is_active = False


def run_on_loop(cell: Coroutine[Any, Any, Any]) -> Any:
    """Runs a cell that has a top-level await. Other cells find no running loop, so they may use
    asyncio.run()."""
    loop = get_asyncio_loop()
    asyncio.set_event_loop(loop)
    task = loop.create_task(cell)
    try:
        return loop.run_until_complete(task)
    except KeyboardInterrupt:
        # The cell would otherwise go on during the next cell that awaits.
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            loop.run_until_complete(task)
        raise


class Shell(InteractiveShell):
    # pandas lays its tables out for a notebook if the shell has this attribute. Libraries that
    # would talk to a kernel take None to mean that there is none.
    kernel = None

    def __init__(self, **options: Any) -> None:
        self.outputs = sbx_cells.Outputs()
        self.result_text: str | None = None
        self.shown_errors: list[BaseException] = []
        super().__init__(**options)
        # IPython keeps this in a home folder, which is not that of every user of a template.
        self.db: dict[str, Any] = {}

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def init_user_ns(self) -> None:
        super().init_user_ns()
        # IPython's own exit() takes no exit code, and does not stop the cell.
        exits = {"exit": sys.exit, "quit": sys.exit}
        self.user_ns.update(exits)
        self.user_ns_hidden.update(exits)

    def transform_cell(self, raw_cell: str) -> str:
        """IPython drops blank lines at the start, which would shift a traceback's line numbers."""
        blank_start = raw_cell[: len(raw_cell) - len(raw_cell.lstrip())]
        return "\n" * blank_start.count("\n") + str(super().transform_cell(raw_cell))

    def enable_gui(self, gui: object = None) -> None:
        """A guest has no screen, so there is no event loop of a toolkit to run."""

    def system(self, cmd: str) -> None:
        """Runs `!command` on the call's own streams. IPython would give it a terminal, which merges
        the two streams and ends each line with a carriage return."""
        command = self.var_expand(cmd, depth=1)
        sbx_report.flush_standard_streams()
        bash = "/bin/bash" if os.path.exists("/bin/bash") else None
        self.user_ns["_exit_code"] = subprocess.call(command, shell=True, executable=bash)

    def showtraceback(self, exc_tuple: Any = None, *_: object, **__: object) -> None:
        error = (exc_tuple or sys.exc_info())[1]
        if error is not None:
            self.shown_errors.append(error)
            # %tb, %debug and traceback.print_last() look here.
            vars(sys).update(
                last_type=type(error), last_value=error, last_traceback=error.__traceback__
            )

    def showsyntaxerror(self, *_: object, **__: object) -> None:
        self.showtraceback()

    def showindentationerror(self) -> None:
        self.showtraceback()

    def _tee(self, channel: str) -> contextlib.AbstractContextManager[None]:
        """IPython 9 would keep a copy of all that is printed."""
        return contextlib.nullcontext()

    def _format_exception_for_storage(self, *_: object, **__: object) -> dict[str, Any]:
        """IPython 9 would format each exception for its history, which is slow."""
        return {}


class NotebookCells:
    """Runs cells on IPython. It has the methods of sbx_cells.PlainCells."""

    def __init__(self, main: types.ModuleType) -> None:
        config = Config()
        config.HistoryManager.enabled = False
        self._shell = Shell.instance(
            config=config,
            user_module=main,
            compiler_class=Compiler,
            display_pub_class=Publisher,
            displayhook_class=ResultHook,
            loop_runner=run_on_loop,
            cache_size=RESULTS_KEPT,
            colors="nocolor",
            display_page=True,
        )
        # The code's threads may ask for the shell between calls too.
        vars(builtins)["get_ipython"] = self._shell.get_ipython
        warnings.filterwarnings("ignore", message="To exit: use|Output cache limit")
        sbx_figures.watch_for_pyplot(display, self._use_inline_backend)
        sbx_figures.watch_for_saved_images(display)
        sbx_plotly.watch_for_plotly()
        self._has_full_text = False

    def _use_inline_backend(self) -> None:
        """The images choose Agg for programs. Any other choice of the sandbox's stands."""
        if os.environ.get("MPLBACKEND", "agg").lower() == "agg":
            with contextlib.suppress(ImportError):
                self._shell.enable_matplotlib("inline")

    def _apply_options(self) -> None:
        """While the option stays as it is, so does a length that the code has chosen."""
        if self._has_full_text == sbx_options.current.full_data:
            return
        self._has_full_text = sbx_options.current.full_data
        formatter = self._shell.display_formatter.formatters["text/plain"]
        formatter.max_seq_length = 0 if self._has_full_text else ITEMS_SHOWN

    def _print_other_errors(self, failure: BaseException | None) -> None:
        """A magic or a formatter may show an exception without failing the cell."""
        for error in self._shell.shown_errors:
            if error is not failure and not isinstance(error, asyncio.CancelledError):
                print(sbx_report.describe_error(error)["text"], end="", file=sys.stderr)
        self._shell.shown_errors.clear()

    def _describe_value(self, value: object) -> str:
        # A table's text is its repr already, and that is slow to make.
        if sbx_table.is_table(value) and self._shell.result_text is not None:
            return str(self._shell.result_text)
        return repr(value)

    def run(self, source: str, report: sbx_report.Report) -> None:
        """Raises what the code raises."""
        shell = self._shell
        report.execution_count = shell.execution_count
        shell.outputs.begin_call(report)
        shell.result_text = None
        self._apply_options()
        try:
            result = shell.run_cell(source, store_history=True)
            # The inline backend has shown its figures. These are those of any other.
            sbx_figures.show_open_figures(display)
        finally:
            sbx_figures.close_all()

        failure = result.error_before_exec
        if failure is None:
            failure = result.error_in_exec
        self._print_other_errors(failure)
        if failure is not None:
            raise failure
        if result.result is not None:
            report.value = sbx_report.cut(self._describe_value(result.result))

    def forget(self) -> None:
        """Drops what the cells so far have left."""
        self._shell.reset(new_session=True)
