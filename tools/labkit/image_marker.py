"""A pytest plugin that lists the images which the selected tests name with the marker `image`."""

from pathlib import Path
from typing import Any

LIST = "images.txt"


def pytest_collection_finish(session: Any) -> None:
    markers = (marker for test in session.items for marker in test.iter_markers("image"))
    names = sorted({name for marker in markers for name in marker.args})
    Path("/share", LIST).write_text("\n".join(names))
