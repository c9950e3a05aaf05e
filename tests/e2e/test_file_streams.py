"""Large transfers stream, and one that fails is never a short success."""
# ruff: noqa: F811

import gzip
import hashlib
import http.client
import random
import socket
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from caller import make_tar, read_tar
from file_calls import failure_of, files, held_sandbox  # noqa: F401
from host import MIB, main_pid, run, sbxctl, sbxctl_json

LARGE = random.Random(1).randbytes(3 * MIB)


def begin_download(files, route, path):
    arguments, query = files.request(route, path)
    return closing(files.api.begin(*arguments, **query))


def begin_upload(files, route, path, start, length):
    """Sends the start of a body, and returns the connection."""
    connection = files.api.connect()
    connection.putrequest("PUT", f"{files.sandbox.path}/{route}?path={path}")
    connection.putheader("Authorization", f"Bearer {files.api.key['secret']}")
    connection.putheader("Content-Length", length)
    connection.endheaders(start)
    return closing(connection)


def spooled_files():
    """The temporary files that the API's processes have open."""
    api = main_pid("sbx-api.service")
    children = Path(f"/proc/{api}/task/{api}/children").read_text().split()
    found = run("find", *(f"/proc/{pid}/fd" for pid in children), "-lname", "*/var/tmp/*")
    return found.stdout.split()


@pytest.mark.vmm
def test_large_files_and_tars_go_both_ways(files):
    assert files.put("f", iter([LARGE])).json["bytes"] == len(LARGE)
    assert files.output("sha256sum <f").split()[0] == hashlib.sha256(LARGE).hexdigest()
    assert files("files", "f") == LARGE
    assert files("files", "f", offset=5, length=2 * MIB) == LARGE[5 : 5 + 2 * MIB]

    name = "d/" + "n" * 200
    tar = make_tar((name, LARGE), ("again", tarfile.LNKTYPE, name), ("l", tarfile.SYMTYPE, name))
    assert files.put("new/tree", gzip.compress(tar, 1), "archive").json["files"] == 3
    assert files.output("stat -c %h new/tree/again") == "2\n"
    assert read_tar(files("archive", "new/tree")) == {
        "d": "",
        name: LARGE,
        "again": LARGE,
        "l": name,
    }


@pytest.mark.parametrize("route", ["files", "archive"])
def test_a_download_begins_before_its_end_is_read_and_is_cut_if_that_fails(files, route):
    files.output("head -c 12M /dev/zero >f")
    with begin_download(files, route, "f" if route == "files" else ".") as connection:
        reply = connection.getresponse()
        assert (reply.status, len(reply.read(1))) == (200, 1)
        assert spooled_files() == []
        # The guest notices this only after it has sent the last byte.
        files.output("printf x | dd of=f conv=notrunc status=none")
        with pytest.raises(http.client.IncompleteRead):
            reply.read()


def test_a_failure_that_can_be_foreseen_is_an_error_and_no_cut(files, configure):
    files.output("for n in 1 2 3 4 5 6; do head -c 1200K /dev/zero >$n; done; chmod 0 6")
    assert files.failure("archive", ".") == (409, "copy_failed", "EACCES")
    configure("[Host]\nAPIMaxTransfer=5M\n")
    assert files.failure("archive", ".", user="root")[:2] == (413, "too_large")


@pytest.mark.parametrize("path", ["kept", "fixed/kept", "new"])
def test_a_large_upload_that_is_cut_changes_no_file(files, path):
    files.output("mkdir fixed; printf old | tee kept >fixed/kept; chmod 555 fixed")
    with begin_upload(files, "files", path, LARGE, len(LARGE) + 1) as connection:
        # More has been sent than the API and the link hold, so the guest has some of it.
        assert spooled_files() == []
        connection.sock.shutdown(socket.SHUT_WR)
        assert not connection.sock.recv(100).startswith(b"HTTP/1.1 2")
    assert files.output("cat kept fixed/kept; find . -type f | wc -l") == "oldold2\n"
    assert files.put(path, LARGE).status == 200
    assert files("files/stat", path)["size"] == len(LARGE)


def test_a_large_tar_that_is_cut_or_damaged_writes_nothing(files):
    tar = make_tar(("first", b"1"), ("second", LARGE))
    packed = gzip.compress(tar, 1)
    for damaged in (
        tar[:-20_000],
        packed[:-8] + bytes(8),
        make_tar(("first", LARGE), ("hard", tarfile.LNKTYPE, "absent")),
        make_tar(("../up", b""), ("first", LARGE)),
    ):
        assert files.put("tree", damaged, "archive").refusal == (400, "bad_request")
    with begin_upload(files, "archive", "tree", tar, len(tar) + 1) as connection:
        connection.sock.shutdown(socket.SHUT_WR)
        assert not connection.sock.recv(100).startswith(b"HTTP/1.1 2")
    assert files.output("ls -A") == ""
    assert failure_of(files.put("/etc/tree", tar, "archive")) == (409, "copy_failed", "EACCES")
    assert failure_of(files.put("/etc/file", LARGE)) == (409, "copy_failed", "EACCES")


@pytest.mark.slow
def test_a_tar_needs_room_only_once_and_one_that_does_not_fit_writes_nothing(files):
    def packed(size):
        return gzip.compress(make_tar(("first", LARGE), ("second", b"x" * size)), 1)

    assert failure_of(files.put(".", packed(130 * MIB), "archive")) == (
        409,
        "copy_failed",
        "ENOSPC",
    )
    assert files.output("ls -A") == ""
    assert files.put(".", packed(80 * MIB), "archive").json["bytes"] == 83 * MIB


def test_cp_takes_standard_input_and_output(box, folder):
    assert run("sbxctl", "cp", "-", f"{box.name}:new/f", input=LARGE, check=True).stdout == b""
    assert run("sbxctl", "cp", f"{box.name}:new/f", "-", input=b"", check=True).stdout == LARGE
    assert sbxctl_json("cp", "-", f"{box.name}:empty")["files"] == 1
    assert box.output("wc -c <empty") == "0\n"

    box.output("truncate -s 1T holes")
    for operands, cause in (
        ((f"{box.name}:holes", "-"), "past the limit"),
        ((f"{box.name}:nope", "-"), "No such file"),
        ((f"{box.name}:new", "-"), "Is a directory"),
        (("-", f"{box.name}:new"), "Is a directory"),
        (("-", f"{box.name}:"), "must name a file"),
        (("-", f"{box.name}:/etc/f"), "Permission denied"),
    ):
        failed = sbxctl("cp", *operands)
        assert (failed.returncode, failed.stdout, cause in failed.stderr) == (125, "", True), failed

    unreadable = run("sh", "-c", f"sbxctl cp - {box.name}:new/f <{folder}")
    assert (unreadable.returncode, box.output("wc -c <new/f")) == (125, f"{len(LARGE)}\n")
    assert run("sh", "-c", f"sbxctl cp {box.name}:new/f - >/dev/full").returncode == 125
