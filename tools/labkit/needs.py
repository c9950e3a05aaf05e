"""A pytest plugin that lists the options of tools/lab which the selected tests ask for.

A test asks for `--image=NAME` with the marker `image`, and for `--client=NAME` with `client`.
"""

from pathlib import Path
from typing import Any

MARKERS = ("image", "client")
LIST = "needs.txt"


def pytest_collection_finish(session: Any) -> None:
    markers = (marker for test in session.items for marker in test.iter_markers())
    needs = [marker for marker in markers if marker.name in MARKERS]
    options = {f"--{marker.name}={name}" for marker in needs for name in marker.args}
    Path("/share", LIST).write_text("\n".join(sorted(options)))
