"""Volumes: their files, who may have them at once, and what saves and kills do to them."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from host import (
    MIB,
    SNAPSHOTS,
    await_end,
    disk_use,
    ending,
    events,
    output,
    run,
    sbxctl,
    sbxctl_json,
    template_of,
    unit,
    vmm_pid,
)
from test_jail import writable_disks

# Most sandboxes here have one read-only and one writable volume, so that they share a template.
BOTH = ("--volume", "data:/data:ro", "--volume", "work:/work")


def volume(verb, *arguments, **options):
    result = sbxctl("volume", verb, "--json", *arguments, **options)
    return json.loads(result.stdout)


def disk_of(name, uid=0):
    return SNAPSHOTS / f"{uid}/{name}.volume/closed/disk.img"


def users_of(name):
    (found,) = (each for each in volume("list") if each["name"] == name)
    return sorted((user["kind"], user["name"], user["read_only"]) for user in found["users"])


def refusal(*options, **more):
    answer = sbxctl_json("run", *options, "--", "true", **more)
    assert answer["rc"] == 125, answer
    return answer["reason"]


def is_clean(name):
    """Asks e2fsprogs whether the file system is sound and needs no recovery."""
    needs_recovery = "needs_recovery" in output("dumpe2fs", "-h", disk_of(name))
    return not needs_recovery and run("e2fsck", "-fn", disk_of(name)).returncode == 0


def mounted_disks():
    return [line for line in Path("/proc/1/mounts").read_text().splitlines() if " ext4 " in line]


@pytest.fixture
def volumes(folder):
    """Makes the volume data, which holds a private file, and the empty volume work."""
    (folder / "set").mkdir()
    (folder / "set/rows").write_text("rows\n")
    (folder / "set/rows").chmod(0o600)
    output("sbxctl", "volume", "create", "--size", "16M", "--from", folder / "set", "data")
    output("sbxctl", "volume", "create", "--size", "32M", "work")


@pytest.mark.quick
def test_a_writable_volume_outlives_its_sandbox_and_is_the_next_users(volumes):
    assert is_clean("data") and is_clean("work")
    assert volume("create", "large")["size_bytes"] == 1024 * MIB
    assert disk_use(disk_of("large")) < 8 * MIB
    write = "cat /data/rows >/work/first; mkdir -m 700 /work/closed; ls -A /work"
    assert output("sbxctl", "run", *BOTH, "--", "sh", "-c", write) == "closed\nfirst\n"
    assert is_clean("work")

    append = (
        "cat /data/rows >>/work/first; touch /work/closed/x; cat /work/first; stat -c %u /work/*"
    )
    seen = output("sbxctl", "run", *BOTH, "--user", "4321", "--", "sh", "-ec", append)
    assert seen.split() == ["rows", "rows", "4321", "4321"]

    output("sbxctl", "volume", "remove", "data", "work", "large")
    assert volume("list") == []
    assert refusal(*BOTH) == "no_volume"


@pytest.mark.vmm
def test_a_volume_survives_a_pause_and_a_kill_and_is_copied_for_a_clone(volumes, create):
    box = create(*BOTH)
    assert box.status()["source"] == "template"
    box.output("echo parent >/work/file")
    (clone,) = box.fork()
    clone.output("echo clone >>/work/file; sync")
    assert clone.output("cat /data/rows /work/file") == "rows\nparent\nclone\n"
    assert [each["private"] for each in clone.status()["volumes"]] == [False, True]
    assert Path(f"/var/lib/sbx/jails/{clone.name}.job/volume0").samefile(disk_of("data"))
    output("sbxctl", "stop", clone.name)

    output("sbxctl", "pause", box.name)
    assert users_of("work") == [("paused", box.name, False)]
    # The host has placed every block on its disk, which it puts off until a sync.
    assert "delalloc" not in output("filefrag", "-v", disk_of("work"))
    assert refusal("-v", "work:/work") == "volume_in_use"
    assert volume("remove", "work")["reason"] == "volume_in_use"
    output("sbxctl", "resume", box.name)

    box.output("mkdir /work/new; echo synced >/work/new/file; sync /work/new/file /work/new /work")
    os.kill(vmm_pid(box.name), signal.SIGKILL)
    assert await_end(box.name)["volumes_flushed"] is False
    assert not is_clean("work")

    # This is the same template, because a reader of such a volume gets a copy on a writable drive.
    reader = create("-v", "data:/data:ro", "-v", "work:/work:ro")
    seen = reader.output("cat /work/file /work/new/file; touch /work/x 2>&1 | grep -o Read-only")
    assert seen == "parent\nsynced\nRead-only\n"
    assert any("reads a copy" in each["MESSAGE"] for each in events(reader.name, "warning"))


def test_there_are_many_readers_or_one_writer(volumes, create):
    writer = create(*BOTH)
    assert refusal("-v", "work:/work") == "volume_in_use"
    assert refusal("-v", "work:/work:ro") == "volume_in_use"
    assert refusal("-v", "data:/data") == "volume_in_use"
    output("sbxctl", "volume", "create", "--size", "16M", "other")
    reader = create("-v", "other:/elsewhere", "-v", "data:/workspace/in:ro")
    assert template_of(reader) == template_of(writer)
    assert users_of("data") == sorted(("sandbox", box.name, True) for box in (writer, reader))
    assert "data at /workspace/in, 16M, read-only" in output("sbxctl", "status", reader.name)

    # What was never synced is written as the sandbox stops.
    writer.output("echo unsynced >/work/file")
    assert sbxctl_json("stop", writer.name)["volumes_flushed"] is True
    assert is_clean("work")
    assert output("debugfs", "-R", "cat /file", disk_of("work")) == "unsynced\n"


def test_neither_root_in_the_guest_nor_the_vmm_can_write_to_a_read_only_volume(volumes, create):
    before, mounted_before = output("sha1sum", disk_of("data")), mounted_disks()
    box = create(*BOTH)
    attack = "blockdev --setrw {0}; echo x | dd of={0} bs=1 conv=fsync,notrunc status=none"
    assert box.exec(attack.format("/dev/vde"), "--user=root")["rc"] == 0
    assert box.exec(attack.format("/dev/vdd"), "--user=root")["rc"] != 0
    assert box.exec("mount -o remount,rw /data && touch /data/x", "--user=root")["rc"] != 0
    assert box.output("grep -cE ' /(data|work) .*nosuid,nodev' /proc/mounts") == "2\n"

    assert writable_disks(box) == {"/scratch", "/workspace", "/volume1"}
    jail = Path(f"/proc/{vmm_pid(box.name)}/root")
    os.close(os.open(jail / "volume1", os.O_WRONLY))
    with pytest.raises(OSError, match="Read-only"):
        os.open(jail / "volume0", os.O_WRONLY)
    assert output("sha1sum", disk_of("data")) == before
    assert mounted_disks() == mounted_before


@pytest.mark.parametrize("patience", ["5s", pytest.param("1h", marks=pytest.mark.slow)])
def test_a_guest_that_does_not_flush_cannot_put_off_its_end(volumes, create, configure, patience):
    output("sbxctl", "run", *BOTH, "--", "true")
    configure(f"[Host]\nAgentTimeout={patience}\n")
    box = create(*BOTH)
    # The command ends once the agent has stopped, and so is never reported.
    with box.running("kill -STOP $(pgrep -xo sbx-agent); echo >/work/stopped; sync", "--user=root"):
        while run("debugfs", "-R", "cat /stopped", disk_of("work")).stdout != "\n":
            assert Path(f"/run/sbx/jobs/{box.name}.job").exists()
        stopped = sbxctl_json("stop", box.name)
    assert stopped["reason"] in ("stopped", "vm_died") and stopped["volumes_flushed"] is False


def test_a_snapshot_keeps_its_volumes_as_they_were(volumes, create):
    box = create(*BOTH)
    box.output("echo then >/work/file")
    snapshot = box.snapshot()
    box.output("echo now >/work/file")
    assert sbxctl_json("rollback", box.name, snapshot)["reason"] == "incompatible"
    assert box.output("cat /work/file") == "now\n"
    output("sbxctl", "stop", box.name)

    output("sbxctl", "volume", "remove", "work")
    assert users_of("data") == [("snapshot", snapshot, True)]
    assert snapshot in volume("remove", "data")["message"]
    assert refusal("-v", "data:/data") == "volume_in_use"
    assert refusal("--from", snapshot, "-v", "data:/other:ro") == "incompatible"
    seen = output("sbxctl", "run", "--from", snapshot, "--", "cat", "/data/rows", "/work/file")
    assert seen == "rows\nthen\n"
    output("sbxctl", "snapshot", "remove", snapshot)
    output("sbxctl", "volume", "remove", "data")


def test_volumes_are_their_owners_and_count_against_the_quota(users, configure, folder):
    configure("[Host]\nMaxStoragePerUser=100M\n")
    assert volume("create", "--size", "64M", "mine", user="alice")["size_bytes"] == 64 * MIB
    assert volume("create", "--size", "16M", "mine", user="alice")["reason"] == "name_in_use"
    assert volume("create", "--size", "64M", "more", user="alice")["reason"] == "quota"
    assert sbxctl_json("storage", user="alice")[0]["volumes_bytes"] == 64 * MIB
    assert sbxctl_json("df")["kinds"]["volumes_bytes"] > 0

    assert volume("list", user="bob") == []
    assert refusal("-v", "mine:/data:ro", user="bob") == "no_volume"
    (record,) = (json.loads(p.read_text()) for p in SNAPSHOTS.glob("*/mine.volume/snapshot.json"))
    loan = f"mine@{record['owner']}@{record['id']}:/data:ro"
    assert refusal("-v", loan, user="bob") == "no_volume"
    assert volume("remove", "mine", user="bob")["reason"] == "no_volume"
    assert volume("remove", "alice/mine", user="bob")["reason"] == "not_allowed"
    (folder / "secret").write_text("root's")
    (folder / "secret").chmod(0o600)
    copied = volume("create", "--size", "16M", "--from", folder, "stolen", user="bob")
    assert "is not readable" in copied["message"]

    # An owner gets a descriptor of its folder, and could grow a disk that it can open.
    (disk,) = SNAPSHOTS.glob("*/mine.volume/closed/disk.img")
    assert run("test", "-r", "snapshot.json", user="alice", cwd=disk.parents[1]).returncode == 0
    assert run("test", "-e", "closed/disk.img", user="alice", cwd=disk.parents[1]).returncode != 0
    output("sbxctl", "volume", "remove", "alice/mine")


def test_files_are_copied_in_and_out(volumes, folder):
    output("sbxctl", "volume", "cp", folder / "set", "work:")
    assert is_clean("work")
    output("sbxctl", "volume", "cp", "work:", folder / "out")
    assert (folder / "out/set/rows").read_text() == "rows\n"
    assert volume("cp", folder / "set", "work:../elsewhere")["reason"] == "bad_path"
    assert volume("cp", "missing:", folder / "none")["reason"] == "no_volume"


def test_a_job_file_has_volumes_and_its_results_leave_them_out(volumes, job, name, folder):
    (folder / "in").mkdir()
    (folder / "in/kept").write_text("kept")
    job(
        "Volume=data:/workspace/deep/data:ro",
        "Volume=work:/work",
        f"Workspace={folder}/in",
        f"Results={folder}/out",
        "Exec=sh -ec 'cp deep/data/rows deep/result; cp kept /work'",
    )
    output("systemctl", "start", unit(name))
    assert ending(await_end(name))[:2] == ("exited", None)
    assert [path.name for path in (folder / "out").rglob("*") if path.is_file()] == ["result"]
    assert output("debugfs", "-R", "cat /kept", disk_of("work")) == "kept"


@pytest.mark.slow
def test_a_mount_point_may_not_be_a_link_or_hide_the_workspace(volumes, folder):
    def message(path):
        options = ("--workspace", folder, "-v", f"data:{path}:ro", "-v", "work:/work")
        return sbxctl_json("run", *options, "--", "true")["message"]

    (folder / "link").symlink_to("/proc")
    assert "a link is in the way" in message("/workspace/link/sys")
    assert "would hide files" in message("/workspace/set")


@pytest.mark.slow
def test_a_pause_is_not_resumed_over_a_volume_that_has_changed(volumes, create, folder):
    box = create(*BOTH)
    output("sbxctl", "pause", box.name)
    assert is_clean("work")
    output("cp", "--sparse=always", disk_of("work"), folder / "backup")
    output("tune2fs", "-C", "77", disk_of("work"))
    assert "has changed since the guest was saved" in sbxctl("resume", box.name).stderr
    shutil.copyfile(folder / "backup", disk_of("work"))
    output("sbxctl", "resume", box.name)
    box.output("touch /work/file")


@pytest.mark.slow
def test_a_rollback_keeps_read_only_volumes_and_saved_disks_take_others(volumes, create):
    box = create("-v", "data:/data:ro")
    snapshot, disks = box.snapshot(), box.snapshot("--disks-only")
    output("sbxctl", "rollback", box.name, snapshot)
    assert box.output("cat /data/rows") == "rows\n"
    booted = create("--from", disks, "-v", "work:/work")
    booted.output("echo before >/work/file; test ! -e /data/rows")
    output("sbxctl", "pause", "--disks-only", booted.name)
    output("sbxctl", "resume", booted.name)
    assert booted.output("cat /work/file") == "before\n"


def test_saved_disks_get_the_volume_itself_if_it_is_asked_for_again(volumes, create):
    box = create(*BOTH)
    disks = box.snapshot("--disks-only")
    output("sbxctl", "stop", box.name)
    output("sbxctl", "run", "--from", disks, *BOTH, "--", "touch", "/work/kept")
    assert output("sbxctl", "run", *BOTH, "--", "ls", "/work") == "kept\n"


def test_a_volume_that_could_outgrow_the_hosts_disk_is_named_as_the_cause(configure, small_disk):
    small_disk("/var/lib/sbx/jails", "256M")
    configure("[Host]\nKeepFree=0\nDiskOvercommit=10\n")
    output("sbxctl", "volume", "create", "--size", "1G", "large")
    answer = sbxctl_json("run", "--disk", "16M", "-v", "large:/large", "true")
    assert answer["reason"] == "no_space"
    assert "writable volumes could grow by" in answer["message"]


@pytest.mark.slow
def test_a_sandbox_can_have_eight_volumes_and_a_network(create, folder):
    options = []
    for number in range(8):
        (folder / "number").write_text(str(number))
        output("sbxctl", "volume", "create", "--size=16M", "--from", folder, f"v{number}")
        options += ["-v", f"v{number}:/v/{number}:{'ro' if number % 3 else 'rw'}"]
    box = create(*options, "--allow", "example.org")
    assert box.output("cat /v/*/number") == "01234567"
    assert box.fork()[0].output("cat /v/*/number") == "01234567"
