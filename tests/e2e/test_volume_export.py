"""An exported snapshot holds its volumes, and an import of it needs none of this host's."""

import array
import json
import pwd
import socket
import struct
import tempfile
from pathlib import Path

import pytest
from host import MIB, SNAPSHOTS, output, run, sbxctl, sbxctl_json

BOTH = ("--volume", "data:/data:ro", "--volume", "work:/work")
READ_BOTH = "cat /data/rows /work/file; dd if=/data/large iflag=direct bs=1M status=none | md5sum"

# It asks sbx-launch for the disk of the volume data, and tries to open that again for writing.
OPEN_AGAIN = """
import json, os, socket, sys
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as launch:
    launch.connect("/run/sbx/launch.sock")
    request = {"version": 1, "request": "open_volume", "volume": "data"}
    launch.send(json.dumps({**request, "created_usec": int(sys.argv[1])}).encode())
    reply, disks, _, _ = socket.recv_fds(launch, 65536, 1)
if not disks:
    sys.exit(json.loads(reply)["error"]["message"])
assert os.pread(disks[0], 2, 1080) == b"\\x53\\xef"
try:
    os.open(f"/proc/self/fd/{disks[0]}", os.O_WRONLY)
except OSError as error:
    sys.exit(error.strerror)
"""


def stored(name, kind="snapshot"):
    (folder,) = SNAPSHOTS.glob(f"*/{name}.{kind}")
    return folder


def used_bytes(user):
    return sbxctl_json("storage", user=user)[0]["used_bytes"]


@pytest.fixture
def volumes(folder, users):
    """Makes alice's volumes data and work."""
    (folder / "set").mkdir()
    (folder / "set/rows").write_text("rows\n")
    (folder / "set/large").write_bytes(bytes(range(256)) * (8 * MIB // 256))
    output(
        "sbxctl", "volume", "create", "--size=16M", "--from", folder / "set", "data", user="alice"
    )
    output("sbxctl", "volume", "create", "--size=32M", "work", user="alice")


def move_to_bob(snapshot, folder):
    """Exports alice's snapshot, and imports it as bob's snapshot moved."""
    folder.chmod(0o777)
    (folder / "key").write_text("a passphrase")
    key = ("--key-file", folder / "key")
    output("sbxctl", "snapshot", "export", *key, snapshot, folder / "bundle", user="alice")
    (folder / "bundle").chmod(0o644)
    output("sbxctl", "snapshot", "import", *key, folder / "bundle", "moved", user="bob")


@pytest.mark.smoke
def test_an_export_holds_its_volumes(volumes, create, folder):
    box = create(*BOTH, user="alice")
    box.output("echo then >/work/file")
    snapshot = box.snapshot()
    # The parent reads the files only now, so that the saved memory has none of the large one.
    expected = box.output(READ_BOTH)
    output("sbxctl", "stop", box.name)
    # This volume only has the same name, and must be neither mounted nor held.
    output("sbxctl", "volume", "create", "--size=16M", "data", user="bob")
    move_to_bob(snapshot, folder)
    with open(folder / "bundle", "rb") as bundle:
        assert struct.unpack("<8sI", bundle.read(12)) == (b"sbxsnap\n", 3)
    output("sbxctl", "snapshot", "remove", snapshot, user="alice")
    output("sbxctl", "volume", "remove", "data", "work", user="alice")

    clone = create("--from", "moved", user="bob")
    assert clone.output(READ_BOTH) == expected
    output("sbxctl", "volume", "remove", "data", user="bob")
    assert clone.exec("echo x | dd of=/dev/vdd conv=fsync status=none", "--user=root")["rc"] != 0
    shared = stored("moved") / "volume0"
    assert shared.samefile(f"/var/lib/sbx/jails/{clone.name}.job/volume0")

    clone.output("echo later >/work/file")
    child = clone.snapshot()
    assert shared.samefile(stored(child) / "volume0")
    output("sbxctl", "snapshot", "remove", "moved", user="bob")
    assert create("--from", child, user="bob").output(READ_BOTH) == expected.replace(
        "then", "later"
    )

    # The clones keep the read-only disk, so their owner goes on paying for it.
    output("sbxctl", "snapshot", "remove", child, user="bob")
    base = Path(f"/var/lib/sbx/jails/{clone.name}.job/base.erofs")
    assert used_bytes("bob") >= base.stat().st_blocks * 512 + 8 * MIB


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--disks-only",)])
def test_a_clone_of_an_import_can_be_paused_and_exported_again(volumes, create, folder, options):
    box = create(*BOTH, user="alice")
    box.output("echo then >/work/file")
    expected = box.output(READ_BOTH)
    move_to_bob(box.snapshot(*options), folder)

    clone = create("--from", "moved", user="bob")
    output("sbxctl", "snapshot", "remove", "moved", user="bob")
    output("sbxctl", "pause", clone.name, user="bob")
    output("sbxctl", "resume", clone.name, user="bob")
    key = ("--key-file", folder / "key")
    output("sbxctl", "snapshot", "export", *key, clone.snapshot(), folder / "again", user="bob")
    output("sbxctl", "snapshot", "import", *key, folder / "again", "again")
    assert create("--from", "again").output(READ_BOTH) == expected


def test_an_owner_can_read_a_volumes_disk_and_never_write_to_it(volumes, drop_in):
    created = json.loads((stored("data", "volume") / "snapshot.json").read_text())["created_usec"]

    def attempt(user):
        return run("python3", "-c", OPEN_AGAIN, created, user=user).stderr

    assert attempt("alice") == "Read-only file system\n"
    assert "you have no volume named data" in attempt("bob")
    # The control: on a writable mount, the disk's mode lets its owner write.
    closed = stored("data", "volume") / "closed"
    with open(closed / "disk.img", "rb") as disk:
        code = f"import os; os.open('/proc/self/fd/{disk.fileno()}', os.O_WRONLY)"
        output("python3", "-c", code, user="alice", pass_fds=[disk.fileno()])

    service = "sbx-launch-config.service"
    drop_in(service, "[Service]\nProtectSystem=no\n")
    try:
        output("systemctl", "stop", service)
        assert "cannot be read safely" in attempt("alice")
    finally:
        drop_in(service, "")
        output("systemctl", "stop", service)


def import_by_hand(machine, sizes):
    """Asks as root for what no sbxctl would. Returns the error, or None."""
    request = {"version": 1, "request": "import_with_volumes", "snapshot": "crafted"}
    message = json.dumps({**request, "machine": machine, "sizes": sizes}).encode()
    with (
        tempfile.TemporaryFile() as parts,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as launch,
    ):
        launch.connect("/run/sbx/launch.sock")
        rights = array.array("i", [parts.fileno()])
        launch.sendmsg([message], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)])
        return json.loads(launch.recv(65536)).get("error")


