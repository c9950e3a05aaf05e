"""What sbxctl doctor says of KVM's settings, the VMM's release and the guest's CPU."""

import platform
from contextlib import ExitStack
from pathlib import Path

import pytest
from host import output, sbxctl_json
from processor import host_offers_nesting
from releases import PREFERRED, install_as_release, installed, needs_firecracker

KVM = Path("/sys/module/kvm/parameters")
MULTIHIT = Path("/sys/devices/system/cpu/vulnerabilities/itlb_multihit")
# With no usable VMM, the doctor boots no guest.
NO_VMM = "[Host]\nVMM=firecracker\nEmulate=yes\n"


def doctor():
    return {check["check"]: check for check in sbxctl_json("doctor")["checks"]}


def assert_advice(check, result, reason, fix):
    assert check["result"] == result, check
    assert reason in check["message"], check
    assert fix in (check["fix"] or ""), check


@pytest.mark.vm_host
@needs_firecracker
@pytest.mark.x86
def test_a_firecracker_that_is_out_of_date_and_hides_nothing_is_found_out(put):
    """This is also the control that shows that the CPU template is what hides the features."""
    if not host_offers_nesting():
        pytest.skip("this host's KVM has nested=0")
    install_as_release(put, "1.15.0")
    wrapper = (
        "#!/bin/bash\n"
        """config=$(jq 'del(."cpu-config")' config.json) && echo "$config" >config.json\n"""
        f'exec {installed("jailer")} "$@"\n'
    )
    put(PREFERRED / "jailer", wrapper).chmod(0o755)
    checks = doctor()
    assert checks["boot"]["result"] == "ok", checks["boot"]
    assert_advice(checks["vmm"], "warning", "lacks the security fixes of 1.15.1", "later release")
    assert_advice(checks["guest-cpu"], "failed", "should be hidden", "nested=0")
    assert {"vmx", "svm"} & set(checks["guest-cpu"]["message"].split())
    assert_advice(checks["nested"], "warning", "imported", "nested=0")
    assert_advice(checks["favordynmods"], "warning", "RCU", "remount,favordynmods")
    assert_advice(checks["reflinks"], "warning", "copies all", "XFS or Btrfs")


@pytest.fixture
def doctor_with(configure, tmp_path):
    """Returns a function that runs the doctor with other values in some files of /sys.

    KVM's parameters can be changed only by unloading it, which the shared sandboxes prevent.
    """

    def run_doctor(values):
        with ExitStack() as stack:
            for path, value in values.items():
                (tmp_path / path.name).write_text(f"{value}\n")
                output("mount", "--bind", tmp_path / path.name, path)
                stack.callback(output, "umount", path)
            return doctor()

    configure(NO_VMM)
    return run_doctor


@pytest.mark.vm_host
@pytest.mark.x86
def test_kvms_settings_are_judged(doctor_with):
    (nested,) = Path("/sys/module").glob("kvm_*/parameters/nested")
    pmu, huge_pages = KVM / "enable_pmu", KVM / "nx_huge_pages"

    checks = doctor_with({nested: "0", pmu: "N", huge_pages: "never", MULTIHIT: "Not affected"})
    assert [checks[name]["result"] for name in ("nested", "pmu", "nx_huge_pages")] == ["ok"] * 3

    checks = doctor_with({nested: "Y", pmu: "Y", huge_pages: "N", MULTIHIT: "Not affected"})
    assert_advice(checks["nested"], "warning", "snapshot", f"{nested.parts[3]} nested=0")
    assert_advice(checks["pmu"], "warning", "AMD", "enable_pmu=0")
    if platform.release().startswith("6.1."):
        assert_advice(checks["nx_huge_pages"], "warning", "slower", "nx_huge_pages=never")


@pytest.mark.vm_host
@pytest.mark.slow
@pytest.mark.x86
def test_a_cpu_that_needs_nx_huge_pages_is_never_told_to_drop_it(doctor_with):
    checks = doctor_with(
        {KVM / "nx_huge_pages": "Y", MULTIHIT: "KVM: Mitigation: Split huge pages"}
    )
    assert checks["nx_huge_pages"]["result"] == "ok"
    checks = doctor_with({KVM / "nx_huge_pages": "N", MULTIHIT: "KVM: Vulnerable"})
    assert_advice(checks["nx_huge_pages"], "warning", "hang the host", "nx_huge_pages=force")


@pytest.mark.vm_host
@pytest.mark.slow
def test_the_fix_for_favordynmods_works(doctor_with):
    before = output("findmnt", "-no", "OPTIONS", "/sys/fs/cgroup").strip()
    output("mount", "-o", "remount,favordynmods", "/sys/fs/cgroup")
    try:
        assert doctor_with({})["favordynmods"]["result"] == "ok"
    finally:
        output("mount", "--options-mode=ignore", "-o", f"remount,{before}", "/sys/fs/cgroup")
