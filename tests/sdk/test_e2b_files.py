"""Files, watches and signed URLs through sbx-e2b, in the details of envd's protocol."""

import gzip
import os
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest
from e2b_front import request
from envd import OCTETS, Envd, as_user

pytestmark = pytest.mark.image("dev")

FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
GZIP = OCTETS | {"Content-Encoding": "gzip"}
INVALID = (400, "invalid_argument")


@pytest.fixture(scope="module")
def envd(e2b_sandbox):
    return Envd(e2b_sandbox)


def part(filename, content, name="file"):
    head = f'--edge\r\nContent-Disposition: form-data; name="{name}"; filename="{filename}"\r\n\r\n'
    return head.encode() + content + b"\r\n"


def form(*parts):
    return b"".join(parts) + b"--edge--\r\n"


def by_url(method, query, body=None):
    return request(method, "/files?" + urlencode(query), body, OCTETS)


def test_root_does_the_work_and_the_user_decides_the_home_and_the_owner(envd):
    assert envd.write(b"x", path="/opt/made/file").status == 200
    assert envd.write(b"y", path="~/of-root", username="root").json[0]["path"] == "/root/of-root"
    envd.output(
        "chmod 600 of-root; ln -s of-root one; ln -s one two; ln -s nowhere broken", as_user("root")
    )
    assert envd.output("stat -c %U:%G /opt/made /opt/made/file") == "user:user\n" * 2
    assert envd.read("/root/two").data == b"y"

    link = envd.expect("Stat", {"path": "two"}, as_user("root"))["entry"]
    expected = {
        "type": "FILE_TYPE_FILE",
        "mode": 0o600,
        "symlinkTarget": "/root/of-root",
        "isSymlink": True,
    }
    assert link | expected == link
    assert envd.expect("Stat", {"path": "/root/broken"})["entry"]["type"] == "FILE_TYPE_UNSPECIFIED"
    assert envd.expect("Stat", {})["entry"]["path"] == "/home/user"


def test_each_failure_has_envds_code(envd):
    for method, message, expected in (
        ("Stat", {"path": "missing"}, (404, "not_found")),
        ("Stat", {"path": 1}, INVALID),
        ("MakeDir", {"path": "/tmp"}, (409, "already_exists")),
        ("MakeDir", {"path": "/etc/passwd"}, INVALID),
        ("ListDir", {"path": "/etc/passwd"}, INVALID),
        ("Move", {"source": "missing", "destination": "other"}, (404, "not_found")),
        ("Move", {"source": "/tmp"}, INVALID),
        ("Remove", {}, INVALID),
        ("Remove", {"path": "missing"}, (200, None)),
        ("CreateWatcher", {"path": "/etc/passwd"}, INVALID),
        ("GetWatcherEvents", {"watcherId": "wat_none"}, (404, "not_found")),
    ):
        assert envd.failure(method, message) == expected, (method, message)
    assert envd.failure("Stat", {"path": "/"}, as_user("nobody-here")) == (401, "unauthenticated")

    for reply, status in (
        (envd.read("missing"), 404),
        (envd.read("/tmp"), 400),
        (envd.read("/etc/passwd", username="nobody-here"), 401),
        (envd.write(b"x", path="/tmp/f", username="nobody-here"), 401),
        (envd.write(b"x", path="/tmp"), 400),
        (envd.write(b"x"), 400),
        (envd.write(b"x", path="/dev/full"), 507),
        (envd.write(b"x", {"Content-Type": "text/plain"}, path="f"), 400),
        (envd.write(b"x", OCTETS | {"X-Metadata-Long": "v" * 5000}, path="f"), 400),
        (envd.write(form(part("f", b""), part("f", b"")), FORM), 400),
    ):
        assert (reply.status, reply.json["code"]) == (status, status), reply.data


def test_more_files_than_one_page_are_written_and_listed(envd):
    paths = [f"/tmp/many/{number:04} é" for number in range(1010)]
    body = form(part("/tmp/many/ignored", b"", name="other"), *(part(path, b"") for path in paths))
    written = envd.write(gzip.compress(body), GZIP | FORM | {"X-Metadata-Batch": "A"}).json
    assert [(each["path"], each["metadata"]) for each in written] == [
        (path, {"batch": "A"}) for path in paths
    ]
    assert [
        each["path"] for each in envd.expect("ListDir", {"path": "/tmp/many"})["entries"]
    ] == paths


