"""stat, list, mkdir, move, remove, write, search and edit, through the API."""
# ruff: noqa: F811

import time
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest
from file_calls import failure_of, files, held_sandbox  # noqa: F401
from test_link_features import replies

DENIED = (403, "permission_denied", "EACCES")
MISSING = (404, "no_file", "ENOENT")


def paths(listed):
    return [each["path"].removeprefix("/workspace/") for each in listed]


def lines(result):
    return [(*paths([match]), match["line"], match["text"]) for match in result["matches"]]


@pytest.mark.quick
@pytest.mark.vmm
def test_a_file_is_described_moved_and_removed(files):
    files.output(
        "printf abc >f; chmod 640 f; touch -d @1700000000.25 f; ln -s . here; ln -s no bad"
    )
    assert files("files/stat", "./f") == {
        **{"name": "f", "path": "/workspace/f", "type": "file", "size": 3, "mode": 0o640},
        **{"modified": 1700000000.25, "uid": 1000, "gid": 1000, "owner": "user", "group": "user"},
        "attributes": {},
    }
    here, bad = files("files/stat", "here"), files("files/stat", "bad")
    assert (here["type"], here["target"], here["target_type"]) == ("symlink", ".", "directory")
    assert (here["target_path"], here["target_mode"]) == (
        "/workspace",
        files("files/stat", ".")["mode"],
    )
    assert (bad["target"], "target_type" in bad) == ("no", False)
    assert (files("files/stat", "/")["name"], files("files/stat", "/dev/null")["type"]) == (
        "/",
        "other",
    )

    assert files("files/mkdir", "a/b", mode=0o770)["mode"] == 0o770
    assert files("files/mkdir", "a/b")["mode"] == 0o770
    assert files("files/move", "f", to="a/new/g")["path"] == "/workspace/a/new/g"
    assert files("files/remove", "here", recursive=True) == {"removed": True}
    assert files("files", "a/new/g") == b"abc"
    assert files("files/remove", "a", recursive=True) == {"removed": True}
    assert files("files/remove", "a", missing_ok=True) == {"removed": False}
    assert paths(files("files/list", ".")["data"]) == ["bad"]


def test_each_failure_has_a_code_for_its_errno(files):
    files.output(
        "mkdir -p d/e closed; touch f closed/f; chmod 0 closed; ln -s loop loop; mkfifo pipe"
    )
    texts = {"old_text": "a", "new_text": "b"}
    for route, path, members, expected in (
        ("files/stat", "nope", {}, MISSING),
        ("files/stat", "closed/f", {}, DENIED),
        ("files/stat", "f/x", {}, (409, "not_a_folder", "ENOTDIR")),
        ("files/stat", "loop/x", {}, (409, "link_loop", "ELOOP")),
        ("files/stat", "n" * 300, {}, (400, "name_too_long", "ENAMETOOLONG")),
        ("files/stat", "f", {"user": "nobody-here"}, (400, "unknown_user", None)),
        ("files/list", "f", {}, (409, "not_a_folder", "ENOTDIR")),
        ("files/list", "closed", {}, DENIED),
        ("files/list", "d", {"cursor": "AA=="}, (400, "bad_request", None)),
        ("files/mkdir", "f", {}, (409, "file_exists", "EEXIST")),
        ("files/mkdir", "d", {"exclusive": True}, (409, "file_exists", "EEXIST")),
        ("files/mkdir", "/etc/new", {}, DENIED),
        ("files/mkdir", "new", {"owner": "root"}, (403, "permission_denied", "EPERM")),
        ("files/move", "nope", {"to": "new/x"}, MISSING),
        ("files/move", "f", {"to": "d"}, (409, "is_a_folder", "EISDIR")),
        ("files/move", "f", {"to": "pipe", "exclusive": True}, (409, "file_exists", "EEXIST")),
        ("files/move", "d", {"to": "d/new/x"}, (400, "bad_path", "EINVAL")),
        ("files/move", "/etc/passwd", {"to": "new"}, DENIED),
        ("files/remove", "d", {}, (409, "folder_not_empty", "ENOTEMPTY")),
        ("files/remove", "nope", {}, MISSING),
        ("files/remove", "d/e/..", {"recursive": True}, (409, "file_busy", "EBUSY")),
        ("files/remove", ".", {"recursive": True, "user": "root"}, (409, "file_busy", "EBUSY")),
        ("files/search", "nope", {}, MISSING),
        ("files/search", ".", {"pattern": "("}, (400, "bad_pattern", None)),
        ("files/edit", "/etc/passwd", texts, DENIED),
        ("files/edit", "pipe", texts, (409, "special_file", "ENXIO")),
        ("watchers", "f", {}, (409, "not_a_folder", "ENOTDIR")),
        # These routes keep the codes that they were released with.
        ("files", "nope", {}, MISSING),
        ("files", "closed/f", {}, (409, "copy_failed", "EACCES")),
        ("files", "d", {}, (400, "bad_request", "EISDIR")),
        ("archive", ".", {}, (409, "copy_failed", "EACCES")),
    ):
        assert files.failure(route, path, **members) == expected, (route, path)
    assert failure_of(files.put("f/x", b"")) == (409, "copy_failed", "ENOTDIR")
    assert failure_of(files.write([("/dev/full", b"x")])) == (409, "disk_full", "ENOSPC")

    listed = files("files/list", ".", depth=9)["data"]
    assert paths(listed) == ["closed", "d", "d/e", "f", "loop", "pipe"]
    assert paths(each for each in listed if each.get("unreadable")) == ["closed"]
    assert files("files/stat", "closed/f", user="root")["size"] == 0


