"""A request and a download through a preview URL, beside an execution and its output."""

import time

from caller import Api
from measure import heading, milliseconds, rounds, row, timed
from visitor import START_SERVER, Visitor, listener

DOWNLOAD_MIB = 64


def visit(visitor, target):
    begun = time.perf_counter()
    assert visitor(target).status == 200
    return time.perf_counter() - begun


def requests():
    heading("a small page through a preview, on a new connection, and sbxctl exec of true, in turn")
    box = Api.with_key().sandbox(image="python")
    box.output(START_SERVER)
    with listener():
        visitor = Visitor(box.api("POST", f"{box.path}/previews", {"port": 3000}))
        command = ("sbxctl", "exec", box.name, "--", "true")
        pairs = [(visit(visitor, "/"), timed(*command)) for _ in rounds(100)]
        pages, executions = zip(*pairs, strict=True)
        ratio = milliseconds("the page", pages) / milliseconds("sbxctl exec", executions)
        row("the ratio", ratio)

        download = visit(visitor, f"/zeroes?mib={DOWNLOAD_MIB}")
        zeroes = ("head", "-c", f"{DOWNLOAD_MIB}M", "/dev/zero")
        printing = timed("sbxctl", "exec", box.name, "--", *zeroes)
        row("a download through the preview", DOWNLOAD_MIB / download, "M/s")
        row("the same bytes as a command's output", DOWNLOAD_MIB / printing, "M/s")
    box.api("DELETE", box.path)