def test_an_import_cannot_claim_a_volume_of_the_host(volumes):
    settings = {
        "Image": "base",
        "VCPUs": "1",
        "Memory": "128M",
        "Disk": "16M",
        "DiskBandwidth": "10M",
        "DiskIOPS": "1000",
        "Network": "none",
    }
    disks = dict.fromkeys(("scratch.img", "workspace.img", "volume0"), 16 * MIB)
    sizes = {**disks, "sandbox.json": 1, "base.erofs": 1}
    volume = {"name": "data", "path": "/data", "size_bytes": 16 * MIB, "read_only": True}
    honest = {**volume, "private": False, "imported": True}
    record = json.loads((stored("data", "volume") / "snapshot.json").read_text())
    alices = {
        **volume,
        "owner": pwd.getpwnam("alice").pw_uid,
        "created_usec": record["created_usec"],
    }

    def attempt(attachment, **other_sizes):
        return import_by_hand({"settings": settings, "volumes": [attachment]}, sizes | other_sizes)

    for crafted in (alices, honest | alices, honest | {"path": "/proc"}):
        assert "its list of volumes is not valid" in attempt(crafted)["message"]
    assert "volume0 has a wrong size" in attempt(honest, volume0=32 * MIB)["message"]
    assert attempt(honest, volume1=MIB) is None
    assert [path.name for path in stored("crafted").glob("volume*")] == ["volume0"]

    # Release 0.1.0 would have stored any record, so a start checks it too.
    path = stored("crafted") / "snapshot.json"
    snapshot = json.loads(path.read_text())
    snapshot["machine"]["volumes"] = [alices]
    path.write_text(json.dumps(snapshot))
    assert "its list of volumes is not valid" in sbxctl("run", "--from", "crafted", "true").stderr