def test_a_listing_goes_on_from_any_page(files):
    files.output("mkdir -p a/b/c a.x z; touch a/b/c/d a/b/e a/f a.x/g; ln -s a link")
    everything = ["a", "a/b", "a/b/c", "a/b/c/d", "a/b/e", "a/f", "a.x", "a.x/g", "link", "z"]
    assert paths(files("files/list", ".")["data"]) == ["a", "a.x", "link", "z"]
    assert paths(files("files/list", "link")["data"]) == ["link/b", "link/f"]
    for depth, limit in ((2, 1), (9, 3)):
        seen, position = [], {}
        while position is not None:
            page = files("files/list", ".", depth=depth, limit=limit, **position)
            seen += paths(page["data"])
            position = {"cursor": page["cursor"]} if page["has_more"] else None
        assert seen == [path for path in everything if path.count("/") < depth]

    page = files("files/list", ".", depth=9, limit=3)
    files("files/remove", "a/b", recursive=True)
    assert paths(files("files/list", ".", depth=9, cursor=page["cursor"])["data"]) == everything[5:]


def test_a_name_need_not_be_utf8(files):
    files.output(r"printf 'x\377y\n' >$'\xff\nname'")
    (entry,) = files("files/list", ".")["data"]
    assert entry["name"] == "\ufffd\nname"
    assert b64decode(entry["path_base64"]) == b"/workspace/\xff\nname"
    (match,) = files("files/search", ".", pattern="y$")["matches"]
    assert (match["path_base64"], match["text"]) == (entry["path_base64"], "x\ufffdy")
    assert files("files", entry["path_base64"], encoding="base64") == b"x\xffy\n"
    files("files/move", entry["path_base64"], to=b64encode(b"plain").decode(), encoding="base64")
    assert files.output("ls") == "plain\n"


def test_a_folder_moves_between_file_systems_whole(files):
    script = "mkdir -p d/e; echo x >d/e/f; chmod 750 d/e/f; ln -s e/f d/l; mkfifo d/p;"
    script += "truncate -s 1G d/s"
    show = "find . -printf '%p %y %m %l %T@\n' | sort; cat l; stat -c '%s %b' s"
    before = files.output(f"{script}; cd d; {show}")
    files("files/move", "d", to="/tmp/moved/d")
    assert files.output(f"ls -A; cd /tmp/moved/d; {show}") == before

    files.output("mkdir -p part taken/x; touch part/{a,z}; chmod 0 part/z; cp -r taken /tmp/moved")
    assert files.failure("files/move", "part", to="/tmp/moved/part") == DENIED
    assert files.failure("files/move", "/tmp/moved/d", to="taken")[1] == "folder_not_empty"
    assert files.output("echo $(ls -A; ls -A part; ls -A /tmp/moved)") == "part taken a z d taken\n"


