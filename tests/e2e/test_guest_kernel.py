"""A guest's kernel leaves out what a guest does not need, and keeps what workloads use."""

import pytest

# The images have no mount(8). The mount goes away with the namespace.
TRACE_OWN_OPENS = """
unshare --mount sh -e <<'END'
python3 -Sc 'import ctypes; ctypes.CDLL(None).mount(b"", b"/mnt", b"tracefs", 0, None)'
cd /mnt
test -e events/sched/sched_switch/id
echo p:seen do_sys_openat2 >kprobe_events
echo 1 >events/kprobes/seen/enable
cat kprobe_profile
echo 0 >events/kprobes/seen/enable
: >kprobe_events
END
"""


@pytest.mark.smoke
def test_the_kernel_skips_drivers_for_devices_that_no_guest_has(box):
    classes = box.output("ls /sys/class").split()
    assert "block" in classes
    assert "nvme" not in classes
    assert box.output("ls /dev").split().count("ttyS1") == 0


@pytest.mark.smoke
def test_root_can_still_trace_with_tracepoints_and_kprobes(python):
    _, hits, _ = python.output(TRACE_OWN_OPENS, "--user", "root").split()
    assert int(hits) > 0


@pytest.mark.smoke
def test_the_kernel_has_checked_the_signatures_of_its_modules(box):
    assert box.output("cat /proc/sys/kernel/tainted").strip() == "0"
