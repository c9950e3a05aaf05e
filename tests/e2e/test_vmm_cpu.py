"""A guest gets no nested virtualization and no performance counters."""

import json

import pytest
from host import CPU, SNAPSHOTS, VMM, events, output
from processor import VIRTUALIZATION, host_offers_nesting, risky_features


def record_of(snapshot):
    return SNAPSHOTS / f"0/{snapshot}.snapshot/snapshot.json"


@pytest.mark.smoke
@pytest.mark.vmm
@pytest.mark.x86
def test_a_guest_sees_no_virtualization_and_no_counters(box):
    """The controls are the next test for QEMU, and test_doctor_advice.py for Firecracker."""
    assert risky_features(box) == set()
    assert not VIRTUALIZATION & set(box.output("cat /proc/cpuinfo").split())


@pytest.mark.skipif(VMM != "qemu", reason="Firecracker has the CPU in its own saved state")
@pytest.mark.x86
def test_a_guest_is_restored_with_the_cpu_that_its_record_names(create):
    if not host_offers_nesting():
        pytest.skip("this host's KVM has nested=0")
    snapshot = create().snapshot()
    assert risky_features(create("--from", snapshot)) == set()

    record = json.loads(record_of(snapshot).read_text())
    assert record["machine"].pop("cpu_masked") is True
    record_of(snapshot).write_text(json.dumps(record))
    unmasked = create("--from", snapshot)
    assert risky_features(unmasked) & VIRTUALIZATION
    warnings = [warning["MESSAGE"] for warning in events(unmasked.name, "warning")]
    assert any("nested virtualization" in warning for warning in warnings)

    saved_again = json.loads(record_of(unmasked.snapshot()).read_text())
    assert saved_again["machine"]["cpu_masked"] is False


@pytest.mark.arm64
@pytest.mark.skipif(CPU != "aarch64", reason="x86 has the tests above")
def test_an_arm64_guest_has_neither_kvm_nor_counters(box):
    """The control is the lab's host, which has both and runs the same release of the kernel."""
    devices = "ls /sys/class/misc /sys/bus/event_source/devices"

    def risky(listing):
        return {name.partition("_")[0] for name in listing.split()} & {"kvm", "armv8"}

    assert risky(output("sh", "-c", devices)) == {"kvm", "armv8"}
    assert risky(box.output(devices)) == set()
