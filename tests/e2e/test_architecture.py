"""What differs between architectures: a guest's clocks, and whose images and snapshots fit."""

import json
import re
import time
from pathlib import Path

import pytest
from host import ARCHITECTURE, SNAPSHOTS, ending, events, output, sbxctl, sbxctl_json

OTHER = "arm64" if ARCHITECTURE == "amd64" else "amd64"
REFUSAL = f"it is for {OTHER}, and this host is {ARCHITECTURE}"
HAS_GICV2 = bool(re.search(r"GICv2|GIC-0", Path("/proc/interrupts").read_text()))


@pytest.mark.parametrize("options", [pytest.param((), marks=pytest.mark.arm64), ("--disks-only",)])
def test_a_snapshot_of_the_other_architecture_is_refused_and_its_files_open(
    create, tmp_path, options
):
    box = create()
    box.output("echo kept >note")
    snapshot = box.snapshot(*options)
    path = SNAPSHOTS / f"0/{snapshot}.snapshot/snapshot.json"
    record = json.loads(path.read_text())
    assert record["machine"]["architecture"] == ARCHITECTURE
    record["machine"]["architecture"] = OTHER
    path.write_text(json.dumps(record))

    refused = sbxctl_json("run", "--from", snapshot, "--", "true")
    assert ending(refused) == ("failed", "incompatible", 125)
    assert REFUSAL in refused["message"]
    sbxctl("snapshot", "extract", snapshot, tmp_path / "files", check=True)
    assert (tmp_path / "files/note").read_text() == "kept\n"


@pytest.mark.arm64
def test_an_image_of_the_other_architecture_is_refused():
    images = Path("/var/lib/sbx/images")
    output("cp", "-a", (images / "base").resolve(), images / ".store/foreign")
    (images / "foreign").symlink_to(".store/foreign")
    try:
        path = images / "foreign/manifest.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"architecture": OTHER}))
        refused = sbxctl_json("run", "--image", "foreign", "--", "true")
    finally:
        output("sbxctl", "image", "remove", "foreign")
    assert ending(refused) == ("failed", "bad_image", 125)
    assert REFUSAL in refused["message"]


def read_uptime(box):
    """Also checks the wall clock, and that a timer fires."""
    before = time.time()
    wall, uptime, _ = box.output("sleep 0.01; echo $EPOCHREALTIME $(</proc/uptime)").split()
    assert before - 1 <= float(wall) <= time.time() + 1
    return float(uptime)


@pytest.mark.slow
@pytest.mark.arm64
def test_the_clocks_are_right_after_each_kind_of_restore(create):
    box = create()
    start = time.monotonic()
    uptimes = [read_uptime(box)]
    snapshot = box.snapshot()
    uptimes.append(read_uptime(box))
    output("sbxctl", "pause", box.name)
    output("sbxctl", "resume", box.name)
    uptimes.append(read_uptime(box))
    of_clone = read_uptime(create("--from", snapshot))

    assert uptimes == sorted(uptimes)
    assert uptimes[0] <= of_clone
    assert max(*uptimes, of_clone) - uptimes[0] <= time.monotonic() - start


@pytest.mark.arm64
@pytest.mark.skipif(not HAS_GICV2, reason="needs an arm64 host with a GICv2")
def test_a_gicv2_rules_out_firecracker_and_a_ninth_cpu(put, configure, name):
    # Neither program is ever run, so only their names matter.
    for program in ("firecracker", "jailer"):
        put(f"/usr/local/sbin/{program}", Path("/bin/false").read_bytes()).chmod(0o755)
    configure("[Host]\nVMM=firecracker\n")
    refused = sbxctl_json("run", "--", "true")
    assert ending(refused) == ("failed", "no_vmm", 125)
    assert "a GICv2" in refused["message"]

    configure("[Host]\nVMM=auto\n")
    assert "at most 8 CPUs" in sbxctl_json("run", "--vcpus", "9", "--", "true")["message"]
    assert sbxctl_json("run", "--name", name, "--", "true")["rc"] == 0
    assert [started["SBX_VMM"] for started in events(name, "started")] == ["qemu"]
    assert any("a GICv2" in warning["MESSAGE"] for warning in events(name, "warning"))
