"""The runner of a Python context, which keeps its variables from one call to the next.

The agent starts it in one of two ways. For a sandbox, it starts as a new python3 of that sandbox
would. For a template, it starts as root, loads the common libraries, and knows nothing of any
sandbox. It then becomes the sandbox's user at its first call, before it has read any code.
"""

import contextlib
import ctypes
import gc
import glob
import importlib
import importlib.util
import os
import signal
import site
import sys
import types
from typing import Protocol

# Python leaves this folder out of the path if the sandbox sets PYTHONSAFEPATH.
sys.path.insert(0, os.path.dirname(__file__))

import sbx_calls
import sbx_cells
import sbx_environment
import sbx_options
import sbx_report
import sbx_reseed
from sbx_calls import Fields

# The agent raises the number in this file in each clone that gets a new seed.
GENERATION = "/run/sbx/generation"
PR_SET_DUMPABLE = 4
IPYTHON_MAJOR_MIN = 8
# Each library is also used once, so that what it loads on first use is in the template too.
WARM_UP = (
    "import numpy, numpy.random",
    "import pandas; pandas.DataFrame({'a': [1], 'b': ['c']}).describe()",
    "import matplotlib.pyplot as plot; plot.plot([0, 1])",
)


class Cells(Protocol):
    def run(self, source: str, report: sbx_report.Report) -> None: ...

    def forget(self) -> None: ...


def choose_cells(main: types.ModuleType) -> Cells:
    try:
        if importlib.import_module("IPython").version_info[0] >= IPYTHON_MAJOR_MIN:
            import sbx_notebook

            return sbx_notebook.NotebookCells(main)
    except Exception as error:
        if not (isinstance(error, ModuleNotFoundError) and error.name == "IPython"):
            print(f"IPython did not start, so this is plain Python: {error!r}", file=sys.stderr)
    return sbx_cells.PlainCells(main)


def read_generation() -> bytes:
    with open(GENERATION, "rb") as file:
        return file.read()


def become_user(fields: Fields) -> None:
    # The agent made this process the OOM killer's first choice, for as long as it had no variables.
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("0")
    os.setgroups([int(group) for group in fields["group"]])
    os.setgid(int(fields["group"][0]))
    os.setuid(int(fields["uid"][0]))
    # setuid() clears this flag, and the files in /proc/self would then stay root's.
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)


def is_for_packages(folder: str) -> bool:
    return folder.endswith(("/site-packages", "/dist-packages"))


def find_new_packages() -> None:
    """Lets the code import packages that have been installed since the last call."""
    # The site module has cached these for the home folder that it started with.
    site.USER_BASE = None
    site.USER_SITE = None
    user_packages = site.getusersitepackages()
    if site.ENABLE_USER_SITE and user_packages not in sys.path and os.path.isdir(user_packages):
        # addsitedir() appends the folder, but the user's packages must come before the system's.
        site.addsitedir(user_packages)
        sys.path.remove(user_packages)
        first_of_system = (index for index, path in enumerate(sys.path) if is_for_packages(path))
        sys.path.insert(next(first_of_system, len(sys.path)), user_packages)
    importlib.invalidate_caches()


class Interpreter:
    def __init__(self) -> None:
        self.cells: Cells | None = None
        self.has_had_call = False
        self.is_templates = False
        self.must_differ = False
        self.generation = read_generation()
        # These are the objects with random state that preload() has hidden with gc.freeze().
        self.preloaded: list[object] = []
        self.preload_freeze_count = 0

    def start(self) -> Cells:
        # The code runs in a new __main__. This module stays loaded under another name.
        main = types.ModuleType("__main__")
        sys.modules["sbx_interpreter"] = sys.modules["__main__"]
        sys.modules["__main__"] = main
        self.cells = choose_cells(main)
        return self.cells

    def preload(self, uid: int) -> None:
        """Loads the common libraries for a template.

        This runs as the usual user, so that the caches that matplotlib writes belong to that user.
        """
        self.is_templates = True
        os.seteuid(uid)
        cells = self.start()
        for source in WARM_UP:
            with contextlib.suppress(Exception):
                # These three descriptors are /dev/null.
                cells.run(source, sbx_report.Report(1, 1, 2))
        cells.forget()
        os.seteuid(0)
        # Hide the objects from the garbage collector. A collection or a search in a clone would
        # write to each of them, and the clone would stop sharing those pages with the template.
        gc.collect()
        self.preloaded = sbx_reseed.find_stateful_objects()
        gc.freeze()
        self.preload_freeze_count = gc.get_freeze_count()

    def reseed_if_cloned(self) -> None:
        """A template's clone does this at its first call, so one with no calls pays nothing."""
        generation = read_generation()
        if generation == self.generation:
            return
        if self.has_had_call and gc.get_freeze_count() > self.preload_freeze_count:
            # The code has called gc.freeze() too, so only a search of all objects finds its own.
            sbx_reseed.reseed()
        else:
            sbx_reseed.reseed(self.preloaded + sbx_reseed.find_stateful_objects())
        self.generation = generation

    def on_clone(self, *_: object) -> None:
        self.must_differ = True
        sbx_reseed.run_and_report(self.reseed_if_cloned)

    def take_shared_seed(self, seed: str) -> None:
        sbx_reseed.seed_alike(self.preloaded, seed)
        # The sandbox may have been cloned since this call began, and its clones all have the seed.
        if self.must_differ:
            sbx_reseed.reseed(self.preloaded)

    def prepare(self, fields: Fields) -> None:
        generation = self.generation
        self.reseed_if_cloned()
        if "shared_seed" in fields and not self.has_had_call and generation != self.generation:
            self.take_shared_seed(fields["shared_seed"][0])
        if self.is_templates and not self.has_had_call:
            become_user(fields)
        self.has_had_call = True

    def run(self, call: sbx_calls.Call) -> int:
        assert self.cells
        find_new_packages()
        sbx_options.read_from_environment()
        self.cells.run(importlib.util.decode_source(call.source), call.report)
        return 0


def describe_warm_start(read_names: set[str]) -> bytes:
    """Returns the fields from which the agent learns whether a sandbox can use this process.

    It can, unless it gives a variable that matches a `watch` another value than `env` has.
    """
    patterns = [*sbx_environment.READ_BY_NATIVE_CODE, *map(glob.escape, sorted(read_names))]
    fields = [f"watch={pattern}" for pattern in patterns]
    fields += [f"env={name}={value}" for name, value in os.environ.items()]
    return b"".join(os.fsencode(field) + b"\0" for field in fields)


def look_like_a_prompt() -> None:
    """Lets the code import from its working folder, and not from this file's."""
    own_folder = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != own_folder]
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, "")
    sys.argv[:] = [""]


def main() -> None:
    # For a template, the agent passes the uid to preload as, and waits for one packet.
    is_for_template = len(sys.argv) > 1
    server = sbx_calls.Server(dict(os.environ) if is_for_template else {})
    interpreter = Interpreter()
    signal.signal(signal.SIGURG, interpreter.on_clone)
    # Line buffering lets a caller see the output while the code runs.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    if is_for_template:
        with sbx_environment.watch_reads() as read_names:
            interpreter.preload(int(sys.argv.pop()))
        server.agent.send(describe_warm_start(read_names))
    else:
        interpreter.start()
    look_like_a_prompt()
    server.serve(interpreter.run, interpreter.prepare)


if __name__ == "__main__":
    main()
