"""What the two ways to run a cell share, and the plain one. sbx_notebook.py has IPython's."""

import ast
import contextlib
import datetime
import linecache
import types
from typing import Any

import sbx_chart
import sbx_figures
import sbx_options
import sbx_report
import sbx_table

SCALARS = (str, int, float, type(None), datetime.date, datetime.time)


def cell_name(number: int) -> str:
    """The file name that a traceback gives for a cell."""
    return f"<eval {number}>"


def _holds_only_data(container: object) -> bool:
    """Whether JSON can stand for it. One that is too large for an output, or cyclic, does not."""
    waiting = [container]
    values_left = sbx_report.OUTPUT_VALUES_MAX
    while waiting:
        value: Any = waiting.pop()
        if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
            if value.size > values_left:
                return False
            value = value.tolist()
        if isinstance(value, (dict, list, tuple)):
            values_left -= len(value) + 1
            if values_left <= 0:
                return False
            waiting.extend(value.values() if isinstance(value, dict) else value)
        elif not isinstance(value, SCALARS):
            return False
    return True


def _is_wanted_as_json(value: object) -> bool:
    if not sbx_options.current.full_data or not isinstance(value, (dict, list)):
        return False
    return _holds_only_data(value)


def add_data(value: object, bundle: dict[str, Any]) -> None:
    """Adds the data of a table, a figure, a list or a dict to its bundle."""
    is_figure = sbx_figures.is_figure(value)
    if is_figure and "image/png" not in bundle:
        bundle["image/png"] = sbx_figures.draw_png(value)
    # A subclass or an unusual artist may defeat these. That must not fail the code.
    with contextlib.suppress(Exception):
        if is_figure:
            bundle[sbx_chart.MIME_TYPE] = sbx_chart.describe(value)
        elif sbx_table.is_table(value):
            bundle[sbx_table.MIME_TYPE] = sbx_table.describe(value)
        elif _is_wanted_as_json(value):
            bundle.setdefault("application/json", value)


class Outputs:
    """Passes bundles to the report of the call that runs."""

    def __init__(self) -> None:
        self._report: sbx_report.Report | None = None
        self._main_png: object = None

    def begin_call(self, report: sbx_report.Report) -> None:
        self._report = report
        self._main_png = None

    def add(self, bundle: sbx_report.Bundle, main: bool = False) -> None:
        png = bundle.get("image/png")
        is_figure = str(bundle.get("text/plain", "")).startswith("<Figure ")
        is_figure = is_figure or sbx_chart.MIME_TYPE in bundle
        if main:
            self._main_png = png
        elif png is not None and png == self._main_png:
            # A figure that is the last expression is shown again as an open one, and counts once.
            is_figure = False
            self._main_png = None
        if self._report:
            self._report.add_output(bundle, main, is_figure)


class PlainCells:
    """Runs cells without IPython."""

    def __init__(self, main: types.ModuleType) -> None:
        self._main = main
        self._count = 0
        self._outputs = Outputs()
        sbx_figures.watch_for_pyplot(self._display)

    def _display(self, value: object, main: bool = False) -> str:
        text = repr(value)
        bundle = {"text/plain": text}
        add_data(value, bundle)
        self._outputs.add(bundle, main)
        return text

    def _evaluate(self, source: str) -> object:
        """If the code ends with an expression, this returns that expression's value."""
        name = cell_name(self._count)
        # This lets a traceback quote the lines.
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)

        tree = compile(source, name, "exec", ast.PyCF_ONLY_AST)
        assert isinstance(tree, ast.Module)
        last = tree.body[-1] if tree.body else None
        if isinstance(last, ast.Expr):
            tree.body.pop()
        exec(compile(tree, name, "exec"), vars(self._main))
        if not isinstance(last, ast.Expr):
            return None
        return eval(compile(ast.Expression(last.value), name, "eval"), vars(self._main))

    def run(self, source: str, report: sbx_report.Report) -> None:
        """Raises what the code raises."""
        self._count += 1
        report.execution_count = self._count
        self._outputs.begin_call(report)
        try:
            value = self._evaluate(source)
            if value is not None:
                report.value = sbx_report.cut(self._display(value, main=True))
            sbx_figures.show_open_figures(self._display)
        finally:
            # The figures of a failed call must not appear in the next call's report.
            sbx_figures.close_all()

    def forget(self) -> None:
        """Drops what the cells so far have left."""
        for name in [name for name in vars(self._main) if not name.startswith("__")]:
            delattr(self._main, name)
        self._count = 0
