"""`sbxctl df` and `sbxctl prune`."""

import fcntl
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from caller import Api, api_stopped
from host import MIB, SNAPSHOTS, TEMPLATES, disk_use, output, sbxctl, sbxctl_json, template_of

STATE = Path("/var/lib/sbx")
FILL = "head -c 8M /dev/urandom >file; sync"


def accounts(**options):
    return {account["id"]: account for account in sbxctl_json("df", **options)["accounts"]}


def test_df_says_whose_the_space_is(create, users):
    box = create("--disk", "16M", user="alice")
    api = Api.with_key("--tenant", "spacious")
    tenants = api.sandbox(disk_mib=16)
    before = accounts()
    box.output(FILL)
    tenants.output(FILL)
    box.snapshot()
    after = accounts()
    for name in ("user:alice", "spacious"):
        assert 7 * MIB < after[name]["disks_bytes"] - before[name]["disks_bytes"] < 10 * MIB
        assert after[name]["records_bytes"] > 0
    (metered,) = sbxctl_json("storage", user="alice")
    alice = after["user:alice"]
    assert alice["snapshots_bytes"] == metered["snapshots_bytes"] > 8 * MIB
    assert (
        alice["total_bytes"]
        == metered["used_bytes"] + alice["disks_bytes"] + alice["records_bytes"]
    )
    assert re.search(r"^sbx-api +spacious +\d", output("sbxctl", "df"), re.MULTILINE)

    # Like du, df counts a file with several links once.
    kinds = sbxctl_json("df")["kinds"]
    folders = ("images", "image-copies", "templates", "snapshots", "jails", "runs", "api")
    assert abs(sum(kinds.values()) - disk_use(*(STATE / folder for folder in folders))) < MIB
    assert list(accounts(user="alice")) == ["user:alice"]
    assert "kinds" not in sbxctl_json("df", user="alice")

    with api_stopped():
        without_api = sbxctl("df", check=True)
    assert "alice" in without_api.stdout and "left out" in without_api.stderr


def plant(folder, age=0):
    folder.mkdir()
    (folder / "memory").write_bytes(os.urandom(MIB))
    (folder / "image").symlink_to(STATE / "images/base")
    os.utime(folder, (time.time() - age,) * 2)
    return folder


@pytest.mark.quick
def test_prune_frees_only_what_nobody_needs(create, users):
    output("sbxctl", "prune")
    running, paused, ended = (create("--disk", "16M") for _ in range(3))
    snapshot = running.snapshot()
    output("sbxctl", "pause", paused.name)
    output("sbxctl", "stop", ended.name)
    in_use = template_of(running)
    os.utime(in_use, (0, 0))
    old, recent = (TEMPLATES / (digit * len(in_use.name)) for digit in "01")
    doomed = {
        plant(old, age=7200): "template",
        plant(STATE / "jails/gone.job"): "leftover",
        plant(SNAPSHOTS / ".drafts/gone.job"): "leftover",
        plant(STATE / "images/.store/gone"): "image",
    }
    kept = [in_use, plant(recent, age=600), plant(SNAPSHOTS / ".drafts/busy.job")]
    lock = os.open(kept[-1], os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        assert sbxctl_json("prune", user="alice")["reason"] == "not_allowed"
        assert sbxctl_json("prune", "--older-than", "soon")["reason"] == "bad_request"
        planned = sbxctl_json("prune", "--dry-run")
        assert {Path(item["path"]): item["kind"] for item in planned["items"]} == doomed
        assert planned["freed_bytes"] == disk_use(*doomed)
        assert sbxctl_json("prune") == planned | {"dry_run": False}
        assert [path for path in [*doomed, *kept] if path.exists()] == kept
        assert output("sbxctl", "prune") == "There is nothing to free.\n"
        assert ended.status()["state"] == "ended"

        # Real templates are left alone here, because later tests would have to build them again.
        for template in set(TEMPLATES.iterdir()) - {recent}:
            os.utime(template)
        assert str(recent) in output("sbxctl", "prune", "--records", "--older-than", "0")
    finally:
        os.close(lock)
        shutil.rmtree(kept[-1])
    assert ended.status()["reason"] == "no_sandbox"
    assert "source" in paused.status() and running.output("echo fine") == "fine\n"
    output("sbxctl", "resume", paused.name)
    output("sbxctl", "run", "--from", snapshot, "true")
