"""Keeps os.environ in step with the calls, and finds the variables that a warm start would miss."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator

# Patterns for the variables that C code reads as it starts, which watch_reads() cannot see. They
# cover the loader, libc, Python itself, and the libraries below numpy, pandas and matplotlib.
READ_BY_NATIVE_CODE = (
    *("LD_*", "GLIBC_*", "MALLOC_*", "GCONV_PATH", "LOCPATH", "NLSPATH", "LANG*", "LC_*"),
    *("TZ", "TZDIR", "HOME", "PATH", "PYTHON*", "_PYTHON*", "OPENSSL_*"),
    *("OMP_*", "GOMP_*", "KMP_*", "OPENBLAS_*", "GOTO*", "MKL_*", "BLIS_*", "GFORTRAN_*"),
    *("NPY_*", "NUMPY_*", "ARROW_*", "JE_ARROW_*", "MIMALLOC_*", "FREETYPE_*"),
)


@contextlib.contextmanager
def watch_reads() -> Iterator[set[str]]:
    """Collects the names that Python code looks up in os.environ, whether or not they are set."""
    names: set[str] = set()
    usual = type(os.environ)

    def look_up(environment: object, name: str) -> str:
        # os.get_exec_path() also asks in bytes.
        names.add(os.fsdecode(name))
        return usual.__getitem__(os.environ, name)

    os.environ.__class__ = type("WatchedEnvironment", (usual,), {"__getitem__": look_up})
    try:
        yield names
    finally:
        os.environ.__class__ = usual


def _parse(assignments: Iterable[str]) -> dict[str, str]:
    parts = (assignment.partition("=") for assignment in assignments)
    return {name: value for name, _, value in parts}


def _replace_unless_changed(name: str, given: str, replacement: str | None) -> None:
    if os.environ.get(name) != given:
        return
    if replacement is None:
        del os.environ[name]
    else:
        os.environ[name] = replacement


class Environment:
    """What the code does to os.environ lasts. A call's own variables last until the next call."""

    def __init__(self, of_template: dict[str, str]) -> None:
        """`of_template` has the variables of a process that was started for a template."""
        self._of_sandbox = of_template
        self._of_call: dict[str, str] = {}
        self._hidden_by_call: dict[str, str | None] = {}

    def _apply_sandbox(self, variables: dict[str, str]) -> None:
        # These change at a template's first call, and in a clone that was given other variables.
        for name in self._of_sandbox.keys() - variables.keys():
            _replace_unless_changed(name, self._of_sandbox[name], None)
        for name, value in variables.items():
            if self._of_sandbox.get(name) != value:
                os.environ[name] = value
        self._of_sandbox = variables

    def begin_call(self, of_sandbox: Iterable[str], of_call: Iterable[str]) -> None:
        for name, value in self._of_call.items():
            _replace_unless_changed(name, value, self._hidden_by_call[name])
        self._apply_sandbox(_parse(of_sandbox))

        self._of_call = _parse(of_call)
        self._hidden_by_call = {name: os.environ.get(name) for name in self._of_call}
        os.environ.update(self._of_call)
        time.tzset()