def test_many_files_are_written_at_once_and_given_to_a_user(files):
    many = [(f"many/{n % 7}/{n}", b"%d" % n) for n in range(100)]
    assert paths(files.write(many).json["data"]) == [path for path, _ in many]
    assert files.output("cat many/3/{3,94}") == "394"

    files.output("touch /var/tmp/of-root", user="root")
    more = {"mode": 0o600, "attributes": {"e2b.note": "é"}}
    given = [("/opt/new/file", b"x", more), ("/var/tmp/of-root", b"y", more)]
    for entry in files.write(given, user="root", owner="user").json["data"]:
        assert entry | more | {"owner": "user", "group": "user", "size": 1} == entry
    assert files("files/stat", "/opt/new")["owner"] == "user"
    assert files("files/list", "/opt/new")["data"][0]["attributes"] == more["attributes"]

    assert failure_of(files.write([("first", b""), ("/etc/no", b""), ("last", b"")])) == DENIED
    assert files.write([("never", b""), ("folder/", b"")]).refusal == (400, "bad_request")
    assert files.output("ls") == "first\nmany\n"


def test_a_range_is_read(files):
    files.put("f", b"0123456789")
    for query, expected in (
        ({"offset": 2, "length": 3}, b"234"),
        ({"length": 4}, b"0123"),
        ({"offset": 8, "length": 9}, b"89"),
        ({"offset": -3}, b"789"),
        ({"offset": -99}, b"0123456789"),
        ({"offset": 99}, b""),
        ({"length": 0}, b""),
    ):
        assert files("files", "f", **query) == expected, query
    assert files("files", "/proc/meminfo", offset=3, length=5) == b"Total"
    files.output("truncate -s 100G sparse; printf end >>sparse")
    assert files("files", "sparse", offset=-4) == b"\0end"


def test_names_and_lines_are_found(files):
    files.write(
        [
            ("a.py", b"import os\n\ndef main():\n    return 42"),
            ("src/deep/b.ts", b"\xef\xbb\xbfMain\r\nmain()\r\n"),
            ("src/binary.py", b"main\0"),
            ("src/long.js", b"x" * 3_000 + b"main" + b"y" * 3_000),
            (".git/config", b"main"),
        ]
    )
    found = files("files/search", ".", glob="src/**/*.{ts,py}")
    assert (paths(found["matches"]), found["complete"]) == (
        ["src/binary.py", "src/deep/b.ts"],
        True,
    )
    found = files("files/search", ".", pattern=r"^main(\(\))?$", ignore_case=True)
    assert lines(found) == [("src/deep/b.ts", 1, "Main"), ("src/deep/b.ts", 2, "main()")]
    assert found["skipped"] == 1
    assert lines(files("files/search", "a.py", pattern=r"\d+$")) == [("a.py", 4, "    return 42")]
    assert lines(files("files/search", ".", pattern="n(", literal=True, glob="*.py")) == [
        ("a.py", 3, "def main():")
    ]
    (match,) = files("files/search", "src", pattern="main", exclude=["deep"])["matches"]
    assert (match["column"], len(match["text"]), "xmainy" in match["text"]) == (3001, 1000, True)
    found = files("files/search", ".", pattern="main", exclude=[], max_matches=1)
    assert (paths(found["matches"]), found["stopped_by"]) == ([".git/config"], "matches")

    files.output("seq 300000 >numbers")
    assert lines(files("files/search", "numbers", pattern="299999")) == [
        ("numbers", 299999, "299999")
    ]


