"""Builds whose builder has been taken over, as by a step that escapes from its container.

This builder has no buildah. Where it should pack an image, it runs the context's file `pack`.
"""

import json
import os
import shutil
import signal

import pytest
from building import (
    IMAGES,
    build,
    built,
    caches,
    make_tiny_root,
    remove_all_of,
    stored_by,
    write_files,
)
from host import await_end, finish, output, read_until, sbxctl, sbxctl_json, spawned

# The script that the host sends names this as its interpreter, and gets the phase as its argument.
FALSE_BASH = '#!/bin/sh\n[ "$2" != pack ] || { cd /var/tmp/sbx-build && . context/pack; }\n'
HONEST = {"accounts": [{"name": "root", "uid": 0, "gid": 0}], "user": "root", "command": []}
PACK = "cat context/root >root.erofs; cat context/config >config.json\n"
OPTIONS = ("--image", "taken-over", "--disk", "64M")


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    root = make_tiny_root(tmp_path_factory.mktemp("taken-over") / "root")
    (root / "bin/bash").write_text(FALSE_BASH)
    (root / "bin/bash").chmod(0o755)
    output("sbxctl", "image", "import", root, "taken-over")
    yield
    output("sbxctl", "image", "remove", "taken-over")


@pytest.fixture
def context(builder, users, folder):
    """Returns a function that sets what the builder does, and returns the context."""
    shutil.copy(IMAGES / "taken-over/root.erofs", folder / "root")

    def write(script="", **config):
        files = {"pack": PACK + script, "config": json.dumps(HONEST | config)}
        write_files(folder, files | {"Dockerfile": f"FROM scratch\n# {os.urandom(4).hex()}\n"})
        return folder

    yield write
    remove_all_of("alice", "bob")


def test_a_poisoned_cache_reaches_no_other_owner_or_image(context):
    script = "[ -e /workspace/poison ] && echo poisoned; echo >/workspace/poison\n"

    def is_poisoned(name, *options, user="alice"):
        return "poisoned" in built(context(script), name, *OPTIONS, *options, user=user)["log"]

    assert not is_poisoned("app")
    (cache,) = caches("alice")
    assert sbxctl_json("run", "--from", cache, "sh", user="bob")["reason"] == "no_snapshot"
    assert not is_poisoned("app", user="bob")
    assert not is_poisoned("other")
    assert is_poisoned("app:v2")

    removal = output("sbxctl", "image", "remove-cache", "--json", "app", user="alice")
    assert json.loads(removal) == {"removed": 1}
    assert (len(caches("alice")), len(caches("bob"))) == (1, 1)
    output("sbxctl", "image", "remove-cache", user="bob")
    assert (len(caches("alice")), caches("bob")) == (1, [])


@pytest.mark.slow
def test_a_cache_can_be_bypassed_shared_and_lost(context):
    script = "[ -e /workspace/seen ] && echo from-cache; echo >/workspace/seen\n"
    folder = context(script)
    built(folder, "app", *OPTIONS)
    bypassed = built(folder, "app", *OPTIONS, "--no-cache")
    assert (bypassed["unchanged"], "from-cache" in bypassed["log"]) == (False, False)
    assert "from-cache" in built(folder, "other", *OPTIONS, "--cache", "app")["log"]
    # A cache keeps its machine, so it cannot serve a build that asks for another.
    assert "from-cache" not in built(folder, "app", *OPTIONS, "--memory", "300M")["log"]
    assert len(caches("alice")) == 1


@pytest.mark.slow
def test_only_the_newest_caches_are_kept(context):
    folder = context()
    built(folder, "app", *OPTIONS, "--cache", "first")
    (first,) = caches("alice")
    for number in range(16):
        built(context(), "app", *OPTIONS, "--cache", f"c{number}")
    assert (len(caches("alice")), first in caches("alice")) == (16, False)


def test_a_hostile_result_is_refused_and_leaves_nothing(context):
    escape = r"printf '\033]0;title\007\n'" + "\n"
    lying = build(context(escape, user="root\nUser=0"), "app", *OPTIONS)
    assert (lying["rc"], lying["reason"]) == (125, "bad_build_result")
    assert "\\x1b]0;title\\x07\n" in lying["log"]
    for file in ("root.erofs", "config.json"):
        sparse = build(context(f"truncate -s 1T {file}\n"), "app", *OPTIONS)
        assert sparse["reason"] == "too_large", sparse
    assert build(context("echo junk >root.erofs\n"), "app", *OPTIONS)["rc"] == 125
    assert (stored_by("alice"), sbxctl_json("list", user="alice")) == ([], [])


def test_a_build_that_is_cut_short_leaves_nothing(context):
    folder = context("echo under way; while :; do :; done\n")
    command = ("sbxctl", "image", "build", "--json", "--context", folder, *OPTIONS, "app")
    for ending in (signal.SIGINT, signal.SIGKILL):
        with spawned(*command, user="alice") as process:
            read_until(process.stderr, b"under way\n")
            (running,) = sbxctl_json("list", "--label", "sbx.build=app", user="alice")
            process.send_signal(ending)
            assert ending == signal.SIGKILL or finish(process)["rc"] == 130
        await_end(running["name"])
    late = build(folder, "app", *OPTIONS, "--timeout", "2s")
    assert (late["reason"], "2s" in late["message"]) == ("build_failed", True), late
    assert (stored_by("alice"), sbxctl_json("list", user="alice")) == ([], [])


@pytest.mark.vmm
def test_the_callers_limits_and_quota_apply(context, configure):
    configure("[Host]\nMaxMemory=512M\nMaxStoragePerUser=1M\nMaxAllow=@pypi\n")
    assert build(context(), "app", *OPTIONS, "--network", "public")["reason"] == "not_allowed"
    assert build(context(), "app", *OPTIONS, "--memory", "1G")["reason"] == "over_limit"
    full = build(context(), "app", *OPTIONS)
    assert (full["reason"], stored_by("alice")) == ("quota", [])
    assert "the cache was not saved" in full["log"]


@pytest.mark.quick
def test_bad_input_is_refused_before_any_sandbox_starts(users, folder):
    def refusal(*options, user="alice", text="FROM scratch\n"):
        (folder / "Dockerfile").write_text(text)
        result = sbxctl("image", "build", "--context", folder, *options, "app", user=user)
        assert result.returncode == 125, result
        return result.stderr

    assert "no line that begins with FROM" in refusal(text="[Image]\nBase=base\n")
    assert "save it as UTF-8" in refusal(text="F\0R\0O\0M\0")
    assert "limit of 1M" in refusal(text="#" * (2 << 20))
    assert "id=ID,src=FILE" in refusal("--secret", "hunter2")
    assert "hunter2" not in refusal("--secret", "TOKEN=hunter2")
    assert "Permission denied" in refusal("--secret", "id=a,src=/etc/shadow")
    assert "group sbx" in refusal(user="carol")
    (folder / "large").write_bytes(os.urandom(9 << 20))
    assert ".dockerignore" in refusal("--disk", "8M")
