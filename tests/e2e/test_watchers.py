"""Watchers, which collect the changes in a folder inside the guest."""
# ruff: noqa: F811

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from caller import Sandbox, kill_api
from file_calls import Files, files, held_sandbox  # noqa: F401
from sleepers import await_sleep

NO_WATCHER = (404, "no_watcher")
# A reader's connection is listed under the watcher's name, as its listener is.
AWAIT_READER = "until [ $(grep -c sbx-watcher-wat_ /proc/net/unix) -gt 1 ]; do sleep 0.1; done"


class Watcher:
    def __init__(self, files, path=".", **options):
        self.api, self.id = files.api, files("watchers", path, **options)["id"]
        self.path, self.last = f"{files.sandbox.path}/watchers/{self.id}", 0

    def read(self, **query):
        batch = self.api("GET", f"{self.path}/events", after=self.last, **query)
        self.last = batch["last"]
        return batch["data"]

    def changes(self, **query):
        return [f"{event['type']} {event['name']}" for event in self.read(**query)]

    def close(self):
        self.api("DELETE", self.path)


def test_each_kind_of_change_is_an_event(files):
    files.output("mkdir old")
    with (
        closing(Watcher(files)) as flat,
        closing(Watcher(files, recursive=True, entries=True)) as deep,
    ):
        files.output("echo 1 >f; echo 2 >>f; chmod 600 f; mv f g; rm g")
        changes = ["create f", "write f", "chmod f", "rename f", "create g", "remove g"]
        # A file that is not empty when the watcher sees it arrive counts as written too.
        assert [each for each in flat.changes() if each != "write g"] == changes
        assert [each for each in deep.changes() if each != "write g"] == changes

        files.put("old/by-api", b"text")
        created, written = deep.read()
        assert (created["type"], written["type"], written["name"]) == (
            "create",
            "write",
            "old/by-api",
        )
        assert written["entry"]["size"] == 4
        files("files/edit", "old/by-api", old_text="text", new_text="new")
        assert deep.changes() == ["create old/by-api", "write old/by-api"]

        files.output("mkdir -p a/b/c; touch a/b/c/f; mv a moved")
        assert "create moved/b/c/f" in deep.changes()
        files.output("rm moved/b/c/f")
        assert deep.changes() == ["remove moved/b/c/f"]
        assert flat.changes() == ["create a", "rename a", "create moved"]
    assert files.api.refusal("GET", f"{flat.path}/events") == NO_WATCHER
    assert files.api.refusal("DELETE", flat.path) == NO_WATCHER


def test_a_read_waits_and_can_be_repeated_after_a_restart(files):
    with closing(Watcher(files)) as watcher, ThreadPoolExecutor() as pool:
        assert watcher.changes(wait_seconds=0.1) == []
        waiting = pool.submit(watcher.changes, wait_seconds=200)
        files("files/mkdir", "first")
        assert waiting.result() == ["create first"]

        kill_api()
        files("files/mkdir", "second")
        watcher.last = 0
        assert watcher.changes() == ["create first", "create second"]
        files("files/mkdir", "third")
        # Without `after`, the guest remembers how far the reading has come.
        once = [files.api("GET", f"{watcher.path}/events")["data"] for _ in range(2)]
        assert once == [[{"type": "create", "name": "third"}], []]


def test_lost_events_are_reported_and_the_watcher_goes_on(files):
    top = "/".join(["n" * 250] * 14)
    files("files/mkdir", top)
    with closing(Watcher(files, recursive=True)) as watcher:
        files.output(f"cd {top}; for n in {{1..400}}; do : >$n; done")
        seen = []
        while batch := watcher.changes():
            seen += batch
        assert seen == [*(f"create {top}/{n}" for n in range(1, len(seen))), "overflow ."]
        files("files/mkdir", "later")
        assert watcher.changes() == ["create later"]


def test_a_watcher_has_its_users_rights_and_answers_no_one_in_the_guest(files):
    files.output("mkdir -m 700 private", user="root")
    assert files.failure("watchers", "private") == (403, "permission_denied", "EACCES")
    with closing(Watcher(files, "private", user="root")) as watcher:
        files("files/mkdir", "private/secret", user="root")
        ask = (
            "perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0);"
            f'connect(S, pack("S a108", AF_UNIX, "\\0sbx-watcher-{watcher.id}")) or die;'
            '$SIG{PIPE} = "IGNORE"; syswrite(S, "\\0" x 24); print <S>\' | tr -cd a-z'
        )
        assert files.output(f"set -o pipefail; {ask}") == ""
        assert "secret" in files.output(ask, user="root")


def test_a_watcher_lives_through_a_fork_and_a_pause(held_sandbox):
    api = held_sandbox.api
    files = Files(api.sandbox(memory_mib=128, disk_mib=16))
    watcher = Watcher(files)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(watcher.changes, wait_seconds=200)
        (described,) = api("POST", f"{files.sandbox.path}/fork", {})["data"]
        files("files/mkdir", "in-parent")
        assert waiting.result() == ["create in-parent"]

    clone = Files(Sandbox(api, described))
    clone("files/mkdir", "in-clone")
    events = api("GET", f"{clone.sandbox.path}/watchers/{watcher.id}/events")["data"]
    assert events == [{"type": "create", "name": "in-clone"}]

    files("files/mkdir", "before")
    api("POST", f"{files.sandbox.path}/pause")
    assert api.refusal("GET", f"{watcher.path}/events", wait_seconds=9) == (409, "sandbox_paused")
    api("POST", f"{files.sandbox.path}/resume")
    files("files/mkdir", "after")
    assert watcher.changes() == ["create before", "create after"]


def test_a_watcher_tells_of_a_rollback_to_a_reader_that_waits(held_sandbox):
    api = held_sandbox.api
    files = Files(api.sandbox(memory_mib=128, disk_mib=16))
    watcher = Watcher(files)
    snapshot = api("POST", "/v1/snapshots", {"sandbox": files.sandbox.path.split("/")[-1]})
    files("files/mkdir", "undone")
    assert watcher.changes() == ["create undone"]

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(watcher.changes, wait_seconds=200)
        files.output(AWAIT_READER, user="root")
        api("POST", f"{files.sandbox.path}/rollback", {"snapshot": snapshot["id"]})
        assert waiting.result() == ["overflow ."]
    files("files/mkdir", "after")
    assert watcher.changes() == ["create after"]
    api("DELETE", f"/v1/snapshots/{snapshot['id']}")


def test_waiting_for_events_neither_keeps_a_sandbox_awake_nor_wakes_it(held_sandbox):
    order = {"memory_mib": 128, "disk_mib": 16, "idle_seconds": 1, "on_idle": "pause"}
    files = Files(held_sandbox.api.sandbox(**order))
    watcher = Watcher(files)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(watcher.changes, wait_seconds=200)
        await_sleep(files.sandbox.name)
        assert watcher.read(wait_seconds=0.5) == []
        assert files.api("GET", files.sandbox.path)["state"] == "paused"
        files("files/mkdir", "woken")
        assert waiting.result() == ["create woken"]


@pytest.mark.slow
def test_the_number_of_watchers_has_a_limit(files):
    watchers = [Watcher(files) for _ in range(32)]
    assert files.failure("watchers", ".") == (409, "too_many_open", "EMFILE")
    for watcher in watchers:
        watcher.close()
    Watcher(files).close()
