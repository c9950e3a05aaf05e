"""Paths that are not UTF-8. Python holds their odd bytes as surrogates, as os.fsdecode does."""

from base64 import b64decode, b64encode
from typing import Any


def _is_utf8(path: str) -> bool:
    return not any("\udc80" <= character <= "\udcff" for character in path)


def to_wire(*paths: str) -> tuple[list[str], str | None]:
    """Gives the paths as the API takes them, and their `encoding`."""
    if all(map(_is_utf8, paths)):
        return list(paths), None
    return [b64encode(path.encode(errors="surrogateescape")).decode() for path in paths], "base64"


def named(path: str, **members: Any) -> dict[str, Any]:
    """The arguments of a request about one path."""
    (sent,), encoding = to_wire(path)
    return {**members, "path": sent, "encoding": encoding}


def restore(item: Any) -> Any:
    """Makes the names of an entry, a match or an event exact, so that they can be passed back."""
    for member in ("path", "name"):
        if exact := item.get(f"{member}_base64"):
            item[member] = b64decode(exact).decode(errors="surrogateescape")
    if "path_base64" in item and "name" in item:
        item["name"] = item["path"].rpartition("/")[2]
    if "entry" in item:
        restore(item["entry"])
    return item
