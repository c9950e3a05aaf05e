"""An agent that lies in its answers about files. The caller gets none of the lie."""

import http.client
from contextlib import closing

import pytest
from caller import Api, read_tar
from file_calls import Files
from hostile import (
    CLOSE,
    END,
    EXIT,
    SUCCEED,
    Frame,
    Record,
    data,
    directory,
    fields,
    file,
    in_pieces,
    link,
    record,
    then_send,
    wait_for,
    write,
)
from test_hostile import arm, hostile_agent  # noqa: F401

REFUSED = (409, "query_failed")
ENTRY = (b"path=/f", b"mode=33188", b"relative=f")


def answer(*assignments):
    return bytes.fromhex(fields(Frame.MESSAGE, *assignments, channel=0))


def test_no_answer_about_files_is_trusted():
    files = Files(Api.with_key("--max-rate", "100000").sandbox())

    def ask(route, *records, **members):
        arm(files.sandbox, then_send(*records))
        arguments, query = files.request(route, "f", **members)
        return files.api.send(*arguments, **query)

    # This is the control: a scripted answer that is well formed is believed, within the ranges.
    entry = ask("files/stat", answer(*ENTRY, b"size=" + b"9" * 30, b"owner=\xff" + b"x" * 999)).json
    assert (entry["size"], len(entry["owner"]), entry["type"]) == (2**53 - 1, 64, "file")
    lies = (b"target_mode=" + b"9" * 18, b"target_path=\xff" + b"x" * 9999)
    entry = ask("files/stat", answer(b"path=/l", b"mode=41471", *lies)).json
    assert (entry["target_mode"], len(entry["target_path"])) == (0o7777, 4096)

    match, end = answer(b"path=/f"), answer(b"stopped=")
    for route, records, members in (
        ("files/stat", [b"not a record"], {}),
        ("files/stat", [answer(*ENTRY)[:-1]], {}),
        ("files/stat", [answer(b"path=relative")], {}),
        ("files/stat", [answer(*ENTRY)] * 2, {}),
        ("files/list", [answer(*ENTRY)] * 1100, {"limit": 2}),
        ("files/search", [match] * 3 + [end], {"max_matches": 2}),
        ("files/search", [match], {}),
        ("files/search", [answer(b"stopped=\x1b[2J")], {}),
    ):
        assert ask(route, *records, **members).refusal == REFUSED, (route, records[0])

    events = f"{files.sandbox.path}/watchers/wat_0/events"
    arm(files.sandbox, then_send(answer(b"type=forged", b"name=f"), answer(b"last=1")))
    assert files.api.refusal("GET", events) == REFUSED
    # This is more than a batch may have, and less than a window.
    flood = write(data(answer(b"type=write", b"name=" + b"n" * 30_000)), count=8)
    more = write(data(answer(b"type=write", b"name=" + b"n" * 30_000)), EXIT, CLOSE)
    arm(files.sandbox, (SUCCEED, wait_for(Frame.START), flood, wait_for(Frame.CREDIT), more))
    assert files.api.refusal("GET", events) == REFUSED

    kept = ask("archive", directory(b"d", link(b"in", b".."), link(b"out", b"../..")), END)
    assert read_tar(kept.body) == {"d": "", "d/in": ".."}
    for records in (
        [link(b"d", b"."), directory(b"d", link(b"out", b"..")), END],
        [file(b"../up"), END],
        [record(Record.HARD_LINK, b"hard", b"/etc/passwd"), END],
        [file(b"cut")],
    ):
        assert ask("archive", *records).refusal == (409, "copy_failed"), records
    assert ask("files", file(b"one"), file(b"two"), END).refusal == (409, "copy_failed")
    assert ask("files", in_pieces(b"f", 2**62, 2**62), END).refusal == (413, "too_large")

    # All of the announced bytes come, and then the stream lacks its end.
    arm(files.sandbox, then_send(in_pieces(b"f", 3 << 20, 3 << 20)))
    with closing(files.api.begin("GET", f"{files.sandbox.path}/files", path="f")) as connection:
        reply = connection.getresponse()
        with pytest.raises(http.client.IncompleteRead):
            reply.read()
