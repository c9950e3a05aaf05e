"""Snapshots and pauses of the disks alone."""

import json
import struct
from pathlib import Path

import pytest
from host import SNAPSHOTS, Box, ending, events, finish, output, sbxctl_json

IDS = "cat /etc/machine-id /proc/sys/kernel/random/boot_id"
EDITED = "/etc/hosts /etc/resolv.conf"
IMAGES = Path("/var/lib/sbx/images")


@pytest.mark.vmm
def test_a_pause_of_the_disks_boots_with_its_files_and_settings(create):
    box = create("--env", "KEPT=variable", "--ttl", "1h", "--disk", "16M")
    ids = box.output(IDS).split()
    box.output(
        f"echo '# mine' | tee -a {EDITED}; rm /usr/bin/yes; chown 7 .; echo lost >/dev/shm/file;"
        "echo work >file; echo elsewhere >/tmp/file",
        "--user=root",
    )
    # A save that the guest goes on from stops its VMM in another way than a whole save does.
    box.snapshot("--disks-only")
    detached = box.detach("echo before; sleep infinity")
    with box.running("sleep infinity") as process:
        box.exec("cat /dev/zero >full; cat /dev/zero >/tmp/full", "--user=root")
        left = box.status()["ttl_left_usec"]
        output("sbxctl", "pause", "--disks-only", box.name)
        assert ending(finish(process)) == ("vanished", "rebooted", 125)
    assert "Only its files are kept" in box.status()["message"]

    output("sbxctl", "resume", box.name)
    assert box.status()["ttl_left_usec"] <= left
    kept = box.output(
        f"cat file /tmp/file; echo $KEPT; hostname; tail -qn1 {EDITED}; stat -c %u .;"
        "rm full /tmp/full; echo writable >/tmp/new; cat /tmp/new;"
        "ls /dev/shm/file /usr/bin/yes 2>/dev/null; pgrep -c sleep || true",
        "--user=root",
    )
    assert kept.splitlines() == [
        *("work", "elsewhere", "variable", box.name, "# mine", "# mine", "7", "writable", "0")
    ]
    assert set(ids).isdisjoint(box.output(IDS).split())
    lost = sbxctl_json("attach", box.name, detached)
    assert (ending(lost), lost["stdout"]) == (("vanished", "rebooted", 125), "before\n")
    assert output("sbxctl", "logs", box.name, "1").split() == ids
    assert int(box.exec("true")["id"]) > int(detached)


def test_saved_disks_move_to_a_host_with_another_vmm_cpu_and_image(create, folder, users):
    box = create("--disk", "16M")
    box.output("echo work >file")
    snapshot = box.snapshot("--disks-only")
    (row,) = sbxctl_json("snapshot", "list")
    assert (row["format"], row["disks_only"], row["size_bytes"] < 8 << 20) == (2, True, True)
    output("sbxctl", "snapshot", "extract", snapshot, folder / "files")
    assert (folder / "files/file").read_text() == "work\n"

    path = SNAPSHOTS / f"0/{snapshot}.snapshot/snapshot.json"
    info = json.loads(path.read_text())
    info["machine"] |= {"vmm": "other", "cpu": "Other family 1 model 2", "link_version": 0}
    info["machine"]["settings"]["Image"] = "absent"
    path.write_text(json.dumps(info))
    key, file = folder / "key", folder / "export"
    output("sbxctl", "snapshot", "export", "--key-file", key, snapshot, file)
    # Release 0.1.0 refuses an export in any format but 1.
    assert struct.unpack_from("<I", file.read_bytes(), 8) == (2,)
    key.chmod(0o644)
    file.chmod(0o644)
    output("sbxctl", "snapshot", "import", "--key-file", key, file, "moved", user="alice")

    clone = Box(output("sbxctl", "create", "--from", "moved", user="alice").strip(), "alice")
    assert clone.output("cat file; hostname") == f"work\n{clone.name}\n"
    assert set(box.output(IDS).split()).isdisjoint(clone.output(IDS).split())
    # The kernel is the host's own, and stays pinned while the guest runs.
    pin = Path(f"/run/sbx/jobs/{clone.name}.job/image")
    assert pin.resolve() == (IMAGES / "base").resolve()
    assert "kernel of base" in events(clone.name, "warning")[0]["MESSAGE"]
