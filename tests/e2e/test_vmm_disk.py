"""The limits that the VMM puts on a guest's disks, and the sharing of their blocks."""

import json
from pathlib import Path

import pytest
from host import HAS_REFLINKS, MIB, VMM, output, sbxctl_json

PAGE = 4096
JAILS = Path("/var/lib/sbx/jails")


def seconds_to_write(box, transfer):
    script = f"TIMEFORMAT=%R; time dd if=/dev/zero of=big oflag=direct {transfer} status=none"
    return float(box.exec(script)["stderr"])


def limits_of(box):
    """Returns the bytes and the operations a second that the VMM was started with."""
    machine = json.loads(Path(f"/run/sbx/jobs/{box.name}.job/machine.json").read_text())
    return int(machine["settings"]["DiskBandwidth"]), int(machine["settings"]["DiskIOPS"])


@pytest.mark.vmm
@pytest.mark.parametrize(
    ("option", "transfer"),
    [
        ("--disk-bandwidth=1M", "bs=256k count=20"),
        pytest.param("--disk-iops=20", "bs=4k count=100", marks=pytest.mark.slow),
    ],
)
def test_the_vmm_caps_the_disk(box, create, option, transfer):
    # The transfer takes five seconds at the cap, less a burst of up to two. A slow machine can only
    # add to that.
    capped = seconds_to_write(create("--cold", option), transfer)
    assert capped > 2.8
    # The control shows that the time is the cap's, and not the machine's.
    assert any(seconds_to_write(box, transfer) < capped / 2 for _ in range(10))


@pytest.mark.vmm
def test_the_default_iops_carry_the_default_bandwidth_a_page_at_a_time(box):
    segments = int(box.output("cat /sys/block/vdc/queue/max_segments"))
    assert segments == 1 or VMM != "firecracker"
    bandwidth, iops = limits_of(box)
    assert bandwidth == 256 * MIB
    assert iops * PAGE >= bandwidth


@pytest.mark.parametrize(
    ("host", "options", "iops"),
    [
        ("", ["--disk-bandwidth=1G"], 262144),
        pytest.param("", ["--disk-bandwidth=1G", "--disk-iops=500"], 500, marks=pytest.mark.slow),
        pytest.param("MaxDiskIOPS=50000", [], 50000, marks=pytest.mark.slow),
    ],
)
def test_iops_follow_the_bandwidth_unless_somebody_set_them(create, configure, host, options, iops):
    configure(f"[Host]\n{host}\n")
    assert limits_of(create("--cold", *options))[1] == iops


@pytest.mark.disks
@pytest.mark.skipif(not HAS_REFLINKS, reason="needs tools/lab --fs xfs")
def test_with_reflinks_a_save_and_a_clone_share_the_disks_blocks(create, configure):
    def own_bytes(box):
        """Adds up the extents of the workspace's disk that it shares with no other file."""
        table = output("filefrag", "-sv", "-b1", JAILS / f"{box.name}.job/workspace.img")
        rows = [line.split(":") for line in table.splitlines() if ".." in line]
        return sum(int(row[3]) for row in rows if "shared" not in row[-1])

    parent = create()
    digest = parent.output("head -c 2M /dev/urandom >data; sync; md5sum data")
    assert own_bytes(parent) >= 2 * MIB
    snapshot = parent.snapshot()
    assert own_bytes(parent) < MIB
    clone = create("--from", snapshot)
    assert own_bytes(clone) < MIB

    parent.output("dd if=/dev/zero of=data bs=1M count=2 conv=notrunc,fsync")
    assert clone.output("dd if=data iflag=direct bs=1M | md5sum").split()[0] == digest.split()[0]

    configure("[Host]\nVMM=firecracker\nEmulate=yes\n")
    checks = {check["check"]: check["result"] for check in sbxctl_json("doctor")["checks"]}
    assert checks["reflinks"] == "ok"