def test_a_body_that_is_not_whole_changes_no_file(envd):
    content = os.urandom(1500_000)
    packed = gzip.compress(content, 1)
    assert envd.write(iter([packed[:9], packed[9:]]), GZIP, path="whole").status == 200

    other = gzip.compress(bytes(300_000))
    wrong_checksum = other[:-8] + bytes(4) + other[-4:]
    for body, headers in (
        (other[:-1], GZIP),
        (wrong_checksum, GZIP),
        (part("whole", bytes(300_000)), FORM),
    ):
        assert envd.write(body, headers, path="whole").status == 400
    assert envd.read("whole").data == content


def test_the_limit_on_a_transfer_holds_for_what_a_body_inflates_to(envd):
    settings = Path("/etc/sbx/sbx.conf.d/20-small-transfers.conf")
    settings.write_text("[Host]\nAPIMaxTransfer=64K\n")
    try:
        assert envd.write(gzip.compress(bytes(65536)), GZIP, path="limited").status == 200
        assert envd.write(gzip.compress(bytes(65537)), GZIP, path="limited").status == 413
        assert envd.write(bytes(65537), path="limited").status == 413
        assert envd.read("/bin/bash").status == 413
    finally:
        settings.unlink()
    assert len(envd.read("limited").data) == 65536


def test_a_range_and_a_growing_file_are_read(envd):
    envd.write(b"0123456789", path="digits")
    for wanted, expected in (
        ("bytes=2-4", (206, "bytes 2-4/10", b"234")),
        ("bytes=7-", (206, "bytes 7-9/10", b"789")),
        ("bytes=-2", (206, "bytes 8-9/10", b"89")),
        ("bytes=0-1,4-5", (200, None, b"0123456789")),
    ):
        reply = envd.read("digits", {"Range": wanted})
        assert (reply.status, reply.headers["Content-Range"], reply.data) == expected
    assert envd.read("digits", {"Range": "bytes=10-"}).status == 416

    writer = envd.start("head -c 1M /dev/zero >log; echo; while :; do echo line; done >>log")
    process = writer.started()
    next(writer)
    try:
        assert envd.read("log").data.startswith(bytes(1 << 20))
    finally:
        envd.expect("SendSignal", process | {"signal": "SIGNAL_SIGKILL"})
        writer.close()


def test_a_signature_opens_one_path_of_one_sandbox_for_one_operation(e2b, envd):
    soon = int(time.time()) + 3600
    reading = envd.signed("page.html", "read", "user", soon)
    assert by_url("POST", envd.signed("page.html", "write"), b"<script>").status == 200

    page = by_url("GET", reading)
    assert (page.data, page.headers["Content-Type"]) == (b"<script>", "application/octet-stream")
    assert page.headers["Content-Security-Policy"] == "sandbox"

    for changed in (
        reading | {"path": "/etc/passwd"},
        reading | {"username": "root"},
        reading | {"signature_expiration": soon + 1},
        reading | {"signature": "v1_"},
        {name: value for name, value in reading.items() if name != "signature_expiration"},
        {"path": "page.html"},
    ):
        assert by_url("GET", changed).status == 401, changed
    assert by_url("POST", reading, b"other").status == 401
    late = by_url("GET", envd.signed("page.html", "read", expiration=1))
    assert late.json == {"code": 401, "message": "signature is already expired"}

    assert page.headers["Access-Control-Allow-Origin"] == "*"

    with e2b.sandbox() as other:
        assert by_url("GET", Envd(other).signed("page.html", "read")).status == 404
        naming_other = {"E2b-Sandbox-Id": other["sandboxID"]}
        assert request("GET", "/files?" + urlencode(reading), None, naming_other).status == 401


def test_a_watch_streams_changes_and_ends_with_its_client(envd):
    envd.expect("MakeDir", {"path": "watched/below"})
    message = {"path": "watched", "recursive": True, "includeEntry": True}
    list_watchers = "grep -ao 'sbx-watcher-wat_[a-z0-9]*' /proc/net/unix; true"
    others = set(envd.output(list_watchers).split())
    watch = envd.stream("WatchDir", message)
    assert next(watch) == {"start": {}}
    (watcher,) = set(envd.output(list_watchers).split()) - others

    # An upload gives the three events that it gives in envd.
    envd.write(b"text", path="watched/below/file")
    events = [next(watch)["filesystem"] for _ in range(3)]
    assert {each["type"] for each in events} == {
        f"EVENT_TYPE_{name}" for name in ("CREATE", "WRITE", "CHMOD")
    }
    assert {(each["name"], each["entry"]["size"]) for each in events} == {("below/file", "4")}

    watch.close()
    envd.output(f"while grep -qa {watcher} /proc/net/unix; do sleep 0.1; done")
    timed = envd.stream("WatchDir", message, headers={"Connect-Timeout-Ms": "100"})
    assert (list(timed), timed.error["code"]) == ([{"start": {}}], "deadline_exceeded")