def test_a_search_ends_whatever_its_pattern(files):
    files.write([("1", b"aab\n"), ("2", b"a" * 5000 + b"\nb")])
    found = files("files/search", ".", pattern=r"(a*)(a*)(a*)\1\2\3b", timeout_seconds=1)
    assert (paths(found["matches"]), found["complete"]) == (["1"], False)
    found = files("files/search", ".", glob="{a,b}" * 100, timeout_seconds=0.2)
    assert found["stopped_by"] == "time"
    huge = "(((a{200}){200}){200}){200}"
    assert files.failure("files/search", ".", pattern=huge, timeout_seconds=60)[1] == "bad_pattern"
    everywhere = files("files/search", "/", glob="meminfo", exclude=["usr", "var"])
    assert (everywhere["matches"], everywhere["complete"]) == ([], True)


def test_an_edit_replaces_one_text_and_keeps_the_rest(files):
    def edit(path, old, new, **more):
        return files("files/edit", path, old_text=old, new_text=new, **more)["replaced"]

    more = {"mode": 0o751, "attributes": {"note": "kept"}}
    files.write([("f", b"one\r\ntwo \xff\0\r\naaa\r\n", more)])
    files.output("ln -s f link")
    before = files("files/stat", "f")
    for old, code in (("three", "no_match"), ("aa", "ambiguous_match")):
        assert files.failure("files/edit", "f", old_text=old, new_text="x") == (409, code, None)
    assert files("files/stat", "f") == before

    # A reader that has the file open keeps the old content, because the new one is another file.
    reader = files.sandbox.start("exec 3<f; echo open; read; head -c 3 <&3", stdin=True)
    next(files.sandbox.events(reader))
    assert edit("link", "one\ntwo", "1\n2", user="root") == 1
    files.api("POST", f"{reader}/stdin", b"\n")
    assert files.sandbox.wait(reader)["output"]["stdout"] == "open\none"
    assert edit("f", "a", "", all=True) == 3
    assert files("files", "f") == b"1\r\n2 \xff\0\r\n\r\n"
    after = files("files/stat", "f")
    assert after | more | {"owner": "user"} == after

    files.output(
        "echo old >one; ln one two; echo old >/tmp/edited; chmod 666 /tmp/edited", user="root"
    )
    edit("one", "old", "n", user="root")
    edit("/tmp/edited", "old", "newer")
    assert (
        files.output("cat two /tmp/edited; stat -c %U /tmp/edited; ls -A | wc -l")
        == "n\nnewer\nroot\n4\n"
    )


def test_edits_at_the_same_time_lose_nothing(files):
    files.put("f", "".join(f"<{n}>" for n in range(12)).encode())
    with ThreadPoolExecutor(12) as pool:
        edits = pool.map(
            lambda n: files("files/edit", "f", old_text=f"<{n}>", new_text="."), range(12)
        )
        assert [each["replaced"] for each in edits] == [1] * 12
    assert files("files", "f") == b"." * 12


@pytest.fixture
def without_programs(files):
    """Takes away the dynamic loader, without which none of the image's programs can start."""
    loaders = [
        each["path"] for each in files("files/list", "/")["data"] if each["name"].startswith("lib")
    ]
    for path in loaders:
        files("files/move", path, to=f"{path}.gone", user="root")
    yield
    for path in loaders:
        files("files/move", f"{path}.gone", to=path, user="root")


def test_no_program_of_the_image_is_needed(files, without_programs):
    assert files.sandbox.wait(files.sandbox.start("true"))["outcome"]["status"] == "failed"
    files.write([("d/f", b"old")])
    files("files/edit", "d/f", old_text="old", new_text="new")
    assert lines(files("files/search", ".", pattern="n.w")) == [("d/f", 1, "new")]
    assert abs(files("files/stat", "d/f")["modified"] - time.time()) < 600


def test_a_query_can_start_at_a_users_home(files):
    for path in ("~/a", "b", "~c"):
        arguments = [f"path={path}", "home=user"]
        answers = replies(files.sandbox, "query", question="make_dir", arguments=arguments)
        assert (next(answers)["disk_bytes"], next(answers)["outcome"]["exit_code"]) == (
            128 << 20,
            0,
        )
    assert files.output("cd; LC_ALL=C ls -d ?  ?c") == "a\nb\n~c\n"
